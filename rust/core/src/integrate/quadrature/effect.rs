//! The likelihood of some counts that share one normal effect, as an integrand over that effect.

use std::f64::consts::LN_2;
use std::marker::PhantomData;

use fearless_simd::prelude::*;

use super::LogConcave;
use super::family::{Count, Family};
use crate::math::simd::math::{exp, ln, split_exponent};
use crate::math::simd::{LANES, Vector, splat, sum_terms};
use crate::math::special::LN_2PI;

/// prod_i f(y_i | eta_i + slope_i tau z) N(z; 0, 1), without the counts' [`Family::peak`]s.
pub struct Effect<'a, S: Simd, F> {
    pub family: PhantomData<F>,
    pub counts: &'a [Count],
    pub eta: &'a [[f64; LANES]],
    pub slopes: &'a [f64],
    pub largest_slope: f64,
    pub tau: Vector<S>,
    pub dispersion: Vector<S>,
}

impl<'a, S: Simd, F: Family> Effect<'a, S, F> {
    /// One count with a slope of 1.
    #[inline(always)]
    pub fn single(count: &'a Count, eta: &'a [f64; LANES], tau: Vector<S>) -> Self {
        let (counts, eta) = (std::slice::from_ref(count), std::slice::from_ref(eta));
        Self {
            family: PhantomData,
            counts,
            eta,
            slopes: &[1.0],
            largest_slope: 1.0,
            tau,
            dispersion: tau,
        }
    }

    /// Where the mode would be if the first count were the only one, and its likelihood normal.
    #[inline(always)]
    pub fn guess(&self) -> Vector<S> {
        let Count { y, trials, best_eta } = self.counts[0];
        let information = if trials > 0.0 { y * (trials - y) / trials } else { y };
        let pull = self.tau * information;
        pull * (-Vector::load_array_ref(self.tau.simd, &self.eta[0]) + best_eta)
            / pull.mul_add(self.tau, 1.0)
    }
}

impl<S: Simd, F: Family> LogConcave<S> for Effect<'_, S, F> {
    #[inline(always)]
    fn log_value(&self, z: Vector<S>) -> Vector<S> {
        let (simd, effect) = (z.simd, z * self.tau);
        standard_normal(z)
            + sum_terms(
                simd,
                self.counts.len(),
                #[inline(always)]
                |at| {
                    F::below_peak(
                        self.counts[at],
                        self.dispersion,
                        effect
                            .mul_add(self.slopes[at], Vector::load_array_ref(simd, &self.eta[at])),
                    )
                },
            )
    }

    #[inline(always)]
    fn derivatives(&self, z: Vector<S>) -> (Vector<S>, Vector<S>) {
        let (effect, mut first, mut second) =
            (z * self.tau, splat(z.simd, 0.0), splat(z.simd, 0.0));
        for ((&count, eta), &slope) in self.counts.iter().zip(self.eta).zip(self.slopes) {
            let own = F::derivatives(
                count,
                self.dispersion,
                effect.mul_add(slope, Vector::load_array_ref(z.simd, eta)),
            );
            (first, second) = (own.0.mul_add(slope, first), own.1.mul_add(slope * slope, second));
        }
        with_prior(z, self.tau, first, second)
    }

    #[inline(always)]
    fn scale(&self) -> Vector<S> {
        self.tau * self.largest_slope
    }
}

#[inline(always)]
fn standard_normal<S: Simd>(z: Vector<S>) -> Vector<S> {
    z.mul_add(z, LN_2PI) * -0.5
}

/// From derivatives in the effect to derivatives in z, with its prior.
#[inline(always)]
fn with_prior<S: Simd>(
    z: Vector<S>,
    tau: Vector<S>,
    first: Vector<S>,
    second: Vector<S>,
) -> (Vector<S>, Vector<S>) {
    (first.mul_sub(tau, z), (tau * tau).mul_add(second, 1.0))
}

/// A Bernoulli [`Effect`] with slopes of 1, without its constant sum y_i eta_i. The likelihood's
/// denominator is then a product, so a node costs one log for the whole group and no exp per member.
pub(crate) struct SharedOdds<'a, S: Simd> {
    /// exp(eta), with |eta| at most [`Self::MAX_ETA`].
    pub odds: &'a [[f64; LANES]],
    pub successes: f64,
    pub tau: Vector<S>,
}

impl<S: Simd> SharedOdds<'_, S> {
    pub const MAX_ETA: f64 = 28.0;
    /// This many factors within exp(+-MAX_ETA) cannot overflow.
    const FACTORS: usize = 24;

    /// (a, b) with b / a = exp(effect) and neither above 1.
    #[inline(always)]
    fn ratio(effect: Vector<S>) -> (Vector<S>, Vector<S>) {
        let (small, one, positive) =
            (exp(-effect.abs()), splat(effect.simd, 1.0), effect.simd_gt(0.0));
        (positive.select(small, one), positive.select(one, small))
    }
}

impl<S: Simd> LogConcave<S> for SharedOdds<'_, S> {
    #[inline(always)]
    fn log_value(&self, z: Vector<S>) -> Vector<S> {
        let effect = z * self.tau;
        let (a, b) = Self::ratio(effect);
        let (mut product, mut exponents) = (splat(z.simd, 1.0), splat(z.simd, 0.0));
        for stretch in self.odds.chunks(Self::FACTORS) {
            let (mantissa, exponent) = split_exponent(product);
            (product, exponents) = (mantissa, exponents + exponent);
            for odds in stretch {
                product *= b.mul_add(Vector::load_array_ref(z.simd, odds), a);
            }
        }
        let linear = effect.min(0.0) * self.successes
            - effect.max(0.0) * (self.odds.len() as f64 - self.successes);
        standard_normal(z) + linear - exponents.mul_add(LN_2, ln(product))
    }

    #[inline(always)]
    fn derivatives(&self, z: Vector<S>) -> (Vector<S>, Vector<S>) {
        let (a, b) = Self::ratio(z * self.tau);
        let (mut first, mut second) = (splat(z.simd, self.successes), splat(z.simd, 0.0));
        for odds in self.odds {
            let scaled = b * Vector::load_array_ref(z.simd, odds);
            let success = scaled / (a + scaled);
            (first, second) = (first - success, success.mul_add(-success + 1.0, second));
        }
        with_prior(z, self.tau, first, second)
    }

    #[inline(always)]
    fn scale(&self) -> Vector<S> {
        self.tau
    }
}
