//! The factorisation of the whole model, from its whitened rows and its prior.

use faer::{Mat, MatRef};

use super::data::{BATCH, Given};
use super::root::Root;
use super::{Data, Prior};
use crate::math::linalg;
use crate::{Error, Result, Runner, invalid};

/// Normal equations lose this factor in accuracy at most; past it, QR takes over.
const MAX_INFLATION: f64 = 1e4;
/// Rows x p^2 in one part of the work, which keeps a part short.
const PART_COST: usize = 1 << 28;
/// Narrow models also get several parts, for threads to share.
const MAX_PART_LEN: usize = 16 * BATCH;
/// The accumulators take about this many cells (32 MB) in all.
const ACCUMULATOR_CELLS: usize = 1 << 22;
/// More would cost more to merge than further threads would gain.
const MAX_ACCUMULATORS: usize = 16;

pub(super) struct Factored {
    pub root: Root,
    /// Its leading p x p block is the inverse of the precision's root.
    pub inverse: Mat<f64>,
    /// The factor by which the method has magnified rounding errors.
    pub amplification: f64,
    pub noise_log_det: f64,
}

/// By Cholesky if that is accurate, and otherwise by QR.
pub(super) fn factor(runner: &Runner, data: &Data, prior: &Prior) -> Result<Factored> {
    let atoms = data.atoms();
    let Accumulator { sum: mut lower, noise_log_det } =
        normal_equations(runner, data, prior, &atoms)?;
    runner.check_interrupt()?;
    if linalg::cholesky(lower.as_mut()).is_some() {
        let inverse = linalg::invert_lower(lower.as_ref());
        let root = Root { lower };
        let amplification = inflation(&root, &inverse);
        if amplification <= MAX_INFLATION {
            return Ok(Factored { root, inverse, amplification, noise_log_det });
        }
    }
    let root = factor_stably(runner, data, prior, &atoms)?;
    if let Some(parameter) = root.undetermined() {
        return Err(Error::Singular { parameter });
    }
    let inverse = linalg::invert_lower(root.precision());
    // QR never squares the design, so it loses half as many digits.
    let amplification = inflation(&root, &inverse).sqrt();
    Ok(Factored { root, inverse, amplification, noise_log_det })
}

/// The lower triangle of [X y]'[X y], over the prior and the rows of `atoms`.
fn normal_equations(
    runner: &Runner,
    data: &Data,
    prior: &Prior,
    atoms: &[usize],
) -> Result<Accumulator<Mat<f64>>> {
    let size = data.n_parameters + 1;
    let zeros = || Mat::zeros(size, size);
    let parts = accumulate(runner, data, atoms, zeros, |gram, rows| {
        linalg::add_gram(gram.as_mut(), 1.0, rows.subrows(0, size));
    })?;
    let noise_log_det = parts.iter().map(|part| part.noise_log_det).sum();
    let mut sum = zeros();
    linalg::add_gram(sum.as_mut(), 1.0, prior.rows.as_ref());
    for part in parts {
        sum += part.sum;
    }
    if !sum.is_all_finite() {
        data.require_finite_design()?;
        return Err(invalid!("the design or y overflows when squared and weighted; rescale it"));
    }
    Ok(Accumulator { sum, noise_log_det })
}

/// The QR root of the prior and the rows of `atoms`.
pub(super) fn factor_stably(
    runner: &Runner,
    data: &Data,
    prior: &Prior,
    atoms: &[usize],
) -> Result<Root> {
    let level = runner.level;
    let empty = || Root::empty(data.n_parameters);
    let parts = accumulate(runner, data, atoms, empty, |root, rows| root.absorb(level, rows))?;
    let mut roots = parts.into_iter().map(|part| part.sum);
    let mut root = roots.next().unwrap_or_else(empty);
    for other in roots {
        runner.check_interrupt()?;
        root.absorb(level, other.lower.as_ref());
    }
    root.absorb(level, prior.rows.as_ref());
    Ok(root)
}

/// The largest variance inflation factor among the columns that `inverse` covers.
fn inflation(root: &Root, inverse: &Mat<f64>) -> f64 {
    let mut largest = 1.0;
    for at in 0..inverse.ncols() {
        let factor = root.lower.row(at).squared_norm_l2() * inverse.col(at).squared_norm_l2();
        if factor.is_nan() {
            return f64::INFINITY;
        }
        largest = factor.max(largest);
    }
    largest
}

/// What some whitened rows add up to, and the log determinant of their noise.
struct Accumulator<T> {
    sum: T,
    noise_log_det: f64,
}

/// Folds the whitened rows of `atoms` into a few accumulators, split in a way that threads do not
/// change.
fn accumulate<T: Send>(
    runner: &Runner,
    data: &Data,
    atoms: &[usize],
    start: impl Fn() -> T + Sync,
    add: impl Fn(&mut T, MatRef<f64>) + Sync,
) -> Result<Vec<Accumulator<T>>> {
    let p = data.n_parameters;
    let part_len = (PART_COST / (p * p)).clamp(BATCH, MAX_PART_LEN);
    let parts: Vec<_> = atoms.chunks(part_len).collect();
    let count = parts.len().min(n_accumulators(p));
    let mut accumulators: Vec<_> =
        (0..count).map(|_| Accumulator { sum: start(), noise_log_det: 0.0 }).collect();
    runner.for_each_nested(
        atoms.len() * data.width(),
        accumulators.iter_mut().enumerate(),
        Vec::new,
        |serial, buffer, (first, Accumulator { sum, noise_log_det })| {
            for part in parts.iter().skip(first).step_by(count) {
                let rows = data.rows_of(part);
                *noise_log_det +=
                    data.stream(serial, &rows, Given::Nothing, buffer, |batch| add(sum, batch))?;
            }
            Ok(())
        },
    )?;
    Ok(accumulators)
}

/// As many as keep threads busy without taking much memory.
pub(super) fn n_accumulators(n_parameters: usize) -> usize {
    (ACCUMULATOR_CELLS / n_parameters.pow(2).max(1)).clamp(2, MAX_ACCUMULATORS)
}
