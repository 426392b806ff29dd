//! Range, mean and variance of a column in one pass, which also notices values that are not finite.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::math::simd::{for_each, splat};

/// The range, mean and variance of one column.
#[derive(Clone, Copy, Debug)]
pub struct Moments {
    /// The smallest value.
    pub min: f64,
    /// The largest value.
    pub max: f64,
    /// The mean over the S draws.
    pub mean: f64,
    /// With divisor S - 1.
    pub variance: f64,
}

/// The [`Moments`] of a column, which must not be empty. `None` if a value is not finite.
#[simd]
pub fn moments<S: Simd>(simd: S, column: &[f64]) -> Option<Moments> {
    // Centring on any one value bounds the variance's cancellation to a factor of S.
    let centre = column[0];
    let (mut min, mut max) = (splat(simd, centre), splat(simd, centre));
    let [mut sum, mut squares, mut other_squares] = [splat(simd, 0.0); 3];
    for_each(
        simd,
        column,
        centre,
        #[inline(always)]
        |x| {
            let deviation = x - centre;
            (min, max) = (min.min(x), max.max(x));
            sum += deviation;
            // Two sums take turns, since each multiply-add would wait for the last.
            (squares, other_squares) = (other_squares, deviation.mul_add(deviation, squares));
        },
    );
    let (min, max, count) = (min.reduce_min(), max.reduce_max(), column.len() as f64);
    let (sum, squares) = (sum.reduce_sum(), (squares + other_squares).reduce_sum());
    if squares.is_finite() {
        let variance = (squares - sum * (sum / count)).max(0.0) / (count - 1.0);
        Some(Moments { min, max, mean: centre + sum / count, variance })
    } else if column.iter().all(|value| value.is_finite()) {
        // The values are finite, and only their squares overflow.
        let mean = column.iter().map(|value| value / count).sum();
        Some(Moments { min, max, mean, variance: f64::INFINITY })
    } else {
        None
    }
}
