//! The Gaussian linear model y ~ N(X theta, noise) with a normal prior, solved exactly.
//!
//! The model is factored once: by Cholesky if that is accurate, and by QR if the design is badly
//! conditioned. Leaving a unit out is then a small update of that factorisation.

mod data;
mod leave_out;
mod log_lik;
mod prior;
mod refactor;
pub(crate) mod root;
mod units;

pub use data::{Data, Noise};
pub use leave_out::Prediction;
pub use log_lik::{Draws, add_log_lik};
pub use prior::{MAX_PARAMETERS, Prior};
pub use units::Units;

use faer::{Mat, MatMut};
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::math::linalg;
use crate::math::special::LN_2PI;
use crate::runtime::memory::require_room;
use crate::runtime::random;
use crate::{Error, Result, Runner, invalid};
use data::{BATCH, Given};
use root::Root;

/// Normal equations lose this factor in accuracy at most; past it, QR takes over.
const MAX_INFLATION: f64 = 1e4;

/// Rows x p^2 in one part of the factorisation, and the cells of all its accumulators.
const PART_COST: usize = 1 << 28;
const ACCUMULATOR_CELLS: usize = 1 << 22;

pub struct Model {
    data: Data,
    prior: Prior,
    mean: Vec<f64>,
    /// Maps a whitened row [x, y, a] to [z, e, a], where z = L^-1 x is in coordinates in which the
    /// posterior precision L L' is the identity, and e is the residual at the posterior mean.
    standardise: Mat<f64>,
    /// The rounding error of those coordinates.
    rounding: f64,
    log_evidence: f64,
}

impl Model {
    pub fn new(runner: &Runner, data: Data, prior: Prior) -> Result<Self> {
        let p = data.n_parameters;
        if prior.rows.ncols() != p {
            return Err(invalid!(
                "the prior has {} parameters and the design {p}",
                prior.rows.ncols()
            ));
        }
        require_room((n_accumulators(p) + 5) * p * p + 4 * data.n_rows())?;
        let atoms = all_atoms(&data);
        let parts = over_parts(
            runner,
            &data,
            &atoms,
            || Mat::zeros(p + 1, p + 1),
            |gram, rows| {
                linalg::add_gram(gram.as_mut(), 1.0, rows.subrows(0, p + 1));
            },
        )?;
        let mut root = Root::empty(p);
        linalg::add_gram(root.0.as_mut(), 1.0, prior.rows.as_ref());
        let noise_log_det: f64 = parts.iter().map(|part| part.1).sum();
        parts.into_iter().for_each(|part| root.0 += part.0);
        if !root.0.is_all_finite() {
            data.require_finite_design()?;
            return Err(invalid!(
                "the design or y overflows when squared and weighted; rescale it"
            ));
        }
        runner.check_interrupt()?;
        let mut inverse =
            linalg::cholesky(root.0.as_mut()).map(|_| linalg::invert_lower(root.0.as_ref()));
        let mut amplification =
            inverse.as_ref().map_or(f64::INFINITY, |inverse| inflation(&root, inverse));
        if amplification > MAX_INFLATION {
            root = factor_stably(runner, &data, &prior, &atoms)?;
            if let Some(parameter) = root.undetermined() {
                return Err(Error::Singular { parameter });
            }
            amplification =
                inflation(&root, inverse.insert(linalg::invert_lower(root.precision()))).sqrt();
        }
        let mean = root.solution();
        let mut standardise = Mat::identity(p + 2, p + 2);
        if let Some(inverse) = inverse {
            standardise.submatrix_mut(0, 0, p, p).copy_from(inverse.submatrix(0, 0, p, p));
        }
        mean.iter().enumerate().for_each(|(at, mean)| standardise[(p, at)] = -mean);
        let deviance = data.n_rows() as f64 * LN_2PI
            + noise_log_det
            + linalg::log_det_of_root(root.precision())
            + root.misfit().powi(2);
        Ok(Self {
            data,
            prior,
            mean,
            standardise,
            rounding: amplification * f64::EPSILON,
            log_evidence: -0.5 * deviance,
        })
    }

    pub fn data(&self) -> &Data {
        &self.data
    }

    pub fn mean(&self) -> &[f64] {
        &self.mean
    }

