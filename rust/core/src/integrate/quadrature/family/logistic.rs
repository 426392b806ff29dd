//! The log-likelihood successes x log(p) + failures x log(1 - p), as a function of the log odds.

use fearless_simd::prelude::*;

use super::MAX_ETA;
use crate::math::simd::Vector;
use crate::math::simd::math::{exp, exp_m1, ln_1p};

/// log(1 + exp(x))
#[inline(always)]
pub fn softplus<S: Simd>(x: Vector<S>) -> Vector<S> {
    x.max(0.0) + ln_1p(exp(-x.abs()))
}

/// For positive counts, with log odds `excess` above their best. It counts the rarer outcome, whose
/// share cannot round to 1.
#[inline(always)]
pub fn below_peak<S: Simd>(
    successes: Vector<S>,
    failures: Vector<S>,
    excess: Vector<S>,
) -> Vector<S> {
    let rarer = successes.min(failures);
    let total = successes + failures;
    let excess = successes.simd_gt(failures).select(-excess, excess);
    // Past the cap the logarithm is linear, so the rest of the excess is simply added.
    let capped = excess.min(MAX_ETA);
    rarer * excess - total * (ln_1p(rarer / total * exp_m1(capped)) + (excess - capped))
}

/// The slope in the log odds, and minus the second derivative.
#[inline(always)]
pub fn derivatives<S: Simd>(
    successes: f64,
    failures: Vector<S>,
    odds: Vector<S>,
) -> (Vector<S>, Vector<S>) {
    let failure = (odds + 1.0).recip();
    let success = odds * failure;
    let slope = failure * successes - failures * success;
    let curvature = (failures + successes) * success * failure;
    (slope, curvature)
}
