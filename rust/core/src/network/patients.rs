//! An arm's patient rows: their spread around the arm's means, and each patient's leave-one-out density.

use faer::Mat;
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use fearless_simd_macros::simd;

use crate::math::simd::math::ln;
use crate::math::simd::{load, splat, starts, store};
use crate::math::special::LN_2PI;
use crate::models::gaussian::root::Root;
use crate::{Result, invalid};

pub struct Patients {
    pub(super) arm: usize,
    /// One column per covariate and then the outcome, each centred on the arm's mean.
    centred: Vec<Vec<f64>>,
    /// For each covariate, the coefficients that it multiplies in this arm.
    coefficients: Vec<Vec<usize>>,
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
    pub fn new(
        level: Level,
        arm: usize,
        centred: Vec<Vec<f64>>,
        coefficients: Vec<Vec<usize>>,
    ) -> Result<Self> {
        if centred.len() != coefficients.len() + 1
            || centred.iter().any(|column| column.is_empty() || column.len() != centred[0].len())
        {
            return Err(invalid!(
                "an arm's patients need one column per covariate, and the outcome"
            ));
        }
        let mut root = Root::empty(coefficients.len());
        for start in (0..centred[0].len()).step_by(1024) {
            let count = 1024.min(centred[0].len() - start);
            root.absorb(
                level,
                Mat::from_fn(centred.len(), count, |column, patient| {
                    centred[column][start + patient]
                })
                .as_ref(),
            );
        }
        Ok(Self { arm, centred, coefficients, root })
    }

    pub(super) fn len(&self) -> usize {
        self.centred[0].len()
    }

    pub(super) fn fits(&self, n_parameters: usize) -> bool {
        self.coefficients.iter().flatten().all(|&coefficient| coefficient < n_parameters)
    }

    pub(super) fn n_rows(&self) -> usize {
        self.centred.len()
    }

    /// Appends a few rows, each of variance sigma^2, that carry all that the spread says of beta.
    pub(super) fn push_rows(&self, n_parameters: usize, design: &mut Vec<f64>, y: &mut Vec<f64>) {
        for row in 0..self.n_rows() {
            let (values, start) = (self.root.lower.col_as_slice(row), design.len());
            design.resize(start + n_parameters, 0.0);
            for (coefficients, value) in self.coefficients.iter().zip(values) {
                coefficients.iter().for_each(|coefficient| design[start + coefficient] += value);
            }
            y.push(values[self.coefficients.len()]);
        }
    }

    /// The part of the spread's log-likelihood that those rows leave out, up to a constant.
    pub(super) fn remainder(&self, sigma: f64) -> f64 {
        (self.n_rows() as f64 + 1.0 - self.len() as f64) * sigma.ln()
    }

    pub(super) fn outcome_squares(&self) -> f64 {
        self.root.lower.row(self.coefficients.len()).squared_norm_l2()
    }

    /// Appends log p(y_i | all other data) for each patient; NaN if the others cannot predict it.
    /// With K the precision of all the data, that is a normal of precision K_ii and residual (K y)_i / K_ii.
    pub(super) fn push_densities(
        &self,
        level: Level,
        sigma: f64,
        mean: &ArmMean,
        beta: &[f64],
        covariance: &[f64],
        output: &mut Vec<f64>,
    ) {
        let (q, n, weight) = (beta.len(), self.len() as f64, sigma.powi(-2));
        let with_mean: Vec<f64> = covariance
            .chunks_exact(q)
            .map(|row| row.iter().zip(&mean.design).map(|(a, b)| a * b).sum::<f64>() / n)
            .collect();
        let sum_over = |coefficients: &[usize], values: &[f64]| {
            coefficients.iter().map(|&at| values[at]).sum::<f64>()
        };
        let between = |a: &[usize], b: &[usize]| {
            a.iter().map(|&row| sum_over(b, &covariance[row * q..])).sum::<f64>()
        };
        let given_beta = (1.0 - n.recip()) * weight + mean.precision / (n * n);
        let form = Form {
            slopes: self.coefficients.iter().map(|own| -sum_over(own, beta)).collect(),
            weight,
            residual: mean.residual / n,
            constant: given_beta
                - with_mean.iter().zip(&mean.design).map(|(a, b)| a * b).sum::<f64>() / n,
            linear: self
                .coefficients
                .iter()
                .map(|own| -2.0 * weight * sum_over(own, &with_mean))
                .collect(),
            quadratic: self
                .coefficients
                .iter()
                .map(|a| {
                    self.coefficients.iter().map(|b| -weight * weight * between(a, b)).collect()
                })
                .collect(),
            floor: 1e-13 * given_beta,
        };
        let start = output.len();
        output.resize(start + self.len(), 0.0);
        dispatch!(level, simd => densities(simd, &form, &self.centred, &mut output[start..]));
    }
}

/// (K y)_i, linear in a patient's centred values, and K_ii, quadratic in them.
struct Form {
    slopes: Vec<f64>,
    weight: f64,
    residual: f64,
    constant: f64,
    linear: Vec<f64>,
    quadratic: Vec<Vec<f64>>,
    /// A precision below this is rounding error.
    floor: f64,
}

#[simd]
fn densities<S: Simd>(simd: S, form: &Form, centred: &[Vec<f64>], output: &mut [f64]) {
    let (covariates, outcome) = centred.split_at(form.slopes.len());
    for start in starts(output.len()) {
        let (mut residual, mut precision) =
            (load(simd, &outcome[0], start, 0.0), splat(simd, form.constant));
        for (number, covariate) in covariates.iter().enumerate() {
            let mut factor = splat(simd, form.linear[number]);
            for (other, &coefficient) in covariates.iter().zip(&form.quadratic[number]) {
                factor = load(simd, other, start, 0.0).mul_add(coefficient, factor);
            }
            let x = load(simd, covariate, start, 0.0);
            (residual, precision) =
                (x.mul_add(form.slopes[number], residual), x.mul_add(factor, precision));
        }
        let residual = residual.mul_add(form.weight, form.residual);
        let density = (ln(precision) - residual * residual / precision - LN_2PI) * 0.5;
        store(precision.simd_gt(form.floor).select(density, splat(simd, f64::NAN)), output, start);
    }
}
