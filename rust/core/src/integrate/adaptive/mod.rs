//! Adaptive importance sampling of a [`LogDensity`] and its scales.
//!
//! The scales take the nodes of a lattice, each with a fixed share of the draws. Given the scales,
//! the parameters are Student t around their Laplace approximation, in antithetic pairs. The
//! weights are Pareto smoothed. If they are poor, the t is moved to the weighted draws' mean and
//! covariance and the draws are taken again.

mod proposal;
mod reweight;
mod sample;
#[cfg(test)]
mod tests;

pub use reweight::Reweighted;
pub use sample::Sample;

use super::density::LogDensity;
use super::lattice::Axis;
use crate::runtime::memory::require_room;
use crate::{Result, Runner};
use proposal::{Proposal, Shape};

/// Each adaptation costs as much as the first sample, and later ones gain little.
const MAX_ADAPTATIONS: u64 = 4;
/// Below this k the weights have a finite variance.
const GOOD_K: f64 = 0.5;
/// With this share of effective draws, even perfect weights would not halve the error.
const GOOD_SHARE: f64 = 0.4;
/// However high its k, a sample keeps a tenth of its merit, so that two poor ones still compare.
const MAX_PENALTY: f64 = 0.9;

/// Where a sampler starts, and how it draws.
#[derive(Clone, Copy)]
pub struct Plan<'a, const N: usize> {
    /// The priors of the scales.
    pub axes: [Axis; N],
    /// The node at which the first mode is sought.
    pub first_node: [i64; N],
    /// A guess at that mode.
    pub start: &'a [f64],
    /// Each node's share of them is rounded to whole vectors, so the sample's size differs a
    /// little.
    pub n_draws: usize,
    pub seed: u64,
    /// Samples with one seed and different numbers are independent.
    pub number: u32,
}

impl<const N: usize> Plan<'_, N> {
    /// The first of a round's random streams. There is one for each node.
    fn first_stream(&self, round: u64) -> u64 {
        (u64::from(self.number) << 32) | (round << 24)
    }

    /// The numbers held at once: two samples, a density's scratch, and the approximations.
    fn room(&self, scratch_per_point: usize) -> usize {
        /// Two samples in two systems of coordinates, and a copy for the moments.
        const COPIES_OF_DRAWS: usize = 5;
        /// Ratios, weights and the scratch of smoothing.
        const COLUMNS: usize = 16;
        /// Two for each node of a large lattice.
        const PRECISIONS: usize = 128;
        let q = self.start.len();
        self.n_draws * (COPIES_OF_DRAWS * q + COLUMNS + scratch_per_point) + PRECISIONS * q * q
    }
}

/// The best of up to [`MAX_ADAPTATIONS`] + 1 samples. Its Pareto k may still be high.
pub fn sample<const N: usize>(
    runner: &Runner,
    density: &impl LogDensity<N>,
    plan: Plan<N>,
) -> Result<Sample<N>> {
    require_room(plan.room(density.cost().scratch_per_point))?;
    let proposal = Proposal::new(runner, density, &plan)?;
    let take = |shape: &Shape, round: u64| {
        let draws = proposal.draw(runner, shape, plan.seed, plan.first_stream(round))?;
        Sample::weigh(runner, density, proposal.lattice.clone(), draws)
    };
    let mut best = take(&Shape::standard(plan.start.len()), 0)?;
    for round in 1..=MAX_ADAPTATIONS {
        if is_good(&best) {
            break;
        }
        let Some(shape) = best.matched_shape() else { break };
        let next = take(&shape, round)?;
        if merit(&next) > merit(&best) {
            best = next;
        }
    }
    Ok(best)
}

fn is_good<const N: usize>(sample: &Sample<N>) -> bool {
    sample.pareto_k < GOOD_K && sample.n_eff > GOOD_SHARE * sample.n_draws() as f64
}

/// The effective sample size, discounted where a high k makes it doubtful.
fn merit<const N: usize>(sample: &Sample<N>) -> f64 {
    sample.n_eff * (1.0 - (sample.pareto_k - GOOD_K).clamp(0.0, MAX_PENALTY))
}
