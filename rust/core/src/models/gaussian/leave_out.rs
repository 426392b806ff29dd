//! Exact leave-unit-out by downdating.
//!
//! In coordinates where the posterior precision is I, a unit with rows Z and residuals e leaves the
//! precision I - Z'Z, and its own predictive precision is I - Z Z'. The smaller of the two is
//! factored. Both have the smallest eigenvalue that measures how much the subtraction cancels; a unit
//! where it is too small is handed to [`super::refactor`].

use faer::{Mat, MatMut, MatRef};

use super::data::{BATCH, Entry, Given};
use super::{Model, Units};
use crate::math::linalg;
use crate::math::linalg::LogProduct;
use crate::math::special::{LN_2PI, normal_log_density};
use crate::runtime::memory::{filled, require_room};
use crate::{Result, Runner};

/// The error that a downdate may have, relative to the unit's log density.
const TOLERANCE: f64 = 1e-11;
/// Above this eigenvalue a downdate loses at most one bit, so factoring afresh would gain nothing.
const HARMLESS: f64 = 0.5;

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

    /// [`Self::NONE`] if the downdate cancelled too much.
    #[inline]
    fn of(products: Option<Products>, n_rows: usize, noise_log_det: f64) -> Self {
        let Some(Products { log_det, ee, ae, aa }) = products else { return Self::NONE };
        let log_density = -0.5 * (n_rows as f64 * LN_2PI + ee - log_det) - 0.5 * noise_log_det;
        Self { log_density, residual: ae, variance: aa }
    }

    /// The log density of the weighted sum.
    pub fn log_density_of_sum(&self) -> f64 {
        normal_log_density(self.residual, self.variance)
    }
}

/// The log determinant of a unit's predictive precision P, and the products e'P^-1 e, a'P^-1 e and
/// a'P^-1 a of its residuals e and its weights a.
struct Products {
    log_det: f64,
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

/// Consecutive units that are downdated together.
struct Task<'a> {
    units: &'a Units,
    first: usize,
    predictions: &'a mut [Prediction],
}

impl<'a> Task<'a> {
    /// Cuts the units into tasks of about [`BATCH`] rows.
    fn split(units: &'a Units, mut rest: &'a mut [Prediction]) -> Vec<Self> {
        let mut tasks = Vec::new();
        let (mut first, mut n_rows) = (0, 0);
        for unit in 0..units.len() {
            n_rows += units.rows(unit).len();
            let end = unit + 1;
            if n_rows >= BATCH || end == units.len() {
                let (predictions, later) = rest.split_at_mut(end - first);
                tasks.push(Self { units, first, predictions });
                (rest, first, n_rows) = (later, end, 0);
            }
        }
        tasks
    }

    /// Each unit's rows, and the place for its prediction.
    fn each_unit(&mut self) -> impl Iterator<Item = (&'a [Entry], &mut Prediction)> {
        let units = self.units;
        let numbers = self.first..self.first + self.predictions.len();
        numbers.map(|unit| units.rows(unit)).zip(self.predictions.iter_mut())
    }
}

impl Model {
    /// Predicts each unit from all the rows outside it.
    pub fn leave_out(&self, runner: &Runner, units: &Units) -> Result<Vec<Prediction>> {
        require_room(4 * runner.threads_for(usize::MAX) * self.data.width().pow(2))?;
        let mut predictions = filled(Prediction::NONE, units.len())?;
        runner.for_each_nested(
            units.n_entries() * self.data.width(),
            Task::split(units, &mut predictions).into_iter(),
            Scratch::default,
            |serial, scratch, mut task| {
                self.downdate_small_units(scratch, &mut task)?;
                self.downdate_large_units(serial, scratch, &mut task)
            },
        )?;
        let cancelled: Vec<usize> =
            (0..units.len()).filter(|&unit| predictions[unit].log_density.is_nan()).collect();
        self.refactor(runner, units, &cancelled, &mut predictions)?;
        Ok(predictions)
    }

    /// Units with no more rows than there are parameters. One product standardises them all.
    fn downdate_small_units(&self, scratch: &mut Scratch, task: &mut Task) -> Result<()> {
        let Scratch { whitened, standardised, square, noise_roots } = scratch;
        let (p, width) = (self.mean.len(), self.data.width());
        whitened.clear();
        noise_roots.clear();
        for (rows, _) in task.each_unit().filter(|(rows, _)| rows.len() <= p) {
            noise_roots.push(self.data.whiten(rows, Given::OtherRows, whitened, |_| Ok(()))?);
        }
        self.standardised(self.data.as_columns(whitened), standardised);

        let mut rest = &standardised[..];
        let small_units = task.each_unit().filter(|(rows, _)| rows.len() <= p);
        for ((rows, prediction), &noise_root) in small_units.zip(noise_roots.iter()) {
            let (own, later) = rest.split_at(rows.len() * width);
            rest = later;
            let products = match rows.len() {
                1 => one_row(own, self.least_eigenvalue()),
                _ => few_rows(self.data.as_columns(own), square, self.least_eigenvalue()),
            };
            *prediction = Prediction::of(products, rows.len(), 2.0 * noise_root.value());
        }
        Ok(())
    }

