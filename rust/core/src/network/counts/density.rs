//! The posterior density of the coefficients given tau, for a network of counts.

use std::ops::Range;

use faer::Mat;
use fearless_simd::Level;

use super::study::{Arm, Study};
use super::{CountFamily, Counts};
use crate::integrate::density::{self, Cost, Expansion, Failure, LogDensity, Stratum};
use crate::integrate::differences::{Coordinate, add_term};
use crate::math::simd::add_scaled;
use crate::network::priors::spreads_not_integrable;
use crate::network::{Layout, Priors};
use crate::{Error, Result, Runner, invalid};

/// Draws of the coefficients. Their one scale is tau.
pub(super) type Points = density::Points<1>;
pub(super) const TAU: usize = 0;

/// Studies whose log-likelihoods are held at once: enough to keep every thread busy.
pub(super) const STUDY_BATCH: usize = 64;
/// The work of one study's likelihood at one draw, in a runner's cells.
pub(super) const CELLS_PER_DRAW: usize = 100;
/// The same for its derivatives at every step towards a mode.
const CELLS_PER_MODE: usize = 20_000;
/// Differences step this many SDs of a contrast, so that the quadrature's error does not show.
const STEP_IN_SDS: f64 = 0.25;

/// The likelihood of each study, and the priors.
pub(super) struct Model {
    pub layout: Layout,
    pub priors: Priors,
    family: CountFamily,
    arms: Vec<Arm>,
}

impl Model {
    pub fn new(counts: Counts, priors: Priors) -> Result<Self> {
        let Counts { layout, family, events, sizes } = counts;
        if priors.coefficient_sds.len() != layout.n_parameters() {
            return Err(invalid!("the priors need one SD for each column of the design"));
        }
        let arm = |(events, size)| Arm::new(family, events, size, priors.baseline_mean);
        let arms = events.into_iter().zip(sizes).map(arm).collect();
        Ok(Self { layout, priors, family, arms })
    }

    pub fn study(&self, number: usize) -> Study<'_> {
        let arms = &self.arms[self.layout.arms(number)];
        Study { family: self.family, arms, baseline_sd: self.priors.baseline_sd }
    }

    /// One study's log-likelihood under each draw.
    pub fn log_lik(&self, level: Level, number: usize, points: &Points) -> Vec<f64> {
        let mut values = vec![0.0; points.len()];
        for Stratum { scales, points: draws } in &points.strata {
            let arms = self.layout.non_baseline_arms(number);
            let contrasts: Vec<_> =
                arms.map(|arm| self.contrast(arm, points, draws.clone())).collect();
            let output = &mut values[draws.clone()];
            self.study(number).log_lik_at_many(level, scales[TAU], &contrasts, output);
        }
        values
    }

    /// x . beta for one arm, under some of the draws.
    pub fn contrast(&self, arm: usize, points: &Points, draws: Range<usize>) -> Vec<f64> {
        let mut values = vec![0.0; draws.len()];
        for (coefficient, &x) in self.layout.row(arm).iter().enumerate() {
            if x != 0.0 {
                add_scaled(&mut values, x, &points.values.col_as_slice(coefficient)[draws.clone()]);
            }
        }
        values
    }

    fn expand_prior(&self, beta: &[f64]) -> Expansion {
        let q = beta.len();
        let mut sum = Expansion { value: 0.0, gradient: vec![0.0; q], precision: Mat::zeros(q, q) };
        for (at, sd) in self.priors.coefficient_sds.iter().enumerate() {
            sum.value -= 0.5 * (beta[at] / sd).powi(2);
            sum.gradient[at] = -beta[at] / (sd * sd);
            sum.precision[(at, at)] = (sd * sd).recip();
        }
        sum
    }

    fn add_log_prior(&self, points: &Points, totals: &mut [f64]) {
        for (at, sd) in self.priors.coefficient_sds.iter().enumerate() {
            for (total, beta) in totals.iter_mut().zip(points.values.col_as_slice(at)) {
                *total -= 0.5 * (beta / sd).powi(2);
            }
        }
    }

    /// The contrasts through which a study depends on the coefficients.
    fn coordinates(&self, number: usize, tau: f64) -> Vec<Coordinate<'_>> {
        let (study, baseline) = (self.study(number), self.layout.baseline_arm(number));
        let coordinate = |position: usize| Coordinate {
            row: self.layout.row(baseline + position),
            step: STEP_IN_SDS * (study.empirical_contrast(position).variance + tau * tau).sqrt(),
        };
        (1..study.arms.len()).map(coordinate).collect()
    }
}

/// The coefficients' prior times the likelihood of some of the studies.
pub(super) struct Target<'a> {
    pub model: &'a Model,
    pub studies: Vec<usize>,
}

impl LogDensity<1> for Target<'_> {
    fn expand(&self, runner: &Runner, [tau]: [f64; 1], beta: &[f64]) -> Result<Expansion> {
        let mut sum = self.model.expand_prior(beta);
        for &number in &self.studies {
            add_term(&mut sum, beta, &self.model.coordinates(number, tau), |contrasts, values| {
                self.model.study(number).log_lik(runner.level, tau, contrasts, values);
            });
        }
        Ok(sum)
    }

    fn add_values(&self, runner: &Runner, points: &Points, totals: &mut [f64]) -> Result<()> {
        self.model.add_log_prior(points, totals);
        for batch in self.studies.chunks(STUDY_BATCH) {
            let cells = CELLS_PER_DRAW * points.len() * batch.len();
            let of_study = |serial: &Runner, _: &mut (), at: usize| {
                Ok(self.model.log_lik(serial.level, batch[at], points))
            };
            for log_lik in runner.map(cells, batch.len(), || (), of_study)? {
                add_scaled(totals, 1.0, &log_lik);
            }
        }
        Ok(())
    }

    fn cost(&self) -> Cost {
        let cells_per_mode = CELLS_PER_MODE * self.model.layout.n_studies();
        Cost { cells_per_mode, scratch_per_point: STUDY_BATCH }
    }

    fn explain(&self, failure: Failure<1>) -> Error {
        match failure {
            Failure::NoPeak { scales: [tau] } => invalid!(
                "the posterior has no clear peak at tau = {tau:.3}; try a smaller prior_sd"
            ),
            Failure::Unsettled => spreads_not_integrable(),
            Failure::NotFinite => invalid!(
                "the likelihood is not finite; check the counts and covariates for extremes"
            ),
        }
    }
}
