//! The rows of a linear model with their noise, and their whitening.
//!
//! A whitened row is [x, y, a]: covariates and response with unit noise, then the row's part in a
//! weighted sum of responses. Buffers hold such rows end to end.

use faer::{Mat, MatMut, MatRef};

use crate::math::linalg;
use crate::math::linalg::LogProduct;
use crate::math::simd::{LANES, add_scaled, prefetch};
use crate::runtime::error::non_finite_name;
use crate::runtime::memory::filled;
use crate::{Result, Runner, invalid};

/// Rows are whitened and used about this many at a time.
pub(super) const BATCH: usize = 256;
/// A unit's rows are scattered, so memory is asked for them this early.
const ROWS_AHEAD: usize = 4;
const INDEPENDENT: usize = usize::MAX;

struct Block {
    rows: Vec<usize>,
    covariance: Vec<f64>,
    precision: Mat<f64>,
}

/// The noise of each row: independent, except within blocks.
pub struct Noise {
    variances: Vec<f64>,
    blocks: Vec<Block>,
    /// Each row's block and position in it. Empty while there are no blocks.
    place: Vec<(usize, usize)>,
}

impl Noise {
    pub fn independent(variances: Vec<f64>) -> Result<Self> {
        match variances.iter().position(|variance| !(variance.is_normal() && *variance > 0.0)) {
            Some(row) => Err(invalid!(
                "noise_var must be finite and positive, got {} at row {row}",
                variances[row]
            )),
            None => Ok(Self { variances, blocks: Vec::new(), place: Vec::new() }),
        }
    }

    /// Gives `rows` this covariance matrix in place of their variances.
    pub fn correlate(&mut self, rows: Vec<usize>, covariance: Vec<f64>) -> Result<()> {
        let (number, len, n_rows) = (self.blocks.len(), rows.len(), self.variances.len());
        if len == 0 || covariance.len() != len * len {
            return Err(invalid!(
                "noise block {number} has {len} rows, so it needs a {len} x {len} covariance"
            ));
        }
        self.place.resize(n_rows, (INDEPENDENT, 0));
        for (position, &row) in rows.iter().enumerate() {
            match self.place.get_mut(row) {
                Some(place @ (INDEPENDENT, _)) => *place = (number, position),
                Some((other, _)) => {
                    return Err(invalid!(
                        "row {row} is in noise block {other} and again in block {number}"
                    ));
                }
                None => {
                    return Err(invalid!(
                        "noise block {number} has row {row}, but there are {n_rows} rows"
                    ));
                }
            }
        }
        crate::runtime::memory::require_room(4 * len * len)?;
        let matrix = MatRef::from_row_major_slice(&covariance, len, len);
        let mut root = matrix.to_owned();
        if !is_symmetric(matrix) || linalg::cholesky(root.as_mut()).is_none() {
            return Err(invalid!(
                "the covariance of noise block {number} must be finite, symmetric and positive definite"
            ));
        }
        let precision = linalg::gram(linalg::invert_lower(root.as_ref()).transpose());
        self.blocks.push(Block { rows, covariance, precision });
        Ok(())
    }

    pub fn is_correlated(&self) -> bool {
        !self.blocks.is_empty()
    }

    fn block_of(&self, row: usize) -> Option<&Block> {
        self.place.get(row).and_then(|place| self.blocks.get(place.0))
    }

    /// The same for rows that share a block, and for no others.
    pub(super) fn atom(&self, row: usize) -> usize {
        self.block_of(row).map_or(row, |block| block.rows[0])
    }

    /// The rows that share `row`'s block, or `row` alone.
    pub(super) fn atom_rows<'a>(&'a self, row: &'a usize) -> &'a [usize] {
        self.block_of(*row).map_or(std::slice::from_ref(row), |block| &block.rows)
    }
}

/// False if an entry is not finite.
pub(super) fn is_symmetric(matrix: MatRef<f64>) -> bool {
    let close = |a: usize, b: usize| {
        (matrix[(a, b)] - matrix[(b, a)]).abs()
            <= 1e-8 * (matrix[(a, a)] * matrix[(b, b)]).abs().sqrt()
    };
    (0..matrix.nrows()).all(|a| (0..=a).all(|b| close(a, b)))
}

/// How rows that cut a noise block relate to the rest of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Given {
    Nothing,
    OtherRows,
}

/// y = X theta + noise.
pub struct Data {
    pub(super) n_parameters: usize,
    design: Vec<f64>,
    y: Vec<f64>,
    pub(super) noise: Noise,
}

impl Data {
    /// `design` holds one row after another.
    pub fn new(design: Vec<f64>, y: Vec<f64>, noise: Noise) -> Result<Self> {
        let n_parameters = design.len().checked_div(y.len()).unwrap_or(0);
        if n_parameters == 0
            || design.len() != n_parameters * y.len()
            || noise.variances.len() != y.len()
        {
            return Err(invalid!(
                "the design, y and the noise must have the same rows, and there must be a parameter"
            ));
        }
        if let Some(row) = y.iter().position(|value| !value.is_finite()) {
            return Err(invalid!(
                "y has {} at row {row}; drop rows with missing values",
                non_finite_name(y[row])
            ));
        }
        Ok(Self { n_parameters, design, y, noise })
    }

    pub fn n_rows(&self) -> usize {
        self.y.len()
    }

    /// The length of a whitened row.
    pub(super) fn width(&self) -> usize {
        self.n_parameters + 2
    }

