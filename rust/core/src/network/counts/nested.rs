//! A study's baseline and random effects, integrated out by nested quadrature.
//!
//! Random effects with correlation 1/2 are differences of independent arm effects of variance tau^2
//! / 2. Given the study's level, the arms are therefore independent one-dimensional integrals, and
//! the level is one more, however many arms there are.

use std::f64::consts::FRAC_1_SQRT_2;
use std::marker::PhantomData;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::study::Study;
use crate::integrate::quadrature::family::{Count, Family};
use crate::integrate::quadrature::{Effect, LogConcave, Rule, find_mode, log_integral};
use crate::math::simd::{Vector, load, splat, starts, store};
use crate::math::special::normal_log_density;

/// With no events at all, a study's likelihood is flat far into the baseline's vague prior. Steps
/// therefore lengthen past the nodes that a normal integrand would need.
const LEVEL_RULE: Rule = Rule { stretch_after: Some(12.0), ..Rule::COARSE };

/// Writes the study's log-likelihood at some points. `contrasts[k]` has their values for arm k + 1.
#[simd]
pub(super) fn log_lik<S: Simd, F: Family>(
    simd: S,
    study: &Study,
    tau: f64,
    contrasts: &[Vec<f64>],
    output: &mut [f64],
) {
    let mut integrand = OverLevel::<S, F>::new(simd, study, tau);
    let mut constant = normal_log_density(0.0, integrand.level_variance);
    for arm in study.arms {
        constant += F::peak(arm.count, splat(simd, 1.0))[0];
    }
    for start in starts(output.len()) {
        let guess = integrand.move_to(simd, study, contrasts, start);
        store(log_integral(&integrand, guess, LEVEL_RULE) + constant, output, start);
    }
}

/// An arm whose linear predictor is normal, with mean gain x level + offset.
struct GivenLevel<S: Simd> {
    count: Count,
    offset: Vector<S>,
    gain: f64,
    sd: f64,
}

/// The level's prior times the arms' likelihoods, each relative to its peak.
struct OverLevel<S: Simd, F> {
    family: PhantomData<F>,
    arms: Vec<GivenLevel<S>>,
    /// Of each arm's own effect.
    arm_sd: f64,
    level_variance: f64,
    scale: Vector<S>,
}

impl<S: Simd, F: Family> OverLevel<S, F> {
    #[inline(always)]
    fn new(simd: S, study: &Study, tau: f64) -> Self {
        let arm_sd = tau * FRAC_1_SQRT_2;
        Self {
            family: PhantomData,
            arms: Vec::new(),
            arm_sd,
            level_variance: study.baseline_sd.powi(2) + arm_sd * arm_sd,
            scale: splat(simd, arm_sd.hypot(1.0).recip()),
        }
    }

    /// Takes the vector of points from `start`. Returns a guess at the level's mode: the mean of
    /// the arms' empirical levels and the prior's, weighted by their precisions.
    #[inline(always)]
    fn move_to(
        &mut self,
        simd: S,
        study: &Study,
        contrasts: &[Vec<f64>],
        start: usize,
    ) -> Vector<S> {
        // The baseline's prior is on the baseline arm itself, which shrinks its level and effect.
        let shrinkage = study.baseline_sd.powi(2) / self.level_variance;
        let (mut weighted_sum, mut total_weight) = (splat(simd, 0.0), self.level_variance.recip());
        self.arms.clear();
        for (position, arm) in study.arms.iter().enumerate() {
            let (contrast, gain) = if position == 0 {
                (splat(simd, 0.0), shrinkage)
            } else {
                let own = &contrasts[position - 1];
                (load(simd, own, start, own[start]), 1.0)
            };
            let (offset, sd) = (contrast + arm.offset, self.arm_sd * gain.sqrt());
            self.arms.push(GivenLevel { count: arm.count, offset, gain, sd });
            let weight = (arm.empirical.variance + self.arm_sd * self.arm_sd).recip();
            weighted_sum += (-contrast + arm.empirical.value) * weight;
            total_weight += weight;
        }
        weighted_sum / total_weight
    }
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
                // These families have no dispersion, so any value does for it.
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
        let mut slope = level / -self.level_variance;
        let mut curvature = splat(level.simd, self.level_variance.recip());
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
