//! Laplace's approximation: the normal with a density's mode, and its curvature there.
//!
//! With H minus the second derivatives of log f at the mode m, the integral of f over q parameters
//! is about f(m) (2 pi)^(q/2) det(H)^(-1/2). Newton's method finds m.

use faer::Mat;

use super::density::{Expansion, Failure, LogDensity};
use crate::math::linalg;
use crate::math::simd::add_scaled;
use crate::{Result, Runner};

/// A step that promises fewer nats than this starts within 0.05 SD of the mode.
const MIN_GAIN: f64 = 1e-3;
/// On an exponential slope Newton gains one unit a step, so this crosses any link scale.
const MAX_ITERATIONS: usize = 100;
/// The lengths tried for a step, each half the last. If a 2000th of it does not climb, the
/// derivatives are noise.
const N_LENGTHS: i32 = 12;

/// The approximation at one value of the scales.
#[derive(Clone)]
pub struct Laplace {
    pub mode: Vec<f64>,
    /// Its lower triangle is the Cholesky factor of the precision.
    pub root: Mat<f64>,
    /// The log of the integral, less (q / 2) log(2 pi).
    pub log_evidence: f64,
}

impl Laplace {
    /// Climbs from `start`.
    pub fn fit<const N: usize>(
        runner: &Runner,
        density: &impl LogDensity<N>,
        scales: [f64; N],
        start: &[f64],
    ) -> Result<Self> {
        let expand = |point: &[f64]| density.expand(runner, scales, point);
        let mut here = Visited { point: start.to_vec(), expansion: expand(start)? };
        let mut iteration = 1;
        loop {
            runner.check_interrupt()?;
            let Expansion { value, gradient, precision: mut root } = here.expansion;
            let Some(log_det) = linalg::cholesky(root.as_mut()) else {
                return Err(density.explain(Failure::NoPeak { scales }));
            };
            let mut step = gradient.clone();
            linalg::solve_factored(root.as_ref(), &mut step);
            let gain = 0.5 * step.iter().zip(&gradient).map(|(a, b)| a * b).sum::<f64>();
            if gain > MIN_GAIN
                && iteration < MAX_ITERATIONS
                && let Some(higher) = climb(&here.point, value, &step, expand)?
            {
                here = higher;
                iteration += 1;
            } else {
                return Ok(Self { mode: here.point, root, log_evidence: value - 0.5 * log_det });
            }
        }
    }
}

struct Visited {
    point: Vec<f64>,
    expansion: Expansion,
}

/// The first point along ever shorter steps where the log density is above `value`.
fn climb(
    from: &[f64],
    value: f64,
    step: &[f64],
    expand: impl Fn(&[f64]) -> Result<Expansion>,
) -> Result<Option<Visited>> {
    for halvings in 0..N_LENGTHS {
        let mut point = from.to_vec();
        add_scaled(&mut point, 0.5_f64.powi(halvings), step);
        let expansion = expand(&point)?;
        if expansion.value > value {
            return Ok(Some(Visited { point, expansion }));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::integrate::closed_forms::{Gaussian, LogGamma, assert_close};

    #[test]
    fn it_is_exact_for_a_normal() {
        let fit =
            Laplace::fit(&Runner::default(), &Gaussian::CORRELATED, [], &[50.0, 7.0]).unwrap();
        assert_close(fit.mode[0], 1.0, 1e-12);
        assert_close(fit.mode[1], -20.0, 1e-12);
        assert_close(fit.root[(0, 0)] * fit.root[(1, 0)], 1.0, 1e-12);
        assert_close(fit.log_evidence, -0.5 * 5_f64.ln(), 1e-12);
    }

    #[test]
    fn it_gives_stirlings_formula_from_either_side() {
        let shape = 30_f64;
        // From the left a full step overshoots, and from the right Newton creeps.
        for start in [-3.0, 60.0] {
            let fit = Laplace::fit(&Runner::default(), &LogGamma { shape }, [], &[start]).unwrap();
            let mode_error = (2.0 * MIN_GAIN / shape).sqrt();
            assert_close(fit.mode[0], shape.ln(), mode_error);
            let stirling = (shape - 0.5) * shape.ln() - shape;
            assert_close(fit.log_evidence, stirling, MIN_GAIN + 0.5 * mode_error);
        }
    }

    #[test]
    fn a_saddle_is_refused() {
        let saddle = Gaussian { mean: [0.0; 2], precision: [[1.0, 0.0], [0.0, -1.0]] };
        let error = Laplace::fit(&Runner::default(), &saddle, [], &[1.0, 1.0]).err().unwrap();
        assert_eq!(error.to_string(), "the density has no clear peak");
    }
}
