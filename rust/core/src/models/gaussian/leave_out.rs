//! Exact leave-unit-out by downdating.
//!
//! In coordinates where the posterior precision is I, a unit with rows Z and residuals e leaves the
//! precision I - Z'Z, and its own predictive precision is I - Z Z'. The smaller of the two is factored.
//! Both have the determinant that measures how much the subtraction cancels; a unit where it is too
//! small is handed to [`super::refactor`].

use faer::{Mat, MatMut, MatRef};

use super::data::{BATCH, Given};
use super::{Model, Units};
use crate::math::linalg;
use crate::math::linalg::LogProduct;
use crate::math::special::{LN_2PI, normal_log_density};
use crate::runtime::memory::{filled, require_room};
use crate::{Result, Runner};

/// The error that a downdate may have, relative to the unit's log density.
const TOLERANCE: f64 = 1e-11;

/// What the other rows say of a unit. All NaN if they leave the model singular.
#[derive(Clone, Copy, Debug)]
pub struct Prediction {
    /// Of the unit's rows, jointly.
    pub log_density: f64,
    /// The unit's weighted sum, minus its predicted value.
    pub residual: f64,
    /// The predictive variance of that sum.
    pub variance: f64,
}

impl Prediction {
    pub(super) const NONE: Self =
        Self { log_density: f64::NAN, residual: f64::NAN, variance: f64::NAN };

    /// The log density of the weighted sum.
    pub fn log_density_of_sum(&self) -> f64 {
        normal_log_density(self.residual, self.variance)
    }
}

/// The products among e and a under a unit's predictive precision's inverse, and that precision's
/// determinant.
struct Products {
    det: f64,
    ee: f64,
    ae: f64,
    aa: f64,
}

#[derive(Default)]
struct Scratch {
    whitened: Vec<f64>,
    standardised: Vec<f64>,
    square: Vec<f64>,
    noise_roots: Vec<LogProduct>,
}

impl Model {
    pub fn leave_out(&self, runner: &Runner, units: &Units) -> Result<Vec<Prediction>> {
        require_room(4 * runner.threads_for(usize::MAX) * self.data.width().pow(2))?;
        let mut predictions = filled(Prediction::NONE, units.len())?;
        let (mut tasks, mut rest, mut first) = (Vec::new(), &mut predictions[..], 0);
        while !rest.is_empty() {
            let mut n_rows = 0;
            let full = (first..units.len()).position(|unit| {
                n_rows += units.rows(unit).len();
                n_rows >= BATCH
            });
            let task;
            (task, rest) = rest.split_at_mut(full.map_or(units.len() - first, |last| last + 1));
            first += task.len();
            tasks.push((first - task.len(), task));
        }
        let cells = units.n_entries() * self.data.width();
        runner.for_each_nested(
            cells,
            tasks.into_iter(),
            Scratch::default,
            |serial, scratch, (first, task)| self.downdate(serial, scratch, units, first, task),
        )?;
        let cancelled: Vec<usize> =
            (0..units.len()).filter(|&unit| predictions[unit].log_density.is_nan()).collect();
        self.refactor(runner, units, &cancelled, &mut predictions)?;
        Ok(predictions)
    }