    /// Called only once the factorisation has failed, to save a pass over a sound design.
    pub(super) fn require_finite_design(&self) -> Result<()> {
        self.design.iter().position(|value| !value.is_finite()).map_or(Ok(()), |at| {
            let (row, column) = (at / self.n_parameters, at % self.n_parameters);
            Err(invalid!(
                "design has {} at row {row}, column {column}",
                non_finite_name(self.design[at])
            ))
        })
    }

    fn covariates(&self, row: usize) -> &[f64] {
        &self.design[row * self.n_parameters..][..self.n_parameters]
    }

    /// Appends the whitened form of `rows`, each with its weight in a sum of responses, and returns the
    /// root determinant of their noise. Rows of one block must be adjacent. Whenever the buffer is full
    /// it goes to `spill`, which may empty it.
    pub(super) fn whiten(
        &self,
        rows: &[(usize, f64)],
        given: Given,
        buffer: &mut Vec<f64>,
        mut spill: impl FnMut(&mut Vec<f64>) -> Result<()>,
    ) -> Result<LogProduct> {
        let (mut sds, mut done) = (LogProduct::default(), 0);
        for atom in rows.chunk_by(|a, b| self.noise.atom(a.0) == self.noise.atom(b.0)) {
            done += atom.len();
            if let Some((ahead, _)) = rows.get(done + ROWS_AHEAD) {
                (0..self.n_parameters)
                    .step_by(LANES)
                    .for_each(|at| prefetch(&self.design, ahead * self.n_parameters + at));
                [&self.y, &self.noise.variances]
                    .into_iter()
                    .for_each(|values| prefetch(values, *ahead));
            }
            let (row, weight) = atom[0];
            if let Some(block) = self.noise.block_of(row) {
                sds.add_log(0.5 * self.whiten_block(block, atom, given, buffer)?);
            } else {
                let sd = self.noise.variances[row].sqrt();
                let scale = sd.recip();
                buffer.extend(self.covariates(row).iter().map(|x| x * scale));
                buffer.extend([self.y[row] * scale, weight * sd]);
                sds.multiply(sd);
            }
            if buffer.len() >= BATCH * self.width() {
                spill(buffer)?;
            }
        }
        Ok(sds)
    }

    /// Alone, rows s have covariance C_ss. Given the rest of the block they have precision W_ss and
    /// residual W_ss^-1 (W e)_s, where W is the inverse of C.
    fn whiten_block(
        &self,
        block: &Block,
        rows: &[(usize, f64)],
        given: Given,
        buffer: &mut Vec<f64>,
    ) -> Result<f64> {
        let (len, width, p, start) = (rows.len(), self.width(), self.n_parameters, buffer.len());
        let position = |index: usize| self.noise.place[rows[index].0].1;
        let mut root = filled(0.0, len * len)?;
        buffer.resize(start + len * width, 0.0);
        for (index, (target, root)) in
            buffer[start..].chunks_exact_mut(width).zip(root.chunks_exact_mut(len)).enumerate()
        {
            let mut add = |factor: f64, row: usize| {
                add_scaled(target, factor, self.covariates(row));
                target[p] += factor * self.y[row];
            };
            let matrix_row = if given == Given::Nothing {
                add(1.0, rows[index].0);
                &block.covariance[position(index) * block.rows.len()..][..block.rows.len()]
            } else {
                let precision = block.precision.col_as_slice(position(index));
                precision.iter().zip(&block.rows).for_each(|(&factor, &row)| add(factor, row));
                target[p + 1] = rows[index].1;
                precision
            };
            root.iter_mut()
                .enumerate()
                .for_each(|(other, entry)| *entry = matrix_row[position(other)]);
        }
        let mut root = MatMut::from_column_major_slice_mut(&mut root, len, len);
        let log_det = linalg::cholesky(root.as_mut()).ok_or_else(|| {
            invalid!("the noise covariance at row {} is too near singular", rows[0].0)
        })?;
        linalg::solve_lower(
            root.as_ref(),
            MatMut::from_row_major_slice_mut(&mut buffer[start..], len, width),
        );
        Ok(if given == Given::Nothing { log_det } else { -log_det })
    }

    /// Whitens `rows` a batch at a time for `consume`, and returns the log determinant of their noise.
    pub(super) fn stream(
        &self,
        runner: &Runner,
        rows: &[(usize, f64)],
        given: Given,
        buffer: &mut Vec<f64>,
        mut consume: impl FnMut(MatRef<f64>),
    ) -> Result<f64> {
        let mut spill = |buffer: &mut Vec<f64>| {
            if !buffer.is_empty() {
                consume(self.as_columns(buffer));
            }
            buffer.clear();
            runner.check_interrupt()
        };
        buffer.clear();
        let sds = self.whiten(rows, given, buffer, &mut spill)?;
        spill(buffer)?;
        Ok(2.0 * sds.value())
    }

    /// A buffer as a matrix with one whitened row in each column.
    pub(super) fn as_columns<'a>(&self, buffer: &'a [f64]) -> MatRef<'a, f64> {
        MatRef::from_column_major_slice(buffer, self.width(), buffer.len() / self.width())
    }

    /// The rows of these atoms, ready for whitening.
    pub(super) fn rows_of(&self, atoms: &[usize]) -> Vec<(usize, f64)> {
        atoms.iter().flat_map(|atom| self.noise.atom_rows(atom)).map(|&row| (row, 0.0)).collect()
    }
}
