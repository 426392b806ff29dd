//! A normal prior, written as pseudo-observations with unit noise.

use faer::{Mat, MatRef};

use super::data::is_symmetric;
use crate::{Result, invalid};

/// A p x p matrix of this size takes 200 MB, and the solver keeps a few.
pub const MAX_PARAMETERS: usize = 5000;

pub struct Prior {
    /// Column j is pseudo-observation j: p coefficients, then the response.
    pub(super) rows: Mat<f64>,
}

fn check_mean(mean: &[f64]) -> Result<()> {
    if mean.len() > MAX_PARAMETERS {
        return Err(invalid!(
            "{} parameters are over the limit of {MAX_PARAMETERS}; is the design rows x parameters?",
            mean.len()
        ));
    }
    crate::runtime::memory::require_room(3 * mean.len().pow(2))?;
    mean.iter().position(|mean| !mean.is_finite()).map_or(Ok(()), |at| {
        Err(invalid!("prior_mean must be finite, got {} at parameter {at}", mean[at]))
    })
}

impl Prior {
    /// An infinite variance is a flat prior.
    pub fn independent(mean: &[f64], variances: &[f64]) -> Result<Self> {
        check_mean(mean)?;
        let p = mean.len();
        if variances.len() != p {
            return Err(invalid!("the prior has {p} means and {} variances", variances.len()));
        }
        let mut rows = Mat::zeros(p + 1, p);
        for (at, &variance) in variances.iter().enumerate() {
            if variance.is_nan() || variance < f64::MIN_POSITIVE {
                return Err(invalid!(
                    "prior_var must be positive, got {variance} at parameter {at}"
                ));
            }
            rows[(at, at)] = variance.sqrt().recip();
            rows[(p, at)] = mean[at] * rows[(at, at)];
        }
        Ok(Self { rows })
    }

    /// `precision` is p x p, and may be singular, as for a random-walk prior.
    pub fn with_precision(mean: &[f64], precision: &[f64]) -> Result<Self> {
        check_mean(mean)?;
        let p = mean.len();
        if precision.len() != p * p || !is_symmetric(MatRef::from_row_major_slice(precision, p, p))
        {
            return Err(invalid!("prior_precision must be a finite, symmetric {p} x {p} matrix"));
        }
        // A pivoted Cholesky factorisation that stops at the rank, judged on each parameter's own scale.
        let scale = |at: usize| precision[at * p + at].max(f64::MIN_POSITIVE);
        let (mut rest, mut rows) = (precision.to_vec(), Mat::zeros(p + 1, p));
        for step in 0..p {
            let share = |at: usize| rest[at * p + at] / scale(at);
            let Some(pivot) = (0..p)
                .max_by(|&a, &b| share(a).total_cmp(&share(b)))
                .filter(|&at| share(at) > 4.0 * p as f64 * f64::EPSILON)
            else {
                break;
            };
            let (row, response) = rows.col_as_slice_mut(step).split_at_mut(p);
            row.iter_mut()
                .zip(&rest[pivot * p..])
                .for_each(|(root, entry)| *root = entry / rest[pivot * p + pivot].sqrt());
            response[0] = row.iter().zip(mean).map(|(root, mean)| root * mean).sum();
            for (rest, &factor) in
                rest.chunks_exact_mut(p).zip(row.iter()).filter(|(_, factor)| **factor != 0.0)
            {
                crate::math::simd::add_scaled(rest, -factor, row);
            }
        }
        match (0..p * p).find(|at| {
            rest[*at].is_nan()
                || rest[*at].abs() > 1e-8 * scale(at / p).sqrt() * scale(at % p).sqrt()
        }) {
            Some(at) => Err(invalid!(
                "prior_precision is not positive semi-definite, at parameter {}",
                at / p
            )),
            None => Ok(Self { rows }),
        }
    }
}
