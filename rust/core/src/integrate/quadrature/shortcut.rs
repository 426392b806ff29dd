//! Quicker forms of a group's integral, for the families and designs that have one.

use std::f64::consts::LN_2;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::effect::{standard_normal, with_prior};
use super::family::{Count, Poisson};
use super::group::Group;
use super::{Effect, LogConcave, Rule, log_integral};
use crate::math::simd::math::{exp, ln, ln_1p, split_exponent};
use crate::math::simd::{LANES, Vector, splat, sum_terms};
use crate::math::special::LN_2PI;

/// With |eta| under this, the sum of a group's Poisson means neither overflows nor vanishes.
const MAX_POOLED_ETA: f64 = 100.0;
/// The largest |eta| for which the odds are multiplied together.
const MAX_SHARED_ETA: f64 = 28.0;
/// This many factors within exp(+-MAX_SHARED_ETA) cannot overflow.
const MAX_FACTORS: usize = 24;

/// How a group is integrated in place of quadrature over each of its members.
#[derive(Clone, Copy, Debug)]
pub enum Shortcut {
    /// Normal responses have a closed form.
    Normal,
    /// With slopes of 1, the effect sees only the sum of Poisson counts.
    Pooled {
        /// That sum.
        total: Count,
        /// -sum y_i log(y_i / total)
        constant: f64,
    },
    /// With slopes of 1, the effect multiplies the odds of all Bernoulli trials alike.
    SharedOdds {
        /// The sum of the responses.
        successes: f64,
    },
}

/// The log of the group's integral. `None`, with `eta` untouched, if eta is too extreme for it.
#[simd]
pub(super) fn integrate<S: Simd>(
    simd: S,
    shortcut: Shortcut,
    group: &Group,
    eta: &mut [[f64; LANES]],
    tau: Vector<S>,
    dispersion: Vector<S>,
) -> Option<Vector<S>> {
    match shortcut {
        Shortcut::Normal => Some(normal(group, eta, tau, dispersion)),
        Shortcut::Pooled { total, constant } if largest_size(simd, eta) < MAX_POOLED_ETA => {
            Some(pooled(group, total, eta, tau) + (constant + group.fixed_peaks))
        }
        Shortcut::SharedOdds { successes } if largest_size(simd, eta) <= MAX_SHARED_ETA => {
            Some(shared_odds(group, successes, eta, tau))
        }
        _ => None,
    }
}

/// The largest |eta| of any member in any draw.
#[inline(always)]
fn largest_size<S: Simd>(simd: S, eta: &[[f64; LANES]]) -> f64 {
    let mut largest = splat(simd, 0.0);
    for eta in eta {
        largest = largest.max(Vector::load_array_ref(simd, eta).abs());
    }
    largest.reduce_max()
}

/// sum y_i eta_i
#[inline(always)]
fn linear_term<S: Simd>(simd: S, group: &Group, eta: &[[f64; LANES]]) -> Vector<S> {
    sum_terms(
        simd,
        eta.len(),
        #[inline(always)]
        |at| Vector::load_array_ref(simd, &eta[at]) * group.counts[at].y,
    )
}

/// The residuals' component along the slopes has extra variance, and the rest has none.
#[inline(always)]
fn normal<S: Simd>(
    group: &Group,
    eta: &[[f64; LANES]],
    tau: Vector<S>,
    sigma: Vector<S>,
) -> Vector<S> {
    let simd = tau.simd;
    let members = || eta.iter().zip(group.counts).zip(group.slopes);
    let squared_slopes: f64 = group.slopes.iter().map(|slope| slope * slope).sum();

    // The least-squares estimate of the effect, and the squared residuals that it leaves.
    let mut effect = splat(simd, 0.0);
    for ((eta, count), &slope) in members() {
        let residual = -Vector::load_array_ref(simd, eta) + count.y;
        effect = residual.mul_add(slope, effect);
    }
    effect /= squared_slopes.max(f64::MIN_POSITIVE);
    let mut across = splat(simd, 0.0);
    for ((eta, count), &slope) in members() {
        let residual = effect.mul_add(-slope, -Vector::load_array_ref(simd, eta) + count.y);
        across = residual.mul_add(residual, across);
    }

    let extra_variance = (tau / sigma) * (tau / sigma) * squared_slopes;
    let along = effect * effect * squared_slopes / (extra_variance + 1.0);
    let squares = (across + along) / (sigma * sigma);
    let log_normaliser = ln(sigma).mul_add(2.0, LN_2PI) * eta.len() as f64 + ln_1p(extra_variance);
    (log_normaliser + squares) * -0.5
}

