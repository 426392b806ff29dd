//! The posterior density given tau, for a network of counts or for some of its data.
//!
//! Its parameters are the coefficients, and then those of each study that has its own among them.

use std::ops::Range;
use std::sync::Arc;

use faer::Mat;
use fearless_simd::{Level, dispatch};

use super::regression::{self, Regression};
use super::study::{Intercepts, Study, Trial};
use crate::integrate::density::{self, Cost, Expansion, Failure, LogDensity, Stratum};
use crate::integrate::differences::{Coordinate, add_term};
use crate::integrate::lattice::Spread;
use crate::math::simd::add_scaled;
use crate::network::Priors;
use crate::network::priors::spreads_not_integrable;
use crate::runtime::random;
use crate::{Error, Result, Runner, invalid};

/// Draws of the parameters. Their one scale is tau.
pub(super) type Points = density::Points<1>;
pub(super) const TAU: usize = 0;

/// Studies whose log-likelihoods are held at once: enough to keep every thread busy.
pub(super) const STUDY_BATCH: usize = 64;
/// The work of one study's likelihood at one draw, in a runner's cells.
pub(super) const CELLS_PER_DRAW: usize = 10;
/// The same for its tables, and its derivatives at every step towards a mode.
const CELLS_PER_MODE: usize = 20_000;
/// Differences step this many SDs of a contrast, so that the quadrature's error does not show.
const STEP_IN_SDS: f64 = 0.25;

/// A study in a density.
#[derive(Clone)]
pub(super) struct Member {
    /// In the network.
    pub number: usize,
    pub study: Arc<Study>,
    /// Where its own parameters are. Empty if they are integrated out.
    pub own: Range<usize>,
}

impl Member {
    pub fn regression(&self) -> Option<Regression<'_>> {
        let Study::Regression(trial) = &*self.study else { return None };
        Some(Regression { trial, first: self.own.start, n_effects: self.own.len() - 1 })
    }

    /// Its term of the log density, under each draw.
    pub fn log_lik(&self, level: Level, points: &Points) -> Vec<f64> {
        let mut values = vec![0.0; points.len()];
        if let Some(study) = self.regression() {
            let intercepts = self.intercepts(level, points, 0);
            dispatch!(level, simd => {
                regression::log_density(simd, study, &points.values, &intercepts, &mut values);
            });
            return values;
        }
        for Stratum { scales, points: draws } in &points.strata {
            let fitted = self.fitted(points, draws.clone());
            self.log_lik_given(level, scales[TAU], &fitted, &mut values[draws.clone()]);
        }
        values
    }

    /// For each arm, its row times some of the draws.
    pub fn fitted(&self, points: &Points, draws: Range<usize>) -> Vec<Vec<f64>> {
        self.study.rows().iter().map(|row| row.times_each(&points.values, draws.clone())).collect()
    }

    fn log_lik_given(&self, level: Level, tau: f64, fitted: &[Vec<f64>], output: &mut [f64]) {
        match &*self.study {
            Study::Plain(plain) => plain.log_lik(level, tau, fitted, output),
            Study::Contrasts(contrasts) => contrasts.log_lik(tau, fitted, output),
            Study::Regression(_) => unreachable!("its likelihood needs more than its arms' rows"),
        }
    }

    /// A trial's own parameters, given each draw. Where they were integrated out, they are drawn.
    pub fn intercepts(&self, level: Level, points: &Points, seed: u64) -> Intercepts {
        let mut found = Intercepts::empty(self.study.n_arms());
        // The sampler's own streams are numbered from 0.
        let mut rng = random::stream(seed, u64::MAX - self.number as u64);
        for Stratum { scales: [tau], points: draws } in points.strata.iter().cloned() {
            if let Some(study) = self.regression() {
                study.intercepts(tau, &points.values, draws, &mut found);
            } else if let Study::Plain(plain) = &*self.study {
                plain.draw(level, tau, &self.fitted(points, draws), &mut rng, &mut found);
            }
        }
        found
    }

    fn add_expansion(&self, level: Level, tau: f64, point: &[f64], sum: &mut Expansion) {
        if let Some(study) = self.regression() {
            return dispatch!(level, simd => regression::add_expansion(simd, study, tau, point, sum));
        }
        let step = STEP_IN_SDS * (self.study.smallest_variance() + tau * tau).sqrt();
        let rows = self.study.rows();
        let coordinates =
            Vec::from_iter(rows.iter().map(|row| Coordinate { row: &row.entries, step }));
        add_term(sum, point, &coordinates, |fitted, values| {
            self.log_lik_given(level, tau, fitted, values);
        });
    }
}

