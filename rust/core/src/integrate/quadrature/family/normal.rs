//! Real responses, with an identity link.

use fearless_simd::prelude::*;
use rand::{Rng, RngExt};
use rand_distr::StandardNormal;

use super::{Argument, Count, Family, Shortcut};
use crate::Result;
use crate::math::simd::Vector;
use crate::math::simd::math::ln;
use crate::math::special::LN_2PI;

/// Mean eta and standard deviation sigma.
#[derive(Clone, Copy)]
pub struct Normal;

impl Family for Normal {
    const NAME: &'static str = "normal";
    const ARGUMENT: Option<Argument> = Some(Argument::PerDraw("sigma"));

    fn check(_: f64, _: f64) -> Result<()> {
        Ok(())
    }

    fn draw(rng: &mut impl Rng, eta: f64, _: f64, sigma: f64) -> f64 {
        eta + sigma * rng.sample::<f64, _>(StandardNormal)
    }

    fn count(y: f64, trials: f64) -> Count {
        Count { y, trials, best_eta: y }
    }

    #[inline(always)]
    fn peak<S: Simd>(_: Count, sigma: Vector<S>) -> Vector<S> {
        -ln(sigma) - 0.5 * LN_2PI
    }

    #[inline(always)]
    fn below_peak<S: Simd>(count: Count, sigma: Vector<S>, eta: Vector<S>) -> Vector<S> {
        let standardised = (eta - count.y) / sigma;
        standardised * standardised * -0.5
    }

    #[inline(always)]
    fn derivatives<S: Simd>(
        count: Count,
        sigma: Vector<S>,
        eta: Vector<S>,
    ) -> (Vector<S>, Vector<S>) {
        let precision = (sigma * sigma).recip();
        ((-eta + count.y) * precision, precision)
    }

    fn shortcut(_: &[Count], _: &[f64]) -> Option<Shortcut> {
        Some(Shortcut::Normal)
    }
}
