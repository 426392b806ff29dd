//! Successes in independent trials, with a logit link.

use fearless_simd::prelude::*;
use rand::{Rng, RngExt};

use super::{Argument, Count, Family, MAX_ETA, Shortcut, are_all_one, logistic, require_count};
use crate::math::simd::math::exp;
use crate::math::simd::{Vector, splat};
use crate::math::special::log_factorial_remainder as remainder;
use crate::{Result, invalid};

/// Successes in `trials` trials, each with log odds eta.
#[derive(Clone, Copy)]
pub struct Binomial;

impl Family for Binomial {
    const NAME: &'static str = "binomial";
    const ARGUMENT: Option<Argument> = Some(Argument::PerObservation("trials"));

    fn check(y: f64, trials: f64) -> Result<()> {
        require_count::<Self>("trials", trials)?;
        require_count::<Self>("y", y)?;
        if y > trials {
            return Err(invalid!("y must be at most trials, got {y:?}"));
        }
        Ok(())
    }

    fn draw(rng: &mut impl Rng, eta: f64, trials: f64, _: f64) -> f64 {
        rand_distr::Binomial::new(trials as u64, probability(eta))
            .map_or(f64::NAN, |successes| rng.sample(successes) as f64)
    }

    fn count(y: f64, trials: f64) -> Count {
        Count { y, trials, best_eta: (y.max(1.0) / (trials - y).max(1.0)).ln() }
    }

    #[inline(always)]
    fn peak<S: Simd>(count: Count, dispersion: Vector<S>) -> Vector<S> {
        let successes = splat(dispersion.simd, count.y);
        let failures = splat(dispersion.simd, count.trials - count.y);
        remainder(successes + failures) - remainder(successes) - remainder(failures)
    }

    #[inline(always)]
    fn below_peak<S: Simd>(count: Count, _: Vector<S>, eta: Vector<S>) -> Vector<S> {
        let Count { y, trials, best_eta } = count;
        if Self::can_be_certain(count) {
            let log_odds_against = if y == 0.0 { eta } else { -eta };
            return logistic::softplus(log_odds_against) * -trials;
        }
        logistic::below_peak(splat(eta.simd, y), splat(eta.simd, trials - y), eta - best_eta)
    }

    #[inline(always)]
    fn derivatives<S: Simd>(count: Count, _: Vector<S>, eta: Vector<S>) -> (Vector<S>, Vector<S>) {
        let failures = splat(eta.simd, count.trials - count.y);
        logistic::derivatives(count.y, failures, exp(eta.min(MAX_ETA)))
    }

    #[inline(always)]
    fn can_be_certain(count: Count) -> bool {
        count.y == 0.0 || count.y == count.trials
    }

    fn shortcut(counts: &[Count], slopes: &[f64]) -> Option<Shortcut> {
        if !are_all_one(slopes) || counts.iter().any(|count| count.trials != 1.0) {
            return None;
        }
        Some(Shortcut::SharedOdds { successes: counts.iter().map(|count| count.y).sum() })
    }
}

/// A [`Binomial`] with one trial.
#[derive(Clone, Copy)]
pub struct Bernoulli;

impl Family for Bernoulli {
    const NAME: &'static str = "bernoulli";

    fn check(y: f64, _: f64) -> Result<()> {
        require_count::<Self>("y", y)?;
        if y > 1.0 {
            return Err(invalid!("y must be 0 or 1, got {y:?}"));
        }
        Ok(())
    }

    fn draw(rng: &mut impl Rng, eta: f64, _: f64, _: f64) -> f64 {
        f64::from(rng.random::<f64>() < probability(eta))
    }

    fn count(y: f64, _: f64) -> Count {
        Binomial::count(y, 1.0)
    }

    #[inline(always)]
    fn peak<S: Simd>(count: Count, dispersion: Vector<S>) -> Vector<S> {
        Binomial::peak(count, dispersion)
    }

    #[inline(always)]
    fn below_peak<S: Simd>(count: Count, dispersion: Vector<S>, eta: Vector<S>) -> Vector<S> {
        Binomial::below_peak(count, dispersion, eta)
    }

    #[inline(always)]
    fn derivatives<S: Simd>(
        count: Count,
        dispersion: Vector<S>,
        eta: Vector<S>,
    ) -> (Vector<S>, Vector<S>) {
        Binomial::derivatives(count, dispersion, eta)
    }

    #[inline(always)]
    fn can_be_certain(_: Count) -> bool {
        true
    }

    fn shortcut(counts: &[Count], slopes: &[f64]) -> Option<Shortcut> {
        Binomial::shortcut(counts, slopes)
    }
}

fn probability(log_odds: f64) -> f64 {
    (1.0 + libm::exp(-log_odds)).recip()
}
