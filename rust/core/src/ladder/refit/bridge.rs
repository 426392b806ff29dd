//! The ratio of two normalising constants from draws of both densities (Meng and Wong, 1996).
//!
//! With r the ratio of the densities, the log ratio c of the constants is the one at which the
//! first sample's mean of r / (r + e^c) equals the second's mean of e^c / (r + e^c), each times its
//! size. Those terms are bounded, so no outlier can carry the mean, as it can a mean likelihood.

use crate::estimate::refit::{RefitScore, score};
use crate::math::special::log_add;
use crate::{Result, Runner};

/// Enough to narrow a range of 1e9 nats to 1e-9.
const N_BISECTIONS: usize = 60;

/// The log ratio of the second density to the first, at the draws of one of them.
pub struct LogRatios {
    pub values: Vec<f64>,
    pub n_chains: usize,
}

/// Its `elpd` is the log of the second's constant over the first's. `None` if they never overlap.
pub fn bridge(
    runner: &Runner,
    first: &LogRatios,
    second: &LogRatios,
) -> Result<Option<RefitScore>> {
    let finite = || first.values.iter().chain(&second.values).copied().filter(|x| x.is_finite());
    let (Some(low), Some(high)) = (finite().reduce(f64::min), finite().reduce(f64::max)) else {
        return Ok(None);
    };
    let log_sizes = (second.values.len() as f64 / first.values.len() as f64).ln();
    let log_terms = |sample: &LogRatios, sign: f64, c: f64| -> Vec<f64> {
        sample.values.iter().map(|x| -log_add(0.0, -sign * (x + log_sizes - c))).collect()
    };
    let log_sum = |terms: Vec<f64>| terms.into_iter().fold(f64::NEG_INFINITY, log_add);
    // Infinite ratios can put the root outside the finite ones, by the log of their number.
    let margin = ((first.values.len() + second.values.len()) as f64).ln() + log_sizes.abs();
    let (mut low, mut high) = (low - margin, high + margin);
    for _ in 0..N_BISECTIONS {
        let middle = low.midpoint(high);
        if log_sum(log_terms(first, 1.0, middle)) > log_sum(log_terms(second, -1.0, middle)) {
            low = middle;
        } else {
            high = middle;
        }
    }
    let (of_first, of_second) = (log_terms(first, 1.0, low), log_terms(second, -1.0, low));
    if [&of_first, &of_second].iter().any(|terms| terms.iter().all(|term| !term.is_finite())) {
        return Ok(None);
    }
    let sides =
        [score(runner, &of_first, first.n_chains)?, score(runner, &of_second, second.n_chains)?];
    Ok(Some(RefitScore { elpd: low, ..sides[0].and(sides[1]) }))
}
