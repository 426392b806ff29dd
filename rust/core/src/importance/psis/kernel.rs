//! The fused PSIS pass over one column: elpd, k, ESS, MCSE and lppd, with no array of weights.
//!
//! Outside the tail, weight x likelihood is the same for every draw. Those draws therefore enter only
//! through the sum and the sum of squares of their weights, which cost one exp each.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::pareto::{self, Fitter, MIN_TAIL, Pareto};
use super::{Moments, Status, Tail};
use crate::math::simd::math::{Reduced, exp, exp_m1, ln};
use crate::math::simd::select::{Selector, smallest_sorted};
use crate::math::simd::{self, LANES, load, pipelined, splat, starts, store, zero_past};

/// The log-likelihood that stands for a log ratio of -inf.
pub const ZERO_WEIGHT: f64 = f64::MAX;
/// The largest log-likelihood above the cutoff whose exp can be summed over any number of draws.
const MAX_SPAN: f64 = 690.0;

/// One thread's buffers. After [`smooth`], they describe that column's tail.
#[derive(Default)]
pub struct Kernel {
    pub(super) selector: Selector,
    pub(super) fitter: Fitter,
    pub(super) ess: crate::importance::ess::Scratch,
    pub(super) tail_len: usize,
    pub(super) cutoff: f64,
    /// The tail's log-likelihoods, ascending, and padded to whole vectors like the three below.
    pub(super) tail: Vec<f64>,
    /// Log weights, on the scale where the largest raw weight is 1.
    pub(super) log_weights: Vec<f64>,
    weights: Vec<f64>,
    pub(super) work: Vec<f64>,
    pub(super) tail_draws: Vec<usize>,
    pub(super) ties_seen: Vec<usize>,
}

/// What PSIS gives for one column.
#[derive(Clone, Copy, Debug)]
pub struct Smoothed {
    pub elpd: f64,
    pub lppd: f64,
    pub p_loo: f64,
    pub pareto_k: f64,
    pub n_eff: f64,
    pub mcse: f64,
    pub status: Status,
    /// The log of the sum of the weights, on the scale where the largest raw weight is 1.
    pub log_total_weight: f64,
}

/// log mean exp(column), relative to the column's maximum.
#[inline(always)]
pub fn log_mean_likelihood<S: Simd>(simd: S, column: &[f64], moments: &Moments) -> f64 {
    (simd::sum_exp(simd, column, moments.max) / column.len() as f64).ln()
}

/// Smooths a finite column of at least two draws, whose [`super::moments`] are given.
#[simd]
pub fn smooth<S: Simd>(
    simd: S,
    kernel: &mut Kernel,
    column: &[f64],
    moments: &Moments,
    tail: Tail,
) -> Smoothed {
    let (n_draws, min) = (column.len() as f64, moments.min);
    if min == moments.max {
        (kernel.tail_len, kernel.cutoff) = (0, min);
        let (n_eff, log_total_weight) = (n_draws * tail.r_eff, n_draws.ln());
        return Smoothed {
            elpd: min,
            lppd: min,
            p_loo: 0.0,
            pareto_k: f64::NAN,
            n_eff,
            mcse: 0.0,
            status: Status::Constant,
            log_total_weight,
        };
    }
    select_tail(simd, kernel, column, tail);
    let (len, cutoff) = (kernel.tail_len, kernel.cutoff);
    let (fit, likelihood_shortfall) = weigh_tail(simd, kernel, min);
    let body = sum_body(simd, column, cutoff);
    let n_body = n_draws - len as f64;

    // Weight x likelihood is 1 outside the tail. Rescale by the largest, as for the weights.
    let Kernel { tail: sorted, log_weights, weights, work, .. } = kernel;
    let mut largest = splat(simd, 0.0);
    for start in starts(len) {
        let log_product = zero_past(
            load(simd, log_weights, start, 0.0) + (load(simd, sorted, start, 0.0) - min),
            start,
            len,
        );
        largest = largest.max(log_product);
        store(log_product, work, start);
    }
    let log_product_scale = largest.reduce_max();
    let weight_scale = if len > 0 { weights[0] } else { 1.0 };
    let (mut products, mut tail_weight) = (splat(simd, 0.0), splat(simd, 0.0));
    for start in starts(len) {
        let product = zero_past(exp(load(simd, work, start, 0.0) - log_product_scale), start, len);
        let weight = zero_past(load(simd, weights, start, 0.0) * weight_scale.recip(), start, len);
        store(product, work, start);
        store(weight, weights, start);
        products += product;
        tail_weight += weight;
    }
    let body_product = (-log_product_scale).exp();
    let cutoff_weight = (min - cutoff).exp() / weight_scale;
    let total_product = products.reduce_sum() + n_body * body_product;
    let total_weight = tail_weight.reduce_sum() + cutoff_weight * (n_body + body.excess);

    // The estimate's relative variance is sum (w lik / E - w)^2; here w is scaled by total_weight.
    let balance = total_weight / total_product;
    let (mut squares, mut misfit) = (splat(simd, 0.0), splat(simd, 0.0));
    for start in starts(len) {
        let weight = load(simd, weights, start, 0.0);
        let difference = load(simd, work, start, 0.0).mul_sub(balance, weight);
        squares = weight.mul_add(weight, squares);
        misfit = difference.mul_add(difference, misfit);
    }
    // The sum over the body of (offset + w - w_cutoff)^2.
    let body_squares = |offset: f64| {
        n_body * offset * offset
            + cutoff_weight * (2.0 * offset * body.excess + cutoff_weight * body.squared_excess)
    };
    let squares = squares.reduce_sum() + body_squares(cutoff_weight);
    let misfit = misfit.reduce_sum() + body_squares(cutoff_weight - body_product * balance);
    let variance = misfit.max(0.0) / (total_weight * total_weight * tail.r_eff);

    let (lppd_base, lppd_rest) = if moments.max - cutoff <= MAX_SPAN {
        (cutoff, ((body.likelihood - likelihood_shortfall) / n_draws).ln())
    } else {
        (moments.max, log_mean_likelihood(simd, column, moments))
    };
    let log_weight_scale = if len > 0 { log_weights[0] } else { 0.0 };
    let elpd_rest = log_product_scale - log_weight_scale - balance.ln();
    Smoothed {
        elpd: min + elpd_rest,
        lppd: lppd_base + lppd_rest,
        p_loo: (lppd_base - min) + lppd_rest - elpd_rest,
        pareto_k: fit.map_or(f64::INFINITY, |pareto| pareto.k),
        n_eff: tail.r_eff * total_weight * total_weight / squares,
        mcse: variance.ln_1p().sqrt(),
        status: fit.err().unwrap_or(Status::Ok),
        log_total_weight: log_weight_scale + total_weight.ln(),
    }
}

