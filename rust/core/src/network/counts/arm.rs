//! One arm of counts, and the people in it.

use std::sync::Arc;

use fearless_simd::prelude::*;

use super::link::{Link, Pair};
use crate::math::simd::math::ln;
use crate::math::simd::{Vector, splat};
use crate::network::rows::Row;

/// Added to events and non-events, to keep an empirical estimate finite. Those serve as starting
/// values and in plots, and never in the likelihood.
const HALF_EVENT: f64 = 0.5;
/// Patients' probabilities are multiplied this many at a time, to save logs.
const PER_LOG: usize = 8;
/// That many of this still multiply to a normal number. A draw with such a misfit has no weight.
const LEAST_PROBABILITY: f64 = 1e-37;

/// A covariate that differs between the members of an arm.
#[derive(Clone)]
pub struct Column {
    /// Each member's value, minus the arm's mean.
    pub centred: Vec<f64>,
    /// Its slope is the sum of these coefficients, plus `known_slope`.
    pub coefficients: Vec<usize>,
    /// 1 for the log of each patient's follow-up, and otherwise 0.
    pub known_slope: f64,
}

/// Whom an arm's events are among.
#[derive(Clone, Default)]
pub struct Members {
    /// Without any, all have one probability.
    pub columns: Vec<Column>,
    /// Each patient's 0 or 1. Without them, the columns are points over which the arm's probability
    /// is averaged.
    pub outcomes: Option<Vec<f64>>,
}

impl Members {
    /// The number of different probabilities.
    pub(super) fn len(&self) -> usize {
        self.columns.first().map_or(1, |column| column.centred.len())
    }
}

/// A value on the link scale, with its approximate sampling variance.
#[derive(Clone, Copy)]
pub(super) struct Estimate {
    pub value: f64,
    pub variance: f64,
}

#[derive(Clone)]
pub(super) struct Arm {
    pub link: Link,
    pub events: f64,
    /// See [`Link`] for a rate.
    pub failures: f64,
    /// The known part of its linear predictor: a log exposure or follow-up.
    pub offset: f64,
    /// Its row of the design, minus the mean row of its study.
    pub row: Row,
    pub members: Arc<Members>,
    /// Whether patients count only through their number of events, as a binomial.
    pub is_pooled: bool,
}

impl Arm {
    /// What its mean probability is multiplied by, to give its expected events.
    pub fn trials(&self) -> f64 {
        if self.link == Link::Log { 1.0 } else { self.events + self.failures }
    }

    pub fn varies(&self) -> bool {
        !self.members.columns.is_empty()
    }

    /// Each patient's outcome, where their probabilities differ.
    pub fn distinct_patients(&self) -> Option<&[f64]> {
        self.members.outcomes.as_deref().filter(|_| self.varies())
    }

    /// The log of its number of arrangements, or for a rate, of 1 / events!.
    pub fn constant(&self) -> f64 {
        let log_factorial = |count: f64| libm::lgamma(count + 1.0);
        match self.link {
            Link::Log => -log_factorial(self.events),
            _ if self.distinct_patients().is_some() && !self.is_pooled => 0.0,
            _ => {
                log_factorial(self.trials())
                    - log_factorial(self.events)
                    - log_factorial(self.failures)
            }
        }
    }

    /// Its linear predictor, with the offset, from its own count alone.
    pub fn empirical(&self) -> Estimate {
        let (some, size) = (self.events + HALF_EVENT, self.trials() + 2.0 * HALF_EVENT);
        let (p, variance) = match self.link {
            Link::Log => (some, some),
            _ => (some / size, some * (size - some) / size.powi(3)),
        };
        Estimate { value: self.link.of(p), variance: variance * self.link.stretch(p).powi(2) }
    }

    #[inline(always)]
    pub fn counts<S: Simd>(&self, simd: S) -> Pair<S> {
        Pair { event: splat(simd, self.events), none: splat(simd, self.failures) }
    }

    /// Without the constant, if every member has the linear predictor `eta`.
    #[inline(always)]
    pub fn log_lik_at<S: Simd>(&self, eta: Vector<S>) -> Vector<S> {
        let logs = self.link.logs(eta);
        logs.event.mul_add(self.events, logs.none * self.failures)
    }
}

/// An arm under eight draws.
pub(super) struct ArmAt<'a, S: Simd> {
    pub arm: &'a Arm,
    /// The linear predictor at its mean covariates.
    pub intercept: Vector<S>,
    slopes: Vec<Vector<S>>,
}

impl<'a, S: Simd> ArmAt<'a, S> {
    /// `coefficient` gives one's values, by its position.
    #[inline(always)]
    pub fn new(
        arm: &'a Arm,
        intercept: Vector<S>,
        coefficient: impl Fn(usize) -> Vector<S>,
    ) -> Self {
        let mut slopes = Vec::with_capacity(arm.members.columns.len());
        for column in &arm.members.columns {
            let mut slope = splat(intercept.simd, column.known_slope);
            for &at in &column.coefficients {
                slope += coefficient(at);
            }
            slopes.push(slope);
        }
        Self { arm, intercept, slopes }
    }

    /// One member's linear predictor.
    #[inline(always)]
    pub fn eta(&self, member: usize) -> Vector<S> {
        let mut eta = self.intercept;
        for (column, slope) in self.arm.members.columns.iter().zip(&self.slopes) {
            eta = slope.mul_add(column.centred[member], eta);
        }
        eta
    }

    /// p and q, averaged over the members.
    #[inline(always)]
    pub fn mean_probabilities(&self) -> Pair<S> {
        let [mut event, mut none] = [splat(self.intercept.simd, 0.0); 2];
        for member in 0..self.arm.members.len() {
            let own = self.arm.link.probabilities(self.eta(member));
            (event, none) = (event + own.event, none + own.none);
        }
        let share = (self.arm.members.len() as f64).recip();
        Pair { event: event * share, none: none * share }
    }

    /// Without the arm's constant.
    #[inline(always)]
    pub fn log_lik(&self) -> Vector<S> {
        let arm = self.arm;
        if !arm.varies() {
            return arm.log_lik_at(self.intercept);
        }
        let Some(outcomes) = arm.distinct_patients().filter(|_| !arm.is_pooled) else {
            let Pair { event, none } = self.mean_probabilities();
            return ln(event.max(f64::MIN_POSITIVE))
                .mul_add(arm.events, ln(none.max(f64::MIN_POSITIVE)) * arm.failures);
        };
        let mut total = splat(self.intercept.simd, 0.0);
        for (first, outcomes) in (0..).step_by(PER_LOG).zip(outcomes.chunks(PER_LOG)) {
            let mut product = splat(self.intercept.simd, 1.0);
            for (member, &outcome) in (first..).zip(outcomes) {
                product *= self.probability_of(member, outcome);
            }
            total += ln(product);
        }
        total
    }

    #[inline(always)]
    pub fn probability_of(&self, member: usize, outcome: f64) -> Vector<S> {
        let Pair { event, none } = self.arm.link.probabilities(self.eta(member));
        // Outcomes are too irregular to branch on.
        event.mul_add(outcome, none * (1.0 - outcome)).max(LEAST_PROBABILITY)
    }
}
