//! The density of each block of a multivariate normal or Student t outcome, given all the others
//! (Sundararajan and Keerthi, 2001; Bürkner, Gabry and Vehtari, 2021).
//!
//! With precision Q, residuals r and g = Q r, a block B given the rest has residual Q_BB^-1 g_B and
//! precision Q_BB. So it needs only e = g_B' Q_BB^-1 g_B and det Q_BB. Under a Student t with v
//! degrees of freedom it is a t with v + N - |B|, whose scale the rest's r' Q r - e stretches.

mod stages;

use std::f64::consts::PI;

use faer::{ColRef, Mat, MatRef};
use ndarray::{ArrayView2, ArrayView3};

pub use self::stages::staged_log_lik;
use crate::math::linalg::{self, as_column};
use crate::math::special::LN_2PI;
use crate::{Result, Runner, invalid};

/// One dense matrix takes 3 GB at this size, and minutes to factor for each draw.
pub const MAX_DENSE: usize = 20_000;

/// A square matrix in compressed rows, with each row's columns ascending.
#[derive(Clone, Copy)]
pub struct Sparse<'a> {
    /// Where each row starts in `columns` and `values`, and then their length.
    pub row_starts: &'a [i64],
    /// The column of each entry.
    pub columns: &'a [i64],
    /// The entries.
    pub values: &'a [f64],
}

/// One matrix for all draws, or one for each.
#[derive(Clone, Copy)]
pub enum Matrices<'a> {
    /// Of a normal, or the scale matrices of a t.
    Covariances(ArrayView3<'a, f64>),
    /// Their lower Cholesky factors. NaN marks a matrix that has none.
    Roots(ArrayView3<'a, f64>),
    /// Their inverses.
    Precisions(ArrayView3<'a, f64>),
    /// The same, sparse.
    SparsePrecisions(&'a [Sparse<'a>]),
}

impl Matrices<'_> {
    fn count(&self) -> usize {
        match self {
            Self::Covariances(dense) | Self::Roots(dense) | Self::Precisions(dense) => {
                dense.dim().0
            }
            Self::SparsePrecisions(sparse) => sparse.len(),
        }
    }

    fn n_entries(&self) -> usize {
        match self {
            Self::Covariances(dense) | Self::Roots(dense) | Self::Precisions(dense) => {
                dense.dim().1 * dense.dim().2
            }
            Self::SparsePrecisions(sparse) => sparse.first().map_or(0, |first| first.values.len()),
        }
    }
}

/// What is wrong with a matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// It has another size than the outcome, or its sparse structure is broken.
    Shape,
    /// Its triangles differ, or an entry is not finite.
    NotSymmetric,
    /// It is not positive definite.
    NotPositive,
}

/// The log densities of some draws.
pub struct Conditionals {
    /// Draws x blocks, flat. A draw with a faulty matrix has NaN.
    pub log_lik: Vec<f64>,
    /// The first such draw, and its fault.
    pub fault: Option<(usize, Fault)>,
}

/// `residuals` is draws x points, and `block_of` numbers each point's block from 0. `degrees` is
/// empty for a normal, or has a value for each draw.
pub fn conditional_log_lik(
    runner: &Runner,
    residuals: ArrayView2<f64>,
    matrices: Matrices,
    degrees: &[f64],
    block_of: &[usize],
) -> Result<Conditionals> {
    let (n_draws, n_points) = residuals.dim();
    let is_per_draw = |count: usize, alone: usize| count == alone || count == n_draws;
    if block_of.len() != n_points
        || !is_per_draw(matrices.count(), 1)
        || !is_per_draw(degrees.len(), 0)
    {
        return Err(invalid!(
            "the residuals, matrices, degrees of freedom and blocks differ in size"
        ));
    }
    let blocks = Blocks::new(block_of)?;
    let shared = (matrices.count() == 1).then(|| Prepared::new(&matrices, 0, &blocks));
    let of_draw = |draw: usize| {
        let own = shared.is_none().then(|| Prepared::new(&matrices, draw, &blocks));
        let prepared = own
            .as_ref()
            .or(shared.as_ref())
            .ok_or(Fault::Shape)?
            .as_ref()
            .map_err(|fault| *fault)?;
        prepared.log_densities(&residuals.row(draw).to_vec(), degrees.get(draw).copied(), &blocks)
    };
    let cells = n_draws.saturating_mul(matrices.n_entries());
    let by_draw = runner.map(cells, n_draws, || (), |_, (), draw| Ok(of_draw(draw)))?;

    let mut found = Conditionals { log_lik: Vec::new(), fault: None };
    for (draw, densities) in by_draw.into_iter().enumerate() {
        match densities {
            Ok(densities) => found.log_lik.extend(densities),
            Err(fault) => {
                found.fault.get_or_insert((draw, fault));
                found.log_lik.extend(std::iter::repeat_n(f64::NAN, blocks.len()));
            }
        }
    }
    Ok(found)
}

