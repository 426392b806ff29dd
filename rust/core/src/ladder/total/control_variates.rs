//! Functions whose posterior mean is known to be zero (Mira, Solgi and Imparato, 2013).
//!
//! With g the gradient of the log density, g_i and x_i g_j + x_j g_i + 2 [i = j] all have mean 0.
//! For a Gaussian they span every quadratic, so regressing on them removes most of a smooth
//! function's Monte Carlo error.

use faer::Mat;
use ndarray::{ArrayView2, Axis};

use crate::math::linalg::{cholesky, gram, solve_factored};

/// Added to the correlation matrix, in case a parameter never moved.
const RIDGE: f64 = 1e-9;

pub struct ControlVariates {
    /// Variates x draws, each centred and of length 1.
    values: Mat<f64>,
    /// Their means before centring, on that scale.
    means: Vec<f64>,
    root: Mat<f64>,
}

impl ControlVariates {
    pub fn count(n_parameters: usize) -> usize {
        n_parameters * (n_parameters + 3) / 2
    }

    /// Both are draws x parameters. `None` if a gradient is not finite.
    pub fn new(draws: ArrayView2<f64>, gradients: ArrayView2<f64>) -> Option<Self> {
        let deviations = &draws - &draws.mean_axis(Axis(0))?;
        let (x, g) = (|at: usize| deviations.column(at), |at: usize| gradients.column(at));
        let mut variates: Vec<_> = (0..draws.ncols()).map(|i| g(i).to_owned()).collect();
        for i in 0..draws.ncols() {
            variates
                .extend((0..=i).map(|j| &x(i) * &g(j) + &x(j) * &g(i) + 2.0 * f64::from(i == j)));
        }
        let mut means = Vec::new();
        for variate in &mut variates {
            let mean = variate.mean()?;
            *variate -= mean;
            let length = variate.dot(variate).sqrt();
            *variate /= length;
            means.push(mean / length);
        }
        let values = Mat::from_fn(variates.len(), draws.nrows(), |at, draw| variates[at][draw]);
        let mut root = gram(values.as_ref());
        root.diagonal_mut().column_vector_mut().iter_mut().for_each(|entry| *entry += RIDGE);
        cholesky(root.as_mut())?;
        Some(Self { values, means, root })
    }

    /// What to add to each draw's weight of 1 / S, so that every variate has mean 0.
    pub fn weight_changes(&self) -> Vec<f64> {
        self.combination(self.means.iter().map(|mean| -mean).collect())
    }

    /// What the variates leave unexplained of a value per draw.
    pub fn residuals(&self, values: &[f64]) -> Vec<f64> {
        let products =
            self.values.row_iter().map(|row| row.iter().zip(values).map(|(a, b)| a * b).sum());
        let fitted = self.combination(products.collect());
        values.iter().zip(fitted).map(|(value, fitted)| value - fitted).collect()
    }

    /// X' (X X')^-1 `right`, with a value per draw.
    fn combination(&self, mut right: Vec<f64>) -> Vec<f64> {
        solve_factored(self.root.as_ref(), &mut right);
        self.values
            .col_iter()
            .map(|draw| draw.iter().zip(&right).map(|(a, b)| a * b).sum())
            .collect()
    }
}
