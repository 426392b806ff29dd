//! One study of a network of counts, or a part of one.

use std::collections::HashMap;
use std::sync::Arc;

use fearless_simd::prelude::*;

use super::Link;
use super::arm::{Arm, Estimate};
use super::plain::Plain;
use crate::math::simd::{Vector, splat};
use crate::math::special::LN_2PI;
use crate::network::contrasts::Contrasts;
use crate::network::rows::Row;

/// The prior on a study's level: the mean of its arms' linear predictors, without their effects.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Baseline {
    Flat,
    Normal { mean: f64, sd: f64 },
}

impl Baseline {
    #[inline(always)]
    pub fn log_density<S: Simd>(self, level: Vector<S>) -> Vector<S> {
        let Self::Normal { mean, sd } = self else { return splat(level.simd, 0.0) };
        let z = (level - mean) * sd.recip();
        z.mul_add(z, LN_2PI + 2.0 * sd.ln()) * -0.5
    }

    /// The slope of that, and minus its second derivative.
    #[inline(always)]
    pub fn derivatives<S: Simd>(self, level: Vector<S>) -> (Vector<S>, f64) {
        let Self::Normal { mean, sd } = self else { return (splat(level.simd, 0.0), 0.0) };
        ((level - mean) * -sd.powi(-2), sd.powi(-2))
    }
}

/// Arms of counts that share a level.
#[derive(Clone)]
pub(super) struct Trial {
    pub arms: Vec<Arm>,
    pub baseline: Baseline,
}

impl Trial {
    pub fn link(&self) -> Link {
        self.arms[0].link
    }

    /// False if it has no events, or nothing else. Their split between the arms is then certain.
    pub fn fixes_its_level(&self) -> bool {
        self.arms.iter().any(|arm| arm.events > 0.0)
            && self.arms.iter().any(|arm| arm.failures > 0.0)
    }

    /// Some of the arms. The patients of those that are `pooled` count only by their total.
    pub fn part(&self, arms: &[usize], pooled: &[usize]) -> Self {
        let arm = |at: &usize| Arm { is_pooled: pooled.contains(at), ..self.arms[*at].clone() };
        Self { arms: arms.iter().map(arm).collect(), baseline: self.baseline }
    }
}

/// A study's own parameters, under each of some draws.
pub(super) struct Intercepts {
    pub level: Vec<f64>,
    /// For each arm, its linear predictor at its mean covariates.
    pub arms: Vec<Vec<f64>>,
}

impl Intercepts {
    pub fn empty(n_arms: usize) -> Self {
        Self { level: Vec::new(), arms: vec![Vec::new(); n_arms] }
    }
}

pub(super) enum Study {
    Plain(Plain),
    Regression(Trial),
    Contrasts(Contrasts),
}

impl Study {
    pub fn of_counts(trial: Trial) -> Arc<Self> {
        Arc::new(match trial.arms.iter().any(Arm::varies) {
            true => Self::Regression(trial),
            false => Self::Plain(Plain::new(trial)),
        })
    }

    pub fn trial(&self) -> Option<&Trial> {
        match self {
            Self::Plain(Plain { trial, .. }) | Self::Regression(trial) => Some(trial),
            Self::Contrasts(_) => None,
        }
    }

    pub fn n_arms(&self) -> usize {
        match self {
            Self::Plain(Plain { trial, .. }) | Self::Regression(trial) => trial.arms.len(),
            Self::Contrasts(contrasts) => contrasts.n_arms(),
        }
    }

    /// Each arm's row of the design, minus the mean row of the whole study.
    pub fn rows(&self) -> Vec<&Row> {
        match self {
            Self::Plain(Plain { trial, .. }) | Self::Regression(trial) => {
                trial.arms.iter().map(|arm| &arm.row).collect()
            }
            Self::Contrasts(contrasts) => contrasts.rows.iter().collect(),
        }
    }

    /// About the sampling variance of its most precise arm.
    pub fn smallest_variance(&self) -> f64 {
        match self {
            Self::Plain(plain) => {
                plain.empirical.iter().map(|own| own.variance).fold(f64::INFINITY, f64::min)
            }
            Self::Regression(trial) => {
                trial.arms.iter().map(|arm| arm.empirical().variance).fold(f64::INFINITY, f64::min)
            }
            Self::Contrasts(_) => (1..self.n_arms())
                .map(|arm| 0.5 * self.empirical_difference(arm).variance)
                .fold(f64::INFINITY, f64::min),
        }
    }

    /// The arm at `position` minus the first, from their own data alone.
    pub fn empirical_difference(&self, position: usize) -> Estimate {
        match self {
            Self::Plain(Plain { trial, .. }) | Self::Regression(trial) => {
                let (own, first) = (&trial.arms[position], &trial.arms[0]);
                let (a, b) = (own.empirical(), first.empirical());
                let value = (a.value - own.offset) - (b.value - first.offset);
                Estimate { value, variance: a.variance + b.variance }
            }
            Self::Contrasts(Contrasts { y, covariance, .. }) => Estimate {
                value: y[position] - y[0],
                variance: covariance[(position, position)] - 2.0 * covariance[(position, 0)]
                    + covariance[(0, 0)],
            },
        }
    }

    /// Under a flat prior, a level that nothing fixes runs off to where the counts are certain,
    /// whatever the effects are.
    pub fn is_informative(&self) -> bool {
        match self.trial() {
            None => self.n_arms() > 1,
            Some(Trial { arms, .. }) if arms.is_empty() => false,
            Some(trial) => trial.fixes_its_level() || !matches!(trial.baseline, Baseline::Flat),
        }
    }

    /// See [`Trial::part`].
    pub fn part(&self, arms: &[usize], pooled: &[usize]) -> Arc<Self> {
        match self {
            Self::Plain(Plain { trial, .. }) | Self::Regression(trial) => {
                Self::of_counts(trial.part(arms, pooled))
            }
            Self::Contrasts(contrasts) => Arc::new(Self::Contrasts(contrasts.part(arms))),
        }
    }
}

/// Gives each plain study the tables of a `known` one with the same counts, if there is one.
pub(super) fn share_tables(known: &[Arc<Study>], studies: &mut [Arc<Study>]) {
    let counts = |plain: &Plain| {
        let of_arm = |arm: &Arm| (arm.events.to_bits(), arm.failures.to_bits());
        Vec::from_iter(plain.trial.arms.iter().map(of_arm))
    };
    let mut by_counts = HashMap::new();
    for study in known {
        if let Study::Plain(plain) = &**study {
            by_counts.insert(counts(plain), plain);
        }
    }
    for study in studies {
        if let Study::Plain(own) = &**study
            && let Some(other) = by_counts.get(&counts(own))
            && (other.trial.link(), other.trial.baseline) == (own.trial.link(), own.trial.baseline)
        {
            *study = Arc::new(Study::Plain(own.with_tables_of(other)));
        }
    }
}