/// The points of each block.
struct Blocks {
    points: Vec<usize>,
    ends: Vec<usize>,
}

impl Blocks {
    fn new(block_of: &[usize]) -> Result<Self> {
        let mut points = Vec::from_iter(0..block_of.len());
        points.sort_by_key(|&point| block_of[point]);
        let sizes = points.chunk_by(|&a, &b| block_of[a] == block_of[b]).map(<[usize]>::len);
        let mut ends = Vec::new();
        for size in sizes {
            if size > MAX_DENSE {
                return Err(invalid!(
                    "a held-out block has {size} points, over the limit of {MAX_DENSE}"
                ));
            }
            ends.push(ends.last().unwrap_or(&0) + size);
        }
        Ok(Self { points, ends })
    }

    fn len(&self) -> usize {
        self.ends.len()
    }

    fn iter(&self) -> impl Iterator<Item = &[usize]> {
        let starts = std::iter::once(0).chain(self.ends.iter().copied());
        starts.zip(&self.ends).map(|(start, &end)| &self.points[start..end])
    }
}

/// A precision, in whichever form gives its products and blocks for least.
enum Precision<'a> {
    /// The inverse W of the covariance's Cholesky factor, so that Q = W' W.
    InverseRoot(Mat<f64>),
    Dense(ArrayView2<'a, f64>),
    Sparse(Sparse<'a>),
}

impl<'a> Precision<'a> {
    fn new<'all: 'a>(
        matrices: &'a Matrices<'all>,
        at: usize,
        size: usize,
    ) -> std::result::Result<Self, Fault> {
        let dense = |all: &'a ArrayView3<'all, f64>| {
            let matrix = all.index_axis(ndarray::Axis(0), at);
            let entries =
                matrix.to_slice().filter(|_| matrix.dim() == (size, size)).ok_or(Fault::Shape)?;
            Ok((matrix, MatRef::from_row_major_slice(entries, size, size)))
        };
        let symmetric = |all| {
            dense(all).and_then(|both| {
                linalg::is_symmetric(both.1).then_some(both).ok_or(Fault::NotSymmetric)
            })
        };
        match matrices {
            Matrices::Covariances(all) => {
                // Its transpose is the same matrix, and is read in the order in which it lies.
                let mut root = symmetric(all)?.1.transpose().to_owned();
                linalg::cholesky(root.as_mut()).ok_or(Fault::NotPositive)?;
                Ok(Self::InverseRoot(linalg::invert_lower(root.as_ref())))
            }
            Matrices::Roots(all) => Ok(Self::InverseRoot(linalg::invert_lower(dense(all)?.1))),
            Matrices::Precisions(all) => Ok(Self::Dense(symmetric(all)?.0)),
            Matrices::SparsePrecisions(all) => all[at].check(size).map(|()| Self::Sparse(all[at])),
        }
    }

    fn entry(&self, row: usize, column: usize) -> f64 {
        match self {
            Self::InverseRoot(root) => {
                let below = |at: usize| {
                    root.col(at).subrows(row.max(column), root.nrows() - row.max(column))
                };
                below(row).transpose() * below(column)
            }
            Self::Dense(matrix) => matrix[(row, column)],
            Self::Sparse(matrix) => matrix.entry(row, column),
        }
    }

    fn times(&self, residuals: &[f64]) -> Vec<f64> {
        match self {
            Self::InverseRoot(root) => {
                let (mut whitened, mut product) =
                    (vec![0.0; residuals.len()], vec![0.0; residuals.len()]);
                linalg::multiply(
                    as_column(&mut whitened),
                    root.as_ref(),
                    ColRef::from_slice(residuals).as_mat(),
                );
                linalg::multiply(
                    as_column(&mut product),
                    root.transpose(),
                    ColRef::from_slice(&whitened).as_mat(),
                );
                product
            }
            Self::Dense(matrix) => matrix.dot(&ndarray::aview1(residuals)).to_vec(),
            Self::Sparse(matrix) => {
                let of_row = |row: usize| {
                    matrix.row(row).map(|(column, value)| value * residuals[column]).sum()
                };
                (0..residuals.len()).map(of_row).collect()
            }
        }
    }
}

impl Sparse<'_> {
    fn span(&self, row: usize) -> std::ops::Range<usize> {
        self.row_starts[row] as usize..self.row_starts[row + 1] as usize
    }

    fn row(&self, row: usize) -> impl Iterator<Item = (usize, f64)> {
        self.span(row).map(|at| (self.columns[at] as usize, self.values[at]))
    }

    fn entry(&self, row: usize, column: usize) -> f64 {
        let span = self.span(row);
        let found = self.columns[span.clone()].binary_search(&(column as i64));
        found.map_or(0.0, |at| self.values[span.start + at])
    }

    fn check(&self, size: usize) -> std::result::Result<(), Fault> {
        let is_whole = self.row_starts.len() == size + 1
            && self.row_starts[0] == 0
            && self.row_starts.is_sorted()
            && [self.columns.len(), self.values.len()] == [self.row_starts[size] as usize; 2]
            && self.columns.iter().all(|column| (0..size as i64).contains(column));
        if !is_whole {
            return Err(Fault::Shape);
        }
        let diagonal: Vec<f64> = (0..size).map(|at| self.entry(at, at)).collect();
        let is_mirrored = |row: usize| {
            self.row(row).all(|(column, value)| {
                linalg::are_mirrored(
                    value,
                    self.entry(column, row),
                    diagonal[row] * diagonal[column],
                )
            })
        };
        (0..size).all(is_mirrored).then_some(()).ok_or(Fault::NotSymmetric)
    }
}

