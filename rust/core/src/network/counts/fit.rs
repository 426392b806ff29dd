//! The weighted draws of a network of counts, and the posterior that they give.

use std::sync::Arc;

use super::Counts;
use super::density::{Points, TAU, Target};
use super::study::{Baseline, Study, share_tables};
use crate::integrate::adaptive::{self, Plan};
use crate::integrate::lattice::Axis;
use crate::integrate::summary::{Component, Summary};
use crate::network::rows::Row;
use crate::network::{Draws, Posterior, Priors};
use crate::{Result, Runner, invalid};

pub(super) type Sample = adaptive::Sample<1>;

/// There tau is about the smallest arm's standard error, which is seldom far from its posterior.
const FIRST_NODE: i64 = 3;
/// A refit gives one number, which a quarter of the default draws fix within about 0.01.
const DRAWS_PER_REFIT_DRAW: usize = 4;
const LEAST_REFIT_DRAWS: usize = 2500;

/// How the shared parameters are drawn.
#[derive(Clone, Copy, Debug)]
pub struct Sampling {
    /// About how many draws to take. A refit takes a quarter as many, if that is 2500 or more.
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

/// The data and priors.
pub(super) struct Model {
    pub studies: Vec<Arc<Study>>,
    pub priors: Priors,
    pub sampling: Sampling,
    /// The same for every refit, so that all share the studies' tables.
    axis: Axis,
}

/// A study's number, and what stands in for it.
pub(super) type Change = (usize, Arc<Study>);

impl Model {
    pub fn target(&self, changes: &[Change]) -> Target<'_> {
        let mut studies = self.studies.clone();
        for (number, changed) in changes {
            studies[*number] = changed.clone();
        }
        Target::new(&self.priors, studies.into_iter().enumerate())
    }

    /// Samples with different numbers are independent. The fit itself is number 0.
    pub fn sample(
        &self,
        runner: &Runner,
        target: &Target,
        coefficients: &[f64],
        number: u32,
    ) -> Result<Sample> {
        let Sampling { mut n_draws, seed } = self.sampling;
        if number > 0 {
            n_draws = (n_draws / DRAWS_PER_REFIT_DRAW).max(LEAST_REFIT_DRAWS).min(n_draws);
        }
        let start = &target.start(coefficients);
        let plan =
            Plan { axes: [self.axis], first_node: [FIRST_NODE], start, n_draws, seed, number };
        adaptive::sample(runner, target, plan)
    }

    pub fn n_coefficients(&self) -> usize {
        self.priors.coefficient_sds.len()
    }
}

/// The posterior of a network of counts.
pub struct CountFit {
    pub(super) model: Model,
    pub(super) sample: Sample,
    /// Of every parameter.
    pub(super) mean: Vec<f64>,
}

impl CountFit {
    /// Draws the coefficients and tau. The prior on sigma is not used, and that on the baselines is
    /// flat if its SD is infinite.
    pub fn new(
        runner: &Runner,
        counts: Counts,
        priors: Priors,
        sampling: Sampling,
    ) -> Result<Self> {
        Self::with_tables(runner, counts, priors, sampling, &[])
    }

    /// What [`Self::new`] would give, sooner where a study has the counts of one of this fit's.
    pub fn another(
        &self,
        runner: &Runner,
        counts: Counts,
        priors: Priors,
        sampling: Sampling,
    ) -> Result<Self> {
        Self::with_tables(runner, counts, priors, sampling, &self.model.studies)
    }

    fn with_tables(
        runner: &Runner,
        counts: Counts,
        priors: Priors,
        sampling: Sampling,
        known: &[Arc<Study>],
    ) -> Result<Self> {
        if priors.coefficient_sds.len() != counts.layout.n_parameters() {
            return Err(invalid!("the priors need one SD for each column of the design"));
        }
        let mut studies = counts.into_studies(match priors.baseline_sd {
            f64::INFINITY => Baseline::Flat,
            sd => Baseline::Normal { mean: priors.baseline_mean, sd },
        });
        share_tables(known, &mut studies);
        let variances = studies.iter().map(|study| study.smallest_variance());
        let axis = Axis::from_zero(priors.tau, variances.fold(f64::INFINITY, f64::min).sqrt());
        let model = Model { studies, priors, sampling, axis };
        let zeros = vec![0.0; model.n_coefficients()];
        let sample = model.sample(runner, &model.target(&[]), &zeros, 0)?;
        Ok(Self { mean: sample.mean(), model, sample })
    }

    /// Of the draws from the whole network's posterior.
    pub fn diagnostics(&self) -> Diagnostics {
        let sample = &self.sample;
        Diagnostics { n_draws: sample.n_draws(), pareto_k: sample.pareto_k, n_eff: sample.n_eff }
    }

    /// Summaries of the coefficients and tau, with their Monte Carlo errors.
    pub fn posterior(&self, runner: &Runner) -> Result<Posterior> {
        let (q, covariance) = (self.model.n_coefficients(), self.sample.covariance());
        let identity = Vec::from_iter((0..q * q).map(|at| f64::from(at / q == at % q)));
        Ok(Posterior {
            coefficients: self.combinations(runner, &identity, false)?,
            covariance: (0..q * q).map(|at| covariance[(at / q, at % q)]).collect(),
            tau: self.sample.summary_of_scale(TAU),
            sigma: None,
        })
    }

    /// Summaries of each of the `rows` times the coefficients. With `in_new_study`, a random effect
    /// is added.
    pub fn combinations(
        &self,
        runner: &Runner,
        rows: &[f64],
        in_new_study: bool,
    ) -> Result<Vec<Summary>> {
        let (rows, sample) = (Row::split(rows, self.model.n_coefficients())?, &self.sample);
        let taus = sample.points.scale(TAU);
        let summarise = |serial: &Runner, _: &mut (), at: usize| {
            let values = rows[at].times_each(&sample.points.values, 0..sample.n_draws());
            if !in_new_study {
                return Ok(sample.summary_of(&values));
            }
            let part = |draw: usize| Component {
                weight: sample.weights[draw],
                mean: values[draw],
                variance: taus[draw].powi(2),
            };
            Ok(Summary::of_normals(serial.level, &Vec::from_iter((0..values.len()).map(part))))
        };
        /// Sorting takes about this many steps for each draw.
        const CELLS_PER_DRAW: usize = 20;
        runner.map(CELLS_PER_DRAW * sample.n_draws() * rows.len(), rows.len(), || (), summarise)
    }

    /// Equally weighted draws, in order of tau. With `study`, they have that one's level.
    pub fn draws(&self, runner: &Runner, count: usize, study: Option<usize>) -> Result<Draws> {
        let (points, q) = (self.resampled(count)?, self.model.n_coefficients());
        let target = self.model.target(&[]);
        let member = study.and_then(|number| target.member(number));
        let seed = self.model.sampling.seed;
        Ok(Draws {
            coefficients: (0..count * q).map(|at| points.values[(at / q, at % q)]).collect(),
            tau: self.sample.spread_scale(TAU, &points),
            sigma: Vec::new(),
            level: member
                .map_or(Vec::new(), |own| own.intercepts(runner.level, &points, seed).level),
        })
    }

    pub(super) fn resampled(&self, count: usize) -> Result<Points> {
        self.sample.resampled(&self.sample.weights, count)
    }
}
