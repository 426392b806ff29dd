//! The quantiles of a mixture of normals.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use fearless_simd_macros::simd;
use statrs::distribution::{ContinuousCDF, Normal};

use super::summary::{Component, Mixture};
use crate::math::simd::{load, splat, starts};
use crate::math::special::{PEAK_DENSITY, normal_tail};

/// By Chebyshev's inequality, the quantiles from 2.5% to 97.5% are within this many SDs of the mean.
const BRACKET_SDS: f64 = 7.0;
/// Near the rounding error of a sum over thousands of parts.
const MASS_TOLERANCE: f64 = 1e-13;
/// Where the distribution jumps over a probability, the bracket is narrowed to this many SDs.
const BRACKET_TOLERANCE: f64 = 1e-11;
/// Newton's method needs about four. After this many, each step halves the bracket.
const NEWTON_STEPS: usize = 10;
/// Enough halvings to reach [`BRACKET_TOLERANCE`].
const BISECTIONS: usize = 41;
/// A point mass counts as a normal this narrow, whose z can still be squared.
const LEAST_SD: f64 = 1e-100;

/// The parts of a mixture, side by side for vectors to read.
pub struct Normals {
    weights: Vec<f64>,
    means: Vec<f64>,
    inverse_sds: Vec<f64>,
}

impl Normals {
    pub fn new(parts: &[Component]) -> Self {
        let inverse_sd = |part: &Component| part.variance.sqrt().max(LEAST_SD).recip();
        Self {
            weights: parts.iter().map(|part| part.weight).collect(),
            means: parts.iter().map(|part| part.mean).collect(),
            inverse_sds: parts.iter().map(inverse_sd).collect(),
        }
    }

    /// By Newton's method, from the quantile of one normal with the mixture's moments.
    pub fn quantile(&self, level: Level, probability: f64, Mixture { mean, sd }: Mixture) -> f64 {
        let (mut low, mut high) = (mean - BRACKET_SDS * sd, mean + BRACKET_SDS * sd);
        let mut guess = mean + sd * Normal::standard().inverse_cdf(probability);
        for step in 0..NEWTON_STEPS + BISECTIONS {
            let (mass, density) = dispatch!(level, simd => mass_and_density(simd, self, guess));
            let excess = mass - probability;
            if excess.abs() < MASS_TOLERANCE || high - low <= BRACKET_TOLERANCE * sd {
                break;
            }
            (low, high) = if excess < 0.0 { (guess, high) } else { (low, guess) };
            let newton = guess - excess / density;
            let is_useful = step < NEWTON_STEPS && low < newton && newton < high;
            guess = if is_useful { newton } else { low.midpoint(high) };
        }
        guess
    }
}

/// The probability below `value`, and the density there.
#[simd]
fn mass_and_density<S: Simd>(simd: S, normals: &Normals, value: f64) -> (f64, f64) {
    let (mut mass, mut density) = (splat(simd, 0.0), splat(simd, 0.0));
    for start in starts(normals.weights.len()) {
        let weight = load(simd, &normals.weights, start, 0.0);
        let inverse_sd = load(simd, &normals.inverse_sds, start, 0.0);
        let z = (splat(simd, value) - load(simd, &normals.means, start, 0.0)) * inverse_sd;
        let (gaussian, ratio) = normal_tail(z);
        let tail = gaussian * ratio;
        mass += weight * z.simd_lt(0.0).select(tail, -tail + 1.0);
        density += weight * gaussian * inverse_sd;
    }
    (mass.reduce_sum(), density.reduce_sum() * PEAK_DENSITY)
}
