//! A study whose members differ in their covariates, as in multilevel network meta-regression
//! (Phillippo and others, 2020).
//!
//! Its likelihood depends on the slopes as well as on each arm's linear predictor, so no table can
//! hold it. Its level and standardised arm effects are drawn with the shared parameters, among
//! which they start at `first`.

use std::f64::consts::FRAC_1_SQRT_2;
use std::ops::Range;

use faer::Mat;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::arm::{Arm, ArmAt};
use super::link::Pair;
use super::study::{Intercepts, Trial};
use crate::integrate::density::Expansion;
use crate::math::simd::{self, add_scaled, load, splat, starts, store, zero_past};
use crate::math::special::LN_2PI;

/// Such a study, and where its own parameters are.
#[derive(Clone, Copy)]
pub(super) struct Regression<'a> {
    pub trial: &'a Trial,
    pub first: usize,
    /// 0 under fixed effects, and otherwise one for each arm.
    pub n_effects: usize,
}

impl Regression<'_> {
    fn effects(&self) -> Range<usize> {
        self.first + 1..self.first + 1 + self.n_effects
    }

    /// The parameters that an arm's linear predictor holds, and what multiplies each.
    fn entries(&self, position: usize, tau: f64) -> Vec<(usize, f64)> {
        let mut entries = self.trial.arms[position].row.entries.clone();
        entries.push((self.first, 1.0));
        entries.extend(self.effects().nth(position).map(|at| (at, tau * FRAC_1_SQRT_2)));
        entries
    }

    /// Appends the level and the arms' linear predictors, under some of the draws x parameters.
    pub fn intercepts(&self, tau: f64, draws: &Mat<f64>, rows: Range<usize>, to: &mut Intercepts) {
        let of = |at: usize| &draws.col_as_slice(at)[rows.clone()];
        to.level.extend_from_slice(of(self.first));
        for (position, arm) in self.trial.arms.iter().enumerate() {
            let mut values = vec![arm.offset; rows.len()];
            for (at, x) in self.entries(position, tau) {
                add_scaled(&mut values, x, of(at));
            }
            to.arms[position].extend(values);
        }
    }

    fn constant(&self) -> f64 {
        self.trial.arms.iter().map(Arm::constant).sum::<f64>()
            - 0.5 * LN_2PI * self.n_effects as f64
    }
}

/// Writes the log-likelihood plus the log prior of the study's own parameters, for each draw.
#[simd]
pub(super) fn log_density<S: Simd>(
    simd: S,
    study: Regression,
    draws: &Mat<f64>,
    intercepts: &Intercepts,
    output: &mut [f64],
) {
    let constant = study.constant();
    for start in starts(output.len()) {
        let parameter = |at: usize| load(simd, draws.col_as_slice(at), start, 0.0);
        let mut total = study.trial.baseline.log_density(parameter(study.first)) + constant;
        for at in study.effects() {
            total -= parameter(at) * parameter(at) * 0.5;
        }
        for (arm, intercept) in study.trial.arms.iter().zip(&intercepts.arms) {
            total += ArmAt::new(arm, load(simd, intercept, start, 0.0), parameter).log_lik();
        }
        store(total, output, start);
    }
}

