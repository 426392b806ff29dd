//! Densities whose integrals and moments are known, for the tests of this folder.

use faer::Mat;

use super::density::{Expansion, LogDensity, Points};
use crate::math::special::normal_log_density;
use crate::{Result, Runner};

pub fn assert_close(got: f64, want: f64, tolerance: f64) {
    assert!((got - want).abs() <= tolerance, "{got} is not within {tolerance} of {want}");
}

fn add_by_expanding<const N: usize>(
    density: &impl LogDensity<N>,
    runner: &Runner,
    points: &Points<N>,
    totals: &mut [f64],
) -> Result<()> {
    for stratum in &points.strata {
        for at in stratum.points.clone() {
            let point: Vec<f64> = points.values.row(at).iter().copied().collect();
            totals[at] += density.expand(runner, stratum.scales, &point)?.value;
        }
    }
    Ok(())
}

/// exp(-(x - mean)' precision (x - mean) / 2)
pub struct Gaussian {
    pub mean: [f64; 2],
    pub precision: [[f64; 2]; 2],
}

impl Gaussian {
    /// The determinant of its precision is 5.
    pub const CORRELATED: Self = Self { mean: [1.0, -20.0], precision: [[2.0, 1.0], [1.0, 3.0]] };
}

impl LogDensity<0> for Gaussian {
    fn expand(&self, _: &Runner, _: [f64; 0], point: &[f64]) -> Result<Expansion> {
        let shift = [self.mean[0] - point[0], self.mean[1] - point[1]];
        let gradient = self.precision.map(|row| row[0] * shift[0] + row[1] * shift[1]);
        Ok(Expansion {
            value: -0.5 * (gradient[0] * shift[0] + gradient[1] * shift[1]),
            gradient: gradient.to_vec(),
            precision: Mat::from_fn(2, 2, |row, column| self.precision[row][column]),
        })
    }

    fn add_values(&self, runner: &Runner, points: &Points<0>, totals: &mut [f64]) -> Result<()> {
        add_by_expanding(self, runner, points, totals)
    }
}

/// exp(shape x - exp(x)) in each coordinate, whose integral is Gamma(shape). A small shape gives a
/// long left tail.
pub struct LogGamma {
    pub shape: f64,
}

impl LogDensity<0> for LogGamma {
    fn expand(&self, _: &Runner, _: [f64; 0], point: &[f64]) -> Result<Expansion> {
        let curvature = |row: usize, column| if row == column { point[row].exp() } else { 0.0 };
        Ok(Expansion {
            value: point.iter().map(|x| self.shape * x - x.exp()).sum(),
            gradient: point.iter().map(|x| self.shape - x.exp()).collect(),
            precision: Mat::from_fn(point.len(), point.len(), curvature),
        })
    }

    fn add_values(&self, runner: &Runner, points: &Points<0>, totals: &mut [f64]) -> Result<()> {
        add_by_expanding(self, runner, points, totals)
    }
}

/// N(x; 0, scale^2). Its integral is 1 at any scale, so the scale keeps its prior.
pub struct Funnel;

impl LogDensity<1> for Funnel {
    fn expand(&self, _: &Runner, [scale]: [f64; 1], point: &[f64]) -> Result<Expansion> {
        let variance = scale * scale;
        Ok(Expansion {
            value: normal_log_density(point[0], variance),
            gradient: vec![-point[0] / variance],
            precision: Mat::full(1, 1, variance.recip()),
        })
    }

    fn add_values(&self, runner: &Runner, points: &Points<1>, totals: &mut [f64]) -> Result<()> {
        add_by_expanding(self, runner, points, totals)
    }
}
