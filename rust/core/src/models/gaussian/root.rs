//! The triangular root of a least-squares problem, built by orthogonal updates that never cancel.

use faer::{Mat, MatRef};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use fearless_simd_macros::simd;

use crate::math::linalg;
use crate::math::simd::{add_scaled, dot};

/// A column within this share of its length of the span of the earlier ones is rounding error.
const DEPENDENT: f64 = 1e-12;
/// Once the new rows' rank is used up, what is left is rounding error that shrinks until it
/// underflows. A column whose squares sum to less than this is left alone.
const NEGLIGIBLE_SQUARES: f64 = 1e-280;

/// L with L L' = [X y]'[X y], for the rows absorbed so far.
#[derive(Clone)]
pub(crate) struct Root {
    pub lower: Mat<f64>,
}

impl Root {
    pub fn empty(n_parameters: usize) -> Self {
        Self { lower: Mat::zeros(n_parameters + 1, n_parameters + 1) }
    }

    pub fn n_parameters(&self) -> usize {
        self.lower.nrows() - 1
    }

    /// Adds rows, each given as a column that starts with [x, y].
    pub fn absorb(&mut self, level: Level, rows: MatRef<f64>) {
        let mut columns = rows.subrows(0, self.lower.nrows()).transpose().to_owned();
        dispatch!(level, simd => reflect(simd, &mut self.lower, &mut columns));
    }

    /// The root of the posterior precision.
    pub fn precision(&self) -> MatRef<'_, f64> {
        self.lower.submatrix(0, 0, self.n_parameters(), self.n_parameters())
    }

    /// The square root of the residual sum of squares.
    pub fn misfit(&self) -> f64 {
        let p = self.n_parameters();
        self.lower[(p, p)]
    }

    /// From here on, [`Self::misfit`] counts only what further rows add.
    pub fn reset_misfit(&mut self) {
        let p = self.n_parameters();
        self.lower[(p, p)] = 0.0;
    }

    /// The first parameter that the rows do not determine.
    pub fn undetermined(&self) -> Option<usize> {
        (0..self.n_parameters())
            .find(|&at| self.lower[(at, at)].abs() <= DEPENDENT * self.lower.row(at).norm_max())
    }

    pub fn solution(&self) -> Vec<f64> {
        let p = self.n_parameters();
        let mut solution: Vec<f64> = self.lower.row(p).iter().take(p).copied().collect();
        linalg::solve_transposed(self.precision(), linalg::as_column(&mut solution));
        solution
    }
}

/// One Householder reflection per column folds that column of the new rows into the triangle.
#[simd]
fn reflect<S: Simd>(simd: S, root: &mut Mat<f64>, columns: &mut Mat<f64>) {
    let mut direction = Vec::new();
    for pivot in 0..root.nrows() {
        direction.clear();
        direction.extend_from_slice(columns.col_as_slice(pivot));
        let squares = dot(simd, &direction, &direction);
        if squares < NEGLIGIBLE_SQUARES {
            continue;
        }
        let row = root.col_as_slice_mut(pivot);
        let length = -(row[pivot] * row[pivot] + squares).sqrt().copysign(row[pivot]);
        let head = row[pivot] - length;
        row[pivot] = length;
        let inverse = (length * head).recip();
        for (other, entry) in row.iter_mut().enumerate().skip(pivot + 1) {
            let column = columns.col_as_slice_mut(other);
            let factor = (head * *entry + dot(simd, &direction, column)) * inverse;
            *entry += factor * head;
            add_scaled(column, factor, &direction);
        }
    }
}
