//! The dense operations that the solvers share: serial faer calls, since callers run in parallel.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::linalg::{triangular_inverse, triangular_solve};
use faer::{Accum, ColMut, Mat, MatMut, MatRef, Par};

/// Overwrites the lower triangle with its Cholesky factor and returns the matrix's log determinant,
/// or `None` if it is not positive definite.
pub fn cholesky(mut matrix: MatMut<'_, f64>) -> Option<f64> {
    let scratch = cholesky_in_place_scratch::<f64>(matrix.nrows(), Par::Seq, Default::default());
    let mut buffer = MemBuffer::new(scratch);
    let outcome = cholesky_in_place(
        matrix.as_mut(),
        Default::default(),
        Par::Seq,
        MemStack::new(&mut buffer),
        Default::default(),
    );
    leave_wide_registers();
    outcome.ok()?;
    Some(log_det_of_root(matrix.as_ref())).filter(|log_det| log_det.is_finite())
}

/// log det(L L') for a triangular L.
pub fn log_det_of_root(root: MatRef<'_, f64>) -> f64 {
    let mut log_product = LogProduct::default();
    for pivot in root.diagonal().column_vector().iter() {
        log_product.multiply(pivot.abs());
    }
    2.0 * log_product.value()
}

/// The log of a product of factors within 1e+-200, with one log for many factors.
#[derive(Clone, Copy)]
pub struct LogProduct {
    logged: f64,
    pending: f64,
}

impl Default for LogProduct {
    fn default() -> Self {
        Self { logged: 0.0, pending: 1.0 }
    }
}

impl LogProduct {
    /// While the pending product is in this range, one more factor cannot overflow or underflow.
    const SAFE: std::ops::Range<f64> = 1e-100..1e100;

    #[inline]
    pub fn multiply(&mut self, factor: f64) {
        self.pending *= factor;
        if !Self::SAFE.contains(&self.pending) {
            *self = Self { logged: self.value(), pending: 1.0 };
        }
    }

    pub fn add_log(&mut self, log_factor: f64) {
        self.logged += log_factor;
    }

    pub fn value(&self) -> f64 {
        self.logged + self.pending.ln()
    }
}

/// right = L^-1 right
pub fn solve_lower(lower: MatRef<'_, f64>, right: MatMut<'_, f64>) {
    triangular_solve::solve_lower_triangular_in_place(lower, right, Par::Seq);
    leave_wide_registers();
}

/// right = L'^-1 right
pub fn solve_transposed(lower: MatRef<'_, f64>, right: MatMut<'_, f64>) {
    triangular_solve::solve_upper_triangular_in_place(lower.transpose(), right, Par::Seq);
    leave_wide_registers();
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
    leave_wide_registers();
    inverse
}

/// Adds `sign` x A A' to the lower triangle of `target`.
pub fn add_gram(target: MatMut<'_, f64>, sign: f64, a: MatRef<'_, f64>) {
    let (lower, full) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
    matmul(target, lower, Accum::Add, a, full, a.transpose(), full, sign, Par::Seq);
    leave_wide_registers();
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
    leave_wide_registers();
}

/// left right
pub fn product(left: MatRef<'_, f64>, right: MatRef<'_, f64>) -> Mat<f64> {
    let mut product = Mat::zeros(left.nrows(), right.ncols());
    multiply(product.as_mut(), left, right);
    product
}

/// target += left right
pub fn add_product(target: MatMut<'_, f64>, left: MatRef<'_, f64>, right: MatRef<'_, f64>) {
    faer::linalg::matmul::matmul(target, Accum::Add, left, right, 1.0, Par::Seq);
    leave_wide_registers();
}

/// The ascending eigenvalues of a symmetric matrix and their vectors, from its lower triangle.
pub fn eigen(lower: MatRef<'_, f64>) -> Option<(Vec<f64>, Mat<f64>)> {
    let found = lower.self_adjoint_eigen(faer::Side::Lower);
    leave_wide_registers();
    let found = found.ok()?;
    Some((found.S().column_vector().iter().copied().collect(), found.U().to_owned()))
}

/// target = lower right, for a lower triangular matrix.
pub fn multiply_lower(target: MatMut<'_, f64>, lower: MatRef<'_, f64>, right: MatRef<'_, f64>) {
    let (triangle, full) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
    matmul(target, full, Accum::Replace, lower, triangle, right, full, 1.0, Par::Seq);
    leave_wide_registers();
}

/// Whether the triangles agree, on the scale of the diagonal. False if an entry is not finite.
pub fn is_symmetric(matrix: MatRef<'_, f64>) -> bool {
    let diagonal = Vec::from_iter(matrix.diagonal().column_vector().iter().copied());
    let close = |a: usize, b: usize| {
        are_mirrored(matrix[(a, b)], matrix[(b, a)], diagonal[a] * diagonal[b])
    };
    (0..matrix.nrows()).all(|a| (0..=a).all(|b| close(a, b)))
}

/// Whether an entry equals its mirror image, given the product of their two diagonal entries.
#[inline]
pub fn are_mirrored(entry: f64, image: f64, diagonal_product: f64) -> bool {
    /// Half the digits, which leaves room for a matrix that was computed by inversion.
    const TOLERANCE: f64 = 1e-8;
    (entry == image && entry.is_finite())
        || (entry - image).abs() <= TOLERANCE * diagonal_product.abs().sqrt()
}

/// The entries, column after column.
pub fn flattened(matrix: MatRef<'_, f64>) -> Vec<f64> {
    let mut entries = Vec::with_capacity(matrix.nrows() * matrix.ncols());
    for column in matrix.col_iter() {
        entries.extend(column.iter());
    }
    entries
}

/// faer's x86 kernels return with the upper halves of the vector registers in use. Until they are
/// cleared, each switch between baseline and AVX code, as around a call to `ln`, stalls for about
/// 70 ns.
#[inline]
fn leave_wide_registers() {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = fearless_simd::Level::new().as_avx2() {
        fearless_simd::kernel!(
            fn clear(_avx2: Avx2) {
                std::arch::x86_64::_mm256_zeroupper();
            }
        );
        clear(avx2);
    }
}
