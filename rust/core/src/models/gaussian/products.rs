//! What a downdate yields for one unit, from its standardised rows [z, e, a].
//!
//! In coordinates where the posterior precision is I, a unit with rows Z and residuals e leaves the
//! precision I - Z'Z, and its own predictive precision is I - Z Z'. The smaller of the two is
//! factored. Both have the smallest eigenvalue that measures how much the subtraction cancels, and
//! each function here gives `None` if that is under `least`.

use faer::{Mat, MatMut, MatRef};

use crate::math::linalg;

/// The error that a downdate may have, relative to the unit's log density.
pub(super) const TOLERANCE: f64 = 1e-11;

/// The log determinant of a unit's predictive precision P, and the products e'P^-1 e, a'P^-1 e and
/// a'P^-1 a of its residuals e and its weights a.
#[derive(Clone, Copy)]
pub(super) struct Products {
    pub log_det: f64,
    pub ee: f64,
    pub ae: f64,
    pub aa: f64,
}

impl Products {
    /// From the columns e and a, each solved by the root of a precision.
    pub fn of_solved(log_det: f64, sides: MatRef<f64>) -> Self {
        let product = |a: usize, b: usize| {
            (0..sides.nrows()).map(|at| sides[(at, a)] * sides[(at, b)]).sum::<f64>()
        };
        Self { log_det, ee: product(0, 0), ae: product(1, 0), aa: product(1, 1) }
    }
}

impl std::ops::Add for Products {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            log_det: self.log_det + other.log_det,
            ee: self.ee + other.ee,
            ae: self.ae + other.ae,
            aa: self.aa + other.aa,
        }
    }
}

/// For one row, the precision is the number 1 - z'z.
#[inline]
pub(super) fn one_row(row: &[f64], least: f64) -> Option<Products> {
    let (z, &[e, a]) = row.split_last_chunk()?;
    let precision = 1.0 - z.iter().map(|z| z * z).sum::<f64>();
    let variance = precision.recip();
    (precision >= least).then(|| Products {
        log_det: precision.ln(),
        ee: e * e * variance,
        ae: a * e * variance,
        aa: a * a * variance,
    })
}

/// Factors I - Z Z'.
pub(super) fn few_rows(rows: MatRef<f64>, buffer: &mut Vec<f64>, least: f64) -> Option<Products> {
    let (p, len) = (rows.nrows() - 2, rows.ncols());
    buffer.clear();
    buffer.resize(len * (len + 2), 0.0);
    let (mut precision, mut sides) =
        MatMut::from_column_major_slice_mut(buffer, len, len + 2).split_at_col_mut(len);
    precision.as_mut().diagonal_mut().fill(1.0);
    linalg::add_gram(precision.as_mut(), -1.0, rows.subrows(0, p).transpose());
    let log_det = factor_if_accurate(precision.as_mut(), least)?;
    sides.copy_from(rows.subrows(p, 2).transpose());
    linalg::solve_lower(precision.as_ref(), sides.as_mut());
    Some(Products::of_solved(log_det, sides.as_ref()))
}

/// Factors I - Z'Z, from the lower triangle of [Z e a]'[Z e a].
pub(super) fn many_rows(gram: MatRef<f64>, least: f64) -> Option<Products> {
    let p = gram.nrows() - 2;
    let (of_rows, _, sides, corner) = gram.split_at(p, p);
    let mut precision = -of_rows;
    for at in 0..p {
        precision[(at, at)] += 1.0;
    }
    let log_det = factor_if_accurate(precision.as_mut(), least)?;
    let mut sides = sides.transpose().to_owned();
    linalg::solve_lower(precision.as_ref(), sides.as_mut());
    let own = Products { log_det: 0.0, ee: corner[(0, 0)], ae: corner[(1, 0)], aa: corner[(1, 1)] };
    Some(own + Products::of_solved(log_det, sides.as_ref()))
}

/// Replaces P by its root, and gives its log determinant. `None` unless its eigenvalues, none of
/// which is over 1, all reach `least`.
pub(super) fn factor_if_accurate(mut precision: MatMut<f64>, least: f64) -> Option<f64> {
    let log_det = linalg::cholesky(precision.as_mut())?;
    if log_det.exp() >= least {
        return Some(log_det);
    }
    // Many eigenvalues a little under 1, as a fold has, also make the determinant tiny. They all
    // exceed `least` just if P less that much is still positive definite.
    let size = precision.nrows();
    let mut root = Mat::zeros(size, size);
    root.copy_from_triangular_lower(precision.as_ref());
    let mut lowered = Mat::zeros(size, size);
    lowered.as_mut().diagonal_mut().fill(-least);
    linalg::add_gram(lowered.as_mut(), 1.0, root.as_ref());
    linalg::cholesky(lowered.as_mut()).map(|_| log_det)
}
