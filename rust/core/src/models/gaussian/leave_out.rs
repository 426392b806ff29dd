//! Exact leave-unit-out by downdating.
//!
//! A unit whose downdate cancels too much is completed by [`super::weak`]. One that leaves the model
//! all but singular is handed to [`super::refactor`].

use faer::{Mat, MatMut, MatRef};

use super::data::{BATCH, Entry, Given};
use super::products::{Products, TOLERANCE, few_rows, many_rows, one_row};
use super::weak::{Partial, UNITS_PER_PASS, WeakUnit};
use super::{Model, Units};
use crate::math::linalg;
use crate::math::linalg::LogProduct;
use crate::math::special::{LN_2PI, normal_log_density};
use crate::runtime::memory::{filled, require_room};
use crate::{Result, Runner};

/// Tasks run this many at a time, so that only so many weak units are ever held.
const TASKS_PER_ROUND: usize = 256;
/// Standardised rows with a larger rounding error are not used, as for a time stamp that was not
/// centred. Factoring afresh does without them, and keeps far more digits.
const MAX_ROUNDING: f64 = 1e-9;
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
    pub(super) fn of(products: Option<Products>, n_rows: usize, noise_log_det: f64) -> Self {
        let Some(Products { log_det, ee, ae, aa }) = products else { return Self::NONE };
        let log_density = -0.5 * (n_rows as f64 * LN_2PI + ee - log_det) - 0.5 * noise_log_det;
        Self { log_density, residual: ae, variance: aa }
    }

    /// The log density of the weighted sum.
    pub fn log_density_of_sum(&self) -> f64 {
        normal_log_density(self.residual, self.variance)
    }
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
    weak: Vec<WeakUnit>,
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
                tasks.push(Self { units, first, predictions, weak: Vec::new() });
                (rest, first, n_rows) = (later, end, 0);
            }
        }
        tasks
    }

    /// Each unit's number and rows.
    fn each_unit(&self) -> impl Iterator<Item = (usize, &'a [Entry])> + use<'a> {
        let units = self.units;
        (self.first..self.first + self.predictions.len()).map(|unit| (unit, units.rows(unit)))
    }

    /// Keeps a unit's prediction, or if it has no `products`, as much of its downdate as holds.
    #[inline]
    fn record(
        &mut self,
        unit: usize,
        noise_log_det: f64,
        products: Option<Products>,
        partial: impl FnOnce() -> Option<Partial>,
    ) {
        let n_rows = self.units.rows(unit).len();
        self.predictions[unit - self.first] = Prediction::of(products, n_rows, noise_log_det);
        if products.is_none() {
            self.weak.extend(partial().map(|partial| WeakUnit { unit, noise_log_det, partial }));
        }
    }
}

impl Model {
    /// Predicts each unit from all the rows outside it.
    pub fn leave_out(&self, runner: &Runner, units: &Units) -> Result<Vec<Prediction>> {
        require_room(8 * runner.threads_for(usize::MAX) * self.data.width().pow(2))?;
        let mut predictions = filled(Prediction::NONE, units.len())?;
        if self.rounding <= MAX_ROUNDING {
            self.downdate(runner, units, &mut predictions)?;
        }
        let cancelled: Vec<usize> =
            (0..units.len()).filter(|&unit| predictions[unit].log_density.is_nan()).collect();
        self.refactor(runner, units, &cancelled, &mut predictions)?;
        Ok(predictions)
    }

    /// Leaves a NaN for each unit that this would give too few digits.
    fn downdate(
        &self,
        runner: &Runner,
        units: &Units,
        predictions: &mut [Prediction],
    ) -> Result<()> {
        let mut tasks = Task::split(units, predictions);
        let n_rounds = tasks.len().div_ceil(TASKS_PER_ROUND);
        let (mut waiting, mut completed) = (Vec::new(), Vec::new());
        for (number, round) in tasks.chunks_mut(TASKS_PER_ROUND).enumerate() {
            runner.for_each_nested(
                units.n_entries() * self.data.width() / n_rounds,
                round.iter_mut(),
                Scratch::default,
                |serial, scratch, task| {
                    self.downdate_small_units(scratch, task)?;
                    self.downdate_large_units(serial, scratch, task)
                },
            )?;
            waiting.extend(round.iter_mut().flat_map(|task| task.weak.drain(..)));
            if waiting.len() >= UNITS_PER_PASS || number + 1 == n_rounds {
                for pass in std::mem::take(&mut waiting).chunks(UNITS_PER_PASS) {
                    completed.extend(self.complete(runner, units, pass)?);
                }
            }
        }
        for (unit, prediction) in completed {
            predictions[unit] = prediction;
        }
        Ok(())
    }

    /// Units with no more rows than there are parameters. One product standardises them all.
    fn downdate_small_units(&self, scratch: &mut Scratch, task: &mut Task) -> Result<()> {
        let Scratch { whitened, standardised, square, noise_roots } = scratch;
        let (p, width, least) = (self.mean.len(), self.data.width(), self.least_eigenvalue());
        whitened.clear();
        noise_roots.clear();
        for (_, rows) in task.each_unit().filter(|(_, rows)| rows.len() <= p) {
            noise_roots.push(self.data.whiten(rows, Given::OtherRows, whitened, |_| Ok(()))?);
        }
        self.standardised(self.data.as_columns(whitened), standardised);

        let mut rest = &standardised[..];
        let small_units = task.each_unit().filter(|(_, rows)| rows.len() <= p);
        for ((unit, rows), &noise_root) in small_units.zip(noise_roots.iter()) {
            let (own, later) = rest.split_at(rows.len() * width);
            rest = later;
            let products = match rows.len() {
                1 => one_row(own, least),
                _ => few_rows(self.data.as_columns(own), square, least),
            };
            let partial = || Partial::of_few_rows(self.data.as_columns(own), least);
            task.record(unit, 2.0 * noise_root.value(), products, partial);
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
        let (p, width, least) = (self.mean.len(), self.data.width(), self.least_eigenvalue());
        for (unit, rows) in task.each_unit().filter(|(_, rows)| rows.len() > p) {
            let mut gram = Mat::zeros(width, width);
            let noise_log_det =
                self.data.stream(runner, rows, Given::OtherRows, whitened, |batch| {
                    linalg::add_gram(gram.as_mut(), 1.0, self.standardised(batch, standardised));
                })?;
            let partial = || Partial::of_many_rows(gram.as_ref(), least);
            task.record(unit, noise_log_det, many_rows(gram.as_ref(), least), partial);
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
