//! Special functions.

use std::f64::consts::FRAC_1_SQRT_2;

use fearless_simd::prelude::*;

use crate::math::simd::Vector;
use crate::math::simd::math::{exp, ln, polynomial};

pub const LN_2PI: f64 = 1.837_877_066_409_345_3;
/// Stirling's series for log(x!), in powers of 1 / x^2 with the highest first, to be divided by x.
const STIRLING_SERIES: [f64; 5] =
    [1.0 / 1188.0, -1.0 / 1680.0, 1.0 / 1260.0, -1.0 / 360.0, 1.0 / 12.0];
/// From here on, the first term left out of that series is under 3e-15.
const STIRLING_FROM: u8 = 12;

/// Of the standard normal.
pub const PEAK_DENSITY: f64 = 0.398_942_280_401_432_7;
/// P(Z > x) exp(x^2 / 2) / t as a polynomial in 2 t - 1, where t = 4 / (4 + x), with the highest
/// power first. It is a Chebyshev fit over all x >= 0, and errs by 4e-15.
const NORMAL_TAIL: [f64; 20] = [
    -3.2958583058584443e-09,
    -5.680280757517676e-09,
    3.716478350852916e-08,
    4.065453282129273e-08,
    -2.527526371953646e-07,
    -1.2866048054175013e-07,
    1.4778822430850545e-06,
    1.6005933480417621e-07,
    -8.785148642345107e-06,
    -4.690221529576604e-07,
    5.777344817693195e-05,
    3.333398709947076e-05,
    -0.0004077045693517656,
    -0.0008699227765041075,
    0.0018850472381105419,
    0.015099143698407409,
    0.04663046449002336,
    0.09678435018628588,
    0.1519741604929725,
    0.18882128260393422,
];

pub fn normal_cdf(z: f64) -> f64 {
    0.5 * libm::erfc(-z * FRAC_1_SQRT_2)
}

/// P(Z > |z|) is the product of these two, of which the first is exp(-z^2 / 2).
#[inline(always)]
pub fn normal_tail<S: Simd>(z: Vector<S>) -> (Vector<S>, Vector<S>) {
    let t = z.abs().mul_add(0.25, 1.0).recip();
    (exp(z * z * -0.5), t * polynomial(t.mul_sub(2.0, 1.0), NORMAL_TAIL))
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
