//! Summaries of a quantity x under each unit's leave-out posterior, from PSIS weights w.
//!
//! One column's weights exist at a time. The variance is sum w (x - mean)^2 / (1 - sum w^2),
//! quantiles interpolate the cumulative weights, and the CRPS is the integral over t of
//! (F(t) - [y <= t])^2.

mod weighted;

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use fearless_simd_macros::simd;
use rand::RngExt;

use crate::draws::columns::{Column, Columns, Tile, for_each_column};
use crate::importance::psis::{self, Moments, TailRule, Weigher};
use crate::math::simd::math::exp;
use crate::math::simd::order::{Sorter, stable_order};
use crate::math::simd::{self, Lookahead, load, splat, starts};
use crate::runtime::error::require_finite;
use crate::runtime::memory::filled;
use crate::runtime::random;
use crate::{Result, Runner, invalid};

/// What to compute for each column of x.
#[derive(Clone, Copy)]
pub enum Summary<'a> {
    /// The weighted mean.
    Mean,
    /// The weighted variance.
    Variance,
    /// The quantile at each of these probabilities.
    Quantiles(&'a [f64]),
    /// P(x < y) + U P(x = y), with U uniform and keyed by the seed and the column's number.
    Pit {
        /// The observed value of each column.
        y: &'a [f64],
        /// The seed of U.
        seed: u64,
    },
    /// P(x < y) and P(x = y).
    Masses {
        /// The observed value of each column.
        y: &'a [f64],
    },
    /// The mean, the CRPS, and the mean distance between two draws.
    MeanAndCrps {
        /// The observed value of each column.
        y: &'a [f64],
    },
    /// The same, with a k that also covers the tails of x, as that of [`Summary::Mean`] does.
    DiagnosedMeanAndCrps {
        /// The observed value of each column.
        y: &'a [f64],
    },
}

impl Summary<'_> {
    /// The number of values per column, not counting k.
    pub fn n_values(&self) -> usize {
        match self {
            Self::Mean | Self::Variance | Self::Pit { .. } => 1,
            Self::Masses { .. } => 2,
            Self::Quantiles(probabilities) => probabilities.len(),
            Self::MeanAndCrps { .. } | Self::DiagnosedMeanAndCrps { .. } => 3,
        }
    }

    fn diagnoses_x(&self) -> bool {
        matches!(self, Self::Mean | Self::Variance | Self::DiagnosedMeanAndCrps { .. })
    }
}

/// Chosen columns of an array that holds one column after another, such as each observation's
/// group.
pub struct Chosen<'a> {
    /// Every column of the array, end to end.
    pub values: &'a [f64],
    /// The length of a column.
    pub n_draws: usize,
    /// The columns to give, in order. They may repeat.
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

/// Minus some columns: the log-likelihood whose leave-out weights have these log ratios.
pub struct Negated<'a>(pub &'a dyn Columns);

impl Columns for Negated<'_> {
    fn n_draws(&self) -> usize {
        self.0.n_draws()
    }

    fn n_columns(&self) -> usize {
        self.0.n_columns()
    }

    fn fill(&self, level: Level, columns: Range<usize>, tile: &mut Tile) {
        self.0.fill(level, columns.clone(), tile);
        for slot in 0..columns.len() {
            tile.column(slot).iter_mut().for_each(|value| *value = -*value);
        }
    }

    fn lookahead(&self, columns: Range<usize>) -> Lookahead {
        self.0.lookahead(columns)
    }
}

#[derive(Default)]
struct Scratch {
    weigher: Weigher,
    sorter: Sorter,
    weights: Vec<f64>,
    /// The cumulative weights, or the integrand times the ratios.
    work: Vec<f64>,
}

/// The summary of each column, and how far it can be trusted.
#[derive(Clone, Debug)]
pub struct Summaries {
    /// Columns x [`Summary::n_values`].
    pub values: Vec<f64>,
    /// Of the weights, or of the function of x times the ratios if that is larger.
    pub pareto_k: Vec<f64>,
    /// Of the weights alone.
    pub weights_k: Vec<f64>,
    /// Whether the chains disagree or have barely moved.
    pub unmixed: Vec<bool>,
}

/// Where one column's results go.
struct Output<'a> {
    values: &'a mut [f64],
    pareto_k: f64,
    weights_k: f64,
    unmixed: bool,
}

/// Summarises each column of `x`. `rule` and `y` count this block's columns from 0; errors and
/// random numbers count them from `first`.
pub fn summarise(
    runner: &Runner,
    x: &dyn Columns,
    log_lik: &dyn Columns,
    first: usize,
    rule: &TailRule,
    summary: Summary,
) -> Result<Summaries> {
    let (level, n_columns) = (runner.level, x.n_columns());
    let y_len = match summary {
        Summary::Pit { y, .. }
        | Summary::Masses { y }
        | Summary::MeanAndCrps { y }
        | Summary::DiagnosedMeanAndCrps { y } => y.len(),
        _ => n_columns,
    };
    if (x.n_draws(), n_columns, n_columns) != (log_lik.n_draws(), log_lik.n_columns(), y_len) {
        return Err(invalid!("x, y and log_lik must have the same draws and observations"));
    }
    rule.check(x.n_draws(), n_columns)?;
    let width = summary.n_values();
    if width == 0 {
        return Err(invalid!("a quantile needs at least one probability"));
    }
    let mut values = filled(0.0, n_columns.saturating_mul(width))?;
    let blank = |values| Output { values, pareto_k: f64::NAN, weights_k: f64::NAN, unmixed: false };
    let mut outputs: Vec<_> = values.chunks_mut(width).map(blank).collect();
    let request = Request { rule, summary, first };
    for_each_column(
        runner,
        [x, log_lik],
        0..n_columns,
        &mut outputs,
        Scratch::default,
        |scratch, index, [x, log_lik], output| {
            let inputs = [("log_lik", log_lik.values), ("x", x.values)];
            let summarised = dispatch!(level, simd => {
                summarise_column(simd, scratch, &request, index, x, log_lik, output)
            });
            if summarised.is_none() {
                for (name, values) in inputs {
                    require_finite(name, values, first + index)?;
                }
            }
            Ok(())
        },
    )?;
    let pareto_k = outputs.iter().map(|output| output.pareto_k).collect();
    let unmixed = outputs.iter().map(|output| output.unmixed).collect();
    let weights_k = outputs.iter().map(|output| output.weights_k).collect();
    Ok(Summaries { values, pareto_k, weights_k, unmixed })
}

