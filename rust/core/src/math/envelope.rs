//! Cholesky factors of sparse symmetric matrices, stored from each row's first non-zero entry.
//!
//! The factor fills nothing outside that envelope (George and Liu, 1981), so a block-diagonal or an
//! arrow-shaped matrix costs what its entries do. Each operation takes the rows of one diagonal
//! block.

use std::ops::Range;

/// Where the entries of a lower triangle lie. The entries themselves are a slice of [`Self::len`].
#[derive(Default)]
pub struct Envelope {
    first_column: Vec<usize>,
    /// One past each row's diagonal entry.
    row_end: Vec<usize>,
}

impl Envelope {
    /// Adds a row whose entries run from this column to the diagonal.
    pub fn push_row(&mut self, first_column: usize) {
        let width = self.first_column.len() + 1 - first_column;
        self.row_end.push(self.len() + width);
        self.first_column.push(first_column);
    }

    pub fn len(&self) -> usize {
        self.row_end.last().copied().unwrap_or(0)
    }

    /// The position of an entry that is inside the envelope.
    #[inline]
    pub fn at(&self, row: usize, column: usize) -> usize {
        self.row_end[row] - 1 - (row - column)
    }

    /// The positions of all entries of these rows.
    #[inline]
    pub fn entries(&self, rows: Range<usize>) -> Range<usize> {
        self.at(rows.start, self.first_column[rows.start])..self.row_end[rows.end - 1]
    }

    /// Overwrites a block with its factor L. False if it is not positive definite.
    #[inline]
    pub fn factor(&self, rows: Range<usize>, entries: &mut [f64]) -> bool {
        for row in rows {
            for column in self.first_column[row]..=row {
                let shared = self.first_column[row].max(self.first_column[column])..column;
                let known: f64 =
                    shared.map(|k| entries[self.at(row, k)] * entries[self.at(column, k)]).sum();
                let rest = entries[self.at(row, column)] - known;
                entries[self.at(row, column)] = if column < row {
                    rest / entries[self.at(column, column)]
                } else if rest > 0.0 && rest.is_finite() {
                    rest.sqrt()
                } else {
                    return false;
                };
            }
        }
        true
    }

    /// x = L^-1 x
    #[inline]
    pub fn solve(&self, rows: Range<usize>, root: &[f64], x: &mut [f64]) {
        for row in rows {
            let before = self.first_column[row]..row;
            let known: f64 = before.map(|column| root[self.at(row, column)] * x[column]).sum();
            x[row] = (x[row] - known) / root[self.at(row, row)];
        }
    }

    /// x = L'^-1 x
    #[inline]
    pub fn solve_transposed(&self, rows: Range<usize>, root: &[f64], x: &mut [f64]) {
        for row in rows.rev() {
            x[row] /= root[self.at(row, row)];
            for column in self.first_column[row]..row {
                x[column] -= root[self.at(row, column)] * x[row];
            }
        }
    }

    /// x = L' x
    #[inline]
    pub fn multiply_transposed(&self, rows: Range<usize>, root: &[f64], x: &mut [f64]) {
        for row in rows {
            for column in self.first_column[row]..row {
                x[column] += root[self.at(row, column)] * x[row];
            }
            x[row] *= root[self.at(row, row)];
        }
    }

    /// log det L
    #[inline]
    pub fn log_det(&self, rows: Range<usize>, root: &[f64]) -> f64 {
        rows.map(|row| root[self.at(row, row)].ln()).sum()
    }
}

#[cfg(test)]
mod tests {
    use faer::Mat;

    use super::*;
    use crate::math::linalg;

    #[test]
    fn an_arrow_beside_another_block_matches_the_dense_solver() {
        let first_columns = [0, 1, 2, 2, 1];
        let entry = |row: usize, column: usize| match row == column {
            true => 5.0 + row as f64,
            false if column >= first_columns[row] => 1.0 / (row + 2 * column) as f64,
            false => 0.0,
        };
        let (mut envelope, mut root) = (Envelope::default(), Vec::new());
        for (row, &first) in first_columns.iter().enumerate() {
            envelope.push_row(first);
            root.extend((first..=row).map(|column| entry(row, column)));
        }
        let mut dense = Mat::from_fn(5, 5, |a, b| entry(a.max(b), a.min(b)));
        let log_det = linalg::cholesky(dense.as_mut()).expect("the matrix is diagonally dominant");
        let (mut x, mut expected) = ([1.0, -2.0, 3.0, 0.5, 4.0], [1.0, -2.0, 3.0, 0.5, 4.0]);
        linalg::solve_factored(dense.as_ref(), &mut expected);

        for block in [0..1, 1..5] {
            assert!(envelope.factor(block.clone(), &mut root));
            envelope.solve(block.clone(), &root, &mut x);
            envelope.solve_transposed(block.clone(), &root, &mut x);
            envelope.multiply_transposed(block.clone(), &root, &mut x);
            envelope.solve_transposed(block, &root, &mut x);
        }
        assert!(x.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-14));
        assert!((2.0 * envelope.log_det(0..5, &root) - log_det).abs() < 1e-13);
    }
}
