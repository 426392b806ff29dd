//! Likelihoods of counts, as functions of the linear predictor eta. A new family is one more
//! implementation of [`Family`]; its log-likelihood must be concave in eta.
//!
//! Each is split into its maximum over eta and the fall from there. Both stay small for huge counts,
//! whose usual terms y eta and log y! would cancel.

use fearless_simd::prelude::*;

use crate::math::simd::math::{exp, exp_m1, ln, ln_1p};
use crate::math::simd::{Vector, splat};
use crate::math::special::log_factorial_remainder as remainder;

/// One observed count.
#[derive(Clone, Copy, Debug)]
pub struct Count {
    pub y: f64,
    pub trials: f64,
    /// The eta that fits it best, if that is finite.
    pub best_eta: f64,
}

/// `dispersion` is the draw's own parameter, for a family that has one.
pub trait Family: Copy + Sync {
    fn count(y: f64, trials: f64) -> Count {
        Count { y, trials, best_eta: y.max(1.0).ln() }
    }
    /// The supremum of the log-likelihood over eta.
    fn peak<S: Simd>(count: Count, dispersion: Vector<S>) -> Vector<S>;
    /// The log-likelihood minus [`Self::peak`].
    fn below_peak<S: Simd>(count: Count, dispersion: Vector<S>, eta: Vector<S>) -> Vector<S>;
    /// The slope of the log-likelihood in eta, and minus its second derivative.
    fn derivatives<S: Simd>(
        count: Count,
        dispersion: Vector<S>,
        eta: Vector<S>,
    ) -> (Vector<S>, Vector<S>);
}

/// Keeps sums of exp(eta) finite.
const MAX_ETA: f64 = 600.0;

/// Mean exp(eta).
#[derive(Clone, Copy)]
pub struct Poisson;

impl Family for Poisson {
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
}

/// Log odds eta.
#[derive(Clone, Copy)]
pub struct Binomial;

impl Family for Binomial {
    fn count(y: f64, trials: f64) -> Count {
        Count { y, trials, best_eta: (y.max(1.0) / (trials - y).max(1.0)).ln() }
    }

    #[inline(always)]
    fn peak<S: Simd>(count: Count, dispersion: Vector<S>) -> Vector<S> {
        let (successes, failures) =
            (splat(dispersion.simd, count.y), splat(dispersion.simd, count.trials - count.y));
        remainder(successes + failures) - remainder(successes) - remainder(failures)
    }

    #[inline(always)]
    fn below_peak<S: Simd>(count: Count, _: Vector<S>, eta: Vector<S>) -> Vector<S> {
        let Count { y, trials, best_eta } = count;
        if y == 0.0 || y == trials {
            return softplus(if y == 0.0 { eta } else { -eta }) * -trials;
        }
        logistic_below_peak(splat(eta.simd, y), splat(eta.simd, trials - y), eta - best_eta)
    }

    #[inline(always)]
    fn derivatives<S: Simd>(count: Count, _: Vector<S>, eta: Vector<S>) -> (Vector<S>, Vector<S>) {
        logistic_derivatives(
            count.y,
            splat(eta.simd, count.trials - count.y),
            exp(eta.min(MAX_ETA)),
        )
    }
}

/// Mean exp(eta) and variance mean + mean^2 / dispersion. As a function of eta, it is a binomial
/// with `dispersion` failures.
#[derive(Clone, Copy)]
pub struct NegativeBinomial;

impl Family for NegativeBinomial {
    #[inline(always)]
    fn peak<S: Simd>(count: Count, dispersion: Vector<S>) -> Vector<S> {
        let total = dispersion + count.y;
        remainder(total) - remainder(splat(total.simd, count.y)) - remainder(dispersion)
            + ln(dispersion / total)
    }

    #[inline(always)]
    fn below_peak<S: Simd>(count: Count, dispersion: Vector<S>, eta: Vector<S>) -> Vector<S> {
        if count.y == 0.0 {
            return softplus(eta - ln(dispersion)) * -dispersion;
        }
        logistic_below_peak(splat(eta.simd, count.y), dispersion, eta - count.best_eta)
    }

    #[inline(always)]
    fn derivatives<S: Simd>(
        count: Count,
        dispersion: Vector<S>,
        eta: Vector<S>,
    ) -> (Vector<S>, Vector<S>) {
        logistic_derivatives(count.y, dispersion, (exp(eta.min(MAX_ETA)) / dispersion).min(1e300))
    }
}

/// log(1 + exp(x))
#[inline(always)]
fn softplus<S: Simd>(x: Vector<S>) -> Vector<S> {
    x.max(0.0) + ln_1p(exp(-x.abs()))
}

/// For positive counts, with log odds `excess` above their best. It counts the rarer outcome, whose
/// share cannot round to 1.
#[inline(always)]
fn logistic_below_peak<S: Simd>(
    successes: Vector<S>,
    failures: Vector<S>,
    excess: Vector<S>,
) -> Vector<S> {
    let (rarer, total) = (successes.min(failures), successes + failures);
    let excess = successes.simd_gt(failures).select(-excess, excess);
    let capped = excess.min(MAX_ETA);
    rarer * excess - total * (ln_1p(rarer / total * exp_m1(capped)) + (excess - capped))
}

#[inline(always)]
fn logistic_derivatives<S: Simd>(
    successes: f64,
    failures: Vector<S>,
    odds: Vector<S>,
) -> (Vector<S>, Vector<S>) {
    let failure = (odds + 1.0).recip();
    let success = odds * failure;
    (failure * successes - failures * success, (failures + successes) * success * failure)
}
