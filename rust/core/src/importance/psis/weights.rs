//! Normalised log weights for every draw, for callers that need more than the fused summaries.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::{Kernel, Moments, Smoothed, Status, Tail, TailRule, ZERO_WEIGHT, moments, smooth};
use crate::draws::columns::{Column, Columns, for_each_column};
use crate::math::simd::order::stable_order;
use crate::math::simd::select::indices_at_most;
use crate::math::simd::{self, load, splat, starts, store};
use crate::runtime::error::{non_finite_name, require_finite};
use crate::{Error, Result, Runner, invalid};

/// What the columns hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Input {
    /// Log importance ratios; -inf is a zero weight.
    LogRatios,
    /// Log-likelihoods, whose negatives are the leave-one-out log ratios.
    LogLik,
}

/// How far one column's weights can be trusted.
#[derive(Clone, Copy, Debug, Default)]
pub struct Diagnostics {
    /// See [`Smoothed::pareto_k`].
    pub pareto_k: f64,
    /// See [`Smoothed::n_eff`].
    pub n_eff: f64,
    /// The number of draws that the rule gave the tail.
    pub tail_len: usize,
    /// Whether the tail was fitted.
    pub status: Status,
    /// The log of the sum of the smoothed ratios, which normalising divided out.
    pub log_sum: f64,
    /// Whether the chains disagree or have barely moved.
    pub unmixed: bool,
    /// Minus the largest raw log ratio.
    pub(crate) lowest: f64,
}

/// Smooths every column of `source` into `output`, which holds one column after another. Columns
/// are numbered from `first` in `rule` and in errors.
pub fn log_weights(
    runner: &Runner,
    source: &dyn Columns,
    input: Input,
    first: usize,
    rule: &TailRule,
    output: &mut [f64],
) -> Result<Vec<Diagnostics>> {
    let (level, n_columns) = (runner.level, source.n_columns());
    if source.n_draws() < 2 || output.len() != source.n_draws() * n_columns {
        return Err(invalid!("need at least 2 draws, and room for one weight per draw and column"));
    }
    let mut outputs: Vec<_> = output
        .chunks_mut(source.n_draws())
        .map(|weights| (weights, Diagnostics::default()))
        .collect();
    for_each_column(
        runner,
        [source],
        0..n_columns,
        &mut outputs,
        <(Weigher, Vec<f64>)>::default,
        |(weigher, negated), index, [mut column], (weights, diagnostics)| {
            if input == Input::LogRatios {
                dispatch!(level, simd => negate(simd, column.values, negated));
                column.values = negated;
            }
            let (unit, values) = (first + index, column.values);
            let found = dispatch!(level, simd => weigher.weigh(simd, rule, unit, column, weights));
            *diagnostics = found.ok_or_else(|| non_finite_error(values, input, unit))?;
            if diagnostics.lowest == ZERO_WEIGHT {
                return Err(invalid!(
                    "column {unit} has no finite log ratio, so its weights cannot be normalised"
                ));
            }
            Ok(())
        },
    )?;
    Ok(outputs.into_iter().map(|(_, diagnostics)| diagnostics).collect())
}

/// Turns log ratios into the log-likelihoods that would give them.
#[simd]
fn negate<S: Simd>(simd: S, log_ratios: &[f64], negated: &mut Vec<f64>) {
    simd::map_into(
        simd,
        log_ratios,
        negated,
        #[inline(always)]
        |ratio| ratio.simd_eq(f64::NEG_INFINITY).select(splat(simd, ZERO_WEIGHT), -ratio),
    );
}

/// One thread's buffers for the weights of one column after another.
#[derive(Default)]
pub struct Weigher {
    pub kernel: Kernel,
    /// Minus the last column's log ratios, where the draws have weights of their own.
    weighted: Vec<f64>,
}

