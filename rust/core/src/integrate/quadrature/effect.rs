//! The likelihood of some counts that share one normal effect, as an integrand over that effect.

use std::marker::PhantomData;

use fearless_simd::prelude::*;

use super::LogConcave;
use super::family::{Count, Family};
use crate::math::simd::{LANES, Vector, splat, sum_terms};
use crate::math::special::LN_2PI;

/// prod_i f(y_i | eta_i + slope_i tau z) N(z; 0, 1), without the counts' [`Family::peak`]s.
pub struct Effect<'a, S: Simd, F> {
    /// The [`Family`] of f.
    pub family: PhantomData<F>,
    /// The responses.
    pub counts: &'a [Count],
    /// Each count's linear predictor without the effect, with one draw in each lane.
    pub eta: &'a [[f64; LANES]],
    /// What the effect is multiplied by, for each count.
    pub slopes: &'a [f64],
    /// The largest absolute value in `slopes`.
    pub largest_slope: f64,
    /// The effect's standard deviation.
    pub tau: Vector<S>,
    /// The family's own parameter, if it has one.
    pub dispersion: Vector<S>,
}

impl<'a, S: Simd, F: Family> Effect<'a, S, F> {
    /// One count with a slope of 1, of a family that has no dispersion.
    #[inline(always)]
    pub fn single(count: &'a Count, eta: &'a [f64; LANES], tau: Vector<S>) -> Self {
        Self {
            family: PhantomData,
            counts: std::slice::from_ref(count),
            eta: std::slice::from_ref(eta),
            slopes: &[1.0],
            largest_slope: 1.0,
            tau,
            dispersion: splat(tau.simd, 1.0),
        }
    }

    /// Where the mode would be if the first count, binomial or Poisson, were the only one, and its
    /// likelihood normal.
    #[inline(always)]
    pub fn guess(&self) -> Vector<S> {
        let Count { y, trials, best_eta } = self.counts[0];
        let information = if trials > 0.0 { y * (trials - y) / trials } else { y };
        let shortfall = -Vector::load_array_ref(self.tau.simd, &self.eta[0]) + best_eta;
        let pull = self.tau * information;
        pull * shortfall / pull.mul_add(self.tau, 1.0)
    }

    /// The slope of the log-likelihood in the effect, tau z, and minus its second derivative.
    #[inline(always)]
    pub fn score_and_information(&self, effect: Vector<S>) -> (Vector<S>, Vector<S>) {
        let mut score = splat(effect.simd, 0.0);
        let mut information = splat(effect.simd, 0.0);
        for ((&count, eta), &slope) in self.counts.iter().zip(self.eta).zip(self.slopes) {
            let shifted = effect.mul_add(slope, Vector::load_array_ref(effect.simd, eta));
            let (own_score, own_information) = F::derivatives(count, self.dispersion, shifted);
            score = own_score.mul_add(slope, score);
            information = own_information.mul_add(slope * slope, information);
        }
        (score, information)
    }

    #[inline(always)]
    fn below_peak(&self, member: usize, effect: Vector<S>) -> Vector<S> {
        let eta = Vector::load_array_ref(effect.simd, &self.eta[member]);
        let shifted = effect.mul_add(self.slopes[member], eta);
        F::below_peak(self.counts[member], self.dispersion, shifted)
    }
}

impl<S: Simd, F: Family> LogConcave<S> for Effect<'_, S, F> {
    #[inline(always)]
    fn log_value(&self, z: Vector<S>) -> Vector<S> {
        let effect = z * self.tau;
        let below_peaks = sum_terms(
            z.simd,
            self.counts.len(),
            #[inline(always)]
            |member| self.below_peak(member, effect),
        );
        standard_normal(z) + below_peaks
    }

    #[inline(always)]
    fn derivatives(&self, z: Vector<S>) -> (Vector<S>, Vector<S>) {
        let (score, information) = self.score_and_information(z * self.tau);
        with_prior(z, self.tau, score, information)
    }

    #[inline(always)]
    fn scale(&self) -> Vector<S> {
        self.tau * self.largest_slope
    }
}

/// log N(z; 0, 1)
#[inline(always)]
pub(super) fn standard_normal<S: Simd>(z: Vector<S>) -> Vector<S> {
    z.mul_add(z, LN_2PI) * -0.5
}

/// From derivatives in the effect to derivatives in z, with its prior.
#[inline(always)]
pub(super) fn with_prior<S: Simd>(
    z: Vector<S>,
    tau: Vector<S>,
    score: Vector<S>,
    information: Vector<S>,
) -> (Vector<S>, Vector<S>) {
    (score.mul_sub(tau, z), (tau * tau).mul_add(information, 1.0))
}
