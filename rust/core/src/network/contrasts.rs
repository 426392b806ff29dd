//! A study whose arms' estimates are normal, and of which only the differences count.
//!
//! With u the residuals of the differences from its first arm, V their sampling covariance and R
//! that of the random effects, u is N(0, V + R), and its sampling error is A u given u, where
//! A = V (V + R)^-1.

use faer::Mat;

use super::results::Deviance;
use super::rows::Row;
use crate::math::linalg;
use crate::math::special::LN_2PI;
use crate::{Result, invalid};

pub(super) struct Contrasts {
    pub rows: Vec<Row>,
    pub y: Vec<f64>,
    /// Arms x arms, of their sampling errors.
    pub covariance: Mat<f64>,
}

/// The coefficients' posterior at one value of tau, and that value's share.
pub(super) struct Conditional {
    pub weight: f64,
    pub tau: f64,
    pub mean: Vec<f64>,
    pub covariance: Mat<f64>,
}

/// A study's deviance and its fitted sampling errors, averaged over the values of tau so far.
pub(super) struct Misfit {
    deviance: f64,
    errors: Mat<f64>,
}

impl Contrasts {
    pub fn n_arms(&self) -> usize {
        self.y.len()
    }

    pub fn part(&self, arms: &[usize]) -> Self {
        Self {
            rows: arms.iter().map(|&arm| self.rows[arm].clone()).collect(),
            y: arms.iter().map(|&arm| self.y[arm]).collect(),
            covariance: Mat::from_fn(arms.len(), arms.len(), |a, b| {
                self.covariance[(arms[a], arms[b])]
            }),
        }
    }

    /// V + R, which is V where tau is 0.
    fn covariance_of_differences(&self, tau: f64) -> Mat<f64> {
        let (of_arms, count) = (&self.covariance, self.n_arms() - 1);
        Mat::from_fn(count, count, |a, b| {
            let sampling = of_arms[(a + 1, b + 1)] - of_arms[(a + 1, 0)] - of_arms[(0, b + 1)]
                + of_arms[(0, 0)];
            sampling + tau * tau * if a == b { 1.0 } else { 0.5 }
        })
    }

    fn root(&self, tau: f64) -> Result<Mat<f64>> {
        let mut root = self.covariance_of_differences(tau);
        linalg::cholesky(root.as_mut())
            .ok_or_else(|| invalid!("a study's covariance is singular"))?;
        Ok(root)
    }

    /// Writes the log-likelihood at some points. `fitted` has each arm's row times theirs.
    pub fn log_lik(&self, tau: f64, fitted: &[Vec<f64>], output: &mut [f64]) {
        let Ok(root) = self.root(tau) else { return output.fill(f64::NAN) };
        let mut residuals = Mat::from_fn(root.nrows(), output.len(), |arm, point| {
            (self.y[arm + 1] - self.y[0]) - (fitted[arm + 1][point] - fitted[0][point])
        });
        linalg::solve_lower(root.as_ref(), residuals.as_mut());
        let constant = linalg::log_det_of_root(root.as_ref()) + LN_2PI * root.nrows() as f64;
        for (point, value) in output.iter_mut().enumerate() {
            *value = -0.5
                * (constant + residuals.col_as_slice(point).iter().map(|z| z * z).sum::<f64>());
        }
    }

    pub fn no_misfit(&self) -> Misfit {
        Misfit { deviance: 0.0, errors: Mat::zeros(self.n_arms() - 1, 1) }
    }

    pub fn add_misfit(&self, given: &Conditional, misfit: &mut Misfit) -> Result<()> {
        let rows: Vec<Row> = self.rows[1..].iter().map(|row| row.minus(&self.rows[0])).collect();
        let count = rows.len();
        let mean = Mat::from_fn(count, 1, |arm, _| {
            self.y[arm + 1] - self.y[0] - rows[arm].times(&given.mean)
        });
        let second_moment = Mat::from_fn(count, count, |a, b| {
            let with_b = |at: usize| rows[b].times(given.covariance.col_as_slice(at));
            let spread: f64 = rows[a].entries.iter().map(|&(at, x)| x * with_b(at)).sum();
            spread + mean[(a, 0)] * mean[(b, 0)]
        });
        let precision =
            linalg::gram(linalg::invert_lower(self.root(given.tau)?.as_ref()).transpose());
        let shrinkage = self.covariance_of_differences(0.0) * &precision;
        let trace = |matrix: &Mat<f64>| matrix.diagonal().column_vector().sum();
        // E[error' V^-1 error] has a part from the error's mean, and one from its spread about that.
        let of_mean = trace(&(&precision * second_moment * shrinkage.transpose()));
        misfit.deviance += given.weight * (of_mean + count as f64 - trace(&shrinkage));
        misfit.errors += faer::Scale(given.weight) * shrinkage * mean;
        Ok(())
    }

    pub fn deviance(&self, mut misfit: Misfit) -> Result<Deviance> {
        linalg::solve_lower(self.root(0.0)?.as_ref(), misfit.errors.as_mut());
        let at_mean = misfit.errors.squared_norm_l2();
        Ok(Deviance { mean: misfit.deviance, at_mean, n_data: self.n_arms() - 1 })
    }
}
