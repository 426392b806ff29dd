//! Summaries of a quantity x under each unit's leave-out posterior, from PSIS weights w.
//!
//! One column's weights exist at a time. The variance is sum w (x - mean)^2 / (1 - sum w^2), quantiles
//! interpolate the cumulative weights, and the CRPS is the integral of (F(t) - [y <= t])^2.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use fearless_simd_macros::simd;
use rand::RngExt;

use crate::draws::columns::{Columns, Tile, for_each_column_of};
use crate::importance::psis::{self, Kernel, Moments, TailRule};
use crate::math::simd::math::exp;
use crate::math::simd::sort::{Sorter, stable_order};
use crate::math::simd::{self, load, splat, starts};
use crate::runtime::error::require_finite;
use crate::runtime::random;
use crate::{Result, Runner, invalid};

/// What to compute for each column of x.
#[derive(Clone, Copy)]
pub enum Summary<'a> {
    Mean,
    Variance,
    Quantiles(&'a [f64]),
    /// P(x < y) + U P(x = y), with U uniform and keyed by the seed and the column's number.
    Pit {
        y: &'a [f64],
        seed: u64,
    },
    /// The mean, then the CRPS.
    MeanAndCrps {
        y: &'a [f64],
    },
}

impl Summary<'_> {
    /// The number of values per column, not counting k.
    pub fn n_values(&self) -> usize {
        match self {
            Self::Mean | Self::Variance | Self::Pit { .. } => 1,
            Self::Quantiles(probabilities) => probabilities.len(),
            Self::MeanAndCrps { .. } => 2,
        }
    }
}

/// Chosen columns of an array that holds one column after another, such as each observation's group.
pub struct Chosen<'a> {
    pub values: &'a [f64],
    pub n_draws: usize,
    pub columns: &'a [usize],
}

impl Columns for Chosen<'_> {
    fn n_draws(&self) -> usize {
        self.n_draws
    }

    fn n_columns(&self) -> usize {
        self.columns.len()
    }

    fn fill(&self, _: Level, columns: Range<usize>, tile: &mut Tile) {
        for (slot, column) in self.columns[columns].iter().enumerate() {
            tile.column(slot)
                .copy_from_slice(&self.values[column * self.n_draws..][..self.n_draws]);
        }
    }
}

#[derive(Default)]
struct Scratch {
    kernel: Kernel,
    sorter: Sorter,
    weights: Vec<f64>,
    cumulative: Vec<f64>,
}

/// For each column, the summary's values and then its Pareto k. `rule` and `y` count this block's
/// columns from 0; errors and random numbers count them from `first`.
pub fn summarise(
    runner: &Runner,
    x: &dyn Columns,
    log_lik: &dyn Columns,
    first: usize,
    rule: &TailRule,
    summary: Summary,
) -> Result<Vec<f64>> {
    let (level, n_columns) = (runner.level, x.n_columns());
    let y_len = match summary {
        Summary::Pit { y, .. } | Summary::MeanAndCrps { y } => y.len(),
        _ => n_columns,
    };
    if (x.n_draws(), n_columns, n_columns) != (log_lik.n_draws(), log_lik.n_columns(), y_len) {
        return Err(invalid!("x, y and log_lik must have the same draws and observations"));
    }
    rule.check(x.n_draws(), n_columns)?;
    let width = summary.n_values() + 1;
    let mut results = crate::runtime::memory::filled(0.0, n_columns.saturating_mul(width))?;
    let mut outputs: Vec<_> = results.chunks_mut(width).collect();
    for_each_column_of(
        runner,
        [x, log_lik],
        0..n_columns,
        &mut outputs,
        Scratch::default,
        |scratch, index, [x, log_lik], output| {
            if dispatch!(level, simd => summarise_column(simd, scratch, [x, log_lik], [index, first + index], rule, summary, output)).is_none() {
            require_finite("log_lik", log_lik, first + index)?;
            require_finite("x", x, first + index)?;
        }
            Ok(())
        },
    )?;
    Ok(results)
}

/// `None` if a value is not finite.
#[simd]
fn summarise_column<S: Simd>(
    simd: S,
    scratch: &mut Scratch,
    columns: [&mut [f64]; 2],
    numbers: [usize; 2],
    rule: &TailRule,
    summary: Summary,
    output: &mut [f64],
) -> Option<()> {
    let ([x, log_lik], [index, observation]) = (columns, numbers);
    let Scratch { kernel, sorter, weights, cumulative } = scratch;
    let (of_x, of_log_lik) = (psis::moments(simd, x)?, psis::moments(simd, log_lik)?);
    let tail = rule.tail(simd, kernel, index, log_lik, &of_log_lik);
    let smoothed = psis::smooth(simd, kernel, log_lik, &of_log_lik, tail);
    weights.resize(x.len(), 0.0);
    psis::to_log_weights(simd, kernel, log_lik, &of_log_lik, &smoothed, weights);
    if !matches!(summary, Summary::Mean | Summary::Variance) {
        simd::exp_in_place(simd, weights);
    }
    let mut k = smoothed.pareto_k;
    match summary {
        Summary::Mean | Summary::Variance => {
            let (mean, variance) = mean_and_variance(simd, x, weights);
            let squared = matches!(summary, Summary::Variance);
            output[0] = if squared { variance } else { mean };
            // With equal weights the estimate is a plain average, which has no importance sampling to fail.
            if k.is_finite() {
                k = k.max(function_k(
                    simd,
                    kernel,
                    x,
                    &of_x,
                    squared,
                    log_lik,
                    of_log_lik.min,
                    tail.len,
                ));
            }
        }
        Summary::Quantiles(probabilities) => {
            let order = stable_order(simd, sorter, x);
            accumulate(weights, order, cumulative);
            for (quantile, &probability) in output.iter_mut().zip(probabilities) {
                *quantile = quantile_at(x, order, cumulative, probability, k.is_nan());
            }
        }
        Summary::Pit { y, seed } => {
            let (below, equal) = mass_below_and_at(simd, x, weights, y[index]);
            let share =
                if equal > 0.0 { random::stream(seed, observation as u64).random() } else { 0.0 };
            output[0] = (below + share * equal).min(1.0);
        }
        Summary::MeanAndCrps { y } => {
            let order = stable_order(simd, sorter, x);
            let (mut mass, mut mean, mut crps) = (0.0, 0.0, 0.0);
            for &draw in order {
                let (weight, gap) = (weights[draw], x[draw] - y[index]);
                crps += 2.0 * weight * gap * (f64::from(gap > 0.0) - mass - 0.5 * weight);
                mean += weight * gap;
                mass += weight;
            }
            (output[0], output[1]) = (y[index] + mean, crps.max(0.0));
        }
    }
    output[summary.n_values()] = k;
    Some(())
}

