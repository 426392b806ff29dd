//! The relative efficiency ESS / S of MCMC draws for a mean, from split chains and Geyer's initial
//! monotone sequence (Vehtari, Gelman, Simpson, Carpenter and Buerkner, 2021).
//!
//! The sequence usually ends after a few lags, so autocovariances are summed directly. Chains that
//! mix badly go on for longer, and switch to an FFT.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use realfft::RealFftPlanner;

use crate::draws::columns::{Columns, for_each_column};
use crate::math::moments::{Moments, moments};
use crate::math::simd::math::exp_m1;
use crate::math::simd::{self, load, starts, store};
use crate::runtime::error::require_finite;
use crate::runtime::memory::filled;
use crate::{Result, Runner, invalid};

/// Each half of a chain needs three draws.
pub const MIN_CHAIN_LEN: usize = 6;
/// About where one FFT costs as much as the direct sums so far.
const DIRECT_LAGS: usize = 96;
/// ArviZ calls a column with a smaller range constant, and counts all of its draws as effective.
const ARVIZ_CONSTANT_RANGE: f64 = 1e-15;

/// Buffers that are reused from column to column.
#[derive(Default)]
pub(crate) struct Scratch {
    /// The half chains, end to end.
    halves: Vec<f64>,
    /// Sums of lagged products over all half chains, for the lags reached so far.
    lagged: Vec<f64>,
    planner: Option<RealFftPlanner<f64>>,
}

/// Which quantity's efficiency is wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Estimand {
    /// The mean of exp(column), with the stopping rule of R's posterior package.
    Likelihood,
    /// The mean of the column, with ArviZ's stopping rule, which goes two lags further.
    ArvizMean,
}

impl Estimand {
    /// Geyer's sequence stops this many lags before the end of a half chain.
    fn spare_lags(self) -> usize {
        match self {
            Self::Likelihood => 5,
            Self::ArvizMean => 4,
        }
    }
}

pub(crate) fn check_chains(n_draws: usize, n_chains: usize) -> Result<()> {
    if n_chains == 0 || !n_draws.is_multiple_of(n_chains) || n_draws / n_chains < MIN_CHAIN_LEN {
        return Err(invalid!(
            "estimating r_eff needs equal chains of at least {MIN_CHAIN_LEN} draws, \
             got {n_draws} draws in {n_chains} chains"
        ));
    }
    Ok(())
}

/// The relative efficiency of each column. Its draws are `n_chains` equal chains end to end, after
/// being put in `order` if that is given. Errors number the columns from `first`.
pub fn relative_eff(
    runner: &Runner,
    source: &dyn Columns,
    first: usize,
    n_chains: usize,
    order: Option<&[usize]>,
    estimand: Estimand,
) -> Result<Vec<f64>> {
    let (level, n_draws) = (runner.level, source.n_draws());
    check_chains(n_draws, n_chains)?;
    let fits = |order: &[usize]| order.len() == n_draws && order.iter().all(|&draw| draw < n_draws);
    if !order.is_none_or(fits) {
        return Err(invalid!("the order must list each of the {n_draws} draws"));
    }
    let mut r_eff = filled(0.0, source.n_columns())?;
    for_each_column(
        runner,
        [source],
        0..source.n_columns(),
        &mut r_eff,
        || (Scratch::default(), Vec::new()),
        |(scratch, ordered), index, [column], r_eff| {
            let column = column.values;
            let Some(moments) = dispatch!(level, simd => moments(simd, column)) else {
                *r_eff = f64::NAN;
                return match estimand {
                    Estimand::Likelihood => require_finite("log_lik", column, first + index),
                    Estimand::ArvizMean => Ok(()),
                };
            };
            let column = in_order(column, order, ordered);
            *r_eff = dispatch!(level, simd => {
                of_column(simd, scratch, column, &moments, n_chains, estimand)
            });
            Ok(())
        },
    )?;
    Ok(r_eff)
}

fn in_order<'a>(column: &'a [f64], order: Option<&[usize]>, buffer: &'a mut Vec<f64>) -> &'a [f64] {
    let Some(order) = order else { return column };
    buffer.clear();
    buffer.extend(order.iter().map(|&draw| column[draw]));
    buffer
}

/// The relative efficiency of one finite column of chains that passed [`check_chains`].
#[simd]
pub(crate) fn of_column<S: Simd>(
    simd: S,
    scratch: &mut Scratch,
    column: &[f64],
    moments: &Moments,
    n_chains: usize,
    estimand: Estimand,
) -> f64 {
    let chain_len = column.len() / n_chains;
    let half_len = chain_len / 2;
    let n_used = (2 * n_chains * half_len) as f64;
    if estimand == Estimand::ArvizMean && moments.max - moments.min < ARVIZ_CONSTANT_RANGE {
        return n_used / column.len() as f64;
    }
    let Some(rescaling) = Rescaling::new(moments, estimand) else { return 1.0 };
    let between = split_and_centre(simd, scratch, column, n_chains, rescaling);
    let biased_within = lagged_sum(simd, scratch, half_len, 0) / n_used;
    let within = biased_within * half_len as f64 / (half_len - 1) as f64;
    let pooled = biased_within + between;
    if pooled == 0.0 {
        return 1.0;
    }
    let correlation = |lag: usize| {
        let autocovariance = lagged_sum(simd, scratch, half_len, lag) / n_used;
        1.0 - (within - autocovariance) / pooled
    };
    // The paper caps the ESS of antithetic chains at S log10(S).
    let shortest_time = n_used.log10().recip();
    let time = autocorrelation_time(correlation, half_len, estimand).max(shortest_time);
    n_used / time / column.len() as f64
}

