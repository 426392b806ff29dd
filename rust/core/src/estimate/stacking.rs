//! Stacking of predictive densities (Yao, Vehtari, Simpson and Gelman, 2018).
//!
//! The weights maximise sum_i log sum_k w_k p_ik over the simplex. With z_ik = p_ik / (p_i . w) - 1,
//! concavity bounds the distance from the best score by max_k sum_i z_ik, which certifies the answer.
//! Each step is a Newton step under the constraints, found by an active-set method.

use std::collections::HashMap;

use faer::{Mat, MatRef};
use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use ndarray::{ArrayView2, Axis};

use crate::math::linalg;
use crate::math::simd::math::ln_1p;
use crate::math::simd::{self, add_scaled, splat};
use crate::runtime::error::non_finite_name;
use crate::runtime::memory::{filled, require_room};
use crate::{Result, Runner, invalid};

pub const MAX_MODELS: usize = 2000;
/// Units per block: one block's densities stay in cache.
const BLOCK: usize = 512;
/// Sums over blocks are taken in this many fixed parts, so that threads do not change them.
const PARTS: usize = 16;
const MAX_STEPS: usize = 500;
/// A gap of this much per unit is rounding error.
const CONVERGED: f64 = 1e-14;
/// The largest gap per unit that is still returned as an answer.
const CERTIFIED: f64 = 1e-9;

pub struct Stacked {
    pub weights: Vec<f64>,
    /// No other weights score higher by more than this, in nats.
    pub gap: f64,
}

/// Refuses values that no comparison of units x models can use. A density of zero is allowed.
pub fn check_pointwise(elpd: ArrayView2<f64>) -> Result<()> {
    if elpd.is_empty() || elpd.ncols() > MAX_MODELS {
        return Err(invalid!(
            "need units x models, with 1 to {MAX_MODELS} models; got shape {:?}",
            elpd.shape()
        ));
    }
    if elpd.fold(true, |usable, &value| usable & (value < f64::INFINITY)) {
        return Ok(());
    }
    let bad = elpd.indexed_iter().find(|(_, value)| value.is_nan() || **value == f64::INFINITY);
    bad.map_or(Ok(()), |((unit, model), &value)| {
        Err(invalid!(
            "{} at observation {unit} of model {model}: an elpd must be finite or -inf",
            non_finite_name(value)
        ))
    })
}

/// `elpd` is units x models. Identical models share their weight equally.
pub fn stack(runner: &Runner, elpd: ArrayView2<f64>) -> Result<Stacked> {
    check_pointwise(elpd)?;
    let (distinct, copy_of) = distinct_models(elpd);
    require_room(elpd.nrows() * (distinct.len() + 2) + (PARTS + 3) * distinct.len().pow(2))?;
    let densities = Densities::new(runner, elpd, &distinct)?;
    let n_units = elpd.nrows() as f64;
    let mut weights = vec![1.0 / distinct.len() as f64; distinct.len()];
    let (mut gap, mut settled) = (f64::INFINITY, true);
    for _ in 0..MAX_STEPS {
        let (gradient, curvature) = densities.derivatives(runner, &weights)?;
        let previous =
            std::mem::replace(&mut gap, gradient.iter().fold(0.0, |gap, &slope| slope.max(gap)));
        if settled
            && (gap <= CONVERGED * n_units || (gap >= previous && gap <= CERTIFIED * n_units))
        {
            break;
        }
        let target = newton_target(runner, &gradient, curvature.as_ref())?;
        let step = densities.step_length(runner, &weights, &target)?;
        weights
            .iter_mut()
            .zip(&target)
            .for_each(|(weight, target)| *weight = (1.0 - step) * *weight + step * target);
        settled = step == 1.0;
    }
    if gap > CERTIFIED * n_units {
        return Err(invalid!(
            "stacking stopped up to {gap:.3e} nats short of the optimum; check the elpd values for extremes"
        ));
    }
    let total: f64 = weights.iter().sum();
    let copies = |model: usize| copy_of.iter().filter(|&&other| other == model).count() as f64;
    Ok(Stacked {
        weights: copy_of.iter().map(|&model| weights[model] / total / copies(model)).collect(),
        gap,
    })
}

