//! Counts of independent events, with a log link.

use fearless_simd::prelude::*;
use rand::{Rng, RngExt};

use super::{Count, Family, MAX_COUNT, MAX_ETA, Shortcut, are_all_one, require_count};
use crate::Result;
use crate::math::simd::math::{exp, exp_m1};
use crate::math::simd::{Vector, splat};
use crate::math::special::log_factorial_remainder as remainder;
use crate::math::total;

/// A group with more events than this would lose digits as one pooled count.
const MAX_POOLED: f64 = 1e6;

/// Mean exp(eta).
#[derive(Clone, Copy)]
pub struct Poisson;

impl Family for Poisson {
    const NAME: &'static str = "poisson";

    fn check(y: f64, _: f64) -> Result<()> {
        require_count::<Self>("y", y)
    }

    fn draw(rng: &mut impl Rng, eta: f64, _: f64, _: f64) -> f64 {
        draw_with_mean(rng, libm::exp(eta.min(MAX_ETA)))
    }

    #[inline(always)]
    fn peak<S: Simd>(count: Count, dispersion: Vector<S>) -> Vector<S> {
        -remainder(splat(dispersion.simd, count.y))
    }

    #[inline(always)]
    fn below_peak<S: Simd>(count: Count, _: Vector<S>, eta: Vector<S>) -> Vector<S> {
        let excess = (eta - count.best_eta).min(MAX_ETA);
        if count.y == 0.0 { -exp(excess) } else { (excess - exp_m1(excess)) * count.y }
    }

    #[inline(always)]
    fn derivatives<S: Simd>(count: Count, _: Vector<S>, eta: Vector<S>) -> (Vector<S>, Vector<S>) {
        let mean = exp(eta.min(MAX_ETA));
        (-mean + count.y, mean)
    }

    #[inline(always)]
    fn can_be_certain(count: Count) -> bool {
        count.y == 0.0
    }

    fn shortcut(counts: &[Count], slopes: &[f64]) -> Option<Shortcut> {
        let events: f64 = counts.iter().map(|count| count.y).sum();
        if !are_all_one(slopes) || events > MAX_POOLED || counts.len() == 1 {
            return None;
        }
        let total = Self::count(events, 0.0);
        let terms = counts.iter().map(|count| count.y * (total.best_eta - count.best_eta));
        Some(Shortcut::Pooled { total, constant: total::sum(terms) })
    }
}

/// A Poisson count.
pub(super) fn draw_with_mean(rng: &mut impl Rng, mean: f64) -> f64 {
    match rand_distr::Poisson::new(mean) {
        Ok(events) if mean <= MAX_COUNT => rng.sample(events),
        // The mean is zero, or so large that the count is within a part in 1e7 of it.
        _ => mean,
    }
}
