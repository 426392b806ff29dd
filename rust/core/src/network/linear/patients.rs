//! An arm's patient rows: their spread around its means, and each one's leave-one-out density.
//!
//! With K the precision of all the data, a patient's outcome given all the rest is normal, with
//! precision K_ii and residual (K y)_i / K_ii.

use faer::Mat;
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use fearless_simd_macros::simd;

use super::dot;
use crate::math::simd::math::ln;
use crate::math::simd::{load, splat, starts, store};
use crate::math::special::LN_2PI;
use crate::models::gaussian::root::Root;
use crate::network::Layout;
use crate::{Result, invalid};

/// Patients factorised at once, so that their copy stays in cache.
const BATCH: usize = 1024;
/// K_ii is a difference. Under this share of its first term, it is rounding error.
const MIN_PRECISION_SHARE: f64 = 1e-13;

/// One covariate of an arm's patients.
pub struct Covariate {
    /// Each patient's value, minus the arm's mean.
    pub centred: Vec<f64>,
    /// The coefficients that it multiplies in this arm: its slope, and any interaction.
    pub coefficients: Vec<usize>,
}

impl Covariate {
    /// The sum of its coefficients' entries.
    fn total(&self, by_coefficient: &[f64]) -> f64 {
        self.coefficients.iter().map(|&coefficient| by_coefficient[coefficient]).sum()
    }
}

/// The patients of one arm.
pub struct Patients {
    pub(super) arm: usize,
    covariates: Vec<Covariate>,
    outcome: Vec<f64>,
    /// Of the cross-products of the covariates and then the outcome.
    root: Root,
}

/// How an arm's mean enters the model, once the study's own parameters are integrated out: with W
/// the precision of the arm means, these are its entries of diag(W), W X and W (y - X beta).
pub(super) struct ArmMean {
    pub precision: f64,
    pub design: Vec<f64>,
    pub residual: f64,
}

impl Patients {
    /// `arm` is their arm's number in the layout. `outcome` is centred on that arm's mean.
    pub fn new(
        level: Level,
        arm: usize,
        covariates: Vec<Covariate>,
        outcome: Vec<f64>,
    ) -> Result<Self> {
        if outcome.is_empty() || covariates.iter().any(|own| own.centred.len() != outcome.len()) {
            return Err(invalid!(
                "an arm's patients need one column per covariate, and the outcome"
            ));
        }
        let columns: Vec<&Vec<f64>> =
            covariates.iter().map(|own| &own.centred).chain([&outcome]).collect();
        let mut root = Root::empty(covariates.len());
        for start in (0..outcome.len()).step_by(BATCH) {
            let count = BATCH.min(outcome.len() - start);
            let batch =
                Mat::from_fn(columns.len(), count, |column, at| columns[column][start + at]);
            root.absorb(level, batch.as_ref());
        }
        Ok(Self { arm, covariates, outcome, root })
    }

    pub(crate) fn len(&self) -> usize {
        self.outcome.len()
    }

    pub(super) fn fits(&self, layout: &Layout) -> bool {
        let mut coefficients = self.covariates.iter().flat_map(|own| &own.coefficients);
        self.arm < layout.n_arms() && coefficients.all(|&at| at < layout.n_parameters())
    }

    /// The number of rows that [`Self::push_rows`] appends.
    pub(super) fn n_rows(&self) -> usize {
        self.covariates.len() + 1
    }

    /// Appends a few rows, each of variance sigma^2, that carry all that the spread says of beta.
    pub(super) fn push_rows(&self, n_parameters: usize, design: &mut Vec<f64>, y: &mut Vec<f64>) {
        for row in 0..self.n_rows() {
            let (values, start) = (self.root.lower.col_as_slice(row), design.len());
            design.resize(start + n_parameters, 0.0);
            for (covariate, value) in self.covariates.iter().zip(values) {
                for coefficient in &covariate.coefficients {
                    design[start + coefficient] += value;
                }
            }
            y.push(values[self.covariates.len()]);
        }
    }

