//! The density of each block of a multivariate outcome given only the blocks of earlier stages, as
//! a fold or a forecast needs.
//!
//! With the points in order of stage, L the covariance's Cholesky factor and z = L^-1 r, a block B
//! whose stage starts at point a has residual L[B, a..] z[a..] and covariance L[B, a..] L[B, a..]'.

use faer::{Mat, MatRef};
use ndarray::{ArrayView2, ArrayView3, Axis};

use super::{Given, block_log_density};
use crate::math::linalg::{self, as_column};
use crate::{Result, Runner, invalid};

/// Draws x blocks, flat, with NaN for a draw whose matrix is not positive definite.
///
/// `roots` has each draw's lower Cholesky factor, and `degrees` is as for
/// [`conditional_log_lik`](super::conditional_log_lik). `block_of` numbers each point's block from
/// 0, in order of stage, and `stage_of` gives each block's.
pub fn staged_log_lik(
    runner: &Runner,
    residuals: ArrayView2<f64>,
    roots: ArrayView3<f64>,
    degrees: &[f64],
    block_of: &[usize],
    stage_of: &[usize],
) -> Result<Vec<f64>> {
    let (n_draws, n_points) = residuals.dim();
    let blocks = super::Blocks::new(block_of)?;
    if roots.dim() != (n_draws, n_points, n_points)
        || block_of.len() != n_points
        || ![0, n_draws].contains(&degrees.len())
        || stage_of.len() != blocks.len()
        || !stage_of.is_sorted()
    {
        return Err(invalid!("the residuals, matrices, blocks and stages do not fit together"));
    }
    let of_draw = |draw: usize| {
        let given = roots.index_axis(Axis(0), draw);
        let rows = Mat::from_fn(n_points, n_points, |row, column| {
            if column <= blocks.points[row] { given[(blocks.points[row], column)] } else { 0.0 }
        });
        let mut root = linalg::gram(rows.as_ref());
        linalg::cholesky(root.as_mut())?;
        let mut whitened = Vec::from_iter(blocks.points.iter().map(|&at| residuals[(draw, at)]));
        linalg::solve_lower(root.as_ref(), as_column(&mut whitened));

        let (mut densities, mut start, mut stage_start) = (Vec::new(), 0, 0);
        for (block, &end) in blocks.ends.iter().enumerate() {
            if block > 0 && stage_of[block] != stage_of[block - 1] {
                stage_start = start;
            }
            let (log_det, own) = unexplained(root.as_ref(), &whitened, stage_start, start..end)?;
            let squares = whitened[..stage_start].iter().map(|z| z * z).sum();
            let given = Given { n_points: stage_start, squares };
            let degrees = degrees.get(draw).copied();
            densities.push(block_log_density(end - start, -log_det, own, given, degrees));
            start = end;
        }
        Some(densities)
    };
    let cells = n_draws.saturating_mul(n_points * n_points);
    let by_draw = runner.map(cells, n_draws, || (), |_, (), draw| Ok(of_draw(draw)))?;
    let failed = || vec![f64::NAN; blocks.len()];
    Ok(by_draw.into_iter().flat_map(|densities| densities.unwrap_or_else(failed)).collect())
}

/// The log determinant of a block's covariance given the first `n_given` points, and the squared
/// length of its residual under that.
fn unexplained(
    root: MatRef<f64>,
    whitened: &[f64],
    n_given: usize,
    block: std::ops::Range<usize>,
) -> Option<(f64, f64)> {
    let loadings = Mat::from_fn(block.len(), block.end - n_given, |row, column| {
        let (row, column) = (block.start + row, n_given + column);
        if column <= row { root[(row, column)] } else { 0.0 }
    });
    let mut residual = vec![0.0; block.len()];
    let innovations = faer::ColRef::from_slice(&whitened[n_given..block.end]).as_mat();
    linalg::multiply(as_column(&mut residual), loadings.as_ref(), innovations);
    let mut own_root = linalg::gram(loadings.as_ref());
    let log_det = linalg::cholesky(own_root.as_mut())?;
    linalg::solve_lower(own_root.as_ref(), as_column(&mut residual));
    Some((log_det, residual.iter().map(|z| z * z).sum()))
}