    /// The posterior covariance, row after row.
    pub fn covariance(&self) -> Result<Vec<f64>> {
        require_room(3 * self.mean.len().pow(2))?;
        let covariance = linalg::gram(self.inverse_root().transpose());
        Ok(linalg::flattened(covariance.as_ref()))
    }

    /// log p(y), up to the prior's normalising constant.
    pub fn log_evidence(&self) -> f64 {
        self.log_evidence
    }

    fn inverse_root(&self) -> faer::MatRef<'_, f64> {
        self.standardise.submatrix(0, 0, self.mean.len(), self.mean.len())
    }

    /// Fills `draws` with independent posterior draws, one after another.
    pub fn sample(&self, runner: &Runner, seed: u64, draws: &mut [f64]) -> Result<()> {
        let (p, cells) = (self.mean.len(), 4 * draws.len());
        runner.for_each(
            cells,
            draws.chunks_mut(BATCH * p).enumerate(),
            || (),
            |(), (batch, draws)| {
                let (mut rng, count) = (random::stream(seed, batch as u64), draws.len() / p);
                let standard = Mat::from_fn(p, count, |_, _| rng.sample(StandardNormal));
                linalg::multiply(
                    MatMut::from_column_major_slice_mut(&mut draws[..p * count], p, count),
                    self.inverse_root().transpose(),
                    standard.as_ref(),
                );
                draws
                    .chunks_exact_mut(p)
                    .for_each(|draw| crate::math::simd::add_scaled(draw, 1.0, &self.mean));
                Ok(())
            },
        )
    }
}

/// The largest variance inflation factor among the columns that `inverse` covers.
fn inflation(root: &Root, inverse: &Mat<f64>) -> f64 {
    let factors = (0..inverse.ncols())
        .map(|at| root.0.row(at).squared_norm_l2() * inverse.col(at).squared_norm_l2());
    factors.fold(
        1.0,
        |largest, factor| if factor.is_nan() { f64::INFINITY } else { factor.max(largest) },
    )
}

fn all_atoms(data: &Data) -> Vec<usize> {
    (0..data.n_rows()).filter(|&row| data.noise.atom(row) == row).collect()
}

/// Folds the whitened rows of `atoms` into a few accumulators, split in a way that threads do not
/// change. Each comes with the log determinant of its rows' noise.
fn over_parts<T: Send>(
    runner: &Runner,
    data: &Data,
    atoms: &[usize],
    start: impl Fn() -> T + Sync,
    add: impl Fn(&mut T, faer::MatRef<f64>) + Sync,
) -> Result<Vec<(T, f64)>> {
    let (p, width) = (data.n_parameters, data.width());
    let parts: Vec<_> = atoms.chunks((PART_COST / (p * p)).clamp(BATCH, 16 * BATCH)).collect();
    let count = parts.len().min(n_accumulators(p));
    let mut accumulators: Vec<_> = (0..count).map(|_| (start(), 0.0)).collect();
    runner.for_each_nested(
        atoms.len() * width,
        accumulators.iter_mut().enumerate(),
        Vec::new,
        |serial, buffer, (first, (accumulator, log_det))| {
            for part in parts.iter().skip(first).step_by(count) {
                *log_det +=
                    data.stream(serial, &data.rows_of(part), Given::Nothing, buffer, |rows| {
                        add(accumulator, rows)
                    })?;
            }
            Ok(())
        },
    )?;
    Ok(accumulators)
}

/// As many as keep threads busy without taking much memory.
fn n_accumulators(n_parameters: usize) -> usize {
    (ACCUMULATOR_CELLS / n_parameters.pow(2).max(1)).clamp(2, 16)
}

/// The QR root of the prior and the rows of `atoms`.
fn factor_stably(runner: &Runner, data: &Data, prior: &Prior, atoms: &[usize]) -> Result<Root> {
    let level = runner.level;
    let parts = over_parts(
        runner,
        data,
        atoms,
        || Root::empty(data.n_parameters),
        |root, rows| root.absorb(level, rows),
    )?;
    let mut roots = parts.into_iter().map(|part| part.0);
    let mut root = roots.next().unwrap_or_else(|| Root::empty(data.n_parameters));
    for other in roots {
        runner.check_interrupt()?;
        root.absorb(level, other.0.as_ref());
    }
    root.absorb(level, prior.rows.as_ref());
    Ok(root)
}
