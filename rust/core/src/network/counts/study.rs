//! One study's counts, and their likelihood given its contrasts and tau.

use fearless_simd::Level;

use super::CountFamily;
use crate::integrate::chebyshev::Series;
use crate::integrate::quadrature::family::Count;

/// About the error of the quadrature, which no series could get below.
const INTERPOLATION_ERROR: f64 = 1e-4;

/// A value on the link scale, with its approximate sampling variance.
#[derive(Clone, Copy)]
pub(super) struct Estimate {
    pub value: f64,
    pub variance: f64,
}

/// One arm's data.
pub(super) struct Arm {
    pub count: Count,
    /// The known part of its linear predictor: the baseline's prior mean, and any log exposure.
    pub offset: f64,
    /// The rest of its linear predictor, from its own count alone.
    pub empirical: Estimate,
}

impl Arm {
    pub fn new(family: CountFamily, events: f64, size: f64, baseline_mean: f64) -> Self {
        let offset = baseline_mean + family.offset(size);
        let mut empirical = family.empirical(events, size);
        empirical.value -= offset;
        Self { count: family.count(events, size), offset, empirical }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Study<'a> {
    pub family: CountFamily,
    /// The baseline arm first.
    pub arms: &'a [Arm],
    pub baseline_sd: f64,
}

impl Study<'_> {
    /// The log-likelihood at some points. `contrasts[k]` has their values for arm k + 1.
    pub fn log_lik(&self, level: Level, tau: f64, contrasts: &[Vec<f64>], output: &mut [f64]) {
        self.family.log_lik(level, self, tau, contrasts, output);
    }

    /// [`Self::log_lik`] for many points. A two-arm study's is a smooth function of one contrast,
    /// so a few values give the rest.
    pub fn log_lik_at_many(
        &self,
        level: Level,
        tau: f64,
        contrasts: &[Vec<f64>],
        output: &mut [f64],
    ) {
        let at_nodes = |nodes: Vec<f64>| {
            let mut values = vec![0.0; nodes.len()];
            self.log_lik(level, tau, &[nodes], &mut values);
            values
        };
        if let [points] = contrasts
            && let Some(series) = Series::covering(points, INTERPOLATION_ERROR, at_nodes)
        {
            series.evaluate(level, points, output);
        } else {
            self.log_lik(level, tau, contrasts, output);
        }
    }

    /// The log probability of what leave-study-out conditions on: the baseline arm's count.
    pub fn log_probability_of_given(&self, level: Level) -> f64 {
        let mut value = [0.0];
        Study { arms: &self.arms[..1], ..*self }.log_lik(level, 0.0, &[], &mut value);
        value[0]
    }

    /// The difference between the arm at `position` and the baseline arm, from their counts alone.
    pub fn empirical_contrast(&self, position: usize) -> Estimate {
        let (own, baseline) = (self.arms[position].empirical, self.arms[0].empirical);
        Estimate { value: own.value - baseline.value, variance: own.variance + baseline.variance }
    }
}