#[inline(always)]
fn select_tail<S: Simd>(simd: S, kernel: &mut Kernel, column: &[f64], tail: Tail) {
    let padded = (tail.len + 1).next_multiple_of(LANES);
    for buffer in [&mut kernel.tail, &mut kernel.log_weights, &mut kernel.weights, &mut kernel.work]
    {
        buffer.resize(padded, 0.0);
    }
    smallest_sorted(simd, &mut kernel.selector, column, &mut kernel.tail[..=tail.len]);
    let cutoff = kernel.tail[tail.len];
    kernel.tail[tail.len..].fill(cutoff);
    kernel.tail_len =
        if tail.drop_ties { kernel.tail.partition_point(|&x| x < cutoff) } else { tail.len };
    kernel.cutoff = cutoff;
}

/// Sets the tail's weights: smoothed if the fit succeeds, and raw if not. Also returns the sum over
/// the tail of 1 - lik / lik_cutoff.
#[inline(always)]
fn weigh_tail<S: Simd>(simd: S, kernel: &mut Kernel, min: f64) -> (Result<Pareto, Status>, f64) {
    let Kernel { tail, log_weights, weights, work: exceedances, fitter, .. } = kernel;
    let (len, cutoff) = (kernel.tail_len, kernel.cutoff);
    let largest = -(min - cutoff).exp_m1();
    let mut shortfalls = splat(simd, 0.0);
    for start in starts(len) {
        let x = load(simd, tail, start, 0.0);
        let log_weight = splat(simd, min) - x;
        let (weight, shortfall) = (exp(log_weight), -exp_m1(x - cutoff));
        shortfalls += shortfall;
        store(log_weight, log_weights, start);
        store(weight, weights, start);
        store(weight * (shortfall / largest), exceedances, start);
    }
    let fit = if len < MIN_TAIL {
        Err(Status::TooFewDraws)
    } else if tail[0] == tail[len - 1] || tail[pareto::quartile_index(len)] == cutoff {
        Err(Status::TiedTail)
    } else {
        pareto::fit(simd, fitter, &exceedances[..len])
    };
    if let Ok(pareto) = fit {
        let cutoff_weight = (min - cutoff).exp();
        for start in starts(len) {
            let exceedance = pareto.quantile(load(simd, &fitter.exponential_quantiles, start, 1.0));
            let weight = exceedance.min(1.0).mul_add(largest, cutoff_weight).max(f64::MIN_POSITIVE);
            store(weight, weights, start);
            store(ln(weight), log_weights, start);
        }
        for rank in (0..len).rev().take_while(|&rank| tail[rank] == ZERO_WEIGHT) {
            (weights[rank], log_weights[rank]) = (0.0, f64::NEG_INFINITY);
        }
    }
    (fit, shortfalls.reduce_sum())
}

/// Sums over all draws, with those in the tail counted as if they equalled the cutoff.
struct Body {
    /// Of w / w_cutoff - 1. Centring keeps the MCSE of a near-constant column accurate.
    excess: f64,
    squared_excess: f64,
    /// Of lik / lik_cutoff.
    likelihood: f64,
}

#[simd]
fn sum_body<S: Simd>(simd: S, column: &[f64], cutoff: f64) -> Body {
    let [mut excess, mut squared_excess, mut likelihood] = [splat(simd, 0.0); 3];
    pipelined(
        simd,
        column,
        cutoff,
        #[inline(always)]
        |x| Reduced::new((x - cutoff).max(0.0).min(MAX_SPAN)),
        #[inline(always)]
        |x| {
            let (relative_likelihood, above) = x.exp_and_reciprocal_m1();
            excess += above;
            squared_excess = above.mul_add(above, squared_excess);
            likelihood += relative_likelihood;
        },
    );
    let padding = (column.len().next_multiple_of(LANES) - column.len()) as f64;
    Body {
        excess: excess.reduce_sum(),
        squared_excess: squared_excess.reduce_sum(),
        likelihood: likelihood.reduce_sum() - padding,
    }
}
