//! A sample reweighted to its density without one factor, such as a held-out unit's likelihood.
//!
//! The factor's mean under the new weights is the ratio of the evidences with and without it.

use fearless_simd::{Level, dispatch};

use super::Sample;
use super::sample::{exponentiate, log_mean, negated, smooth};
use crate::importance::psis::{Kernel, Smoothed};
use crate::math::simd::{add_scaled, log_sum_exp};

/// What PSIS gives without the factor.
pub struct Reweighted {
    /// The log of the factor's mean.
    pub log_mean: f64,
    /// The Monte Carlo SE of `log_mean`.
    pub mcse: f64,
    pub pareto_k: f64,
    pub n_eff: f64,
    /// How far smoothing moved `log_mean`. Weights cluster by stratum, a shape that smoothing can
    /// distort even when k is low.
    pub distortion: f64,
    /// Summing to 1.
    pub weights: Vec<f64>,
    /// Each draw's term in the error of `log_mean`, for [`Sample::standard_error`].
    pub influence: Vec<f64>,
}

impl<const N: usize> Sample<N> {
    /// `log_factor` has a value for each draw. `None` if one is not finite.
    pub fn without(
        &self,
        level: Level,
        kernel: &mut Kernel,
        log_factor: Vec<f64>,
    ) -> Option<Reweighted> {
        let mut negative_log_ratios = log_factor.clone();
        add_scaled(&mut negative_log_ratios, 1.0, &self.negative_log_ratios);
        let mut weights = vec![0.0; self.n_draws()];
        let Smoothed { pareto_k, n_eff, .. } =
            smooth(level, kernel, &negative_log_ratios, &mut weights)?;

        let mut log_products = log_factor;
        add_scaled(&mut log_products, 1.0, &weights);
        let smoothed = dispatch!(level, simd => log_sum_exp(simd, &log_products));
        let unsmoothed = self.log_evidence - log_mean(level, &negated(&negative_log_ratios));

        exponentiate(&mut weights);
        let influence: Vec<f64> = log_products
            .iter()
            .zip(&weights)
            .map(|(log_product, weight)| (log_product - smoothed).exp() - weight)
            .collect();
        Some(Reweighted {
            log_mean: smoothed,
            mcse: self.standard_error(|draw| influence[draw]),
            pareto_k,
            n_eff,
            distortion: (unsmoothed - smoothed).abs(),
            weights,
            influence,
        })
    }
}
