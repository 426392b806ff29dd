//! The tail of one column: finding it, fitting it and replacing its weights.
//!
//! Weights are on the scale where the largest raw weight, that of the column's minimum, is 1.

use fearless_simd::prelude::*;

use super::pareto::{self, MIN_TAIL, Pareto};
use super::{Kernel, Status, Tail, ZERO_WEIGHT};
use crate::math::simd::math::{exp, exp_m1, ln};
use crate::math::simd::select::smallest_sorted;
use crate::math::simd::{LANES, load, splat, starts, store};

/// Sets the kernel's tail to the column's smallest values, and its cutoff to the next one.
#[inline(always)]
pub fn select_tail<S: Simd>(simd: S, kernel: &mut Kernel, column: &[f64], tail: Tail) {
    let Kernel { selector, tail: sorted, log_weights, weights, work, .. } = kernel;
    let padded = (tail.len + 1).next_multiple_of(LANES);
    for buffer in [&mut *sorted, log_weights, weights, work] {
        buffer.resize(padded, 0.0);
    }
    smallest_sorted(simd, selector, column, &mut sorted[..=tail.len]);
    let cutoff = sorted[tail.len];
    sorted[tail.len..].fill(cutoff);
    kernel.tail_len =
        if tail.drop_ties { sorted.partition_point(|&x| x < cutoff) } else { tail.len };
    kernel.cutoff = cutoff;
}

/// What later steps need of the tail before smoothing.
pub struct RawTail {
    /// The largest weight minus the cutoff's.
    pub largest_exceedance: f64,
    /// The sum over the tail of 1 - lik / lik_cutoff.
    pub likelihood_shortfall: f64,
}

/// Sets the tail's raw weights, and in `kernel.work` their exceedances over the cutoff's weight, as
/// shares of the largest.
#[inline(always)]
pub fn set_raw_weights<S: Simd>(simd: S, kernel: &mut Kernel, min: f64) -> RawTail {
    let (len, cutoff) = (kernel.tail_len, kernel.cutoff);
    let Kernel { tail, log_weights, weights, work: exceedances, .. } = kernel;
    let largest_exceedance = -(min - cutoff).exp_m1();
    let mut shortfalls = splat(simd, 0.0);
    for start in starts(len) {
        let log_weight = splat(simd, min) - load(simd, tail, start, 0.0);
        store(log_weight, log_weights, start);
        store(exp(log_weight), weights, start);
    }
    for start in starts(len) {
        let shortfall = -exp_m1(load(simd, tail, start, 0.0) - cutoff);
        let weight = load(simd, weights, start, 0.0);
        shortfalls += shortfall;
        store(weight * (shortfall / largest_exceedance), exceedances, start);
    }
    RawTail { largest_exceedance, likelihood_shortfall: shortfalls.reduce_sum() }
}

/// Fits the exceedances that [`set_raw_weights`] left.
#[inline(always)]
pub fn fit_tail<S: Simd>(simd: S, kernel: &mut Kernel) -> Result<Pareto, Status> {
    let (len, tail) = (kernel.tail_len, &kernel.tail);
    if len < MIN_TAIL {
        return Err(Status::TooFewDraws);
    }
    if tail[0] == tail[len - 1] || tail[pareto::quartile_index(len)] == kernel.cutoff {
        return Err(Status::TiedTail);
    }
    pareto::fit(simd, &mut kernel.fitter, &kernel.work[..len])
}

/// Replaces the tail's weights by the fit's quantiles, capped at the largest raw weight.
#[inline(always)]
pub fn set_smoothed_weights<S: Simd>(
    simd: S,
    kernel: &mut Kernel,
    pareto: Pareto,
    min: f64,
    largest_exceedance: f64,
) {
    let (len, cutoff_weight) = (kernel.tail_len, (min - kernel.cutoff).exp());
    let Kernel { tail, log_weights, weights, fitter, .. } = kernel;
    for start in starts(len) {
        let exponential = load(simd, &fitter.exponential_quantiles, start, 1.0);
        let exceedance = pareto.quantile(exponential).min(1.0);
        let weight = exceedance.mul_add(largest_exceedance, cutoff_weight).max(f64::MIN_POSITIVE);
        store(weight, weights, start);
    }
    // In one loop, the exp and the log would make a chain too long for the CPU to overlap.
    for start in starts(len) {
        store(ln(load(simd, weights, start, 1.0)), log_weights, start);
    }
    // Smoothing must not give weight to a draw that had none.
    for rank in (0..len).rev().take_while(|&rank| tail[rank] == ZERO_WEIGHT) {
        (weights[rank], log_weights[rank]) = (0.0, f64::NEG_INFINITY);
    }
}
