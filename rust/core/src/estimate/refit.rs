//! The score of a unit from a fit without it: the log of its mean likelihood over the new draws.
//!
//! That mean is itself importance sampling, from the posterior without the unit to the one with it,
//! and the likelihoods are its ratios. For an outlier they are heavy-tailed, and the mean then
//! falls far short. So they get a Pareto k, as any ratios do (Vehtari and others, 2024).

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::importance::ess;
use crate::importance::psis::{Kernel, REff, Status, TailRule, moments, smooth};
use crate::importance::reliability::min_effective_draws;
use crate::math::simd::{Lookahead, sum_exp};
use crate::runtime::memory::copied;
use crate::{Result, Runner, invalid};

/// A likelihood this many nats below the largest adds nothing to the mean, so it stands for -inf.
pub(crate) const NEGLIGIBLE: f64 = 700.0;

/// One unit's score, and how far it can be trusted.
#[derive(Clone, Copy, Debug)]
pub struct RefitScore {
    /// The log of the mean likelihood.
    pub elpd: f64,
    /// Its Monte Carlo standard error.
    pub mcse: f64,
    /// Of the upper tail of the likelihoods. NaN if they have no tail.
    pub pareto_k: f64,
    /// The effective number of draws in the mean.
    pub n_eff: f64,
    /// That number as a share of the draws, if they were independent.
    pub share: f64,
    /// Whether the tail was fitted.
    pub status: Status,
    /// Whether the chains disagree or have barely moved.
    pub unmixed: bool,
}

impl RefitScore {
    /// The sum of two independent estimates, with the worse of their diagnostics.
    pub(crate) fn and(self, other: Self) -> Self {
        Self {
            elpd: self.elpd + other.elpd,
            mcse: self.mcse.hypot(other.mcse),
            pareto_k: self.pareto_k.max(other.pareto_k),
            n_eff: self.n_eff.min(other.n_eff),
            share: self.share.min(other.share),
            status: if other.pareto_k > self.pareto_k { other.status } else { self.status },
            unmixed: self.unmixed || other.unmixed,
        }
    }
}

/// `log_lik` holds `n_chains` equal chains end to end. One chain is taken for independent draws.
pub fn score(runner: &Runner, log_lik: &[f64], n_chains: usize) -> Result<RefitScore> {
    let largest = log_lik.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    if log_lik.len() < 2 || !largest.is_finite() || log_lik.iter().any(|value| value.is_nan()) {
        return Err(invalid!("a refit needs at least 2 draws, none NaN or +inf and not all -inf"));
    }
    let mut relative = copied(log_lik)?;
    for value in &mut relative {
        *value = (*value - largest).max(-NEGLIGIBLE);
    }
    let has_chains = n_chains > 1 && ess::check_chains(log_lik.len(), n_chains).is_ok();
    let rule = match has_chains {
        true => TailRule { r_eff: REff::FromChains(n_chains), n_chains, ..TailRule::default() },
        false => TailRule::default(),
    };
    let score = dispatch!(runner.level, simd => score_relative(simd, &mut relative, &rule))
        .ok_or_else(|| invalid!("a refit's log-likelihood is not finite"))?;
    Ok(RefitScore { elpd: largest + score.elpd, ..score })
}

/// For log-likelihoods whose largest is 0. They are overwritten.
#[simd]
fn score_relative<S: Simd>(simd: S, log_lik: &mut [f64], rule: &TailRule) -> Option<RefitScore> {
    let (n_draws, kernel) = (log_lik.len() as f64, &mut Kernel::default());
    let of_log_lik = moments(simd, log_lik)?;
    let tail = rule.tail(simd, kernel, 0, log_lik, &of_log_lik);
    let unmixed = rule.is_unmixed(simd, log_lik, &of_log_lik, Some(tail));
    let sum = sum_exp(simd, log_lik, 0.0, &mut Lookahead::default());

    // The kernel takes the negatives of the log ratios.
    log_lik.iter_mut().for_each(|value| *value = -*value);
    let smoothed = smooth(simd, kernel, log_lik, &moments(simd, log_lik)?, tail);

    log_lik.iter_mut().for_each(|value| *value *= -2.0);
    let draws_that_count = sum * sum / sum_exp(simd, log_lik, 0.0, &mut Lookahead::default());
    let relative_variance = (n_draws / draws_that_count - 1.0).max(0.0) / (n_draws - 1.0);

    // A likelihood that many draws share at its top is bounded, which is the best case.
    let is_flat_topped = smoothed.status == Status::TiedTail
        && draws_that_count >= min_effective_draws(log_lik.len());
    Some(RefitScore {
        elpd: (sum / n_draws).ln(),
        mcse: (relative_variance / tail.r_eff).ln_1p().sqrt(),
        pareto_k: if is_flat_topped { f64::NAN } else { smoothed.pareto_k },
        n_eff: tail.r_eff * draws_that_count,
        share: draws_that_count / n_draws,
        status: if is_flat_topped { Status::Ok } else { smoothed.status },
        unmixed,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Evenly spaced quantiles of a Pareto likelihood, whose mean is 1 / (1 - k).
    fn pareto_log_lik(k: f64) -> Vec<f64> {
        (0..4000).map(|rank| -k * ((f64::from(rank) + 0.5) / 4000.0).ln()).collect()
    }

    #[test]
    fn a_light_tail_gives_the_mean_and_a_low_k() -> Result<()> {
        let found = score(&Runner::default(), &pareto_log_lik(0.2), 1)?;
        assert!((found.elpd - 1.25_f64.ln()).abs() < 1e-3);
        assert!((found.pareto_k - 0.2).abs() < 0.05);
        Ok(())
    }

    #[test]
    fn a_heavy_tail_shows_in_k() -> Result<()> {
        assert!(score(&Runner::default(), &pareto_log_lik(1.2), 1)?.pareto_k > 1.0);
        Ok(())
    }

    #[test]
    fn a_zero_likelihood_counts_as_a_draw() -> Result<()> {
        let halves = [0.0, f64::NEG_INFINITY].repeat(500);
        let found = score(&Runner::default(), &halves, 1)?;
        assert!((found.elpd - 0.5_f64.ln()).abs() < 1e-12 && found.pareto_k.is_nan());
        Ok(())
    }
}
