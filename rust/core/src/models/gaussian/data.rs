//! The rows of a linear model, and their whitening.
//!
//! A whitened row is [x, y, a]: covariates and response with unit noise, then the row's part in a
//! weighted sum of responses. Buffers hold such rows end to end.

use faer::{MatMut, MatRef};

use super::noise::{Block, Noise};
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

/// A row of the data, with its weight in a sum of responses.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub row: usize,
    pub weight: f64,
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

    /// The number of observations.
    pub fn n_rows(&self) -> usize {
        self.y.len()
    }

    /// The length of a whitened row.
    pub(super) fn width(&self) -> usize {
        self.n_parameters + 2
    }

    /// Called only once the factorisation has failed, to save a pass over a sound design.
    pub(super) fn require_finite_design(&self) -> Result<()> {
        let Some(at) = self.design.iter().position(|value| !value.is_finite()) else {
            return Ok(());
        };
        let (row, column) = (at / self.n_parameters, at % self.n_parameters);
        let value = non_finite_name(self.design[at]);
        Err(invalid!("design has {value} at row {row}, column {column}"))
    }

    fn covariates(&self, row: usize) -> &[f64] {
        &self.design[row * self.n_parameters..][..self.n_parameters]
    }

    #[inline]
    fn prefetch_row(&self, row: usize) {
        for at in (0..self.n_parameters).step_by(LANES) {
            prefetch(&self.design, row * self.n_parameters + at);
        }
        prefetch(&self.y, row);
        prefetch(&self.noise.variances, row);
    }

    /// Appends the whitened form of `rows`, and returns the root determinant of their noise. Rows
    /// of one block must be adjacent. Whenever the buffer is full it goes to `spill`, which may
    /// empty it.
    pub(super) fn whiten(
        &self,
        rows: &[Entry],
        given: Given,
        buffer: &mut Vec<f64>,
        mut spill: impl FnMut(&mut Vec<f64>) -> Result<()>,
    ) -> Result<LogProduct> {
        let (mut sds, mut done) = (LogProduct::default(), 0);
        for atom in rows.chunk_by(|a, b| self.noise.atom(a.row) == self.noise.atom(b.row)) {
            done += atom.len();
            if let Some(ahead) = rows.get(done + ROWS_AHEAD) {
                self.prefetch_row(ahead.row);
            }
            let Entry { row, weight } = atom[0];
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
        rows: &[Entry],
        given: Given,
        buffer: &mut Vec<f64>,
    ) -> Result<f64> {
        let (len, width, start) = (rows.len(), self.width(), buffer.len());
        // First the rows' own part of C or W, and then its Cholesky factor.
        let mut root = filled(0.0, len * len)?;
        buffer.resize(start + len * width, 0.0);
        let targets = buffer[start..].chunks_exact_mut(width);
        for ((entry, target), root_row) in rows.iter().zip(targets).zip(root.chunks_exact_mut(len))
        {
            let position = self.noise.position_in_block(entry.row);
            let matrix_row = match given {
                Given::Nothing => {
                    self.add_row(target, 1.0, entry.row);
                    &block.covariance[position * block.rows.len()..][..block.rows.len()]
                }
                Given::OtherRows => {
                    let precision = block.precision.col_as_slice(position);
                    for (&factor, &row) in precision.iter().zip(&block.rows) {
                        self.add_row(target, factor, row);
                    }
                    target[width - 1] = entry.weight;
                    precision
                }
            };
            for (value, other) in root_row.iter_mut().zip(rows) {
                *value = matrix_row[self.noise.position_in_block(other.row)];
            }
        }
        let mut root = MatMut::from_column_major_slice_mut(&mut root, len, len);
        let log_det = linalg::cholesky(root.as_mut()).ok_or_else(|| {
            invalid!("the noise covariance at row {} is too near singular", rows[0].row)
        })?;
        linalg::solve_lower(
            root.as_ref(),
            MatMut::from_row_major_slice_mut(&mut buffer[start..], len, width),
        );
        Ok(if given == Given::Nothing { log_det } else { -log_det })
    }

    /// Adds `factor` times a row's [x, y] to the start of `target`.
    #[inline]
    fn add_row(&self, target: &mut [f64], factor: f64, row: usize) {
        add_scaled(target, factor, self.covariates(row));
        target[self.n_parameters] += factor * self.y[row];
    }

    /// Whitens `rows` in batches for `consume`, and returns the log determinant of their noise.
    pub(super) fn stream(
        &self,
        runner: &Runner,
        rows: &[Entry],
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

    /// The atoms of all the rows, ascending.
    pub(super) fn atoms(&self) -> Vec<usize> {
        (0..self.n_rows()).filter(|&row| self.noise.atom(row) == row).collect()
    }

    /// The rows of these atoms, ready for whitening.
    pub(super) fn rows_of(&self, atoms: &[usize]) -> Vec<Entry> {
        atoms
            .iter()
            .flat_map(|atom| self.noise.atom_rows(atom))
            .map(|&row| Entry { row, weight: 0.0 })
            .collect()
    }
}
