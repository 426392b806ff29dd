//! Whether draws can be from a model's posterior, where the sampler left no record to compare with.
//!
//! Along any direction the slope of the log density has mean 0 under the posterior, and its
//! variance is the mean curvature. The mean slope over the root of that is how far off the draws
//! are.

use ndarray::{Array1, Axis};

use super::model::{Fit, log_density, stacked};
use crate::{Result, Runner};

const N_DRAWS: usize = 32;
const N_DIRECTIONS: usize = 6;
/// A share of the distance between two draws: short enough for a curved posterior, and long enough
/// for single precision.
const STEP: f64 = 0.02;
/// This many standard errors of the mean slope are put down to chance.
const CHANCE_ERRORS: f64 = 3.5;
/// The curvature, which rounding or a kink can hide, counts as at least this share of the variance.
const LEAST_CURVATURE: f64 = 0.02;

/// The least by which the draws are surely off the posterior along a few directions, in its
/// standard deviations. It is infinite if the model gives one of them no density.
pub fn misfit(runner: &Runner, fit: Fit) -> Result<f64> {
    let (points, ends) = (fit.spread_draws(N_DRAWS), fit.spread_draws(2 * N_DIRECTIONS));
    let weights = vec![1.0; fit.model.shape().n_obs];
    let at_points = Array1::from(log_density(fit.model, points.view(), &weights)?);
    if !at_points.iter().all(|density| density.is_finite()) {
        return Ok(f64::INFINITY);
    }
    let along = |_: &Runner, _: &mut (), direction: usize| {
        let step = (&ends.row(direction) - &ends.row(direction + N_DIRECTIONS)) * STEP;
        let moved = stacked(&[&points + &step, &points - &step])?;
        let densities = Array1::from(log_density(fit.model, moved.view(), &weights)?);
        let (above, below) = densities.view().split_at(Axis(0), N_DRAWS);
        let (slopes, curvatures) = ((&above - &below) / 2.0, &at_points * 2.0 - above - below);
        let (variance, curvature) = (slopes.var(1.0), curvatures.sum() / N_DRAWS as f64);
        let chance = CHANCE_ERRORS * (variance / N_DRAWS as f64).sqrt();
        let beyond_chance = (slopes.sum() / N_DRAWS as f64).abs() - chance;
        Ok(beyond_chance / curvature.max(LEAST_CURVATURE * variance).sqrt())
    };
    // A direction that leaves the support, or has no length, gives NaN, which `max` passes over.
    Ok(runner.map(usize::MAX >> 8, N_DIRECTIONS, || (), along)?.into_iter().fold(0.0, f64::max))
}
