//! The Pareto k of a quantity's own tails, for expectations.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use fearless_simd_macros::simd;

use super::Kernel;
use super::pareto::{MIN_TAIL, fit, quartile_index};
use crate::importance::ess::{self, Estimand};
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

/// The tail ESS is that of the draws' lying below these quantiles (Vehtari and others, 2021).
const TAIL_PROBABILITIES: [f64; 2] = [0.05, 0.95];

/// The tails of one chain of draws, measured as ArviZ measures them.
impl Kernel {
    /// The tail ESS over the number of draws. `None` if a value is not finite, or the draws are too
    /// few or too tied to have a tail.
    pub fn tail_efficiency(&mut self, level: Level, values: &[f64]) -> Option<f64> {
        ess::check_chains(values.len(), 1).ok()?;
        dispatch!(level, simd => tail_efficiency(simd, self, values))
    }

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

#[simd]
fn tail_efficiency<S: Simd>(simd: S, kernel: &mut Kernel, values: &[f64]) -> Option<f64> {
    moments(simd, values)?;
    let Kernel { selector, ess: scratch, tail: smallest, work, .. } = kernel;
    let (last, mut least) = (values.len() - 1, f64::INFINITY);
    for probability in TAIL_PROBABILITIES {
        // The quantile is counted from the nearer end, where few values need sorting.
        let rank = (probability * last as f64) as usize;
        let (sign, rank) = if probability < 0.5 { (1.0, rank) } else { (-1.0, last - rank) };
        work.clear();
        work.extend(values.iter().map(|value| sign * value));
        smallest.resize(rank + 1, 0.0);
        smallest_sorted(simd, selector, work, smallest);
        let quantile = sign * smallest[rank];
        for (slot, &value) in work.iter_mut().zip(values) {
            *slot = f64::from(value <= quantile);
        }
        let of_indicator = moments(simd, work).filter(|own| own.min < own.max)?;
        least =
            least.min(ess::of_column(simd, scratch, work, &of_indicator, 1, Estimand::ArvizMean));
    }
    // Splitting a chain of odd length leaves out its middle draw.
    Some(least * values.len() as f64 / (values.len() / 2 * 2) as f64)
}