    /// The part of the spread's log-likelihood that those rows leave out, up to a constant: the
    /// spread has one dimension fewer than there are patients.
    pub(super) fn remainder(&self, sigma: f64) -> f64 {
        (self.n_rows() as f64 + 1.0 - self.len() as f64) * sigma.ln()
    }

    /// The sum of squares of the centred outcome.
    pub(super) fn outcome_squares(&self) -> f64 {
        self.root.lower.row(self.covariates.len()).squared_norm_l2()
    }

    /// Appends log p(y_i | all other data) for each patient; NaN if the others cannot predict it.
    /// `beta` and `covariance` are the coefficients' posterior at this sigma.
    pub(super) fn push_densities(
        &self,
        level: Level,
        sigma: f64,
        mean: &ArmMean,
        beta: &[f64],
        covariance: &[f64],
        output: &mut Vec<f64>,
    ) {
        let (n, weight) = (self.len() as f64, sigma.powi(-2));
        let residual = Residual {
            slopes: self.covariates.iter().map(|own| -own.total(beta)).collect(),
            weight,
            constant: mean.residual / n,
        };
        let precision = self.precision(weight, mean, covariance);
        let start = output.len();
        output.resize(start + self.len(), 0.0);
        let output = &mut output[start..];
        dispatch!(level, simd => densities(simd, self, &residual, &precision, output));
    }

    /// K_ii is a patient's precision given beta, less what the uncertainty in beta takes from it.
    fn precision(&self, weight: f64, mean: &ArmMean, covariance: &[f64]) -> Precision {
        let (q, n) = (mean.design.len(), self.len() as f64);
        let given_beta = (1.0 - n.recip()) * weight + mean.precision / (n * n);
        let with_mean: Vec<f64> =
            covariance.chunks_exact(q).map(|row| dot(row, &mean.design) / n).collect();
        let between = |a: &Covariate, b: &Covariate| {
            let of_slopes: f64 =
                a.coefficients.iter().map(|&row| b.total(&covariance[row * q..])).sum();
            -weight * weight * of_slopes
        };
        let covariates = &self.covariates;
        Precision {
            constant: given_beta - dot(&with_mean, &mean.design) / n,
            linear: covariates.iter().map(|own| -2.0 * weight * own.total(&with_mean)).collect(),
            quadratic: covariates
                .iter()
                .map(|a| covariates.iter().map(|b| between(a, b)).collect())
                .collect(),
            floor: MIN_PRECISION_SHARE * given_beta,
        }
    }
}

/// (K y)_i = weight (y + slopes . x) + constant, in a patient's centred values.
struct Residual {
    slopes: Vec<f64>,
    weight: f64,
    constant: f64,
}

/// K_ii = constant + linear . x + x' quadratic x, in a patient's centred covariates.
struct Precision {
    constant: f64,
    linear: Vec<f64>,
    quadratic: Vec<Vec<f64>>,
    /// A precision below this is rounding error.
    floor: f64,
}

#[simd]
fn densities<S: Simd>(
    simd: S,
    patients: &Patients,
    residual: &Residual,
    precision: &Precision,
    output: &mut [f64],
) {
    let covariates = patients.covariates.as_slice();
    for start in starts(output.len()) {
        let mut misfit = load(simd, &patients.outcome, start, 0.0);
        let mut k_ii = splat(simd, precision.constant);
        for (number, covariate) in covariates.iter().enumerate() {
            let mut factor = splat(simd, precision.linear[number]);
            for (other, &coefficient) in covariates.iter().zip(&precision.quadratic[number]) {
                factor = load(simd, &other.centred, start, 0.0).mul_add(coefficient, factor);
            }
            let x = load(simd, &covariate.centred, start, 0.0);
            misfit = x.mul_add(residual.slopes[number], misfit);
            k_ii = x.mul_add(factor, k_ii);
        }
        let k_y = misfit.mul_add(residual.weight, residual.constant);
        let density = (ln(k_ii) - k_y * k_y / k_ii - LN_2PI) * 0.5;
        store(k_ii.simd_gt(precision.floor).select(density, splat(simd, f64::NAN)), output, start);
    }
}
