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
use crate::importance::psis::moments;
use crate::math::simd::math::exp_m1;
use crate::math::simd::{self, load, starts, store};
use crate::runtime::error::require_finite;
use crate::runtime::memory::filled;
use crate::{Result, Runner, invalid};

/// Each half of a chain needs three draws.
const MIN_CHAIN_LEN: usize = 6;
/// About where one FFT costs as much as the direct sums so far.
const DIRECT_LAGS: usize = 96;

/// Buffers that are reused from column to column.
#[derive(Default)]
pub struct Scratch {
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

pub fn check_chains(n_draws: usize, n_chains: usize) -> Result<()> {
    if n_chains == 0 || !n_draws.is_multiple_of(n_chains) || n_draws / n_chains < MIN_CHAIN_LEN {
        return Err(invalid!(
            "estimating r_eff needs equal chains of at least {MIN_CHAIN_LEN} draws, got {n_draws} draws in {n_chains} chains"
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
    if order
        .is_some_and(|order| order.len() != n_draws || order.iter().any(|&draw| draw >= n_draws))
    {
        return Err(invalid!("the order must list each of the {n_draws} draws"));
    }
    let mut r_eff = filled(0.0, source.n_columns())?;
    let scratch = || (Scratch::default(), Vec::new());
    for_each_column(
        runner,
        source,
        0..source.n_columns(),
        &mut r_eff,
        scratch,
        |(scratch, ordered), index, column, r_eff| {
            let Some(moments) = dispatch!(level, simd => moments(simd, column)) else {
                *r_eff = f64::NAN;
                return if estimand == Estimand::Likelihood {
                    require_finite("log_lik", column, first + index)
                } else {
                    Ok(())
                };
            };
            ordered.clear();
            ordered.extend(order.into_iter().flatten().map(|&draw| column[draw]));
            let column = if order.is_some() { &ordered[..] } else { column };
            *r_eff = dispatch!(level, simd => of_column(simd, scratch, column, &moments, n_chains, estimand));
            Ok(())
        },
    )?;
    Ok(r_eff)
}

/// The relative efficiency of one finite column of chains that passed [`check_chains`].
#[simd]
pub fn of_column<S: Simd>(
    simd: S,
    scratch: &mut Scratch,
    column: &[f64],
    moments: &crate::importance::psis::Moments,
    n_chains: usize,
    estimand: Estimand,
) -> f64 {
    let chain_len = column.len() / n_chains;
    let (len, n_halves) = (chain_len / 2, 2 * n_chains);
    let range = moments.max - moments.min;
    // The ESS is unchanged by shift and scale, so bring the values to [-1, 0], where no square underflows.
    let scale = match estimand {
        Estimand::Likelihood => (-(-range).exp_m1()).recip(),
        Estimand::ArvizMean => range.recip(),
    };
    let n_used = (n_halves * len) as f64;
    if estimand == Estimand::ArvizMean && range < 1e-15 {
        return n_used / column.len() as f64;
    }
    if !scale.is_finite() {
        return 1.0;
    }
    scratch.halves.resize(n_halves * len, 0.0);
    let (mut mean_of_means, mut spread_of_means) = (0.0, 0.0);
    for (index, half) in scratch.halves.chunks_exact_mut(len).enumerate() {
        let draws = &column[index / 2 * chain_len + index % 2 * (chain_len - len)..][..len];
        for start in starts(len) {
            let shifted = load(simd, draws, start, moments.max) - moments.max;
            store(
                if estimand == Estimand::Likelihood { exp_m1(shifted) } else { shifted } * scale,
                half,
                start,
            );
        }
        let mean = simd::sum(simd, half) / len as f64;
        half.iter_mut().for_each(|value| *value -= mean);
        let step = mean - mean_of_means;
        mean_of_means += step / (index + 1) as f64;
        spread_of_means += step * (mean - mean_of_means);
    }
    scratch.lagged.clear();
    let biased_variance = lagged_sum(simd, scratch, len, 0) / n_used;
    let within = biased_variance * len as f64 / (len - 1) as f64;
    let pooled = biased_variance + spread_of_means / (n_halves - 1) as f64;
    if pooled == 0.0 {
        return 1.0;
    }
    let mut correlation =
        |lag: usize| 1.0 - (within - lagged_sum(simd, scratch, len, lag) / n_used) / pooled;

    let spare_lags = if estimand == Estimand::Likelihood { 5 } else { 4 };
    let (mut lag, mut even, mut pair) = (0, 1.0, 1.0 + correlation(1));
    let (mut sum, mut ceiling) = (0.0, f64::INFINITY);
    while lag + spare_lags < len && pair > 0.0 {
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
    let last = if pair >= 0.0 || even > 0.0 { even } else { 0.0 };
    let time = (2.0 * sum - 1.0 + last).max(n_used.log10().recip());
    n_used / time / column.len() as f64
}

/// Lags must be asked for in order.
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
        power.iter_mut().zip(&spectrum).for_each(|(power, bin)| power.re += bin.norm_sqr());
    }
    inverse.process(&mut power, &mut signal).expect(SIZED_BY_PLAN);
    scratch.lagged.clear();
    scratch.lagged.extend(signal[..len].iter().map(|sum| sum / padded as f64));
}