/// The coefficients' prior times the likelihood of some studies.
pub(super) struct Target<'a> {
    priors: &'a Priors,
    pub members: Vec<Member>,
    n_parameters: usize,
}

impl<'a> Target<'a> {
    /// Each study comes with its number. Those that say nothing are left out.
    pub fn new(priors: &'a Priors, studies: impl Iterator<Item = (usize, Arc<Study>)>) -> Self {
        let has_effects = !matches!(priors.tau, Spread::Known(0.0));
        let (mut members, mut n_parameters) = (Vec::new(), priors.coefficient_sds.len());
        for (number, study) in studies.filter(|(_, study)| study.is_informative()) {
            let first = n_parameters;
            if let Study::Regression(trial) = &*study {
                n_parameters += 1 + if has_effects { trial.arms.len() } else { 0 };
            }
            members.push(Member { number, study, own: first..n_parameters });
        }
        Self { priors, members, n_parameters }
    }

    pub fn member(&self, number: usize) -> Option<&Member> {
        let at = self.members.binary_search_by_key(&number, |member| member.number).ok()?;
        Some(&self.members[at])
    }

    /// A guess at the mode, with these coefficients.
    pub fn start(&self, coefficients: &[f64]) -> Vec<f64> {
        let mut point = coefficients[..self.priors.coefficient_sds.len()].to_vec();
        point.resize(self.n_parameters, 0.0);
        for study in self.members.iter().filter_map(Member::regression) {
            let Trial { arms, .. } = study.trial;
            let levels =
                arms.iter().map(|arm| arm.empirical().value - arm.offset - arm.row.times(&point));
            point[study.first] = levels.sum::<f64>() / arms.len() as f64;
        }
        point
    }

    /// The work of the whole density at one draw, in a runner's cells.
    pub fn cells_per_draw(&self) -> usize {
        let arms =
            self.members.iter().filter_map(|own| own.study.trial()).flat_map(|own| &own.arms);
        CELLS_PER_DRAW * self.members.len() + arms.map(|arm| arm.members.len()).sum::<usize>()
    }
}

impl LogDensity<1> for Target<'_> {
    fn expand(&self, runner: &Runner, [tau]: [f64; 1], point: &[f64]) -> Result<Expansion> {
        let q = point.len();
        let mut sum = Expansion { value: 0.0, gradient: vec![0.0; q], precision: Mat::zeros(q, q) };
        for (at, sd) in self.priors.coefficient_sds.iter().enumerate() {
            sum.value -= 0.5 * (point[at] / sd).powi(2);
            sum.gradient[at] = -point[at] / (sd * sd);
            sum.precision[(at, at)] = (sd * sd).recip();
        }
        for member in &self.members {
            member.add_expansion(runner.level, tau, point, &mut sum);
        }
        Ok(sum)
    }

    fn add_values(&self, runner: &Runner, points: &Points, totals: &mut [f64]) -> Result<()> {
        for (at, sd) in self.priors.coefficient_sds.iter().enumerate() {
            let half_precision = 0.5 / (sd * sd);
            for (total, beta) in totals.iter_mut().zip(points.values.col_as_slice(at)) {
                *total -= half_precision * beta * beta;
            }
        }
        let cells = points.len().saturating_mul(self.cells_per_draw());
        for batch in self.members.chunks(STUDY_BATCH) {
            let of_study = |serial: &Runner, _: &mut (), at: usize| {
                Ok(batch[at].log_lik(serial.level, points))
            };
            for log_lik in runner.map(cells, batch.len(), || (), of_study)? {
                add_scaled(totals, 1.0, &log_lik);
            }
        }
        Ok(())
    }

    fn cost(&self) -> Cost {
        Cost { cells_per_mode: CELLS_PER_MODE * self.members.len(), scratch_per_point: STUDY_BATCH }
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
