//! A normal prior, written as pseudo-observations with unit noise.

use faer::{Mat, MatRef};

use crate::math::linalg::is_symmetric;
use crate::math::simd::add_scaled;
use crate::runtime::memory::require_room;
use crate::{Result, invalid};

/// A p x p matrix of this size takes 200 MB, and the solver keeps a few.
pub const MAX_PARAMETERS: usize = 5000;
/// A pivot of at most this many roundings per parameter is zero: the rank has been reached.
const ROUNDINGS_PER_PARAMETER: f64 = 4.0;
/// What is left past the rank may be this large, on the parameters' own scales. More than that is
/// not rounding error, but a negative direction.
const MAX_REMAINDER: f64 = 1e-8;

/// A normal prior on the p parameters, which may be flat in some directions.
pub struct Prior {
    /// Column j is pseudo-observation j: p coefficients, then the response.
    pub(super) rows: Mat<f64>,
}

fn check_mean(mean: &[f64]) -> Result<()> {
    if mean.len() > MAX_PARAMETERS {
        return Err(invalid!(
            "{} parameters are over the limit of {MAX_PARAMETERS}; \
             is the design rows x parameters?",
            mean.len()
        ));
    }
    require_room(3 * mean.len().pow(2))?;
    match mean.iter().position(|mean| !mean.is_finite()) {
        Some(at) => Err(invalid!("prior_mean must be finite, got {} at parameter {at}", mean[at])),
        None => Ok(()),
    }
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
        let mut remainder = Remainder::new(precision, p);
        let mut rows = Mat::zeros(p + 1, p);
        for step in 0..p {
            let Some(pivot) = remainder.next_pivot() else { break };
            let (row, response) = rows.col_as_slice_mut(step).split_at_mut(p);
            remainder.eliminate(pivot, row);
            response[0] = row.iter().zip(mean).map(|(root, mean)| root * mean).sum();
        }
        match remainder.first_left_over() {
            Some(at) => {
                Err(invalid!("prior_precision is not positive semi-definite, at parameter {at}"))
            }
            None => Ok(Self { rows }),
        }
    }
}

/// What a pivoted Cholesky factorisation has yet to explain of a p x p matrix. It stops at the
/// rank, judged on each parameter's own scale.
struct Remainder {
    entries: Vec<f64>,
    /// The original diagonal.
    scales: Vec<f64>,
}

impl Remainder {
    fn new(matrix: &[f64], p: usize) -> Self {
        let scales = (0..p).map(|at| matrix[at * p + at].max(f64::MIN_POSITIVE)).collect();
        Self { entries: matrix.to_vec(), scales }
    }

    /// The parameter with the largest share of its precision left, unless that is rounding error.
    fn next_pivot(&self) -> Option<usize> {
        let p = self.scales.len();
        let share = |at: usize| self.entries[at * p + at] / self.scales[at];
        let pivot = (0..p).max_by(|&a, &b| share(a).total_cmp(&share(b)))?;
        let rounding = ROUNDINGS_PER_PARAMETER * p as f64 * f64::EPSILON;
        (share(pivot) > rounding).then_some(pivot)
    }

    /// Writes the factor's next row to `root`, and subtracts its outer product.
    fn eliminate(&mut self, pivot: usize, root: &mut [f64]) {
        let p = self.scales.len();
        let pivot_row = &self.entries[pivot * p..][..p];
        let length = pivot_row[pivot].sqrt();
        for (root, entry) in root.iter_mut().zip(pivot_row) {
            *root = entry / length;
        }
        for (row, &factor) in self.entries.chunks_exact_mut(p).zip(&*root) {
            if factor != 0.0 {
                add_scaled(row, -factor, root);
            }
        }
    }

    /// The first parameter whose row holds more than rounding error.
    fn first_left_over(&self) -> Option<usize> {
        let p = self.scales.len();
        let is_left_over = |a: usize, b: usize| {
            let entry = self.entries[a * p + b];
            let limit = MAX_REMAINDER * self.scales[a].sqrt() * self.scales[b].sqrt();
            entry.is_nan() || entry.abs() > limit
        };
        (0..p).find(|&a| (0..p).any(|b| is_left_over(a, b)))
    }
}
