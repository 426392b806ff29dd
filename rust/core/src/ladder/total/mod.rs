//! The Monte Carlo error of a total, whose units share their draws and so err together.
//!
//! To first order it is the error of the mean, over the draws, of the sum of all units' normalised
//! weights. Where a model fits badly that can be several times what the units' own errors suggest.
//! If the model has few parameters, control variates then remove most of it.

mod control_variates;

use fearless_simd::dispatch;
use ndarray::{Array1, Array2, ArrayView2, Axis, aview1, s};

use self::control_variates::ControlVariates;
use super::model::{by_differences, map_batches, stacked};
use super::{Ladder, Role};
use crate::importance::ess::{self, Estimand};
use crate::math::simd::exp_in_place;
use crate::{Matrix, Result, Runner, invalid};

/// The error is estimated from the start of each chain, with about this many terms in all.
const PILOT_CELLS: usize = 1 << 22;
/// But from at least this many draws, which give it within about a tenth.
const LEAST_PILOT_DRAWS: usize = 256;
/// Control variates are used if the sum of the weights has a larger standard deviation. That is an
/// error of 0.15 nats from 4000 independent draws, which a model that fits well stays far below.
const NOISY_SD: f64 = 10.0;
/// With fewer draws for each control variate, fitting them adds much of the noise that they remove.
const DRAWS_PER_VARIATE: usize = 25;
/// A larger correction than this many standard errors means that the variates' means are not 0, as
/// at a hard bound of the density.
const MAX_CORRECTION: f64 = 5.0;
/// Differences that take fewer terms than this end before a gradient would have compiled.
const DIFFERENCE_CELLS: usize = 1 << 28;

/// The units that importance sampling from the fit's own draws has scored.
#[derive(Clone, Copy)]
pub struct Weighted<'a> {
    /// For every unit. NaN leaves one out.
    pub elpd: &'a [f64],
    /// The units whose own parameters were integrated.
    pub integrated: &'a [usize],
    /// Those units x draws.
    pub log_lik: ArrayView2<'a, f64>,
}

/// The error of those units' sum.
pub struct Total {
    /// After any corrections.
    pub mcse: f64,
    /// What to add to each unit's elpd, if control variates were used.
    pub corrections: Option<Vec<f64>>,
}

