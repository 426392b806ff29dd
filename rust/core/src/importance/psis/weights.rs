//! Normalised log weights for every draw, for callers that need more than the fused summaries.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::{Kernel, Moments, Smoothed, Status, Tail, TailRule, ZERO_WEIGHT, moments, smooth};
use crate::draws::columns::{Columns, for_each_column};
use crate::math::simd::{self, LANES, load, splat, starts, store};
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
        source,
        0..n_columns,
        &mut outputs,
        Kernel::default,
        |kernel, index, column, (weights, diagnostics)| {
            let unit = first + index;
            *diagnostics = dispatch!(level, simd => {
                smooth_ratios(simd, kernel, column, input, unit, rule, weights)
            })?;
            Ok(())
        },
    )?;
    Ok(outputs.into_iter().map(|(_, diagnostics)| diagnostics).collect())
}

/// Writes one column's normalised log weights. Log ratios in `column` are negated in place.
#[simd]
fn smooth_ratios<S: Simd>(
    simd: S,
    kernel: &mut Kernel,
    column: &mut [f64],
    input: Input,
    unit: usize,
    rule: &TailRule,
    log_weights: &mut [f64],
) -> Result<Diagnostics> {
    if input == Input::LogRatios {
        simd::map_in_place(
            simd,
            column,
            #[inline(always)]
            |ratio| ratio.simd_eq(f64::NEG_INFINITY).select(splat(simd, ZERO_WEIGHT), -ratio),
        );
    }
    let Some(found) = leave_out_weights(simd, kernel, rule, unit, column, log_weights) else {
        return Err(non_finite_error(column, input, unit));
    };
    if found.lowest == ZERO_WEIGHT {
        return Err(invalid!(
            "column {unit} has no finite log ratio, so its weights cannot be normalised"
        ));
    }
    Ok(found)
}

/// Writes the normalised log weights that leave out the unit whose log-likelihood is `column`, and
/// turns that into minus the log ratios. `None` if a value is not finite.
#[simd]
pub fn leave_out_weights<S: Simd>(
    simd: S,
    kernel: &mut Kernel,
    rule: &TailRule,
    unit: usize,
    column: &mut [f64],
    log_weights: &mut [f64],
) -> Option<Diagnostics> {
    let mut moments = moments(simd, column)?;
    if let Some(weights) = &rule.draw_weights {
        weights.apply(simd, column);
        moments = super::moments(simd, column)?;
    }
    let tail = rule.tail(simd, kernel, unit, column, &moments);
    let smoothed = smooth(simd, kernel, column, &moments, tail);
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
    let log_total = smoothed.log_total_weight;
    let n_noted = write_raw_weights(simd, kernel, column, moments.min, log_total, log_weights);
    if smoothed.status == Status::Ok {
        write_tail_weights(kernel, n_noted, column, log_total, log_weights);
    }
}

/// The draws of one vector that may be in the tail: the vector's start above a mask of its lanes.
#[derive(Clone, Copy, Default)]
pub(super) struct TailDraws(usize);

impl TailDraws {
    #[inline(always)]
    fn new(start: usize, lanes: usize) -> Self {
        Self((start << LANES) | lanes)
    }

    /// Removes and returns the latest draw.
    #[inline(always)]
    fn pop(&mut self) -> Option<usize> {
        let lane = (self.0 as u8).checked_ilog2()?;
        self.0 ^= 1 << lane;
        Some((self.0 >> LANES) + lane as usize)
    }
}

/// Writes every draw's weight as if none were smoothed. The vectors with a draw at or below the
/// cutoff are noted in `kernel.tail_draws`, and their number is returned.
#[inline(always)]
fn write_raw_weights<S: Simd>(
    simd: S,
    kernel: &mut Kernel,
    column: &[f64],
    min: f64,
    log_total: f64,
    log_weights: &mut [f64],
) -> usize {
    let Kernel { cutoff, ref mut tail_draws, .. } = *kernel;
    tail_draws.resize(column.len().div_ceil(LANES) + 1, TailDraws::default());
    let mut n_noted = 0;
    for start in starts(column.len()) {
        let x = load(simd, column, start, f64::NAN);
        let raw = (splat(simd, min) - x) - log_total;
        let log_weight = x.simd_eq(ZERO_WEIGHT).select(splat(simd, f64::NEG_INFINITY), raw);
        store(log_weight, log_weights, start);
        // Which vectors hold a tail draw is unpredictable, so note them without branching.
        let in_tail = x.simd_le(cutoff).to_bitmask() as usize;
        tail_draws[n_noted] = TailDraws::new(start, in_tail);
        n_noted += usize::from(in_tail != 0);
    }
    n_noted
}

/// Gives each draw in the tail the smoothed weight of its rank.
#[inline(always)]
fn write_tail_weights(
    kernel: &mut Kernel,
    n_noted: usize,
    column: &[f64],
    log_total: f64,
    log_weights: &mut [f64],
) {
    let Kernel { tail, tail_len, log_weights: by_rank, tail_draws, ties_seen, ranked, .. } = kernel;
    let tail = &tail[..*tail_len];
    // Among equal ratios the later draw ranks higher, so walk backwards.
    ranked.clear();
    for mut draws in tail_draws[..n_noted].iter().rev().copied() {
        while let Some(draw) = draws.pop() {
            ranked.push((draw, 0));
        }
    }
    for some in ranked.chunks_mut(LANES) {
        let values = std::array::from_fn(|at| column[some[at.min(some.len() - 1)].0]);
        for ((_, first_equal), n_below) in some.iter_mut().zip(count_below(tail, values)) {
            *first_equal = n_below;
        }
    }
    ties_seen.clear();
    ties_seen.resize(tail.len() + 1, 0);
    for &(draw, first_equal) in ranked.iter() {
        let rank = first_equal + ties_seen[first_equal];
        ties_seen[first_equal] += 1;
        if rank < tail.len() {
            log_weights[draw] = by_rank[rank] - log_total;
        }
    }
}

/// For each value, how many of the `sorted` ones are smaller. The searches step together, since
/// each step of one alone would wait for its last.
#[inline(always)]
fn count_below(sorted: &[f64], values: [f64; LANES]) -> [usize; LANES] {
    let (mut counts, mut len) = ([0; LANES], sorted.len() + 1);
    while len > 1 {
        let half = len / 2;
        for (count, &value) in counts.iter_mut().zip(&values) {
            *count += std::hint::select_unpredictable(sorted[*count + half - 1] < value, half, 0);
        }
        len -= half;
    }
    counts
}
