//! The coordinates in which a refit is sampled.

use ndarray::{Array1, Array2, ArrayView2, Axis};

use crate::ladder::model::Gradient;
use crate::math::linalg::{cholesky, invert_lower};

/// A parameter that the others leave less than this share of its spread marks a narrow ridge, as a
/// soft constraint makes. NUTS learns only a scale for each parameter, and would crawl along it.
const NARROW: f64 = 0.1;
/// With fewer draws for each parameter, their covariance is too rough to whiten by.
const DRAWS_PER_PARAMETER: usize = 8;

/// Coordinates in which the draws of a nearby posterior are uncorrelated. Points are rows.
pub struct Whitening {
    mean: Array1<f64>,
    /// L, where L L' is their covariance.
    root: Array2<f64>,
    inverse_root: Array2<f64>,
}

impl Whitening {
    /// `None` unless it is needed, since it costs a product with a matrix at every step.
    pub fn of(draws: ArrayView2<f64>) -> Option<Self> {
        let (n_draws, size) = draws.dim();
        if n_draws < DRAWS_PER_PARAMETER * size {
            return None;
        }
        let mean = draws.mean_axis(Axis(0))?;
        let deviations = &draws - &mean;
        let covariance = deviations.t().dot(&deviations) / n_draws as f64;
        let mut root = faer::Mat::from_fn(size, size, |row, column| covariance[(row, column)]);
        cholesky(root.as_mut())?;
        let has_ridge = (0..size).any(|at| root[(at, at)] < NARROW * covariance[(at, at)].sqrt());
        let lower = |matrix: &faer::Mat<f64>| {
            Array2::from_shape_fn((size, size), |at| if at.1 <= at.0 { matrix[at] } else { 0.0 })
        };
        has_ridge.then(|| Self {
            mean,
            root: lower(&root),
            inverse_root: lower(&invert_lower(root.as_ref())),
        })
    }

    pub fn whitened(&self, points: ArrayView2<f64>) -> Array2<f64> {
        (&points - &self.mean).dot(&self.inverse_root.t())
    }

    pub fn restored(&self, whitened: ArrayView2<f64>) -> Array2<f64> {
        whitened.dot(&self.root.t()) + &self.mean
    }

    /// `gradient`, as a function of whitened points.
    pub fn gradient<'a>(&'a self, gradient: Gradient<'a>) -> Gradient<'a> {
        Box::new(move |whitened| {
            let mut answers = gradient(self.restored(whitened).view())?;
            let mut slopes = answers.slice_mut(ndarray::s![.., 1..]);
            let along_root = slopes.dot(&self.root);
            slopes.assign(&along_root);
            Ok(answers)
        })
    }
}

/// A parameter that enters no term, such as a masked one, would drift for ever. A standard normal
/// holds each of those, and changes nothing else.
pub fn holding_idle<'a>(gradient: Gradient<'a>, idle: &'a [usize]) -> Gradient<'a> {
    Box::new(move |points| {
        let mut answers = gradient(points)?;
        for (mut answer, point) in answers.outer_iter_mut().zip(points.outer_iter()) {
            for &at in idle {
                answer[0] -= 0.5 * point[at] * point[at];
                answer[1 + at] = -point[at];
            }
        }
        Ok(answers)
    })
}
