//! When draws are too few, or too poorly mixed, for an estimate from them to be trusted.

use fearless_simd::prelude::*;

use crate::math::moments::Moments;
use crate::math::simd::{for_each, splat};

/// Past this k, no practical number of draws makes importance sampling converge.
pub const MAX_K_THRESHOLD: f64 = 0.7;
/// The effective sample size below which its own estimate is unreliable (Vehtari and others, 2021).
const MIN_EFFECTIVE_DRAWS: f64 = 100.0;
/// R-hat is about sqrt(1 + between / within), so this is Gelman's limit of 1.1.
const MAX_BETWEEN_OVER_WITHIN: f64 = 0.21;
/// Between-chain variance this many times what independent draws give is not chance, even for two
/// chains and a million columns.
const FAR_ABOVE_CHANCE: f64 = 30.0;

/// The largest Pareto k at which this many draws give a reliable estimate: min(1 - 1/log10 S, 0.7).
pub fn k_threshold(n_draws: usize) -> f64 {
    (1.0 - (n_draws as f64).log10().recip()).min(MAX_K_THRESHOLD)
}

/// The least that `n_draws` must be worth. A short run fails only if it also loses nine draws in
/// ten, since [`k_threshold`] already allows for its being short.
pub fn min_effective_draws(n_draws: usize) -> f64 {
    MIN_EFFECTIVE_DRAWS.min(n_draws as f64 / 10.0)
}

/// Whether the means of `n_chains` equal chains, end to end in `column`, clearly differ.
#[inline(always)]
pub(crate) fn chains_disagree<S: Simd>(
    simd: S,
    column: &[f64],
    moments: &Moments,
    n_chains: usize,
) -> bool {
    let chain_length = column.len() / n_chains.max(1);
    if n_chains < 2 || chain_length < 2 || !moments.variance.is_normal() {
        return false;
    }
    let mut squares = 0.0;
    for chain in column.chunks_exact(chain_length) {
        let mut deviations = splat(simd, 0.0);
        for_each(
            simd,
            chain,
            moments.mean,
            #[inline(always)]
            |x| deviations += x - moments.mean,
        );
        squares += (deviations.reduce_sum() / chain_length as f64).powi(2);
    }
    let between = squares / (n_chains - 1) as f64;
    let within = moments.variance - squares / n_chains as f64;
    between > within * MAX_BETWEEN_OVER_WITHIN.max(FAR_ABOVE_CHANCE / chain_length as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_threshold_follows_the_paper() {
        assert_eq!(k_threshold(100), 0.5);
        assert!((k_threshold(1000) - 2.0 / 3.0).abs() < 1e-15);
        assert_eq!(k_threshold(4000), 0.7);
    }
}