impl Ladder<'_> {
    /// Measures the error of a total, and lowers it if it is large.
    pub fn total(&self, runner: &Runner, units: &Weighted) -> Result<Total> {
        let (shape, n_draws, n_chains) =
            (self.fit.model.shape(), self.fit.draws.nrows(), self.fit.n_chains);
        let chain_length = n_draws / n_chains;
        let n_each =
            (PILOT_CELLS / shape.n_obs).max(LEAST_PILOT_DRAWS).div_ceil(n_chains).min(chain_length);
        let pilots: Vec<usize> = (0..n_draws).filter(|draw| draw % chain_length < n_each).collect();
        let sums =
            self.map_weights(runner, units, &pilots, |_, weights| weights.sum_axis(Axis(1)))?;
        let sums: Vec<f64> = sums.into_iter().flatten().collect();
        let plain = Total { mcse: self.mcse_of_mean(runner, &sums)?, corrections: None };

        let has_room = ControlVariates::count(shape.n_parameters) * DRAWS_PER_VARIATE <= n_draws;
        if !has_room || aview1(&sums).std(1.0) <= NOISY_SD {
            return Ok(plain);
        }
        let is_plausible = |new: &Total| {
            let correction: f64 = new.corrections.iter().flatten().sum();
            new.mcse < plain.mcse && correction.abs() < MAX_CORRECTION * plain.mcse
        };
        Ok(self.with_control_variates(runner, units)?.filter(is_plausible).unwrap_or(plain))
    }

    fn with_control_variates(&self, runner: &Runner, units: &Weighted) -> Result<Option<Total>> {
        let draws = self.fit.draws;
        let Some(variates) =
            ControlVariates::new(draws, self.gradients(runner)?.slice(s![.., 1..]))
        else {
            return Ok(None);
        };
        let (changes, all) = (variates.weight_changes(), Vec::from_iter(0..draws.nrows()));
        let parts = self.map_weights(runner, units, &all, |rows, weights| {
            (weights.sum_axis(Axis(1)), aview1(&changes[rows]).dot(&weights))
        })?;
        let (mut sums, mut relative_changes) = (Vec::new(), Array1::zeros(units.elpd.len()));
        for (by_draw, by_unit) in parts {
            sums.extend(by_draw);
            relative_changes += &by_unit;
        }
        Ok(Some(Total {
            mcse: self.mcse_of_mean(runner, &variates.residuals(&sums))?,
            corrections: Some(
                relative_changes
                    .iter()
                    .map(|change: &f64| self.log_density(change.ln_1p()))
                    .collect(),
            ),
        }))
    }

    /// Draws x (1 + parameters): the log density of the fit, and its gradient.
    fn gradients(&self, runner: &Runner) -> Result<Array2<f64>> {
        let (model, draws, scales) = (self.fit.model, self.fit.draws, self.fit.scales());
        let (shape, weights) = (model.shape(), self.ownership.weights(|_| self.power()));
        let are_differences_cheap = 2 * draws.len() * shape.n_obs < DIFFERENCE_CELLS;
        let parts = map_batches(runner, shape, draws.nrows(), |rows| {
            let weights = ndarray::aview1(&weights).insert_axis(ndarray::Axis(0));
            let given = if are_differences_cheap { None } else { model.gradient(weights)? };
            given.unwrap_or_else(|| by_differences(model, &scales, weights.view()))(
                draws.slice(s![rows, ..]),
            )
        })?;
        stacked(&parts)
    }

    /// Calls `reduce` with each batch of `draws`, as positions in it, and its weights: draws x
    /// units, where each unit's have a mean of about 1 over all draws.
    fn map_weights<T: Send>(
        &self,
        runner: &Runner,
        units: &Weighted,
        draws: &[usize],
        reduce: impl Fn(std::ops::Range<usize>, Array2<f64>) -> T + Sync,
    ) -> Result<Vec<T>> {
        let level = runner.level;
        map_batches(runner, self.fit.model.shape(), draws.len(), |rows| {
            let mut weights = self.unit_log_lik(units, &draws[rows.clone()])?;
            for mut of_draw in weights.outer_iter_mut() {
                of_draw.zip_mut_with(&aview1(units.elpd), |log_lik, elpd| {
                    *log_lik = if elpd.is_nan() {
                        f64::NEG_INFINITY
                    } else {
                        self.log_density(*log_lik - elpd)
                    };
                });
            }
            let values =
                weights.as_slice_mut().ok_or_else(|| invalid!("weights are not contiguous"))?;
            dispatch!(level, simd => exp_in_place(simd, values));
            Ok(reduce(rows, weights))
        })
    }

    /// These draws x units.
    fn unit_log_lik(&self, units: &Weighted, draws: &[usize]) -> Result<Array2<f64>> {
        let mut sums = Array2::zeros((draws.len(), units.elpd.len()));
        if units.integrated.len() < units.elpd.len() {
            let log_lik = self.fit.model.log_lik(self.fit.draws.select(Axis(0), draws).view())?;
            for (terms, mut sums) in log_lik.outer_iter().zip(sums.outer_iter_mut()) {
                for (term, role) in terms.iter().zip(&self.ownership.roles) {
                    if let Role::Unit(unit) = *role {
                        sums[unit] += term;
                    }
                }
            }
        }
        for (&unit, log_lik) in units.integrated.iter().zip(units.log_lik.outer_iter()) {
            draws.iter().zip(sums.column_mut(unit)).for_each(|(&draw, sum)| *sum = log_lik[draw]);
        }
        Ok(sums)
    }

    /// Of a mean over all draws, from its terms at the start of each chain.
    pub(super) fn mcse_of_mean(&self, runner: &Runner, terms: &[f64]) -> Result<f64> {
        let (column, n_chains) = (aview1(terms), self.fit.n_chains);
        let r_eff = match ess::check_chains(terms.len(), n_chains) {
            Ok(()) => {
                let matrix = Matrix::from_view(column.insert_axis(Axis(1)).into_dyn(), 1)?;
                ess::relative_eff(runner, &matrix, 0, n_chains, None, Estimand::ArvizMean)?[0]
            }
            Err(_) => 1.0,
        };
        Ok((column.var(1.0) / (r_eff * self.fit.draws.nrows() as f64)).sqrt())
    }
}