/// What all the columns of a block share.
struct Request<'a> {
    rule: &'a TailRule,
    summary: Summary<'a>,
    /// The observation that is the block's column 0.
    first: usize,
}

/// `None` if a value is not finite.
#[simd]
fn summarise_column<S: Simd>(
    simd: S,
    scratch: &mut Scratch,
    request: &Request,
    index: usize,
    x: Column,
    log_lik: Column,
    output: &mut Output,
) -> Option<()> {
    let Request { rule, summary, first } = *request;
    let Scratch { weigher, sorter, weights, work } = scratch;
    let (Column { values: x, ahead }, own_log_lik) = (x, log_lik.values);
    let of_x = psis::moments(simd, x)?;
    let weights = simd::aligned(weights, x.len());
    let smoothed = weigher.weigh(simd, rule, index, log_lik, weights)?;
    // The mean and variance choose their own scale for the weights, so they take the logs.
    if !matches!(summary, Summary::Mean | Summary::Variance) {
        weighted::exponentiate(simd, weights, ahead);
    }
    let mut k = smoothed.pareto_k;
    let squared = matches!(summary, Summary::Variance);
    match summary {
        Summary::Mean | Summary::Variance => {
            let moments = weighted::mean_and_variance(simd, x, weights, ahead);
            output.values[0] = if squared { moments.variance } else { moments.mean };
        }
        Summary::Quantiles(probabilities) => {
            let order = stable_order(simd, sorter, x);
            weighted::accumulate(weights, order, work);
            let equal_weights = k.is_nan();
            for (quantile, &probability) in output.values.iter_mut().zip(probabilities) {
                *quantile = if equal_weights {
                    weighted::sample_quantile(x, order, probability)
                } else {
                    weighted::quantile(x, order, work, probability)
                };
            }
        }
        Summary::Pit { y, seed } => {
            let [below, equal] = weighted::masses(simd, x, weights, y[index]);
            let uniform = || random::stream(seed, (first + index) as u64).random();
            let share: f64 = if equal > 0.0 { uniform() } else { 0.0 };
            output.values[0] = (below + share * equal).min(1.0);
        }
        Summary::Masses { y } => {
            output.values.copy_from_slice(&weighted::masses(simd, x, weights, y[index]));
        }
        Summary::MeanAndCrps { y } | Summary::DiagnosedMeanAndCrps { y } => {
            let order = stable_order(simd, sorter, x);
            let scored = weighted::mean_and_crps(simd, x, weights, order, y[index]);
            output.values.copy_from_slice(&[scored.mean, scored.crps, scored.spread]);
        }
    }
    // With equal weights it is a plain average, which has no importance sampling to fail.
    if summary.diagnoses_x() && k.is_finite() {
        let integrand = Integrand::new(&of_x, squared);
        if integrand.has_three_values(x) {
            let (negated, products) =
                (weigher.negated_ratios(rule, own_log_lik), simd::aligned(work, x.len()));
            integrand.times_raw_ratios(simd, x, negated, smoothed.lowest, products);
            k = k.max(psis::both_tails_k(simd, &mut weigher.kernel, products, smoothed.tail_len));
        }
    }
    (output.pareto_k, output.weights_k) = (k, smoothed.pareto_k);
    output.unmixed = smoothed.unmixed;
    Some(())
}

/// The function h(x) whose mean is estimated: x or its square. The estimate is only as reliable as
/// the tails of h(x) times the raw ratios.
#[derive(Clone, Copy)]
struct Integrand {
    /// Scaling leaves k as it is, and keeps the squares in range.
    scale: f64,
    squared: bool,
}

impl Integrand {
    #[inline(always)]
    fn new(of_x: &Moments, squared: bool) -> Self {
        let largest = of_x.max.max(-of_x.min).max(f64::MIN_POSITIVE);
        Self { scale: largest.recip(), squared }
    }

    /// With fewer distinct values, as for an indicator, h has no tail of its own.
    #[inline(always)]
    fn has_three_values(self, x: &[f64]) -> bool {
        let h = |value: f64| {
            if self.squared { (value * self.scale).powi(2) } else { value * self.scale }
        };
        let first = h(x[0]);
        let mut others = x.iter().map(|&value| h(value)).filter(|&value| value != first);
        let Some(second) = others.next() else { return false };
        others.any(|value| value != second)
    }

    /// Writes h(x) times the raw ratios, of which the largest is 1.
    #[inline(always)]
    fn times_raw_ratios<S: Simd>(
        self,
        simd: S,
        x: &[f64],
        negated_ratios: &[f64],
        min: f64,
        products: &mut [f64],
    ) {
        for start in starts(x.len()) {
            let value = load(simd, x, start, 0.0) * self.scale;
            let h = if self.squared { value * value } else { value };
            let ratio = exp(splat(simd, min) - load(simd, negated_ratios, start, min));
            simd::store(h * ratio, products, start);
        }
    }
}