/// The first model of each set of identical ones, and each model's position among those.
fn distinct_models(elpd: ArrayView2<f64>) -> (Vec<usize>, Vec<usize>) {
    let (mut distinct, mut by_sample) = (Vec::new(), HashMap::<Vec<u64>, Vec<usize>>::new());
    let position = |model: usize| {
        let column = elpd.column(model);
        let sample =
            column.iter().step_by(column.len().div_ceil(16)).map(|value| (value + 0.0).to_bits());
        let alike = by_sample.entry(sample.collect()).or_default();
        alike.iter().copied().find(|&other| elpd.column(distinct[other]) == column).unwrap_or_else(
            || {
                alike.push(distinct.len());
                distinct.push(model);
                distinct.len() - 1
            },
        )
    };
    let copy_of = (0..elpd.ncols()).map(position).collect();
    (distinct, copy_of)
}

/// Densities relative to each unit's best model, in blocks of units that hold one model after another.
struct Densities {
    blocks: Vec<Vec<f64>>,
    n_models: usize,
}

impl Densities {
    fn new(runner: &Runner, elpd: ArrayView2<f64>, models: &[usize]) -> Result<Self> {
        let (level, n_units) = (runner.level, elpd.nrows());
        let blocks = runner.map(
            elpd.len(),
            n_units.div_ceil(BLOCK),
            || (),
            |_, (), number| {
                let units = elpd.slice_axis(
                    Axis(0),
                    (number * BLOCK..n_units.min((number + 1) * BLOCK)).into(),
                );
                let mut block = filled(0.0, units.nrows() * models.len())?;
                let mut best = vec![f64::NEG_INFINITY; units.nrows()];
                for (column, &model) in block.chunks_exact_mut(best.len()).zip(models) {
                    ndarray::aview_mut1(column).assign(&units.column(model));
                    best.iter_mut().zip(column).for_each(|(best, value)| {
                        *best = if *value > *best { *value } else { *best }
                    });
                }
                if let Some(unit) = best.iter().position(|best| best.is_infinite()) {
                    return Err(invalid!(
                        "observation {} is -inf under every model, so no weights can predict it",
                        number * BLOCK + unit
                    ));
                }
                block
                    .chunks_exact_mut(best.len())
                    .for_each(|column| add_scaled(column, -1.0, &best));
                dispatch!(level, simd => simd::exp_in_place(simd, &mut block));
                Ok(block)
            },
        )?;
        Ok(Self { blocks, n_models: models.len() })
    }

    fn map_parts<T: Send>(
        &self,
        runner: &Runner,
        work: impl Fn(&Runner, &[Vec<f64>]) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let parts: Vec<_> = self.blocks.chunks(self.blocks.len().div_ceil(PARTS)).collect();
        runner.map(
            self.blocks.len() * self.blocks[0].len(),
            parts.len(),
            || (),
            |serial, (), part| work(serial, parts[part]),
        )
    }

    /// The sums over units of z and of z z'.
    fn derivatives(&self, runner: &Runner, weights: &[f64]) -> Result<(Vec<f64>, Mat<f64>)> {
        let (level, n_models) = (runner.level, self.n_models);
        let parts = self.map_parts(runner, |serial, blocks| {
            let (mut gradient, mut curvature, mut z) = (vec![0.0; n_models], Mat::zeros(n_models, n_models), Vec::new());
            for block in blocks {
serial.check_interrupt()?;
                dispatch!(level, simd => relative_densities(simd, block, weights, &mut z, &mut gradient));
                linalg::add_gram(curvature.as_mut(), 1.0, MatRef::from_row_major_slice(&z, n_models, z.len() / n_models));
            }
            Ok((gradient, curvature))
        })?;
        let gradient =
            (0..n_models).map(|model| parts.iter().map(|part| part.0[model]).sum()).collect();
        let curvature = Mat::from_fn(n_models, n_models, |a, b| {
            parts.iter().map(|part| part.1[(a.max(b), a.min(b))]).sum()
        });
        Ok((gradient, curvature))
    }

    /// How far to go towards `target`: far enough to gain, and never so far that a unit's density
    /// collapses, since Newton's method is slow to recover from that.
    fn step_length(&self, runner: &Runner, weights: &[f64], target: &[f64]) -> Result<f64> {
        let level = runner.level;
        let changes = self.map_parts(runner, |_, blocks| {
            let mut changes = Vec::new();
            for block in blocks {
                let (now, then) = dispatch!(level, simd => (mixture(simd, block, weights), mixture(simd, block, target)));
                changes.extend(now.iter().zip(then).map(|(now, then)| then / now - 1.0));
            }
            Ok(changes) })?.concat();
        let (lowest, highest) = changes
            .iter()
            .fold((0.0, 0.0), |(low, high), &change| (change.min(low), change.max(high)));
        if highest - lowest < 0.3 {
            return Ok(1.0);
        }
        let slope: f64 = changes.iter().sum();
        let mut step = if lowest < -0.9 { -0.9 / lowest } else { 1.0 };
        while step > 1e-9
            && dispatch!(level, simd => gain(simd, &changes, step)) < 0.1 * step * slope
        {
            step /= 2.0;
        }
        Ok(step)
    }
}