/// Adds that log density at one point, with its derivatives.
#[simd]
pub(super) fn add_expansion<S: Simd>(
    simd: S,
    study: Regression,
    tau: f64,
    point: &[f64],
    sum: &mut Expansion,
) {
    let (level, baseline) = (splat(simd, point[study.first]), study.trial.baseline);
    let (slope, precision) = baseline.derivatives(level);
    sum.value += baseline.log_density(level)[0] + study.constant();
    sum.gradient[study.first] += slope[0];
    sum.precision[(study.first, study.first)] += precision;
    for at in study.effects() {
        sum.value -= 0.5 * point[at] * point[at];
        sum.gradient[at] -= point[at];
        sum.precision[(at, at)] += 1.0;
    }
    for (position, arm) in study.trial.arms.iter().enumerate() {
        // The arm depends on the parameters only through its intercept and its slopes.
        let mut coordinates = vec![study.entries(position, tau)];
        let intercept: f64 = coordinates[0].iter().map(|&(at, x)| x * point[at]).sum();
        let mut eta = vec![intercept + arm.offset; arm.members.len()];
        for column in &arm.members.columns {
            let slope: f64 = column.coefficients.iter().map(|&at| point[at]).sum();
            add_scaled(&mut eta, slope + column.known_slope, &column.centred);
            coordinates.push(column.coefficients.iter().map(|&at| (at, 1.0)).collect());
        }
        let own = match arm.distinct_patients().filter(|_| !arm.is_pooled) {
            Some(outcomes) => expand_patients(simd, arm, outcomes, &eta),
            None => expand_average(simd, arm, &eta),
        };
        sum.value += own.value;
        for (a, first) in coordinates.iter().enumerate() {
            for &(row, x) in first {
                sum.gradient[row] += x * own.gradient[a];
                for (b, second) in coordinates.iter().enumerate() {
                    for &(column, y) in second {
                        sum.precision[(row, column)] += x * y * own.precision[(a, b)];
                    }
                }
            }
        }
    }
}

/// The sum of the members' values, and then that of their products with each covariate.
#[inline(always)]
fn sums_by_covariate<S: Simd>(simd: S, arm: &Arm, values: &[f64]) -> Vec<f64> {
    let mut sums = vec![simd::sum(simd, values)];
    for column in &arm.members.columns {
        sums.push(simd::dot(simd, values, &column.centred));
    }
    sums
}

/// In the intercept and the slopes.
#[simd]
fn expand_patients<S: Simd>(simd: S, arm: &Arm, outcomes: &[f64], eta: &[f64]) -> Expansion {
    let (mut scores, mut weights) = (vec![0.0; eta.len()], vec![0.0; eta.len()]);
    let mut total = splat(simd, 0.0);
    for start in starts(eta.len()) {
        let (own, event) = (load(simd, eta, start, 0.0), load(simd, outcomes, start, 0.0));
        let (counts, logs) = (Pair { event, none: -event + 1.0 }, arm.link.logs(own));
        total += zero_past(event.mul_add(logs.event, counts.none * logs.none), start, eta.len());
        let (score, weight) = arm.link.derivatives(counts, own);
        store(score, &mut scores, start);
        store(weight, &mut weights, start);
    }
    let mut rows = vec![sums_by_covariate(simd, arm, &weights)];
    for column in &arm.members.columns {
        let weighted = Vec::from_iter(weights.iter().zip(&column.centred).map(|(w, x)| w * x));
        rows.push(sums_by_covariate(simd, arm, &weighted));
    }
    Expansion {
        value: total.reduce_sum(),
        gradient: sums_by_covariate(simd, arm, &scores),
        precision: Mat::from_fn(rows.len(), rows.len(), |a, b| rows[a][b]),
    }
}

/// The same for a binomial of the mean probability. Its curvature is taken along the gradient of
/// that mean alone, as in Gauss-Newton, and so is never negative.
#[simd]
fn expand_average<S: Simd>(simd: S, arm: &Arm, eta: &[f64]) -> Expansion {
    let (count, mut densities) = (eta.len(), vec![0.0; eta.len()]);
    let [mut event, mut none] = [splat(simd, 0.0); 2];
    for start in starts(count) {
        let own = load(simd, eta, start, 0.0);
        let found = arm.link.probabilities(own);
        event += zero_past(found.event, start, count);
        none += zero_past(found.none, start, count);
        store(arm.link.density(own, found) / count as f64, &mut densities, start);
    }
    // Their squares must stay in range.
    let [p, q] = [event, none].map(|sum| (sum.reduce_sum() / count as f64).max(1e-150));
    let slopes = sums_by_covariate(simd, arm, &densities);
    let (score, information) = (arm.events / p - arm.failures / q, arm.trials() / (p * q));
    Expansion {
        value: arm.events * p.ln() + arm.failures * q.ln(),
        gradient: slopes.iter().map(|slope| score * slope).collect(),
        precision: Mat::from_fn(slopes.len(), slopes.len(), |a, b| {
            information * slopes[a] * slopes[b]
        }),
    }
}
