//! The dense operations that the solvers share: serial faer calls, since callers run in parallel.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::linalg::{triangular_inverse, triangular_solve};
use faer::{Accum, ColMut, Mat, MatMut, MatRef, Par};

/// Overwrites the lower triangle with its Cholesky factor and returns the matrix's log determinant,
/// or `None` if it is not positive definite.
pub fn cholesky(mut matrix: MatMut<'_, f64>) -> Option<f64> {
    let mut buffer = MemBuffer::new(cholesky_in_place_scratch::<f64>(
        matrix.nrows(),
        Par::Seq,
        Default::default(),
    ));
    cholesky_in_place(
        matrix.as_mut(),
        Default::default(),
        Par::Seq,
        MemStack::new(&mut buffer),
        Default::default(),
    )
    .ok()?;
    Some(log_det_of_root(matrix.as_ref())).filter(|log_det| log_det.is_finite())
}

/// log det(L L') for a triangular L.
pub fn log_det_of_root(root: MatRef<'_, f64>) -> f64 {
    2.0 * root.diagonal().column_vector().iter().map(|pivot| pivot.abs().ln()).sum::<f64>()
}

/// right = L^-1 right
pub fn solve_lower(lower: MatRef<'_, f64>, right: MatMut<'_, f64>) {
    triangular_solve::solve_lower_triangular_in_place(lower, right, Par::Seq);
}

/// right = L'^-1 right
pub fn solve_transposed(lower: MatRef<'_, f64>, right: MatMut<'_, f64>) {
    triangular_solve::solve_upper_triangular_in_place(lower.transpose(), right, Par::Seq);
}

/// right = (L L')^-1 right
pub fn solve_factored(lower: MatRef<'_, f64>, right: &mut [f64]) {
    solve_lower(lower, as_column(right));
    solve_transposed(lower, as_column(right));
}

pub fn as_column(values: &mut [f64]) -> MatMut<'_, f64> {
    ColMut::from_slice_mut(values).as_mat_mut()
}

pub fn invert_lower(lower: MatRef<'_, f64>) -> Mat<f64> {
    let mut inverse = Mat::zeros(lower.nrows(), lower.nrows());
    triangular_inverse::invert_lower_triangular(inverse.as_mut(), lower, Par::Seq);
    inverse
}

/// Adds `sign` x A A' to the lower triangle of `target`.
pub fn add_gram(target: MatMut<'_, f64>, sign: f64, a: MatRef<'_, f64>) {
    let (lower, full) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
    matmul(target, lower, Accum::Add, a, full, a.transpose(), full, sign, Par::Seq);
}

/// A A', with both triangles.
pub fn gram(a: MatRef<'_, f64>) -> Mat<f64> {
    let mut lower = Mat::zeros(a.nrows(), a.nrows());
    add_gram(lower.as_mut(), 1.0, a);
    Mat::from_fn(a.nrows(), a.nrows(), |row, column| lower[(row.max(column), row.min(column))])
}

/// target = left right
pub fn multiply(target: MatMut<'_, f64>, left: MatRef<'_, f64>, right: MatRef<'_, f64>) {
    faer::linalg::matmul::matmul(target, Accum::Replace, left, right, 1.0, Par::Seq);
}
