//! A row of the design, most of whose entries are zero.

use std::ops::Range;

use faer::Mat;

use crate::math::simd::add_scaled;
use crate::{Result, invalid};

#[derive(Clone)]
pub(super) struct Row {
    pub dense: Vec<f64>,
    /// Each coefficient that it has, and its entry.
    pub entries: Vec<(usize, f64)>,
}

impl Row {
    pub fn new(dense: Vec<f64>) -> Self {
        let entries = dense.iter().copied().enumerate().filter(|(_, x)| *x != 0.0).collect();
        Self { dense, entries }
    }

    /// Rows of `width` entries, one after another.
    pub fn split(entries: &[f64], width: usize) -> Result<Vec<Self>> {
        if !entries.len().is_multiple_of(width) {
            return Err(invalid!("each row needs an entry for each of the {width} coefficients"));
        }
        Ok(entries.chunks(width).map(|row| Self::new(row.to_vec())).collect())
    }

    /// This row minus another.
    pub fn minus(&self, other: &Self) -> Self {
        Self::new(self.dense.iter().zip(&other.dense).map(|(a, b)| a - b).collect())
    }

    pub fn times(&self, coefficients: &[f64]) -> f64 {
        self.entries.iter().map(|&(at, x)| x * coefficients[at]).sum()
    }

    /// The same for some of the draws x coefficients.
    pub fn times_each(&self, draws: &Mat<f64>, rows: Range<usize>) -> Vec<f64> {
        let mut values = vec![0.0; rows.len()];
        for &(at, x) in &self.entries {
            add_scaled(&mut values, x, &draws.col_as_slice(at)[rows.clone()]);
        }
        values
    }
}
