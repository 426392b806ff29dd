//! The factorisation of the whole model, from its whitened rows and its prior.

use faer::{Mat, MatRef};

use super::data::{BATCH, Entry, Given};
use super::root::Root;
use super::{Data, Prior};
use crate::math::linalg;
use crate::{Error, Result, Runner, invalid};

/// Normal equations lose this factor in accuracy at most; past it, they are solved a second time.
const MAX_INFLATION: f64 = 1e4;
/// Up to here the first root has a few right digits, which is all that the second pass needs.
const MAX_REFINABLE: f64 = 1e11;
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

/// By Cholesky if that is accurate, by Cholesky twice if that is, and otherwise by QR.
pub(super) fn factor(runner: &Runner, data: &Data, prior: &Prior) -> Result<Factored> {
    let atoms = data.atoms();
    let Accumulator { sum: mut lower, noise_log_det } =
        normal_equations(runner, data, prior, &atoms, None)?;
    runner.check_interrupt()?;
    let mut refined = None;
    if linalg::cholesky(lower.as_mut()).is_some() {
        let inverse = linalg::invert_lower(lower.as_ref());
        let root = Root { lower };
        let amplification = inflation(&root, &inverse);
        if amplification <= MAX_INFLATION {
            return Ok(Factored { root, inverse, amplification, noise_log_det });
        }
        if amplification <= MAX_REFINABLE {
            refined = refine(runner, data, prior, &atoms, &root)?;
        }
    }
    let root = match refined {
        Some(root) => root,
        None => factor_stably(runner, data, prior, &atoms)?,
    };
    if let Some(parameter) = root.undetermined() {
        return Err(Error::Singular { parameter });
    }
    // Solved so that its product with the root is I up to rounding. The quicker inverse can be off
    // by the square of the condition number there.
    let mut inverse = Mat::identity(data.n_parameters, data.n_parameters);
    linalg::solve_transposed(root.precision(), inverse.as_mut().transpose_mut());
    // Neither way squares a badly conditioned design, so each loses half as many digits.
    let amplification = inflation(&root, &inverse).sqrt();
    Ok(Factored { root, inverse, amplification, noise_log_det })
}

/// Divided by a rough root, the columns are all but orthonormal, and so safe to square. The result
/// is as accurate as QR's (Yamamoto, Nakatsukasa, Yanagisawa and Fukaya, 2015).
fn refine(
    runner: &Runner,
    data: &Data,
    prior: &Prior,
    atoms: &[usize],
    rough: &Root,
) -> Result<Option<Root>> {
    let mut correction = normal_equations(runner, data, prior, atoms, Some(rough))?.sum;
    Ok(linalg::cholesky(correction.as_mut()).map(|_| {
        let mut lower = Mat::zeros(correction.nrows(), correction.ncols());
        linalg::multiply_lower(lower.as_mut(), rough.lower.as_ref(), correction.as_ref());
        Root { lower }
    }))
}

/// The lower triangle of [X y]'[X y], over the prior and the rows of `atoms`. With a `divisor` L,
/// each row is first multiplied by L^-1.
fn normal_equations(
    runner: &Runner,
    data: &Data,
    prior: &Prior,
    atoms: &[usize],
    divisor: Option<&Root>,
) -> Result<Accumulator<Mat<f64>>> {
    let size = data.n_parameters + 1;
    let zeros = || Mat::zeros(size, size);
    let add = |gram: &mut Mat<f64>, rows: MatRef<f64>| match divisor {
        None => linalg::add_gram(gram.as_mut(), 1.0, rows),
        Some(root) => {
            // Stored by parameter, so that the solve runs along whole batches.
            let mut divided = rows.transpose().to_owned();
            linalg::solve_lower(root.lower.as_ref(), divided.as_mut().transpose_mut());
            linalg::add_gram(gram.as_mut(), 1.0, divided.transpose());
        }
    };
    let parts =
        accumulate(runner, data, atoms, zeros, |gram, rows, _| add(gram, rows.subrows(0, size)))?;
    let noise_log_det = parts.iter().map(|part| part.noise_log_det).sum();
    let mut sum = zeros();
    add(&mut sum, prior.rows.as_ref());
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
    let parts = accumulate(runner, data, atoms, empty, |root, rows, _| root.absorb(level, rows))?;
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
pub(super) struct Accumulator<T> {
    pub sum: T,
    noise_log_det: f64,
}

/// Folds the whitened rows of `atoms` into a few accumulators, split in a way that threads do not
/// change. `add` gets each batch with the entries that it came from.
pub(super) fn accumulate<T: Send>(
    runner: &Runner,
    data: &Data,
    atoms: &[usize],
    start: impl Fn() -> T + Sync,
    add: impl Fn(&mut T, MatRef<f64>, &[Entry]) + Sync,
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
                let mut rest = &rows[..];
                *noise_log_det += data.stream(serial, &rows, Given::Nothing, buffer, |batch| {
                    let (entries, later) = rest.split_at(batch.ncols());
                    add(sum, batch, entries);
                    rest = later;
                })?;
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