/// A precision, with each block's part of it factored.
struct Prepared<'a> {
    precision: Precision<'a>,
    /// The lower Cholesky factors, one after another and each column by column.
    roots: Vec<f64>,
    log_dets: Vec<f64>,
}

impl<'a> Prepared<'a> {
    fn new(matrices: &'a Matrices, at: usize, blocks: &Blocks) -> std::result::Result<Self, Fault> {
        let precision = Precision::new(matrices, at, blocks.points.len())?;
        let (mut roots, mut log_dets) = (Vec::new(), Vec::new());
        for points in blocks.iter() {
            let start = roots.len();
            for (n_above, &column) in points.iter().enumerate() {
                roots.extend(std::iter::repeat_n(0.0, n_above));
                roots.extend(points[n_above..].iter().map(|&row| precision.entry(row, column)));
            }
            let log_det = match &mut roots[start..] {
                // A single point is the usual block, and needs no call into a solver.
                [only] => {
                    Some(std::mem::replace(only, only.sqrt()).ln()).filter(|log| log.is_finite())
                }
                entries => linalg::cholesky(faer::MatMut::from_column_major_slice_mut(
                    entries,
                    points.len(),
                    points.len(),
                )),
            };
            log_dets.push(log_det.ok_or(Fault::NotPositive)?);
        }
        Ok(Self { precision, roots, log_dets })
    }

    fn log_densities(
        &self,
        residuals: &[f64],
        degrees: Option<f64>,
        blocks: &Blocks,
    ) -> std::result::Result<Vec<f64>, Fault> {
        let products = self.precision.times(residuals);
        let squares: f64 = products.iter().zip(residuals).map(|(a, b)| a * b).sum();
        if squares < 0.0 {
            return Err(Fault::NotPositive);
        }
        let (mut roots, mut whitened) = (self.roots.as_slice(), Vec::new());
        let of_block = |(points, log_det): (&[usize], &f64)| {
            let root;
            (root, roots) = roots.split_at(points.len() * points.len());
            whitened.clear();
            whitened.extend(points.iter().map(|&point| products[point]));
            match root {
                [only] => whitened[0] /= only,
                _ => linalg::solve_lower(
                    MatRef::from_column_major_slice(root, points.len(), points.len()),
                    as_column(&mut whitened),
                ),
            }
            let own: f64 = whitened.iter().map(|x| x * x).sum();
            let n_points = residuals.len() - points.len();
            let given = Given { n_points, squares: (squares - own).max(0.0) };
            block_log_density(points.len(), *log_det, own, given, degrees)
        };
        Ok(blocks.iter().zip(&self.log_dets).map(of_block).collect())
    }
}

/// The points that a block is conditioned on, as far as a Student t depends on them.
struct Given {
    n_points: usize,
    /// Their residuals' squared length, under their own precision.
    squares: f64,
}

/// `log_det` is of the block's conditional precision, and `squares` is its residual's squared
/// length under that.
fn block_log_density(
    size: usize,
    log_det: f64,
    squares: f64,
    given: Given,
    degrees: Option<f64>,
) -> f64 {
    let half_size = size as f64 / 2.0;
    let Some(degrees) = degrees else {
        return 0.5 * log_det - half_size * LN_2PI - 0.5 * squares;
    };
    let (half_given, stretch) = ((degrees + given.n_points as f64) / 2.0, degrees + given.squares);
    0.5 * log_det + libm::lgamma(half_given + half_size)
        - libm::lgamma(half_given)
        - half_size * (PI * stretch).ln()
        - (half_given + half_size) * (squares / stretch).ln_1p()
}