/// Centred on the heaviest draw, with the other weights relative to the second heaviest. Neither an
/// offset in x nor a weight of nearly 1 then costs digits. Overwrites the log weights.
#[inline(always)]
fn mean_and_variance<S: Simd>(simd: S, x: &[f64], log_weights: &mut [f64]) -> (f64, f64) {
    let heaviest = simd::max(simd, log_weights);
    let top = log_weights.iter().position(|&log_weight| log_weight == heaviest).unwrap_or(0);
    log_weights[top] = f64::NEG_INFINITY;
    let second = simd::max(simd, log_weights).max(f64::MIN);
    let [mut mass, mut squared_mass, mut first_moment, mut second_moment] = [splat(simd, 0.0); 4];
    for start in starts(x.len()) {
        let weight = exp(load(simd, log_weights, start, f64::NEG_INFINITY) - second);
        let deviation = load(simd, x, start, x[top]) - x[top];
        mass += weight;
        squared_mass = weight.mul_add(weight, squared_mass);
        first_moment = weight.mul_add(deviation, first_moment);
        second_moment = (weight * deviation).mul_add(deviation, second_moment);
    }
    let (scale, mass, first_moment) = (second.exp(), mass.reduce_sum(), first_moment.reduce_sum());
    let spread = (second_moment.reduce_sum() - scale * first_moment * first_moment).max(0.0);
    (
        x[top] + scale * first_moment,
        spread / (mass * (2.0 - scale * mass) - scale * squared_mass.reduce_sum()),
    )
}

/// The k of h(x) times the raw ratios. NaN if h takes at most two values. Overwrites `x`.
#[inline(always)]
#[expect(clippy::too_many_arguments)]
fn function_k<S: Simd>(
    simd: S,
    kernel: &mut Kernel,
    x: &mut [f64],
    of_x: &Moments,
    squared: bool,
    log_lik: &[f64],
    min: f64,
    tail_len: usize,
) -> f64 {
    // Scaling leaves k as it is, and keeps the squares in range.
    let scale = of_x.max.max(-of_x.min).max(f64::MIN_POSITIVE).recip();
    let h = |value: f64| if squared { (value * scale).powi(2) } else { value * scale };
    let other = x.iter().map(|&value| h(value)).find(|&value| value != h(x[0]));
    if x.iter().all(|&value| h(value) == h(x[0]) || Some(h(value)) == other) {
        return f64::NAN;
    }
    for start in starts(x.len()) {
        let value = load(simd, x, start, 0.0) * scale;
        let ratio = exp(splat(simd, min) - load(simd, log_lik, start, min));
        simd::store(if squared { value * value } else { value } * ratio, x, start);
    }
    psis::both_tails_k(simd, kernel, x, tail_len)
}

fn accumulate(weights: &[f64], order: &[usize], cumulative: &mut Vec<f64>) {
    let mut mass = 0.0;
    cumulative.clear();
    cumulative.extend(order.iter().map(|&draw| {
        mass += weights[draw];
        mass
    }));
}

/// With `equal_weights` this is the usual sample quantile, as in R's loo.
fn quantile_at(
    x: &[f64],
    order: &[usize],
    cumulative: &[f64],
    probability: f64,
    equal_weights: bool,
) -> f64 {
    let last = order.len() - 1;
    let (above, share) = if equal_weights {
        let position = probability * last as f64;
        let above = (position as usize + 1).min(last);
        (above, position - (above - 1) as f64)
    } else {
        let wanted = probability * cumulative[last];
        let above = cumulative.partition_point(|&mass| mass < wanted).min(last);
        if above == 0 {
            return x[order[0]];
        }
        (above, (wanted - cumulative[above - 1]) / (cumulative[above] - cumulative[above - 1]))
    };
    x[order[above - 1]] + share * (x[order[above]] - x[order[above - 1]])
}

#[inline(always)]
fn mass_below_and_at<S: Simd>(simd: S, x: &[f64], weights: &[f64], y: f64) -> (f64, f64) {
    let [zero, mut below, mut equal] = [splat(simd, 0.0); 3];
    for start in starts(x.len()) {
        let (value, weight) = (load(simd, x, start, 0.0), load(simd, weights, start, 0.0));
        below += value.simd_lt(y).select(weight, zero);
        equal += value.simd_eq(y).select(weight, zero);
    }
    (below.reduce_sum(), equal.reduce_sum())
}