impl Weigher {
    /// Writes the normalised log weights that leave out the unit with this log-likelihood. `None`
    /// if a value is not finite.
    #[inline(always)]
    pub fn weigh<S: Simd>(
        &mut self,
        simd: S,
        rule: &TailRule,
        unit: usize,
        log_lik: Column,
        log_weights: &mut [f64],
    ) -> Option<Diagnostics> {
        let Self { kernel, weighted } = self;
        let (mut column, mut moments) = (log_lik.values, moments(simd, log_lik.values)?);
        if let Some(weights) = &rule.draw_weights {
            weights.negated_ratios(simd, column, weighted);
            (column, moments) = (&weighted[..], super::moments(simd, weighted)?);
        }
        let tail = rule.tail(simd, kernel, unit, column, &moments);
        let smoothed =
            kernel.reading(log_lik.ahead, |kernel| smooth(simd, kernel, column, &moments, tail));
        to_log_weights(simd, kernel, column, &moments, &smoothed, log_weights);
        Some(Diagnostics {
            lowest: moments.min,
            pareto_k: smoothed.pareto_k,
            n_eff: smoothed.n_eff,
            tail_len: tail.len,
            status: smoothed.status,
            log_sum: smoothed.log_total_weight - moments.min,
            unmixed: rule.is_unmixed(simd, column, &moments, Some(tail)),
        })
    }

    /// Minus the raw log ratios of the column that was weighed last, which is `log_lik`.
    pub fn negated_ratios<'a>(&'a self, rule: &TailRule, log_lik: &'a [f64]) -> &'a [f64] {
        if rule.draw_weights.is_some() { &self.weighted } else { log_lik }
    }
}

/// Names the first value that is not finite, in a column that holds negated log ratios.
#[cold]
fn non_finite_error(column: &[f64], input: Input, unit: usize) -> Error {
    if input == Input::LogLik
        && let Err(error) = require_finite("log_lik", column, unit)
    {
        return error;
    }
    let draw = column.iter().position(|value| !value.is_finite()).unwrap_or(0);
    let value = non_finite_name(-column[draw]);
    invalid!(
        "log_ratios has {value} at draw {draw}, column {unit}: a log ratio must be finite, \
         or -inf for a zero weight"
    )
}

/// Smooths a column of independent draws and writes its normalised log weights. `None` if a value
/// is not finite.
#[simd]
pub fn standard_log_weights<S: Simd>(
    simd: S,
    kernel: &mut Kernel,
    column: &[f64],
    log_weights: &mut [f64],
) -> Option<Smoothed> {
    let moments = moments(simd, column)?;
    let smoothed = smooth(simd, kernel, column, &moments, Tail::standard(column.len(), 1.0));
    to_log_weights(simd, kernel, column, &moments, &smoothed, log_weights);
    Some(smoothed)
}

/// The normalised log weights of the column that `kernel` has just smoothed.
#[simd]
pub fn to_log_weights<S: Simd>(
    simd: S,
    kernel: &mut Kernel,
    column: &[f64],
    moments: &Moments,
    smoothed: &Smoothed,
    log_weights: &mut [f64],
) {
    let (min, log_total) = (moments.min, smoothed.log_total_weight);
    for start in starts(column.len()) {
        let x = load(simd, column, start, 0.0);
        let raw = (splat(simd, min) - x) - log_total;
        let log_weight = x.simd_eq(ZERO_WEIGHT).select(splat(simd, f64::NEG_INFINITY), raw);
        store(log_weight, log_weights, start);
    }
    if smoothed.status == Status::Ok {
        write_tail_weights(simd, kernel, column, log_total, log_weights);
    }
}

/// Gives each draw in the tail the smoothed weight of its rank.
#[inline(always)]
fn write_tail_weights<S: Simd>(
    simd: S,
    kernel: &mut Kernel,
    column: &[f64],
    log_total: f64,
    log_weights: &mut [f64],
) {
    let Kernel { selector, sorter, candidates, log_weights: by_rank, tail_len, cutoff, .. } =
        kernel;
    let draws = indices_at_most(simd, selector, column, *cutoff);
    // Among equal ratios the later draw ranks higher, so the draws are sorted from the last.
    candidates.clear();
    candidates.extend(draws.iter().rev().map(|&draw| column[draw as usize]));
    let order = stable_order(simd, sorter, candidates);
    for (from_last, log_weight) in order.iter().zip(&by_rank[..*tail_len]) {
        log_weights[draws[draws.len() - 1 - from_last] as usize] = log_weight - log_total;
    }
}
