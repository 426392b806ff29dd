//! Within an arm, every model predicts the outcome by a line in the covariate.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use fearless_simd_macros::simd;

use super::simulate::Point;
use crate::math::special::normal_log_density;

/// An arm's line under each posterior draw.
pub(super) struct Line {
    pub intercepts: Vec<f64>,
    pub slopes: Vec<f64>,
}

impl Line {
    /// Each draw's prediction at `x`.
    pub fn at(&self, x: f64) -> impl Iterator<Item = f64> {
        self.intercepts
            .iter()
            .zip(&self.slopes)
            .map(move |(intercept, slope)| intercept + slope * x)
    }

    /// Writes each draw's log-likelihood of `point`, whose outcome has this variance.
    pub fn log_lik(&self, level: Level, point: Point, variance: f64, column: &mut [f64]) {
        dispatch!(level, simd => log_lik(simd, self, point, variance, column));
    }
}

/// A plain loop, which the compiler vectorises for each SIMD level.
#[simd]
fn log_lik<S: Simd>(_simd: S, line: &Line, point: Point, variance: f64, column: &mut [f64]) {
    let peak = normal_log_density(0.0, variance);
    let half_precision = 0.5 / variance;
    for (value, prediction) in column.iter_mut().zip(line.at(point.x)) {
        let residual = point.y - prediction;
        *value = peak - half_precision * residual * residual;
    }
}
