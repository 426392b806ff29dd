//! The weighted draws of a network of counts, and the posterior that they give.

use super::Counts;
use super::density::{Model, TAU, Target};
use crate::integrate::adaptive::{self, Plan};
use crate::integrate::lattice::Axis;
use crate::math::linalg;
use crate::network::{Means, Posterior, Priors};
use crate::{Result, Runner};

pub(super) type Sample = adaptive::Sample<1>;

/// There tau is about the smallest arm's standard error, which is seldom far from its posterior.
const FIRST_NODE: i64 = 3;

/// How the shared parameters are drawn.
#[derive(Clone, Copy, Debug)]
pub struct Sampling {
    /// About how many draws to take, for the fit and for each refit.
    pub n_draws: usize,
    /// The same seed gives the same draws, on any number of threads.
    pub seed: u64,
}

/// How well the draws stand for the posterior.
#[derive(Clone, Copy, Debug)]
pub struct Diagnostics {
    /// The number that were taken.
    pub n_draws: usize,
    /// The shape of the tail of their weights.
    pub pareto_k: f64,
    /// Their effective sample size.
    pub n_eff: f64,
}

/// The posterior of a network of counts.
pub struct CountFit {
    pub(super) model: Model,
    /// For which studies the others can predict.
    pub(super) skeleton: Means,
    pub(super) sample: Sample,
    sampling: Sampling,
}

impl CountFit {
    /// Draws the coefficients and tau. The prior on sigma is not used.
    pub fn new(
        runner: &Runner,
        counts: Counts,
        priors: Priors,
        sampling: Sampling,
    ) -> Result<Self> {
        let model = Model::new(counts, priors)?;
        let skeleton = Means::skeleton(model.layout.clone());
        skeleton.require_identified(runner)?;
        let start = vec![0.0; model.layout.n_parameters()];
        let sample = sample(runner, &model, sampling, None, &start)?;
        Ok(Self { model, skeleton, sample, sampling })
    }

    /// Of the draws from the whole network's posterior.
    pub fn diagnostics(&self) -> Diagnostics {
        let sample = &self.sample;
        Diagnostics { n_draws: sample.n_draws(), pareto_k: sample.pareto_k, n_eff: sample.n_eff }
    }

    /// Summaries of the coefficients and tau, with their Monte Carlo errors.
    pub fn posterior(&self) -> Posterior {
        let coefficients = 0..self.model.layout.n_parameters();
        Posterior {
            coefficients: coefficients.map(|at| self.sample.summary_of_parameter(at)).collect(),
            covariance: linalg::flattened(self.sample.covariance().as_ref()),
            tau: self.sample.summary_of_scale(TAU),
            sigma: None,
        }
    }

    /// Independent draws from the posterior without one study. `start` is a guess at its mode.
    pub(super) fn refit(&self, runner: &Runner, without: usize, start: &[f64]) -> Result<Sample> {
        sample(runner, &self.model, self.sampling, Some(without), start)
    }
}

fn sample(
    runner: &Runner,
    model: &Model,
    Sampling { n_draws, seed }: Sampling,
    without: Option<usize>,
    start: &[f64],
) -> Result<Sample> {
    let studies = (0..model.layout.n_studies()).filter(|&study| Some(study) != without).collect();
    let plan = Plan {
        axes: [Axis::from_zero(model.priors.tau, smallest_arm_se(model))],
        first_node: [FIRST_NODE],
        start,
        n_draws,
        seed,
        number: without.map_or(0, |study| study as u32 + 1),
    };
    adaptive::sample(runner, &Target { model, studies }, plan)
}

/// Roughly: an arm has half the variance of its study's first contrast.
fn smallest_arm_se(model: &Model) -> f64 {
    let variance = |study: usize| model.study(study).empirical_contrast(1).variance;
    let smallest = (0..model.layout.n_studies()).map(variance).fold(f64::INFINITY, f64::min);
    (0.5 * smallest).sqrt()
}
