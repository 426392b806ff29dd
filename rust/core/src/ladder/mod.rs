//! Leaving a unit out of a model that can be evaluated, by steps of rising cost.
//!
//! 1. [`Ladder::integrate`]: each unit's likelihood with its own parameters integrated out.
//! 2. PSIS on that, by the usual kernel.
//! 3. [`Ladder::match_moments`]: importance sampling from draws that an affine map has moved.
//! 4. [`Ladder::refit`]: new draws, joined to the old by bridge sampling.
//!
//! A unit's elpd is the log of the marginal likelihood with it, over that without. The same steps
//! therefore score a unit that the fit does not have, as K-fold and forecasts need.

mod marginal;
mod matching;
mod misfit;
mod model;
mod modes;
mod refit;
mod structure;
#[cfg(test)]
mod tests;
mod total;
mod trust;
mod unseen;

use ndarray::{Array2, ArrayView1, s};

use self::marginal::{Ratio, Side};
pub use self::matching::Cloud;
pub use self::misfit::misfit;
use self::model::map_batches;
pub use self::model::{Fit, Gradient, Model, Shape};
pub use self::refit::{REFIT_DRAWS, Sampled, sample_each};
pub use self::structure::{Dependence, Ownership, Role};
pub use self::total::{Total, Weighted};
pub use self::trust::Trust;
pub use self::unseen::Unseen;
use crate::estimate::refit::RefitScore;
use crate::runtime::memory::filled;
use crate::{Result, Runner};

/// An integral is doubted if one particle outweighs the rest at more than this share of the draws.
/// Each such draw may lose its weight, so this bounds the bias that goes unseen, in nats.
const MAX_LOPSIDED_SHARE: f64 = 0.05;
/// Batches between two reports of progress.
const BATCHES_PER_REPORT: usize = 16;

/// A fit, and the units to score from it.
#[derive(Clone, Copy)]
pub struct Ladder<'a> {
    /// The draws are given the observations that are [`Role::Given`], and the units if they are
    /// fitted.
    pub fit: Fit<'a>,
    /// Of that model.
    pub dependence: &'a Dependence,
    /// The units.
    pub ownership: &'a Ownership,
    /// Whether the fit has the units, which are left out one at a time, or has none of them.
    pub are_fitted: bool,
    /// For the particles and the refits.
    pub seed: u64,
}

/// The likelihood of some units, with their own parameters integrated out.
pub struct Integration {
    /// Units x draws, flat. It is finite, or for a unit that is not fitted, -inf.
    pub log_lik: Vec<f64>,
    /// For each unit, whether its particles covered the integrand.
    pub is_sound: Vec<bool>,
    /// If asked for, the draws with those parameters drawn as if their units had not been seen.
    pub redrawn: Option<Array2<f64>>,
}

/// One unit's score from a later step.
pub struct Repaired {
    /// The elpd and its diagnostics.
    pub score: RefitScore,
    /// Whether it can be kept.
    pub is_trusted: bool,
    /// The number of draws behind them.
    pub n_draws: usize,
    /// Points x parameters that, with `log_weights`, stand for the posterior at the other end: the
    /// one without a fitted unit, or with one that was not fitted.
    pub points: Array2<f64>,
    /// Not normalised.
    pub log_weights: Vec<f64>,
}

impl Ladder<'_> {
    /// The power of a unit's likelihood in the fit.
    fn power(&self) -> f64 {
        f64::from(self.are_fitted)
    }

    /// A unit's log density, from the log of the ratio that leads away from the fit.
    fn log_density(&self, log_ratio: f64) -> f64 {
        if self.are_fitted { -log_ratio } else { log_ratio }
    }

    /// The number of each unit's own parameters.
    pub fn n_own(&self) -> Vec<usize> {
        self.ownership.parameters.iter().map(Vec::len).collect()
    }

    fn has_own_parameters(&self) -> bool {
        self.ownership.parameters.iter().any(|own| !own.is_empty())
    }

    /// The units with an own parameter that has no prior, which nothing else can predict.
    pub fn are_improper(&self) -> Vec<bool> {
        let is_flat = |&parameter: &usize| self.dependence.prior_terms[parameter].is_empty();
        self.ownership.parameters.iter().map(|own| own.iter().any(is_flat)).collect()
    }

    /// The first step. `advance` is told how many more draws are done.
    pub fn integrate(
        &self,
        runner: &Runner,
        units: &[usize],
        redraw: bool,
        advance: &dyn Fn(usize) -> Result<()>,
    ) -> Result<Integration> {
        let (from, to) =
            (Side::new(self, units, self.power())?, Side::new(self, units, 1.0 - self.power())?);
        let (ratio, draws, shape) =
            (Ratio::new(self, &from, &to), self.fit.draws, self.fit.model.shape());
        let n_draws = draws.nrows();
        let mut log_lik = filled(0.0, units.len() * n_draws)?;
        let mut n_lopsided = vec![0; units.len()];
        let mut redrawn = redraw.then(|| draws.to_owned());

        let stretch = shape.batch * BATCHES_PER_REPORT;
        for first in (0..n_draws).step_by(stretch) {
            let count = stretch.min(n_draws - first);
            let batches = map_batches(runner, shape, count, |rows| {
                let rows = first + rows.start..first + rows.end;
                Ok((rows.clone(), ratio.at_draws(draws.slice(s![rows.clone(), ..]), rows.start)?))
            })?;
            for (rows, found) in batches {
                for (unit, column) in log_lik.chunks_mut(n_draws).enumerate() {
                    for (value, &log_ratio) in
                        column[rows.clone()].iter_mut().zip(found.log_ratios.column(unit))
                    {
                        *value = self.log_density(log_ratio);
                    }
                    n_lopsided[unit] += count_true(found.is_lopsided.column(unit));
                }
                if let Some(redrawn) = &mut redrawn {
                    redrawn.slice_mut(s![rows, ..]).assign(&found.redrawn);
                }
            }
            advance(count)?;
        }
        let is_sound = log_lik.chunks_mut(n_draws).zip(n_lopsided).map(|(column, n_lopsided)| {
            let n_failed = replace_failures(column, self.are_fitted);
            (n_lopsided + n_failed) as f64 <= MAX_LOPSIDED_SHARE * n_draws as f64
        });
        Ok(Integration { is_sound: is_sound.collect(), log_lik, redrawn })
    }
}

/// The interquartile range, which a few extreme draws do not decide.
fn spread(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut sorted = Vec::from_iter(values);
    sorted.sort_by(f64::total_cmp);
    sorted[3 * sorted.len() / 4] - sorted[sorted.len() / 4]
}

fn count_true(flags: ArrayView1<bool>) -> usize {
    flags.iter().filter(|&&flag| flag).count()
}

/// Gives each draw whose integral failed the lowest value of the others, and counts them. A
/// likelihood of zero is a failure only at a draw that was fitted to it.
fn replace_failures(log_lik: &mut [f64], are_fitted: bool) -> usize {
    let is_valid = |value: f64| value.is_finite() || (!are_fitted && value == f64::NEG_INFINITY);
    let lowest =
        log_lik.iter().copied().filter(|&value| is_valid(value)).reduce(f64::min).unwrap_or(0.0);
    let failed = log_lik.iter_mut().filter(|value| !is_valid(**value));
    failed.map(|value| *value = lowest).count()
}