/// The integral for the total, times the part of the multinomial split that depends on eta.
#[inline(always)]
fn pooled<S: Simd>(group: &Group, total: Count, eta: &[[f64; LANES]], tau: Vector<S>) -> Vector<S> {
    let simd = tau.simd;
    let total_mean = sum_terms(
        simd,
        eta.len(),
        #[inline(always)]
        |at| exp(Vector::load_array_ref(simd, &eta[at])),
    );
    let pooled_eta = ln(total_mean);
    let integrand = Effect::<S, Poisson>::single(&total, pooled_eta.as_array(), tau);
    let split = linear_term(simd, group, eta) - pooled_eta * total.y;
    log_integral(&integrand, integrand.guess(), Rule::FINE) + split
}

/// Overwrites `eta` with the odds.
#[inline(always)]
fn shared_odds<S: Simd>(
    group: &Group,
    successes: f64,
    eta: &mut [[f64; LANES]],
    tau: Vector<S>,
) -> Vector<S> {
    let simd = tau.simd;
    let linear = linear_term(simd, group, eta);
    for eta in eta.iter_mut() {
        *eta = exp(Vector::load_array_ref(simd, eta)).to_array();
    }
    let integrand = SharedOdds { odds: eta, successes, tau };
    log_integral(&integrand, splat(simd, 0.0), Rule::FINE) + linear
}

/// A Bernoulli [`Effect`] with slopes of 1, without its constant sum y_i eta_i. The likelihood's
/// denominator is then a product, so a node costs one log for the group and no exp per member.
struct SharedOdds<'a, S: Simd> {
    odds: &'a [[f64; LANES]],
    successes: f64,
    tau: Vector<S>,
}

/// exp(effect) as (numerator, denominator), with neither above 1.
#[inline(always)]
fn odds_ratio<S: Simd>(effect: Vector<S>) -> (Vector<S>, Vector<S>) {
    let small = exp(-effect.abs());
    let one = splat(effect.simd, 1.0);
    let is_positive = effect.simd_gt(0.0);
    (is_positive.select(one, small), is_positive.select(small, one))
}

impl<S: Simd> LogConcave<S> for SharedOdds<'_, S> {
    #[inline(always)]
    fn log_value(&self, z: Vector<S>) -> Vector<S> {
        let effect = z * self.tau;
        let (numerator, denominator) = odds_ratio(effect);
        let mut product = splat(z.simd, 1.0);
        let mut exponents = splat(z.simd, 0.0);
        for stretch in self.odds.chunks(MAX_FACTORS) {
            let (mantissa, exponent) = split_exponent(product);
            product = mantissa;
            exponents += exponent;
            for odds in stretch {
                product *= numerator.mul_add(Vector::load_array_ref(z.simd, odds), denominator);
            }
        }
        let failures = self.odds.len() as f64 - self.successes;
        let linear = effect.min(0.0) * self.successes - effect.max(0.0) * failures;
        standard_normal(z) + linear - exponents.mul_add(LN_2, ln(product))
    }

    #[inline(always)]
    fn derivatives(&self, z: Vector<S>) -> (Vector<S>, Vector<S>) {
        let (numerator, denominator) = odds_ratio(z * self.tau);
        let mut score = splat(z.simd, self.successes);
        let mut information = splat(z.simd, 0.0);
        for odds in self.odds {
            let scaled = numerator * Vector::load_array_ref(z.simd, odds);
            let success = scaled / (denominator + scaled);
            score -= success;
            information = success.mul_add(-success + 1.0, information);
        }
        with_prior(z, self.tau, score, information)
    }

    #[inline(always)]
    fn scale(&self) -> Vector<S> {
        self.tau
    }
}
