//! The passes over the units: the score's derivatives, and its gain along a line.

use faer::{Mat, MatRef};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use fearless_simd_macros::simd;
use ndarray::{ArrayView2, Axis};

use super::newton::Derivatives;
use crate::math::linalg;
use crate::math::simd::math::ln_1p;
use crate::math::simd::{self, add_scaled, splat};
use crate::runtime::memory::filled;
use crate::{Result, Runner, invalid};

/// Units per block: one block's densities stay in cache.
const BLOCK: usize = 512;
/// Sums over blocks are taken in this many fixed parts, so that threads do not change them.
pub const PARTS: usize = 16;
/// If the relative changes of the units' densities span less than this, the log is close enough to
/// its quadratic that a full step gains. Near the optimum that gain is too small to measure.
const QUADRATIC_SPAN: f64 = 0.3;
/// No step takes more than this share of a unit's density.
const MAX_LOSS: f64 = 0.9;
/// Armijo's condition: a step must gain this share of what the slope promises.
const SUFFICIENT_GAIN: f64 = 0.1;
/// Halving stops here, since the gain of a shorter step is lost in rounding.
const MIN_STEP: f64 = 1e-9;

/// Densities relative to each unit's best model, in blocks of units. A block holds one model after
/// another.
pub struct Densities {
    blocks: Vec<Vec<f64>>,
    n_models: usize,
}

impl Densities {
    pub fn new(runner: &Runner, elpd: ArrayView2<f64>, models: &[usize]) -> Result<Self> {
        let blocks = runner.map(
            elpd.len(),
            elpd.nrows().div_ceil(BLOCK),
            || (),
            |serial, (), number| block_from(serial.level, elpd, number * BLOCK, models),
        )?;
        Ok(Self { blocks, n_models: models.len() })
    }

    pub fn n_models(&self) -> usize {
        self.n_models
    }

    /// The sums over units of z and of z z'.
    pub fn derivatives(&self, runner: &Runner, weights: &[f64]) -> Result<Derivatives> {
        let n_models = self.n_models;
        let parts =
            self.map_parts(runner, |serial, part| part_derivatives(serial, part, weights))?;
        let gradient = |model: usize| parts.iter().map(|part| part.gradient[model]).sum();
        let curvature = |a: usize, b: usize| {
            let in_lower_triangle = (a.max(b), a.min(b));
            parts.iter().map(|part| part.curvature[in_lower_triangle]).sum()
        };
        Ok(Derivatives {
            gradient: (0..n_models).map(gradient).collect(),
            curvature: Mat::from_fn(n_models, n_models, curvature),
        })
    }

    /// How far to go towards `target`: far enough to gain, and never so far that a unit's density
    /// collapses, since Newton's method is slow to recover from that.
    pub fn step_length(&self, runner: &Runner, weights: &[f64], target: &[f64]) -> Result<f64> {
        let level = runner.level;
        let parts = self.map_parts(runner, |_, part| Ok(changes(level, part, weights, target)))?;
        let changes = parts.concat();
        drop(parts);
        let (mut lowest, mut highest) = (0.0, 0.0);
        for &change in &changes {
            lowest = change.min(lowest);
            highest = change.max(highest);
        }
        if highest - lowest < QUADRATIC_SPAN {
            return Ok(1.0);
        }
        let slope: f64 = changes.iter().sum();
        let gain_at = |step: f64| dispatch!(level, simd => gain(simd, &changes, step));
        let mut step = if lowest < -MAX_LOSS { -MAX_LOSS / lowest } else { 1.0 };
        while step > MIN_STEP && gain_at(step) < SUFFICIENT_GAIN * step * slope {
            step /= 2.0;
        }
        Ok(step)
    }

    fn map_parts<T: Send>(
        &self,
        runner: &Runner,
        work: impl Fn(&Runner, &[Vec<f64>]) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let parts: Vec<_> = self.blocks.chunks(self.blocks.len().div_ceil(PARTS)).collect();
        let cells = self.blocks.len() * self.blocks[0].len();
        runner.map(cells, parts.len(), || (), |serial, (), part| work(serial, parts[part]))
    }
}

