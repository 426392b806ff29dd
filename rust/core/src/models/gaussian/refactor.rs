//! Leave-unit-out without subtraction, for units that leave the model singular, or all but so.
//!
//! Each gets a QR factorisation of all the other rows, as a refit would. The work is shared by
//! halving the list of units: a row is absorbed once per level, not once per unit.

use std::borrow::Cow;

use faer::MatRef;

use super::data::{Entry, Given};
use super::factor::{factor_stably, n_accumulators};
use super::root::Root;
use super::{Model, Prediction, Units};
use crate::math::linalg;
use crate::math::special::LN_2PI;
use crate::runtime::memory::require_room;
use crate::{Result, Runner, invalid};

/// Some units, and a root that holds everything but the atoms that they touch.
struct Branch<'a> {
    chosen: &'a [usize],
    touched: Vec<usize>,
    root: Root,
}

impl Model {
    pub(super) fn refactor(
        &self,
        runner: &Runner,
        units: &Units,
        chosen: &[usize],
        predictions: &mut [Prediction],
    ) -> Result<()> {
        if chosen.is_empty() {
            return Ok(());
        }
        // The first levels are taken whole, to give the threads this many branches.
        let n_branches = n_accumulators(self.mean.len());
        // Each thread has a root for each level below, and a few working copies.
        let per_thread = chosen.len().ilog2() as usize + 4;
        let n_roots = 3 * n_branches + runner.threads_for(usize::MAX).min(n_branches) * per_thread;
        require_room(n_roots * self.data.width().pow(2))?;
        let touched = units.atoms(&self.data, chosen);
        let cells = touched.len().saturating_mul(self.data.width().pow(2));
        let untouched = without(&self.data.atoms(), &touched);
        let root = factor_stably(runner, &self.data, &self.prior, &untouched)?;

        let mut branches = vec![Branch { chosen, touched, root }];
        while 2 * branches.len() <= n_branches.min(chosen.len()) {
            let half = |serial: &Runner, _: &mut (), at: usize| {
                self.half(serial, units, &branches[at / 2], at % 2)
            };
            branches = runner.map(cells, 2 * branches.len(), || (), half)?;
        }
        let descend =
            |serial: &Runner, _: &mut (), at: usize| self.descend(serial, units, &branches[at]);
        let found = runner.map(cells, branches.len(), || (), descend)?;
        for (&unit, prediction) in chosen.iter().zip(found.concat()) {
            predictions[unit] = prediction;
        }
        Ok(())
    }

    /// The branch for the first or the second half of the units, which is 0 or 1.
    fn half<'a>(
        &self,
        runner: &Runner,
        units: &Units,
        whole: &Branch<'a>,
        which: usize,
    ) -> Result<Branch<'a>> {
        let (left, right) = whole.chosen.split_at(whole.chosen.len() / 2);
        let (chosen, mut root) = ([left, right][which], whole.root.clone());
        let touched = units.atoms(&self.data, chosen);
        self.absorb(runner, &mut root, &self.data.rows_of(&without(&whole.touched, &touched)))?;
        Ok(Branch { chosen, touched, root })
    }

    /// A prediction for each of the branch's units.
    fn descend(&self, runner: &Runner, units: &Units, branch: &Branch) -> Result<Vec<Prediction>> {
        runner.check_interrupt()?;
        if let &[unit] = branch.chosen {
            let held_out = units.rows(unit);
            let mates = units.block_mates(&self.data, unit);
            let mut root = Cow::Borrowed(&branch.root);
            if !mates.is_empty() {
                self.absorb(runner, root.to_mut(), &mates)?;
            }
            return Ok(vec![self.predict(runner, &root, held_out)?]);
        }
        let mut found = Vec::new();
        for which in [0, 1] {
            found.extend(self.descend(runner, units, &self.half(runner, units, branch, which)?)?);
        }
        Ok(found)
    }

    fn absorb(&self, runner: &Runner, root: &mut Root, rows: &[Entry]) -> Result<()> {
        self.data.stream(runner, rows, Given::Nothing, &mut Vec::new(), |batch| {
            root.absorb(runner.level, batch)
        })?;
        Ok(())
    }

    /// `root` holds every row but those `held_out`.
    fn predict(&self, runner: &Runner, root: &Root, held_out: &[Entry]) -> Result<Prediction> {
        if root.undetermined().is_some() {
            return Ok(Prediction::NONE);
        }
        let p = self.mean.len();
        let mut with_unit = root.clone();
        with_unit.reset_misfit();
        // The sum of a [x, y, a] over the unit's whitened rows.
        let mut sum = vec![0.0; p + 2];
        let add_batch = |batch: MatRef<f64>| {
            with_unit.absorb(runner.level, batch);
            for row in batch.col_iter() {
                for (sum, value) in sum.iter_mut().zip(row.iter()) {
                    *sum += row[p + 1] * value;
                }
            }
        };
        let noise_log_det =
            self.data.stream(runner, held_out, Given::OtherRows, &mut Vec::new(), add_batch)?;

        // The unit's density is the ratio of the evidence with it to the evidence without it.
        let log_det = noise_log_det + linalg::log_det_of_root(with_unit.precision())
            - linalg::log_det_of_root(root.precision());
        let deviance = held_out.len() as f64 * LN_2PI + log_det + with_unit.misfit().powi(2);
        if deviance.is_nan() {
            return Err(invalid!(
                "the density of the unit with row {} overflows; rescale the data",
                held_out[0].row
            ));
        }

        let (observed, noise_variance) = (sum[p], sum[p + 1]);
        let covariates = &mut sum[..p];
        let predicted: f64 = root.solution().iter().zip(&*covariates).map(|(b, x)| b * x).sum();
        linalg::solve_lower(root.precision(), linalg::as_column(covariates));
        let parameter_variance: f64 = covariates.iter().map(|z| z * z).sum();
        Ok(Prediction {
            log_density: -0.5 * deviance,
            residual: observed - predicted,
            variance: noise_variance + parameter_variance,
        })
    }
}

/// The items of one sorted list that are not in another.
fn without(all: &[usize], some: &[usize]) -> Vec<usize> {
    all.iter().copied().filter(|item| some.binary_search(item).is_err()).collect()
}
