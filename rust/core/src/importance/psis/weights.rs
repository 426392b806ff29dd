//! Normalised log weights for every draw, for callers that need more than the fused summaries.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::{Kernel, Moments, Smoothed, Status, Tail, TailRule, ZERO_WEIGHT, moments, smooth};
use crate::draws::columns::{Columns, for_each_column, for_each_column_of};
use crate::math::simd::{self, LANES, load, splat, starts, store};
use crate::runtime::error::{non_finite_name, require_finite};
use crate::{Result, Runner, invalid};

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
    pub pareto_k: f64,
    pub n_eff: f64,
    pub tail_len: usize,
    pub status: Status,
    /// The log of the sum of the smoothed ratios, which normalising divided out.
    pub log_sum: f64,
}

/// Smooths every column of `source` into `output`, which holds one column after another. Columns are
/// numbered from `first` in `rule` and in errors.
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
            *diagnostics = dispatch!(level, simd => smooth_ratios(simd, kernel, column, input, first + index, rule, weights))?;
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
    let Some(moments) = moments(simd, column) else {
        if input == Input::LogLik {
            require_finite("log_lik", column, unit)?;
        }
        let draw = column.iter().position(|value| !value.is_finite()).unwrap_or(0);
        let value = non_finite_name(-column[draw]);
        return Err(invalid!(
            "log_ratios has {value} at draw {draw}, column {unit}: a log ratio must be finite, or -inf for a zero weight"
        ));
    };
    if moments.min == ZERO_WEIGHT {
        return Err(invalid!(
            "column {unit} has no finite log ratio, so its weights cannot be normalised"
        ));
    }
    let tail = rule.tail(simd, kernel, unit, column, &moments);
    let smoothed = smooth(simd, kernel, column, &moments, tail);
    to_log_weights(simd, kernel, column, &moments, &smoothed, log_weights);
    Ok(Diagnostics {
        pareto_k: smoothed.pareto_k,
        n_eff: smoothed.n_eff,
        tail_len: tail.len,
        status: smoothed.status,
        log_sum: smoothed.log_total_weight - moments.min,
    })
}

/// Smooths a column of independent draws and writes its normalised log weights. `None` if a value is
/// not finite.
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
    let Kernel { tail, log_weights: tail_weights, tail_draws, ties_seen, .. } = kernel;
    let (len, cutoff, total) = (kernel.tail_len, kernel.cutoff, smoothed.log_total_weight);
    // Which vectors hold a tail draw is unpredictable, so note their masks without branching.
    tail_draws.resize(column.len().div_ceil(LANES) + 1, 0);
    let mut n_noted = 0;
    for start in starts(column.len()) {
        let x = load(simd, column, start, f64::NAN);
        let raw = (splat(simd, moments.min) - x) - total;
        store(
            x.simd_eq(ZERO_WEIGHT).select(splat(simd, f64::NEG_INFINITY), raw),
            log_weights,
            start,
        );
        let in_tail = x.simd_le(cutoff).to_bitmask() as usize;
        tail_draws[n_noted] = (start << LANES) | in_tail;
        n_noted += usize::from(in_tail != 0);
    }
    if smoothed.status != Status::Ok {
        return;
    }
    // Among equal ratios the later draw ranks higher, so walk backwards.
    let tail = &tail[..len];
    ties_seen.clear();
    ties_seen.resize(len + 1, 0);
    for &noted in tail_draws[..n_noted].iter().rev() {
        let (start, mut lanes) = (noted >> LANES, noted as u8);
        while let Some(lane) = lanes.checked_ilog2() {
            lanes ^= 1 << lane;
            let draw = start + lane as usize;
            let first_equal = tail.partition_point(|&x| x < column[draw]);
            let rank = first_equal + ties_seen[first_equal];
            ties_seen[first_equal] += 1;
            if rank < len {
                log_weights[draw] = tail_weights[rank] - total;
            }
        }
    }
}

/// For each column, the elpd under the given normalised log weights, and the lppd.
pub fn elpd_from_weights(
    runner: &Runner,
    log_lik: &dyn Columns,
    log_weights: &dyn Columns,
) -> Result<Vec<[f64; 2]>> {
    let (level, n_draws, n_columns) = (runner.level, log_lik.n_draws(), log_lik.n_columns());
    if (n_draws, n_columns) != (log_weights.n_draws(), log_weights.n_columns()) {
        return Err(invalid!("the log weights must have the shape of the log-likelihood"));
    }
    let mut results = crate::runtime::memory::filled([0.0; 2], n_columns)?;
    for_each_column_of(
        runner,
        [log_lik, log_weights],
        0..n_columns,
        &mut results,
        || (),
        |(), index, [log_lik, log_weights], result| {
            dispatch!(level, simd => {
            simd::add_scaled(log_weights, 1.0, log_lik);
            *result = [simd::log_sum_exp(simd, log_weights), simd::log_sum_exp(simd, log_lik) - (n_draws as f64).ln()];
            simd::sum(simd, log_weights).is_nan()
        })
        .then(|| invalid!("observation {index} has a log-likelihood or weight that is NaN"))
        .map_or(Ok(()), Err)
        },
    )?;
    Ok(results)
}
