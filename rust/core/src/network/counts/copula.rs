//! The correlation of a Gaussian copula, from the patients of some studies.
//!
//! Each value is replaced by the mean of its latent normal between the quantiles that the value and
//! its ties occupy. For two such scores g and h, cov(g, h) is rho var(g) var(h): exactly if either
//! covariate is continuous, and to first order in rho if both are discrete.

use ndarray::{Array2, ArrayView2};
use statrs::distribution::{Continuous, ContinuousCDF, Normal};

use crate::math::linalg;

/// A matrix of pairwise estimates may be indefinite. It is shrunk by this factor until it is not.
const SHRINKAGE: f64 = 0.98;

fn normal_scores(values: &[f64]) -> Vec<f64> {
    let (normal, count) = (Normal::standard(), values.len() as f64);
    let density_at = |rank: usize| normal.pdf(normal.inverse_cdf(rank as f64 / count));
    let mut order = Vec::from_iter(0..values.len());
    order.sort_unstable_by(|&a, &b| values[a].total_cmp(&values[b]));
    let (mut scores, mut n_below) = (vec![0.0; values.len()], 0);
    for ties in order.chunk_by(|&a, &b| values[a] == values[b]) {
        let fall = density_at(n_below) - density_at(n_below + ties.len());
        for &at in ties {
            scores[at] = fall * count / ties.len() as f64;
        }
        n_below += ties.len();
    }
    scores
}

/// Each study is covariates x patients. The estimate is pooled within studies, and is 0 for a
/// covariate that varies in none.
pub fn latent_correlation(studies: &[ArrayView2<f64>]) -> Array2<f64> {
    let order = studies.first().map_or(0, |study| study.nrows());
    let (mut products, mut weights) =
        (Array2::<f64>::zeros((order, order)), Array2::<f64>::zeros((order, order)));
    for study in studies {
        let scores = Vec::from_iter(study.outer_iter().map(|own| normal_scores(&own.to_vec())));
        let dot =
            |a: usize, b: usize| scores[a].iter().zip(&scores[b]).map(|(g, h)| g * h).sum::<f64>();
        let squares = Vec::from_iter((0..scores.len()).map(|at| dot(at, at)));
        for ((a, b), product) in products.indexed_iter_mut() {
            *product += dot(a, b);
            weights[(a, b)] += squares[a] * squares[b] / study.ncols() as f64;
        }
    }
    let mut factor = 1.0;
    loop {
        let entry = |a: usize, b: usize| match weights[(a, b)] {
            _ if a == b => 1.0,
            weight if weight > 0.0 => factor * (products[(a, b)] / weight).clamp(-1.0, 1.0),
            _ => 0.0,
        };
        if linalg::cholesky(faer::Mat::from_fn(order, order, entry).as_mut()).is_some() {
            return Array2::from_shape_fn((order, order), |(a, b)| entry(a, b));
        }
        factor *= SHRINKAGE;
    }
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;
    use crate::network::{Marginal, integration_points};

    #[test]
    fn it_recovers_the_correlation_behind_skewed_and_binary_covariates() {
        let truth = array![[1.0, 0.5, -0.3], [0.5, 1.0, 0.2], [-0.3, 0.2, 1.0]];
        let covariates = [
            (Marginal::Gamma(2.0, 2.0), 0),
            (Marginal::Indicator(0.7, 1.0), 1),
            (Marginal::Indicator(0.4, 1.0), 2),
        ];
        let points = integration_points(&covariates, truth.view(), 8192).unwrap().concat();
        let found = latent_correlation(&[ArrayView2::from_shape((3, 8192), &points).unwrap()]);
        assert!((found - truth).iter().all(|error| error.abs() < 0.015));
    }
}