/// Brings the estimand's values to [-1, 0], where no square underflows. The ESS is unchanged by
/// such a shift and scale.
#[derive(Clone, Copy)]
struct Rescaling {
    estimand: Estimand,
    max: f64,
    scale: f64,
}

impl Rescaling {
    /// `None` if the column is constant, or too nearly so.
    #[inline(always)]
    fn new(moments: &Moments, estimand: Estimand) -> Option<Self> {
        let range = moments.max - moments.min;
        let scale = match estimand {
            Estimand::Likelihood => (-(-range).exp_m1()).recip(),
            Estimand::ArvizMean => range.recip(),
        };
        scale.is_finite().then_some(Self { estimand, max: moments.max, scale })
    }

    #[inline(always)]
    fn apply<S: Simd>(self, simd: S, draws: &[f64], rescaled: &mut [f64]) {
        for start in starts(draws.len()) {
            let shifted = load(simd, draws, start, self.max) - self.max;
            let value = match self.estimand {
                Estimand::Likelihood => exp_m1(shifted),
                Estimand::ArvizMean => shifted,
            };
            store(value * self.scale, rescaled, start);
        }
    }
}

/// Fills `scratch` with the half chains, each centred on its mean, and returns the variance of
/// those means. A chain of odd length loses its middle draw.
#[inline(always)]
fn split_and_centre<S: Simd>(
    simd: S,
    scratch: &mut Scratch,
    column: &[f64],
    n_chains: usize,
    rescaling: Rescaling,
) -> f64 {
    let chain_len = column.len() / n_chains;
    let (half_len, n_halves) = (chain_len / 2, 2 * n_chains);
    scratch.lagged.clear();
    scratch.halves.resize(n_halves * half_len, 0.0);
    let (mut mean_of_means, mut squares) = (0.0, 0.0);
    for (index, half) in scratch.halves.chunks_exact_mut(half_len).enumerate() {
        let chain = &column[index / 2 * chain_len..];
        let skipped = if index % 2 == 0 { 0 } else { chain_len - half_len };
        rescaling.apply(simd, &chain[skipped..][..half_len], half);
        let mean = simd::sum(simd, half) / half_len as f64;
        for value in half {
            *value -= mean;
        }
        // Welford's update.
        let step = mean - mean_of_means;
        mean_of_means += step / (index + 1) as f64;
        squares += step * (mean - mean_of_means);
    }
    squares / (n_halves - 1) as f64
}

/// 1 + 2 x the sum of the correlations. They are taken in pairs of an even and an odd lag, for as
/// long as the pairs are positive, and no pair may exceed an earlier one.
#[inline(always)]
fn autocorrelation_time(
    mut correlation: impl FnMut(usize) -> f64,
    half_len: usize,
    estimand: Estimand,
) -> f64 {
    let (mut lag, mut even) = (0, 1.0);
    let mut pair = even + correlation(1);
    let (mut sum, mut ceiling) = (0.0, f64::INFINITY);
    while lag + estimand.spare_lags() < half_len && pair > 0.0 {
        ceiling = pair.min(ceiling);
        sum += ceiling;
        lag += 2;
        even = correlation(lag);
        pair = even + correlation(lag + 1);
    }
    if lag == 0 && estimand == Estimand::Likelihood {
        // R counts lag 0 even when the sequence ends at once.
        sum = 1.0;
    }
    // Counting the next even lag once steadies the estimate for antithetic chains.
    let last = if pair >= 0.0 || even > 0.0 { even } else { 0.0 };
    2.0 * sum - 1.0 + last
}

/// The sum of products at one lag, over half chains of `len` draws. Lags must come in order.
#[simd]
fn lagged_sum<S: Simd>(simd: S, scratch: &mut Scratch, len: usize, lag: usize) -> f64 {
    if lag == scratch.lagged.len() {
        if lag < DIRECT_LAGS {
            let halves = scratch.halves.chunks_exact(len);
            scratch.lagged.push(halves.map(|half| simd::dot(simd, &half[lag..], half)).sum());
        } else {
            all_lagged_sums(scratch, len);
        }
    }
    scratch.lagged[lag]
}

/// Every lag at once, as the inverse transform of the summed power spectra.
fn all_lagged_sums(scratch: &mut Scratch, len: usize) {
    const SIZED_BY_PLAN: &str = "the buffers come from the plan";
    let planner = scratch.planner.get_or_insert_with(RealFftPlanner::new);
    let padded = (2 * len).next_power_of_two();
    let (forward, inverse) = (planner.plan_fft_forward(padded), planner.plan_fft_inverse(padded));
    let (mut signal, mut spectrum) = (forward.make_input_vec(), forward.make_output_vec());
    let (mut power, mut work) = (forward.make_output_vec(), forward.make_scratch_vec());
    for half in scratch.halves.chunks_exact(len) {
        signal[..len].copy_from_slice(half);
        signal[len..].fill(0.0);
        forward.process_with_scratch(&mut signal, &mut spectrum, &mut work).expect(SIZED_BY_PLAN);
        for (power, bin) in power.iter_mut().zip(&spectrum) {
            power.re += bin.norm_sqr();
        }
    }
    inverse.process(&mut power, &mut signal).expect(SIZED_BY_PLAN);
    scratch.lagged.clear();
    scratch.lagged.extend(signal[..len].iter().map(|sum| sum / padded as f64));
}
