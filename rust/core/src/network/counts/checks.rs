//! Each study against what the other studies predict of it.

use std::f64::consts::FRAC_1_SQRT_2;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use fearless_simd_macros::simd;
use rand::seq::SliceRandom;
use statrs::distribution::{ContinuousCDF, Normal};

use super::CountFit;
use super::arm::Estimate;
use super::density::{Points, TAU};
use super::reach::Reached;
use super::study::{Intercepts, Study, Trial};
use super::totals::TrialAt;
use crate::importance::psis::Kernel;
use crate::integrate::summary::{Component, Mixture};
use crate::math::simd::{LANES, dot};
use crate::math::special::normal_cdf;
use crate::network::contrasts::Contrasts;
use crate::network::{Check, Forecast};
use crate::runtime::random;
use crate::{Result, Runner, invalid};

/// A tail probability of 0.025 is then right within about 0.002.
const TAIL_DRAWS: usize = 2048;

impl CountFit {
    /// For each of these studies, which the others must be able to predict.
    pub fn checks(&self, runner: &Runner, studies: &[usize]) -> Result<Vec<Check>> {
        if studies.iter().any(|&study| study >= self.model.studies.len()) {
            return Err(invalid!("a study's number is out of range"));
        }
        runner.map(studies.len() << 20, studies.len(), Kernel::default, |serial, kernel, at| {
            let (number, study) = (studies[at], &self.model.studies[studies[at]]);
            let changes = [(number, study.part(&[], &[]))];
            let without = self.reach(serial, kernel, &changes, 2 * number as u32 + 1)?;
            let (draws, weights) = (&without.sample().points, without.weights());
            let shift = |at: usize| {
                let mean = dispatch!(serial.level, simd => dot(simd, draws.values.col_as_slice(at), weights));
                mean - self.mean[at]
            };
            Ok(Check {
                forecasts: forecasts(study, draws, weights),
                below: self.mid_probabilities(serial.level, number, &without)?,
                shifts: (0..self.model.n_coefficients()).map(shift).collect(),
                pareto_k: without.pareto_k,
            })
        })
    }

    fn mid_probabilities(
        &self,
        level: Level,
        number: usize,
        without: &Reached,
    ) -> Result<Vec<f64>> {
        let study = &*self.model.studies[number];
        let trial = match study {
            Study::Contrasts(own) => {
                return Ok(normal_probabilities(own, &without.sample().points, without.weights()));
            }
            Study::Plain(plain) => &plain.trial,
            Study::Regression(trial) => trial,
        };
        if !trial.fixes_its_level() {
            return Ok(vec![0.5; trial.arms.len()]);
        }
        let points = without.sample().resampled(without.weights(), TAIL_DRAWS)?;
        let intercepts = predicted(trial, &points, self.model.sampling.seed);
        Ok(dispatch!(level, simd => mean_mid_probabilities(simd, trial, &points, &intercepts)))
    }
}

/// With new random effects, at a level near the observed one. Each arm's effects are the normal's
/// quantiles in a random order.
fn predicted(trial: &Trial, points: &Points, seed: u64) -> Intercepts {
    let (count, taus, normal) = (points.len(), points.scale(TAU), Normal::standard());
    let quantile = |at: usize| normal.inverse_cdf((at as f64 + 0.5) / count as f64);
    let (mut effects, mut rng) =
        (Vec::from_iter((0..count).map(quantile)), random::stream(seed, 1 << 63));
    let mut arms = Vec::new();
    for arm in &trial.arms {
        effects.shuffle(&mut rng);
        let mut values = arm.row.times_each(&points.values, 0..count);
        for (draw, value) in values.iter_mut().enumerate() {
            *value += arm.offset + FRAC_1_SQRT_2 * taus[draw] * effects[draw];
        }
        arms.push(values);
    }
    let observed = trial.arms.iter().map(|arm| arm.empirical().value).sum::<f64>();
    let mut level = vec![0.0; count];
    for (draw, level) in level.iter_mut().enumerate() {
        *level = (observed - arms.iter().map(|own| own[draw]).sum::<f64>()) / arms.len() as f64;
        arms.iter_mut().for_each(|own| own[draw] += *level);
    }
    Intercepts { level, arms }
}

#[simd]
fn mean_mid_probabilities<S: Simd>(
    simd: S,
    trial: &Trial,
    points: &Points,
    intercepts: &Intercepts,
) -> Vec<f64> {
    let mut sums = vec![0.0; trial.arms.len()];
    for index in 0..points.len() / LANES {
        TrialAt::new(simd, trial, &points.values, intercepts, index)
            .add_mid_probabilities(&mut sums);
    }
    sums.iter().map(|sum| sum / points.len() as f64).collect()
}

/// For each arm, the probability of a smaller difference from the mean of all the arms.
fn normal_probabilities(study: &Contrasts, points: &Points, weights: &[f64]) -> Vec<f64> {
    let (count, taus) = (study.n_arms(), points.scale(TAU));
    let mean_y = study.y.iter().sum::<f64>() / count as f64;
    let of_arm = |arm: usize| {
        let loading = |at: usize| f64::from(at == arm) - (count as f64).recip();
        let pairs = (0..count * count).map(|at| (at / count, at % count));
        let sampling: f64 =
            pairs.map(|(a, b)| loading(a) * loading(b) * study.covariance[(a, b)]).sum();
        let fitted = study.rows[arm].times_each(&points.values, 0..points.len());
        let below = |draw: usize| {
            let sd = (sampling + 0.5 * taus[draw].powi(2) * loading(arm)).sqrt();
            weights[draw] * normal_cdf((study.y[arm] - mean_y - fitted[draw]) / sd)
        };
        (0..points.len()).map(below).sum()
    };
    (0..count).map(of_arm).collect()
}

fn forecasts(study: &Study, points: &Points, weights: &[f64]) -> Vec<Forecast> {
    let (rows, taus) = (study.rows(), points.scale(TAU));
    let forecast = |position: usize| {
        let Estimate { value: observed, variance } = study.empirical_difference(position);
        let contrasts = rows[position].minus(rows[0]).times_each(&points.values, 0..points.len());
        let Mixture { mean, sd } = Mixture::of((0..points.len()).map(|draw| Component {
            weight: weights[draw],
            mean: contrasts[draw],
            variance: taus[draw].powi(2) + variance,
        }));
        Forecast { observed, mean, sd }
    };
    (1..rows.len()).map(forecast).collect()
}
