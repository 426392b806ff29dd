//! Special functions.

use std::f64::consts::FRAC_1_SQRT_2;

use fearless_simd::prelude::*;

use crate::math::simd::Vector;
use crate::math::simd::math::{ln, polynomial};

pub const LN_2PI: f64 = 1.837_877_066_409_345_3;
/// Stirling's series for log(x!), in powers of 1 / x^2 with the highest first, to be divided by x.
const STIRLING_SERIES: [f64; 5] =
    [1.0 / 1188.0, -1.0 / 1680.0, 1.0 / 1260.0, -1.0 / 360.0, 1.0 / 12.0];
/// From here on, the first term left out of that series is under 3e-15.
const STIRLING_FROM: u8 = 12;

pub fn normal_cdf(z: f64) -> f64 {
    0.5 * libm::erfc(-z * FRAC_1_SQRT_2)
}

/// log(e^a + e^b)
#[inline]
pub fn log_add(a: f64, b: f64) -> f64 {
    if a == b { a + std::f64::consts::LN_2 } else { a.max(b) + (-(a - b).abs()).exp().ln_1p() }
}

/// Weights proportional to exp(score). At least one score must be finite.
pub fn softmax(mut scores: Vec<f64>) -> Vec<f64> {
    let best = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    scores.iter_mut().for_each(|score| *score = (*score - best).exp());
    let total: f64 = scores.iter().sum();
    scores.iter_mut().for_each(|score| *score /= total);
    scores
}

pub fn normal_log_density(residual: f64, variance: f64) -> f64 {
    -0.5 * (LN_2PI + variance.ln() + residual * residual / variance)
}

/// log(x!) - (x log x - x) for x >= 0. Leaving the large terms out keeps the log-likelihood of a
/// huge count accurate.
#[inline(always)]
pub fn log_factorial_remainder<S: Simd>(x: Vector<S>) -> Vector<S> {
    let shift = f64::from(STIRLING_FROM);
    let is_small = x.simd_lt(shift);
    let shifted = is_small.select(x + shift, x);
    let (inverse, log_shifted) = (shifted.recip(), ln(shifted));
    let series = polynomial(inverse * inverse, STIRLING_SERIES);
    let stirling = series.mul_add(inverse, (log_shifted + LN_2PI) * 0.5);
    // For a small x, x! = (x + shift)! / ((x + 1) ... (x + shift)).
    let mut rising = x + 1.0;
    for step in 2..=STIRLING_FROM {
        rising *= x + f64::from(step);
    }
    let x_log_x = x * ln(x.max(f64::MIN_POSITIVE));
    let unshift = shifted * log_shifted - shift - ln(rising) - x_log_x;
    is_small.select(stirling + unshift, stirling)
}
