//! The last step: sample the posterior at the other end, and bridge between the two.
//!
//! Where they overlap too little, as for an outlier, posteriors with the unit's likelihood to a
//! power between 0 and 1 are sampled as stepping stones (Gelman and Meng, 1998).

mod bridge;
mod coordinates;
mod sampler;

use ndarray::{CowArray, Ix2, s};

use self::bridge::{LogRatios, bridge};
pub use self::sampler::{REFIT_DRAWS, Sampled, sample_each};
use super::marginal::{Ratio, Side};
use super::model::{Fit, map_batches, or_impossible};
use super::{Ladder, Repaired, spread};
use crate::estimate::refit::RefitScore;
use crate::importance::reliability::k_threshold;
use crate::{Result, Runner};

/// A bridge is short enough if the draws on each side are worth this share of their number. With
/// 4000 draws its error is then at most about 0.05 nats.
const LEAST_SHARE: f64 = 0.25;
/// Each stone spans about two standard deviations, so this reaches any outlier worth scoring.
const MAX_STONES: usize = 32;

/// Draws from the posterior with the unit's likelihood to a power.
struct Stone<'a> {
    side: Side,
    draws: CowArray<'a, f64, Ix2>,
    n_chains: usize,
    has_diverged: bool,
}

/// What lies between two neighbouring stones.
enum Span {
    Bridged(RefitScore),
    /// With the power at which to lay another stone.
    TooWide(Option<RefitScore>, f64),
}

impl<'a> Ladder<'a> {
    /// The fourth step. `None` if no bridge could be built.
    pub fn refit(&self, runner: &Runner, unit: usize) -> Result<Option<Repaired>> {
        let mut near = Stone {
            side: Side::new(self, &[unit], self.power())?,
            draws: self.fit.draws.into(),
            n_chains: self.fit.n_chains,
            has_diverged: false,
        };
        // The stones still to be reached, with the nearest last.
        let mut ahead = vec![self.stone(runner, unit, 1.0 - self.power(), &near, 0)?];
        let (mut total, mut n_stones) = (None::<RefitScore>, 1);
        while let Some(next) = ahead.pop() {
            let found = match self.span(runner, &near, &next)? {
                Span::TooWide(_, power) if n_stones < MAX_STONES && !next.has_diverged => {
                    let between = self.stone(runner, unit, power, &near, n_stones)?;
                    ahead.extend([next, between]);
                    n_stones += 1;
                    continue;
                }
                Span::Bridged(found) => found,
                Span::TooWide(Some(found), _) => RefitScore { pareto_k: f64::INFINITY, ..found },
                Span::TooWide(None, _) => return Ok(None),
            };
            let found = RefitScore { unmixed: found.unmixed || next.has_diverged, ..found };
            total = Some(total.map_or(found, |so_far| so_far.and(found)));
            near = next;
        }
        Ok(total.map(|total| Repaired {
            score: RefitScore { elpd: self.log_density(total.elpd), ..total },
            is_trusted: total.pareto_k != f64::INFINITY && !total.unmixed,
            n_draws: near.draws.nrows(),
            log_weights: vec![0.0; near.draws.nrows()],
            points: near.draws.into_owned(),
        }))
    }

    fn stone(
        &self,
        runner: &Runner,
        unit: usize,
        power: f64,
        near: &Stone,
        number: usize,
    ) -> Result<Stone<'a>> {
        let weights = self.ownership.weights(|own| if own == unit { power } else { self.power() });
        let start =
            Fit { model: self.fit.model, draws: near.draws.view(), n_chains: near.n_chains };
        let seed = self.seed.wrapping_add((unit * MAX_STONES + number) as u64 * 0x1_0001);
        let as_row = ndarray::aview1(&weights).insert_axis(ndarray::Axis(0));
        let Sampled { draws, n_chains, has_diverged } =
            sample_each(runner, start, self.dependence, as_row, &[seed], 1)?.remove(0);
        Ok(Stone {
            side: Side::new(self, &[unit], power)?,
            draws: draws.into(),
            n_chains,
            has_diverged,
        })
    }

    fn span(&self, runner: &Runner, near: &Stone, next: &Stone) -> Result<Span> {
        let forwards = self.log_ratios(runner, near, next)?;
        let mut backwards = self.log_ratios(runner, next, near)?;
        backwards.values.iter_mut().for_each(|value| *value = -*value);
        let found = bridge(runner, &forwards, &backwards)?;

        let n_draws = near.draws.nrows().min(next.draws.nrows());
        if let Some(found) = found {
            let is_heavy = found.pareto_k > k_threshold(n_draws);
            if found.share >= LEAST_SHARE && !is_heavy {
                return Ok(Span::Bridged(found));
            }
        }
        // The two new spans are equally hard if 1 / sd(log ratio) is linear in the power, as it is
        // for a Gaussian that the unit narrows.
        let share = 1.0 / (1.0 + (spread(forwards.values) / spread(backwards.values)).sqrt());
        let share = if share.is_nan() { 0.5 } else { share.clamp(0.01, 0.99) };
        Ok(Span::TooWide(
            found,
            near.side.power() + share * (next.side.power() - near.side.power()),
        ))
    }

    /// Of the density of `to` over that of `from`, at the draws of `from`.
    fn log_ratios(&self, runner: &Runner, from: &Stone, to: &Stone) -> Result<LogRatios> {
        let (ratio, draws) = (Ratio::new(self, &from.side, &to.side), from.draws.view());
        let batches = map_batches(runner, self.fit.model.shape(), draws.nrows(), |rows| {
            Ok(ratio.at_draws(draws.slice(s![rows.clone(), ..]), rows.start)?.log_ratios)
        })?;
        let values = batches.into_iter().flatten().map(or_impossible).collect();
        Ok(LogRatios { values, n_chains: from.n_chains })
    }
}
