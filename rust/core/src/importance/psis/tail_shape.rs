//! The Pareto k of a quantity's own tails, for expectations.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use fearless_simd_macros::simd;

use super::Kernel;
use super::pareto::{MIN_TAIL, fit, quartile_index};
use crate::math::moments::moments;
use crate::math::simd::select::smallest_sorted;

/// The larger k of the two tails of `values`, which end up negated. A tail that is too short or too
/// tied to fit is bounded for this purpose, and counts as NaN.
#[simd]
pub fn both_tails_k<S: Simd>(
    simd: S,
    kernel: &mut Kernel,
    values: &mut [f64],
    tail_len: usize,
) -> f64 {
    let left = left_tail_k(simd, kernel, values, tail_len);
    values.iter_mut().for_each(|value| *value = -*value);
    left.max(left_tail_k(simd, kernel, values, tail_len))
}

#[inline(always)]
fn left_tail_k<S: Simd>(simd: S, kernel: &mut Kernel, values: &[f64], tail_len: usize) -> f64 {
    let Kernel { selector, fitter, work, .. } = kernel;
    work.resize(tail_len + 1, 0.0);
    smallest_sorted(simd, selector, values, work);
    let (extreme, cutoff) = (work[0], work[tail_len]);
    if tail_len < MIN_TAIL || extreme == work[tail_len - 1] {
        return f64::NAN;
    }
    for value in work.iter_mut() {
        *value = (cutoff - *value) / (cutoff - extreme);
    }
    fit(simd, fitter, &work[..tail_len]).map_or(f64::NAN, |pareto| pareto.k)
}

/// The tails of one chain of draws, measured as ArviZ measures them.
impl Kernel {
    /// The k of the largest `tail_len` values. `None` if a value is not finite, or if their lowest
    /// quarter is tied, or they cannot be fitted.
    pub fn right_tail_k(&mut self, level: Level, values: &[f64], tail_len: usize) -> Option<f64> {
        if !(MIN_TAIL..values.len()).contains(&tail_len) {
            return None;
        }
        dispatch!(level, simd => moments(simd, values))?;
        self.tail.clear();
        self.tail.extend(values.iter().map(|value| -value));
        let negated = std::mem::take(&mut self.tail);
        let k = dispatch!(level, simd => left_tail_k(simd, self, &negated, tail_len));
        self.tail = negated;
        (k.is_finite() && self.work[quartile_index(tail_len)] > self.work[tail_len - 1])
            .then_some(k)
    }
}
