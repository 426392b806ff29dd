//! The likelihood of one study's counts given its contrasts and tau, by nested quadrature.
//!
//! Random effects with correlation 1/2 are differences of independent arm effects of variance
//! tau^2 / 2. Given the study's level, the arms are therefore independent one-dimensional integrals,
//! and the level is one more, however many arms there are.

use std::f64::consts::{FRAC_1_SQRT_2, PI};
use std::marker::PhantomData;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use fearless_simd_macros::simd;

use crate::integrate::quadrature::family::{Binomial, Count, Family, Poisson};
use crate::integrate::quadrature::{Effect, LogConcave, Rule, find_mode, log_integral};
use crate::math::simd::{self, Vector, load, splat, starts, store};
use crate::math::special::normal_log_density;

/// With no events at all, a study's likelihood is flat far into the baseline's vague prior.
const LEVEL_RULE: Rule = Rule { stretch_after: Some(12.0), ..Rule::COARSE };
const INTERPOLATION_ERROR: f64 = 1e-4;

/// One study's arms, baseline first.
#[derive(Clone, Copy)]
pub(super) struct Study<'a> {
    /// Binomial if they have trials, and otherwise Poisson.
    pub counts: &'a [Count],
    /// Log exposures, plus the baseline's prior mean.
    pub offsets: &'a [f64],
    pub baseline_sd: f64,
}

impl Study<'_> {
    /// The log-likelihood at each point, where `contrasts[k]` holds the points' values for arm k + 1.
    pub fn log_lik(&self, level: Level, tau: f64, contrasts: &[Vec<f64>], output: &mut [f64]) {
        if self.counts[0].trials > 0.0 {
            dispatch!(level, simd => evaluate::<_, Binomial>(simd, self, tau, contrasts, output));
        } else {
            dispatch!(level, simd => evaluate::<_, Poisson>(simd, self, tau, contrasts, output));
        }
    }

    /// log p(the baseline arm's count)
    pub fn baseline_log_lik(&self, level: Level) -> f64 {
        let mut value = [0.0];
        Study { counts: &self.counts[..1], ..*self }.log_lik(level, 0.0, &[], &mut value);
        value[0]
    }

    /// [`Self::log_lik`] for many points. A two-arm study's is a smooth function of one contrast, so a
    /// Chebyshev series through a few values gives the rest, if its last terms show that it converged.
    pub fn log_lik_at_many(
        &self,
        level: Level,
        tau: f64,
        contrasts: &[Vec<f64>],
        output: &mut [f64],
    ) {
        if let [points] = contrasts {
            let (low, high) =
                points.iter().fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), &point| {
                    (point.min(low), point.max(high))
                });
            let (middle, radius) = (0.5 * (low + high), 0.5 * (high - low));
            for order in
                [16, 48].into_iter().filter(|&order| radius > 0.0 && 2 * order <= points.len())
            {
                let nodes: Vec<f64> = (0..order)
                    .map(|node| (PI * (node as f64 + 0.5) / order as f64).cos())
                    .collect();
                let mut values = vec![0.0; order];
                self.log_lik(
                    level,
                    tau,
                    &[nodes.iter().map(|node| middle + radius * node).collect()],
                    &mut values,
                );
                let mut series = vec![0.0; order];
                for (node, value) in nodes.iter().zip(values) {
                    let (mut before, mut term) = (*node, 1.0);
                    for coefficient in &mut series {
                        *coefficient += 2.0 * value * term / order as f64;
                        (before, term) = (term, 2.0 * node * term - before);
                    }
                }
                if series[order - 3..].iter().all(|term| term.abs() < INTERPOLATION_ERROR) {
                    output
                        .iter_mut()
                        .zip(points)
                        .for_each(|(output, point)| *output = (point - middle) / radius);
                    return dispatch!(level, simd => sum_series(simd, &series, output));
                }
            }
        }
        self.log_lik(level, tau, contrasts, output);
    }

    /// An arm's empirical log odds or log rate, with its variance. Half an event keeps them finite;
    /// they serve as starting values and in plots, and never in the likelihood.
    pub fn empirical(&self, arm: usize) -> (f64, f64) {
        let Count { y, trials, .. } = self.counts[arm];
        let (events, others) = (y + 0.5, trials - y + 0.5);
        if trials > 0.0 {
            ((events / others).ln() - self.offsets[arm], events.recip() + others.recip())
        } else {
            (events.ln() - self.offsets[arm], events.recip())
        }
    }

    /// The same for the difference from the baseline arm.
    pub fn empirical_contrast(&self, arm: usize) -> (f64, f64) {
        let (own, baseline) = (self.empirical(arm), self.empirical(0));
        (own.0 - baseline.0, own.1 + baseline.1)
    }
}