    /// Units with more rows than there are parameters, each streamed into its Gram matrix.
    fn downdate_large_units(
        &self,
        runner: &Runner,
        scratch: &mut Scratch,
        task: &mut Task,
    ) -> Result<()> {
        let Scratch { whitened, standardised, .. } = scratch;
        let (p, width) = (self.mean.len(), self.data.width());
        for (rows, prediction) in task.each_unit().filter(|(rows, _)| rows.len() > p) {
            let mut negated = Mat::zeros(width, width);
            let noise_log_det =
                self.data.stream(runner, rows, Given::OtherRows, whitened, |batch| {
                    linalg::add_gram(
                        negated.as_mut(),
                        -1.0,
                        self.standardised(batch, standardised),
                    );
                })?;
            let products = many_rows(negated.as_mut(), self.least_eigenvalue());
            *prediction = Prediction::of(products, rows.len(), noise_log_det);
        }
        Ok(())
    }

    /// With a smaller one, a downdate would be too inaccurate.
    fn least_eigenvalue(&self) -> f64 {
        HARMLESS.min(self.rounding / TOLERANCE)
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

/// For one row [z, e, a], the precision is the number 1 - z'z.
fn one_row(row: &[f64], least: f64) -> Option<Products> {
    let (z, &[e, a]) = row.split_last_chunk()?;
    let precision = 1.0 - z.iter().map(|z| z * z).sum::<f64>();
    let variance = precision.recip();
    (precision >= least).then(|| Products {
        log_det: precision.ln(),
        ee: e * e * variance,
        ae: a * e * variance,
        aa: a * a * variance,
    })
}

/// Factors I - Z Z'.
fn few_rows(rows: MatRef<f64>, buffer: &mut Vec<f64>, least: f64) -> Option<Products> {
    let (p, len) = (rows.nrows() - 2, rows.ncols());
    buffer.clear();
    buffer.resize(len * (len + 2), 0.0);
    let (mut precision, mut sides) =
        MatMut::from_column_major_slice_mut(buffer, len, len + 2).split_at_col_mut(len);
    precision.as_mut().diagonal_mut().fill(1.0);
    linalg::add_gram(precision.as_mut(), -1.0, rows.subrows(0, p).transpose());
    let log_det = factor_if_accurate(precision.as_mut(), least)?;
    sides.copy_from(rows.subrows(p, 2).transpose());
    linalg::solve_lower(precision.as_ref(), sides.as_mut());
    let product = |a: usize, b: usize| (0..len).map(|at| sides[(at, a)] * sides[(at, b)]).sum();
    Some(Products { log_det, ee: product(0, 0), ae: product(1, 0), aa: product(1, 1) })
}

/// Factors I - Z'Z, from the lower triangle of -[Z e a]'[Z e a].
fn many_rows(negated: MatMut<f64>, least: f64) -> Option<Products> {
    let p = negated.nrows() - 2;
    let (mut precision, _, mut sides, corner) = negated.split_at_mut(p, p);
    for at in 0..p {
        precision[(at, at)] += 1.0;
    }
    let log_det = factor_if_accurate(precision.as_mut(), least)?;
    linalg::solve_lower(precision.as_ref(), sides.as_mut().transpose_mut());
    let product = |a: usize, b: usize| {
        (0..p).map(|at| sides[(a, at)] * sides[(b, at)]).sum::<f64>() - corner[(a, b)]
    };
    Some(Products { log_det, ee: product(0, 0), ae: product(1, 0), aa: product(1, 1) })
}

/// Replaces P by its root, and gives its log determinant. `None` unless its eigenvalues, none of
/// which is over 1, all reach `least`.
fn factor_if_accurate(mut precision: MatMut<f64>, least: f64) -> Option<f64> {
    let log_det = linalg::cholesky(precision.as_mut())?;
    if log_det.exp() >= least {
        return Some(log_det);
    }
    // Many eigenvalues a little under 1, as a fold has, also make the determinant tiny. They all
    // exceed `least` just if P less that much is still positive definite.
    let size = precision.nrows();
    let mut root = Mat::zeros(size, size);
    root.copy_from_triangular_lower(precision.as_ref());
    let mut lowered = Mat::zeros(size, size);
    lowered.as_mut().diagonal_mut().fill(-least);
    linalg::add_gram(lowered.as_mut(), 1.0, root.as_ref());
    linalg::cholesky(lowered.as_mut()).map(|_| log_det)
}