    /// Sets the predictions of the units from `first` on, except where downdating would cancel.
    fn downdate(
        &self,
        runner: &Runner,
        scratch: &mut Scratch,
        units: &Units,
        first: usize,
        predictions: &mut [Prediction],
    ) -> Result<()> {
        let Scratch { whitened, standardised, square, noise_roots } = scratch;
        let (p, width) = (self.mean.len(), self.data.width());
        let floor = (self.rounding / TOLERANCE).min(0.5);
        let finish =
            |products: Option<Products>, len: usize, mut root_det: LogProduct| match products {
                Some(Products { det, ee, ae, aa }) if det >= floor => {
                    root_det.multiply(det.sqrt().recip());
                    Prediction {
                        log_density: -0.5 * (len as f64 * LN_2PI + ee) - root_det.value(),
                        residual: ae,
                        variance: aa,
                    }
                }
                _ => Prediction::NONE,
            };
        let rows_of = |offset: usize| units.rows(first + offset);

        whitened.clear();
        noise_roots.clear();
        let small = (0..predictions.len()).filter(|&offset| rows_of(offset).len() <= p);
        for offset in small.clone() {
            noise_roots.push(self.data.whiten(
                rows_of(offset),
                Given::OtherRows,
                whitened,
                |_| Ok(()),
            )?);
        }
        self.standardised(self.data.as_columns(whitened), standardised);
        let mut rest = &standardised[..];
        for (offset, &noise_root) in small.zip(noise_roots.iter()) {
            let (len, own);
            len = rows_of(offset).len();
            (own, rest) = rest.split_at(len * width);
            let products =
                if len == 1 { one_row(own) } else { few_rows(self.data.as_columns(own), square) };
            predictions[offset] = finish(products, len, noise_root);
        }

        for offset in (0..predictions.len()).filter(|&offset| rows_of(offset).len() > p) {
            let mut negated = Mat::zeros(width, width);
            let noise_log_det =
                self.data.stream(runner, rows_of(offset), Given::OtherRows, whitened, |rows| {
                    linalg::add_gram(negated.as_mut(), -1.0, self.standardised(rows, standardised));
                })?;
            let mut noise_root = LogProduct::default();
            noise_root.add_log(0.5 * noise_log_det);
            predictions[offset] =
                finish(many_rows(negated.as_mut()), rows_of(offset).len(), noise_root);
        }
        Ok(())
    }

    fn standardised<'a>(&self, rows: MatRef<f64>, buffer: &'a mut Vec<f64>) -> MatRef<'a, f64> {
        buffer.resize(rows.nrows() * rows.ncols(), 0.0);
        linalg::multiply_lower(
            MatMut::from_column_major_slice_mut(buffer, rows.nrows(), rows.ncols()),
            self.standardise.as_ref(),
            rows,
        );
        self.data.as_columns(buffer)
    }
}

fn one_row(row: &[f64]) -> Option<Products> {
    let (z, &[e, a]) = row.split_last_chunk()?;
    let precision = 1.0 - z.iter().map(|z| z * z).sum::<f64>();
    let variance = precision.recip();
    Some(Products {
        det: precision,
        ee: e * e * variance,
        ae: a * e * variance,
        aa: a * a * variance,
    })
}

/// Factors I - Z Z'.
fn few_rows(rows: MatRef<f64>, buffer: &mut Vec<f64>) -> Option<Products> {
    let (p, len) = (rows.nrows() - 2, rows.ncols());
    buffer.clear();
    buffer.resize(len * (len + 2), 0.0);
    let (mut precision, mut sides) =
        MatMut::from_column_major_slice_mut(buffer, len, len + 2).split_at_col_mut(len);
    precision.as_mut().diagonal_mut().fill(1.0);
    linalg::add_gram(precision.as_mut(), -1.0, rows.subrows(0, p).transpose());
    let log_det = linalg::cholesky(precision.as_mut())?;
    sides.copy_from(rows.subrows(p, 2).transpose());
    linalg::solve_lower(precision.as_ref(), sides.as_mut());
    let product = |a: usize, b: usize| (0..len).map(|at| sides[(at, a)] * sides[(at, b)]).sum();
    Some(Products { det: log_det.exp(), ee: product(0, 0), ae: product(1, 0), aa: product(1, 1) })
}

/// Factors I - Z'Z, from the lower triangle of -[Z e a]'[Z e a].
fn many_rows(negated: MatMut<f64>) -> Option<Products> {
    let p = negated.nrows() - 2;
    let (mut precision, _, mut sides, corner) = negated.split_at_mut(p, p);
    (0..p).for_each(|at| precision[(at, at)] += 1.0);
    let log_det = linalg::cholesky(precision.as_mut())?;
    linalg::solve_lower(precision.as_ref(), sides.as_mut().transpose_mut());
    let product = |a: usize, b: usize| {
        (0..p).map(|at| sides[(a, at)] * sides[(b, at)]).sum::<f64>() - corner[(a, b)]
    };
    Some(Products { det: log_det.exp(), ee: product(0, 0), ae: product(1, 0), aa: product(1, 1) })
}
