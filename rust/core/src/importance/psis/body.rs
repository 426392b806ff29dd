//! The sums over a column's draws outside its tail, which is where most of the arithmetic is.

use std::f64::consts::LN_2;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::math::simd::math::{Reduced, Small};
use crate::math::simd::{LANES, Lookahead, Total, pipelined};

/// The largest log-likelihood above the cutoff whose exp can be summed over any number of draws.
pub(super) const MAX_SPAN: f64 = 690.0;
/// Most columns of a large data set are this narrow, since no one observation is predicted very
/// differently from one draw to the next.
const NARROW_SPAN: f64 = LN_2;

/// Sums over all draws, with those in the tail counted as if they equalled the cutoff.
pub(super) struct Body {
    /// The number of draws outside the tail.
    pub count: f64,
    /// Of w / w_cutoff - 1. Centring keeps the MCSE of a near-constant column accurate.
    pub excess: f64,
    squared_excess: f64,
    /// Of lik / lik_cutoff.
    pub likelihood: f64,
}

impl Body {
    /// `max` is the column's largest value.
    #[inline(always)]
    pub fn of<S: Simd>(
        simd: S,
        column: &[f64],
        (cutoff, max): (f64, f64),
        tail_len: usize,
        lookahead: &mut Lookahead,
    ) -> Self {
        let [excess, squared_excess, likelihood] = if max - cutoff <= NARROW_SPAN {
            of_narrow(simd, column, cutoff, cutoff + 0.5 * (max - cutoff), lookahead)
        } else {
            of_wide(simd, column, cutoff, lookahead)
        };
        Self { count: (column.len() - tail_len) as f64, excess, squared_excess, likelihood }
    }

    /// The sum of (offset + w - w_cutoff)^2 over the draws outside the tail.
    #[inline(always)]
    pub fn squares_about(&self, offset: f64, cutoff_weight: f64) -> f64 {
        let varying = 2.0 * offset * self.excess + cutoff_weight * self.squared_excess;
        self.count * offset * offset + cutoff_weight * varying
    }
}

/// The excess, its square and the likelihood, from an exp of each draw.
#[simd]
fn of_wide<S: Simd>(simd: S, column: &[f64], cutoff: f64, lookahead: &mut Lookahead) -> [f64; 3] {
    let [mut excess, mut squared_excess, mut likelihood] = [Total::new(simd); 3];
    pipelined(
        simd,
        column,
        cutoff,
        lookahead,
        #[inline(always)]
        |x| Reduced::of_difference((x - cutoff).max(0.0).min(MAX_SPAN)),
        #[inline(always)]
        |x| {
            let (relative_likelihood, above) = x.exp_and_reciprocal_m1();
            excess.add(above);
            squared_excess.add_squares(above);
            likelihood.add(relative_likelihood);
        },
    );
    let padding = (column.len().next_multiple_of(LANES) - column.len()) as f64;
    [excess.value(), squared_excess.value(), likelihood.value() - padding]
}

/// The same for a column that stays within half of [`NARROW_SPAN`] of its centre. Its exps need
/// neither a reduction nor a scale.
#[simd]
fn of_narrow<S: Simd>(
    simd: S,
    column: &[f64],
    cutoff: f64,
    centre: f64,
    lookahead: &mut Lookahead,
) -> [f64; 3] {
    // With f = x - centre: sums of cosh(f) - 1, of sinh(f), and of (exp(-f) - 1)^2.
    let [mut even, mut odd, mut squared] = [Total::new(simd); 3];
    pipelined(
        simd,
        column,
        centre,
        lookahead,
        #[inline(always)]
        |x| Small::new(x.max(cutoff) - centre),
        #[inline(always)]
        |f| {
            let (cosh_m1, sinh) = f.cosh_m1_and_sinh();
            even.add(cosh_m1);
            odd.add(sinh);
            squared.add_squares(cosh_m1 - sinh);
        },
    );
    let (even, odd) = (even.value(), odd.value());
    // A draw's excess is that at the centre, plus the centre's weight times exp(-f) - 1.
    let (count, at_centre) = (column.len() as f64, (cutoff - centre).exp_m1());
    let weight = at_centre + 1.0;
    let (falling, squared) = (weight * (even - odd), weight * weight * squared.value());
    [
        count * at_centre + falling,
        at_centre * (count * at_centre + 2.0 * falling) + squared,
        (count + (even + odd)) / weight,
    ]
}