/// The block of units that starts at `first`.
fn block_from(
    level: Level,
    elpd: ArrayView2<f64>,
    first: usize,
    models: &[usize],
) -> Result<Vec<f64>> {
    let len = BLOCK.min(elpd.nrows() - first);
    let units = elpd.slice_axis(Axis(0), (first..first + len).into());
    let mut block = filled(0.0, len * models.len())?;
    let mut best = vec![f64::NEG_INFINITY; len];
    for (column, &model) in block.chunks_exact_mut(len).zip(models) {
        ndarray::aview_mut1(column).assign(&units.column(model));
        for (best, &value) in best.iter_mut().zip(&*column) {
            // Unlike `f64::max`, this is one vector instruction.
            *best = if value > *best { value } else { *best };
        }
    }
    if let Some(unit) = best.iter().position(|best| best.is_infinite()) {
        return Err(invalid!(
            "observation {} is -inf under every model, so no weights can predict it",
            first + unit
        ));
    }
    for column in block.chunks_exact_mut(len) {
        add_scaled(column, -1.0, &best);
    }
    dispatch!(level, simd => simd::exp_in_place(simd, &mut block));
    Ok(block)
}

/// The derivatives over some blocks, with only the lower triangle of the curvature.
fn part_derivatives(runner: &Runner, blocks: &[Vec<f64>], weights: &[f64]) -> Result<Derivatives> {
    let (level, n_models) = (runner.level, weights.len());
    let mut gradient = vec![0.0; n_models];
    let mut curvature = Mat::zeros(n_models, n_models);
    let mut z = Vec::new();
    for block in blocks {
        runner.check_interrupt()?;
        dispatch!(level, simd => relative_densities(simd, block, weights, &mut z, &mut gradient));
        let by_model = MatRef::from_row_major_slice(&z, n_models, z.len() / n_models);
        linalg::add_gram(curvature.as_mut(), 1.0, by_model);
    }
    Ok(Derivatives { gradient, curvature })
}

/// The relative change in each unit's density, from `weights` to `target`.
fn changes(level: Level, blocks: &[Vec<f64>], weights: &[f64], target: &[f64]) -> Vec<f64> {
    let mut changes = Vec::new();
    for block in blocks {
        let before = dispatch!(level, simd => mixture(simd, block, weights));
        let after = dispatch!(level, simd => mixture(simd, block, target));
        changes.extend(before.iter().zip(after).map(|(before, after)| after / before - 1.0));
    }
    changes
}

/// The density of each of a block's units under the mixture.
#[simd]
fn mixture<S: Simd>(_: S, block: &[f64], weights: &[f64]) -> Vec<f64> {
    let mut mixed = vec![0.0; block.len() / weights.len()];
    for (column, &weight) in block.chunks_exact(mixed.len()).zip(weights) {
        if weight > 0.0 {
            add_scaled(&mut mixed, weight, column);
        }
    }
    mixed
}

/// Sets `z` to a block's z_ik, and adds each model's sum of them to `gradient`.
#[simd]
fn relative_densities<S: Simd>(
    simd: S,
    block: &[f64],
    weights: &[f64],
    z: &mut Vec<f64>,
    gradient: &mut [f64],
) {
    let mut inverse = mixture(simd, block, weights);
    for mixed in &mut inverse {
        *mixed = mixed.recip();
    }
    z.resize(block.len(), 0.0);
    let models = block.chunks_exact(inverse.len()).zip(z.chunks_exact_mut(inverse.len()));
    for ((column, z), slope) in models.zip(gradient) {
        for ((z, density), inverse) in z.iter_mut().zip(column).zip(&inverse) {
            *z = density * inverse - 1.0;
        }
        *slope += simd::sum(simd, z);
    }
}

/// The rise in the score from taking this share of the changes.
#[simd]
fn gain<S: Simd>(simd: S, changes: &[f64], step: f64) -> f64 {
    let mut total = splat(simd, 0.0);
    simd::for_each(
        simd,
        changes,
        0.0,
        #[inline(always)]
        |change| total += ln_1p(change * step),
    );
    total.reduce_sum()
}