/// Clenshaw's recurrence.
#[simd]
fn sum_series<S: Simd>(simd: S, series: &[f64], points: &mut [f64]) {
    simd::map_in_place(
        simd,
        points,
        #[inline(always)]
        |x| {
            let (mut next, mut after) = (splat(simd, 0.0), splat(simd, 0.0));
            for &coefficient in series[1..].iter().rev() {
                (next, after) = ((x + x).mul_add(next, -after + coefficient), next);
            }
            x.mul_add(next, -after + 0.5 * series[0])
        },
    );
}

#[simd]
fn evaluate<S: Simd, F: Family>(
    simd: S,
    study: &Study,
    tau: f64,
    contrasts: &[Vec<f64>],
    output: &mut [f64],
) {
    let arm_sd = tau * FRAC_1_SQRT_2;
    let level_variance = study.baseline_sd.powi(2) + arm_sd * arm_sd;
    let mut constant = normal_log_density(0.0, level_variance);
    for &count in study.counts {
        constant += F::peak(count, splat(simd, 1.0))[0];
    }
    // The baseline's prior is on the baseline arm itself, which shrinks that arm's level and effect.
    let shrinkage = study.baseline_sd.powi(2) / level_variance;
    let empirical: Vec<_> = (0..study.counts.len()).map(|arm| study.empirical(arm)).collect();
    let mut integrand = OverLevel::<S, F> {
        family: PhantomData,
        arms: Vec::new(),
        level_variance,
        scale: splat(simd, arm_sd.hypot(1.0).recip()),
    };
    for start in starts(output.len()) {
        integrand.arms.clear();
        let (mut guess, mut total_weight) = (splat(simd, 0.0), level_variance.recip());
        for (arm, (&count, &offset)) in study.counts.iter().zip(study.offsets).enumerate() {
            let (contrast, gain) = if arm == 0 {
                (splat(simd, 0.0), shrinkage)
            } else {
                (load(simd, &contrasts[arm - 1], start, contrasts[arm - 1][start]), 1.0)
            };
            integrand.arms.push(Arm {
                count,
                offset: contrast + offset,
                gain,
                sd: arm_sd * gain.sqrt(),
            });
            let weight = (empirical[arm].1 + arm_sd * arm_sd).recip();
            guess += (-contrast + empirical[arm].0) * weight;
            total_weight += weight;
        }
        store(log_integral(&integrand, guess / total_weight, LEVEL_RULE) + constant, output, start);
    }
}

/// Its linear predictor is normal, with mean gain x level + offset.
struct Arm<S: Simd> {
    count: Count,
    offset: Vector<S>,
    gain: f64,
    sd: f64,
}

struct OverLevel<S: Simd, F> {
    family: PhantomData<F>,
    arms: Vec<Arm<S>>,
    level_variance: f64,
    scale: Vector<S>,
}

impl<S: Simd, F: Family> LogConcave<S> for OverLevel<S, F> {
    #[inline(always)]
    fn log_value(&self, level: Vector<S>) -> Vector<S> {
        let mut total = level * level * (-0.5 / self.level_variance);
        for arm in &self.arms {
            let eta = level.mul_add(arm.gain, arm.offset);
            let effect =
                Effect::<S, F>::single(&arm.count, eta.as_array(), splat(level.simd, arm.sd));
            total += if arm.sd == 0.0 {
                F::below_peak(arm.count, eta, eta)
            } else {
                log_integral(&effect, effect.guess(), Rule::COARSE)
            };
        }
        total
    }

    /// From a normal approximation to each arm's likelihood, at the mode of its effect.
    #[inline(always)]
    fn derivatives(&self, level: Vector<S>) -> (Vector<S>, Vector<S>) {
        let (mut slope, mut curvature) =
            (level / -self.level_variance, splat(level.simd, self.level_variance.recip()));
        for arm in &self.arms {
            let eta = level.mul_add(arm.gain, arm.offset);
            let effect =
                Effect::<S, F>::single(&arm.count, eta.as_array(), splat(level.simd, arm.sd));
            let shift = find_mode(&effect, effect.guess()).at * arm.sd;
            let (first, second) = F::derivatives(arm.count, eta, eta + shift);
            let damping = second.mul_add(arm.sd * arm.sd, 1.0).recip() * arm.gain;
            slope = second.mul_add(shift, first).mul_add(damping, slope);
            curvature = (second * arm.gain).mul_add(damping, curvature);
        }
        (slope, curvature)
    }

    #[inline(always)]
    fn scale(&self) -> Vector<S> {
        self.scale
    }
}
