//! Overdispersed counts, with a log link.

use fearless_simd::prelude::*;
use rand::{Rng, RngExt};
use rand_distr::Gamma;

use super::{Argument, Count, Family, MAX_ETA, logistic, poisson, require_count};
use crate::Result;
use crate::math::simd::math::{exp, ln};
use crate::math::simd::{Vector, splat};
use crate::math::special::log_factorial_remainder as remainder;

/// Keeps the odds finite under a tiny dispersion.
const MAX_ODDS: f64 = 1e300;

/// Mean exp(eta) and variance mean + mean^2 / dispersion. As a function of eta, it is a binomial
/// with `dispersion` failures.
#[derive(Clone, Copy)]
pub struct NegativeBinomial;

impl Family for NegativeBinomial {
    const NAME: &'static str = "negative_binomial";
    const ARGUMENT: Option<Argument> = Some(Argument::PerDraw("dispersion"));

    fn check(y: f64, _: f64) -> Result<()> {
        require_count::<Self>("y", y)
    }

    /// A Poisson count whose mean is multiplied by a gamma variable of mean 1.
    fn draw(rng: &mut impl Rng, eta: f64, _: f64, dispersion: f64) -> f64 {
        let Ok(gamma) = Gamma::new(dispersion, 1.0) else { return f64::NAN };
        let multiplier = rng.sample(gamma) / dispersion;
        poisson::draw_with_mean(rng, multiplier * libm::exp(eta.min(MAX_ETA)))
    }

    #[inline(always)]
    fn peak<S: Simd>(count: Count, dispersion: Vector<S>) -> Vector<S> {
        let total = dispersion + count.y;
        remainder(total) - remainder(splat(total.simd, count.y)) - remainder(dispersion)
            + ln(dispersion / total)
    }

    #[inline(always)]
    fn below_peak<S: Simd>(count: Count, dispersion: Vector<S>, eta: Vector<S>) -> Vector<S> {
        if count.y == 0.0 {
            return logistic::softplus(eta - ln(dispersion)) * -dispersion;
        }
        logistic::below_peak(splat(eta.simd, count.y), dispersion, eta - count.best_eta)
    }

    #[inline(always)]
    fn derivatives<S: Simd>(
        count: Count,
        dispersion: Vector<S>,
        eta: Vector<S>,
    ) -> (Vector<S>, Vector<S>) {
        let odds = (exp(eta.min(MAX_ETA)) / dispersion).min(MAX_ODDS);
        logistic::derivatives(count.y, dispersion, odds)
    }

    #[inline(always)]
    fn can_be_certain(count: Count) -> bool {
        count.y == 0.0
    }
}