#[simd]
fn mixture<S: Simd>(_: S, block: &[f64], weights: &[f64]) -> Vec<f64> {
    let mut mixed = vec![0.0; block.len() / weights.len()];
    for (column, &weight) in
        block.chunks_exact(mixed.len()).zip(weights).filter(|(_, weight)| **weight > 0.0)
    {
        add_scaled(&mut mixed, weight, column);
    }
    mixed
}

#[simd]
fn relative_densities<S: Simd>(
    simd: S,
    block: &[f64],
    weights: &[f64],
    z: &mut Vec<f64>,
    gradient: &mut [f64],
) {
    let mut inverse = mixture(simd, block, weights);
    inverse.iter_mut().for_each(|mixed| *mixed = mixed.recip());
    z.resize(block.len(), 0.0);
    for ((column, z), slope) in
        block.chunks_exact(inverse.len()).zip(z.chunks_exact_mut(inverse.len())).zip(gradient)
    {
        z.iter_mut()
            .zip(column)
            .zip(&inverse)
            .for_each(|((z, density), inverse)| *z = density * inverse - 1.0);
        *slope += simd::sum(simd, z);
    }
}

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

/// Maximises g'v - v'Hv / 2 over the simplex. Models join one at a time, which keeps the equations
/// solvable when some are mixtures of others.
fn newton_target(runner: &Runner, gradient: &[f64], curvature: MatRef<f64>) -> Result<Vec<f64>> {
    let models = 0..gradient.len();
    let best_by = |score: &dyn Fn(usize) -> f64| {
        models.clone().max_by(|&a, &b| score(a).total_cmp(&score(b))).unwrap_or(0)
    };
    let mut support = vec![best_by(&|model| gradient[model] - 0.5 * curvature[(model, model)])];
    let mut target = vec![0.0; gradient.len()];
    target[support[0]] = 1.0;
    let slopes = |support: &[usize], target: &[f64]| -> Vec<f64> {
        models
            .clone()
            .map(|a| {
                gradient[a] - support.iter().map(|&b| curvature[(a, b)] * target[b]).sum::<f64>()
            })
            .collect()
    };
    for _ in 0..3 * gradient.len() + 10 {
        runner.check_interrupt()?;
        let slope = slopes(&support, &target);
        let joining =
            best_by(&|model| if target[model] > 0.0 { f64::NEG_INFINITY } else { slope[model] });
        if support.iter().any(|&model| slope[model] >= slope[joining]) {
            break;
        }
        support.push(joining);
        while support.len() > 1 {
            let Some(change) = newton_on_face(&support, &slopes(&support, &target), curvature)
            else {
                return Ok(target);
            };
            let room = |index: usize| {
                if change[index] < 0.0 {
                    target[support[index]] / -change[index]
                } else {
                    f64::INFINITY
                }
            };
            let blocking =
                (0..support.len()).min_by(|&a, &b| room(a).total_cmp(&room(b))).unwrap_or(0);
            let step = room(blocking).min(1.0);
            support.iter().zip(&change).for_each(|(&model, change)| {
                target[model] = (target[model] + step * change).max(0.0)
            });
            if step == 1.0 {
                break;
            }
            target[support.remove(blocking)] = 0.0;
        }
        if target[joining] == 0.0 {
            break;
        }
    }
    Ok(target)
}

/// The Newton step that moves weight between the first model of `support` and the others.
fn newton_on_face(support: &[usize], slope: &[f64], curvature: MatRef<f64>) -> Option<Vec<f64>> {
    let (pivot, others) = (support[0], &support[1..]);
    let mut reduced = Mat::from_fn(others.len(), others.len(), |row, column| {
        let (a, b) = (others[row], others[column]);
        let ridge =
            if a == b { 1e-14 * (curvature[(a, a)] + curvature[(pivot, pivot)]) } else { 0.0 };
        curvature[(a, b)] - curvature[(a, pivot)] - curvature[(pivot, b)]
            + curvature[(pivot, pivot)]
            + ridge
    });
    linalg::cholesky(reduced.as_mut())?;
    let mut change: Vec<f64> = others.iter().map(|&model| slope[model] - slope[pivot]).collect();
    linalg::solve_factored(reduced.as_ref(), &mut change);
    change.insert(0, -change.iter().sum::<f64>());
    Some(change)
}
