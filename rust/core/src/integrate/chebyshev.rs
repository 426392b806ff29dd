//! A Chebyshev series that stands in for a smooth function, such as an integral, at many points.
//!
//! From n values at x_k = cos(pi (k + 1/2) / n), the coefficients are c_j = (2 / n) sum_k f(x_k)
//! T_j(x_k), and f is about c_0 / 2 + sum_j c_j T_j. They fall geometrically for an analytic f, so
//! the last ones show the error.

use std::f64::consts::PI;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use fearless_simd_macros::simd;

use crate::math::simd::{map_in_place, splat};

/// The numbers of terms tried: enough for a nearly quadratic function, and for one with a bend.
const ORDERS: [usize; 2] = [16, 48];
/// A series is worth fitting only if it halves the evaluations at least.
const MIN_POINTS_PER_TERM: usize = 2;
/// The last terms that must be small. One is not enough: symmetry can zero every other term.
const N_CHECKED: usize = 3;

/// A series on the interval `middle` +- `radius`.
pub struct Series {
    middle: f64,
    radius: f64,
    coefficients: Vec<f64>,
}

impl Series {
    /// A series for `function` over the range of `points`. `None` if it would save nothing, or if
    /// its last terms are not under `tolerance`.
    pub fn covering(
        points: &[f64],
        tolerance: f64,
        function: impl Fn(Vec<f64>) -> Vec<f64>,
    ) -> Option<Self> {
        let (mut low, mut high) = (f64::INFINITY, f64::NEG_INFINITY);
        for &point in points {
            (low, high) = (point.min(low), point.max(high));
        }
        let (middle, radius) = (0.5 * (low + high), 0.5 * (high - low));
        ORDERS
            .into_iter()
            .filter(|order| radius > 0.0 && MIN_POINTS_PER_TERM * order <= points.len())
            .map(|order| Self::fit(middle, radius, order, &function))
            .find(|series| series.has_converged(tolerance))
    }

    fn fit(
        middle: f64,
        radius: f64,
        order: usize,
        function: impl Fn(Vec<f64>) -> Vec<f64>,
    ) -> Self {
        let node = |number: usize| (PI * (number as f64 + 0.5) / order as f64).cos();
        let nodes: Vec<f64> = (0..order).map(node).collect();
        let values = function(nodes.iter().map(|node| middle + radius * node).collect());
        let mut coefficients = vec![0.0; order];
        for (&node, value) in nodes.iter().zip(values) {
            // T_(j+1) = 2 x T_j - T_(j-1), from T_0 = 1 and T_(-1) = x.
            let (mut before, mut term) = (node, 1.0);
            for coefficient in &mut coefficients {
                *coefficient += 2.0 * value * term / order as f64;
                (before, term) = (term, 2.0 * node * term - before);
            }
        }
        Self { middle, radius, coefficients }
    }

    fn has_converged(&self, tolerance: f64) -> bool {
        self.coefficients.iter().rev().take(N_CHECKED).all(|term| term.abs() < tolerance)
    }

    /// Writes the series' value at each point.
    pub fn evaluate(&self, level: Level, points: &[f64], output: &mut [f64]) {
        for (standard, point) in output.iter_mut().zip(points) {
            *standard = (point - self.middle) / self.radius;
        }
        dispatch!(level, simd => sum_series(simd, &self.coefficients, output));
    }
}

/// Clenshaw's recurrence, in place.
#[simd]
fn sum_series<S: Simd>(simd: S, series: &[f64], points: &mut [f64]) {
    map_in_place(
        simd,
        points,
        #[inline(always)]
        |x| {
            let (mut next, mut after) = (splat(simd, 0.0), splat(simd, 0.0));
            for &coefficient in series[1..].iter().rev() {
                (next, after) = ((x + x).mul_add(next, -after + coefficient), next);
            }
            x.mul_add(next, -after + 0.5 * series[0])
        },
    );
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::integrate::closed_forms::assert_close;
    use crate::runtime::levels::available_levels;

    fn points(count: usize) -> Vec<f64> {
        (0..count).map(|at| 2.0 + 3.0 * (at as f64).sin()).collect()
    }

    fn series_of(function: fn(f64) -> f64, points: &[f64]) -> Option<Series> {
        Series::covering(points, 1e-10, |nodes| nodes.into_iter().map(function).collect())
    }

    #[test]
    fn a_smooth_function_is_matched_at_every_level() {
        let points = points(101);
        let series = series_of(f64::exp, &points).unwrap();
        for (_, level) in available_levels() {
            let mut values = vec![0.0; points.len()];
            series.evaluate(level, &points, &mut values);
            for (value, point) in values.into_iter().zip(&points) {
                assert_close(value, point.exp(), 1e-10);
            }
        }
    }

    #[test]
    fn there_is_no_series_for_a_kink_few_points_or_equal_points() {
        assert!(series_of(f64::abs, &points(101)).is_none());
        assert!(series_of(|x| x, &points(31)).is_none());
        assert!(series_of(|x| x, &[1.0; 101]).is_none());
    }
}
