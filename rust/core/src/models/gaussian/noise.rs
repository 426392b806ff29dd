//! The noise of a linear model's rows.
//!
//! An *atom* is a set of rows that must be whitened together: a block, or one independent row.

use faer::{Mat, MatRef};

use crate::math::linalg::{self, is_symmetric};
use crate::runtime::memory::require_room;
use crate::{Result, invalid};

/// Rows whose noise is correlated.
pub(super) struct Block {
    pub rows: Vec<usize>,
    /// Row after row.
    pub covariance: Vec<f64>,
    pub precision: Mat<f64>,
}

/// A row's block, and its position there.
#[derive(Clone, Copy, PartialEq)]
struct Place {
    block: usize,
    position: usize,
}

impl Place {
    const INDEPENDENT: Self = Self { block: usize::MAX, position: 0 };
}

/// The noise of each row: independent, except within blocks.
pub struct Noise {
    pub(super) variances: Vec<f64>,
    blocks: Vec<Block>,
    /// Empty while there are no blocks.
    place: Vec<Place>,
}

impl Noise {
    /// One variance for each row.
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
        let (number, len) = (self.blocks.len(), rows.len());
        if len == 0 || covariance.len() != len * len {
            return Err(invalid!(
                "noise block {number} has {len} rows, so it needs a {len} x {len} covariance"
            ));
        }
        self.place_rows(&rows, number)?;
        require_room(4 * len * len)?;
        let matrix = MatRef::from_row_major_slice(&covariance, len, len);
        let mut root = matrix.to_owned();
        if !is_symmetric(matrix) || linalg::cholesky(root.as_mut()).is_none() {
            return Err(invalid!(
                "the covariance of noise block {number} must be finite, symmetric and positive \
                 definite"
            ));
        }
        let precision = linalg::gram(linalg::invert_lower(root.as_ref()).transpose());
        self.blocks.push(Block { rows, covariance, precision });
        Ok(())
    }

    fn place_rows(&mut self, rows: &[usize], block: usize) -> Result<()> {
        let n_rows = self.variances.len();
        self.place.resize(n_rows, Place::INDEPENDENT);
        for (position, &row) in rows.iter().enumerate() {
            let Some(place) = self.place.get_mut(row) else {
                return Err(invalid!(
                    "noise block {block} has row {row}, but there are {n_rows} rows"
                ));
            };
            if *place != Place::INDEPENDENT {
                let other = place.block;
                return Err(invalid!(
                    "row {row} is in noise block {other} and again in block {block}"
                ));
            }
            *place = Place { block, position };
        }
        Ok(())
    }

    /// Whether there is any block.
    pub fn is_correlated(&self) -> bool {
        !self.blocks.is_empty()
    }

    pub(super) fn block_of(&self, row: usize) -> Option<&Block> {
        self.place.get(row).and_then(|place| self.blocks.get(place.block))
    }

    /// The position of a row that is in a block.
    pub(super) fn position_in_block(&self, row: usize) -> usize {
        self.place[row].position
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
