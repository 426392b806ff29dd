//! The distribution of a block's particles, in coordinates where its Gaussian is standard.
//!
//! Particles come in mirrored pairs, which cancels the skew that the Gaussian misses. Unless the
//! block is Gaussian, the last pair comes from a Student t, and all are weighted by the mixture.

use rand::{Rng, RngExt};
use rand_distr::StandardNormal;

use crate::math::special::log_add;

/// The noise of four pairs is small beside that of the draws, over which it averages out.
pub const N_PAIRS: usize = 4;
const HEAVY_SHARE: f64 = 1.0 / N_PAIRS as f64;

#[derive(Clone, Copy)]
pub enum Proposal {
    Gaussian,
    Mixture {
        degrees: u8,
        /// -(degrees + dimension) / 2
        exponent: f64,
        /// The log of the t's share of the density at 0, over the standard normal density there.
        log_heavy_peak: f64,
    },
}

impl Proposal {
    pub fn mixture(dimension: usize, degrees: u8) -> Self {
        let (half_dimension, half_degrees) = (dimension as f64 / 2.0, f64::from(degrees) / 2.0);
        let log_peak = libm::lgamma(half_degrees + half_dimension)
            - libm::lgamma(half_degrees)
            - half_dimension * half_degrees.ln();
        Self::Mixture {
            degrees,
            exponent: -(half_degrees + half_dimension),
            log_heavy_peak: HEAVY_SHARE.ln() + log_peak,
        }
    }

    /// Fills one particle of a pair.
    #[inline]
    pub fn draw(&self, pair: usize, rng: &mut impl Rng, particle: &mut [f64]) {
        let mut normal = || rng.sample::<f64, _>(StandardNormal);
        let scale = match *self {
            Self::Mixture { degrees, .. } if pair == N_PAIRS - 1 => {
                let chi_squared: f64 = (0..degrees).map(|_| normal().powi(2)).sum();
                (f64::from(degrees) / chi_squared).sqrt()
            }
            _ => 1.0,
        };
        particle.fill_with(|| scale * normal());
    }

    /// The log density at this squared length, over the standard normal density at 0.
    #[inline]
    pub fn log_density(&self, squared_length: f64) -> f64 {
        match self.log_heavy_part(squared_length) {
            None => -0.5 * squared_length,
            Some(heavy) => log_add(heavy, (1.0 - HEAVY_SHARE).ln() - 0.5 * squared_length),
        }
    }

    /// The pair that a given particle takes the place of: each as likely as it is to have drawn it.
    #[inline]
    pub fn pair_for(&self, squared_length: f64, uniform: f64) -> usize {
        match self.log_heavy_part(squared_length) {
            Some(heavy) if uniform < (heavy - self.log_density(squared_length)).exp() => {
                N_PAIRS - 1
            }
            _ => 0,
        }
    }

    #[inline]
    fn log_heavy_part(&self, squared_length: f64) -> Option<f64> {
        let Self::Mixture { degrees, exponent, log_heavy_peak } = *self else { return None };
        Some(log_heavy_peak + exponent * (1.0 + squared_length / f64::from(degrees)).ln())
    }
}
