//! The fused PSIS pass over one column: elpd, k, ESS, MCSE and lppd, with no array of weights.
//!
//! Outside the tail, weight x likelihood is the same for every draw. Those draws therefore enter
//! only through the sum and the sum of squares of their weights, which [`Body`] takes.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::body::{Body, MAX_SPAN};
use super::pareto::Fitter;
use super::tail::{fit_tail, select_tail, set_raw_weights, set_smoothed_weights};
use super::{Moments, Status, Tail};
use crate::importance::ess;
use crate::math::simd::math::exp;
use crate::math::simd::order::Sorter;
use crate::math::simd::select::Selector;
use crate::math::simd::{self, Lookahead, load, splat, starts, store, zero_past};

/// One thread's buffers, to be reused from column to column.
#[derive(Default)]
pub struct Kernel {
    /// What the caller will read next, which [`smooth`] asks for as it works.
    pub(crate) lookahead: Lookahead,
    pub(super) selector: Selector,
    pub(super) fitter: Fitter,
    pub(super) ess: ess::Scratch,
    /// After [`smooth`], this and the next three fields describe that column's tail.
    pub(super) tail_len: usize,
    pub(super) cutoff: f64,
    /// The tail's log-likelihoods, ascending, and padded to whole vectors like the three below.
    pub(super) tail: Vec<f64>,
    /// Log weights, on the scale where the largest raw weight is 1.
    pub(super) log_weights: Vec<f64>,
    pub(super) weights: Vec<f64>,
    /// The exceedances for the fit, and then weight x likelihood.
    pub(super) work: Vec<f64>,
    /// The values at or below the cutoff, and what puts their draws in order.
    pub(super) candidates: Vec<f64>,
    pub(super) sorter: Sorter,
}

impl Kernel {
    /// Runs `work`, during which [`smooth`] asks for what lies `ahead`.
    #[inline(always)]
    pub(crate) fn reading<T>(
        &mut self,
        ahead: &mut Lookahead,
        work: impl FnOnce(&mut Self) -> T,
    ) -> T {
        self.lookahead = *ahead;
        let outcome = work(self);
        *ahead = std::mem::take(&mut self.lookahead);
        outcome
    }
}

/// What PSIS gives for one column.
#[derive(Clone, Copy, Debug)]
pub struct Smoothed {
    /// The leave-one-out log predictive density.
    pub elpd: f64,
    /// The log of the mean likelihood, with nothing left out.
    pub lppd: f64,
    /// lppd - elpd, computed with no cancellation of their common offset.
    pub p_loo: f64,
    /// The shape of the ratios' tail: NaN for a constant column, and infinite if the fit failed.
    pub pareto_k: f64,
    /// The effective sample size of the weights, times `r_eff`.
    pub n_eff: f64,
    /// The Monte Carlo standard error of the elpd.
    pub mcse: f64,
    /// Whether the tail was fitted.
    pub status: Status,
    /// The log of the sum of the weights, on the scale where the largest raw weight is 1.
    pub log_total_weight: f64,
}

impl Smoothed {
    /// The exact answer when every draw has this log-likelihood.
    #[inline(always)]
    fn constant(log_lik: f64, n_draws: f64, r_eff: f64) -> Self {
        Self {
            elpd: log_lik,
            lppd: log_lik,
            p_loo: 0.0,
            pareto_k: f64::NAN,
            n_eff: n_draws * r_eff,
            mcse: 0.0,
            status: Status::Constant,
            log_total_weight: n_draws.ln(),
        }
    }
}

/// log mean exp(column), relative to the column's maximum.
#[inline(always)]
pub fn log_mean_likelihood<S: Simd>(
    simd: S,
    column: &[f64],
    moments: &Moments,
    ahead: &mut Lookahead,
) -> f64 {
    (simd::sum_exp(simd, column, moments.max, ahead) / column.len() as f64).ln()
}

/// Smooths a finite log-likelihood column of at least two draws, whose
/// [`moments`](super::moments) are given.
#[simd]
pub fn smooth<S: Simd>(
    simd: S,
    kernel: &mut Kernel,
    column: &[f64],
    moments: &Moments,
    tail: Tail,
) -> Smoothed {
    let min = moments.min;
    if min == moments.max {
        (kernel.tail_len, kernel.cutoff) = (0, min);
        return Smoothed::constant(min, column.len() as f64, tail.r_eff);
    }
    select_tail(simd, kernel, column, tail);
    let raw = set_raw_weights(simd, kernel, min);
    let fit = fit_tail(simd, kernel);
    if let Ok(pareto) = fit {
        set_smoothed_weights(simd, kernel, pareto, min, raw.largest_exceedance);
    }
    let range = (kernel.cutoff, moments.max);
    let body = Body::of(simd, column, range, kernel.tail_len, &mut kernel.lookahead);
    let totals = sum_weights_and_products(simd, kernel, min, &body);
    let squares = sum_squares(simd, kernel, &body, &totals);
    let relative_likelihood = body.likelihood - raw.likelihood_shortfall;
    let lppd = split_lppd(simd, column, moments, kernel.cutoff, relative_likelihood);

    let elpd_above_min = totals.log_product_scale - totals.log_weight_scale - totals.balance.ln();
    let relative_variance = squares.misfit.max(0.0) / (totals.weight * totals.weight * tail.r_eff);
    Smoothed {
        elpd: min + elpd_above_min,
        lppd: lppd.base + lppd.rest,
        p_loo: (lppd.base - min) + lppd.rest - elpd_above_min,
        pareto_k: fit.map_or(f64::INFINITY, |pareto| pareto.k),
        n_eff: tail.r_eff * totals.weight * totals.weight / squares.weights,
        mcse: relative_variance.ln_1p().sqrt(),
        status: fit.err().unwrap_or(Status::Ok),
        log_total_weight: totals.log_weight_scale + totals.weight.ln(),
    }
}

/// The two sums whose ratio is the predictive density: of the weights, and of the products
/// weight x likelihood. Each is scaled so that its largest term is 1.
struct Totals {
    log_weight_scale: f64,
    log_product_scale: f64,
    /// The sum of the weights.
    weight: f64,
    /// That sum, divided by the sum of the products.
    balance: f64,
    cutoff_weight: f64,
    /// The product of every draw outside the tail.
    body_product: f64,
}

/// Leaves the tail's scaled weights in `kernel.weights`, and its products in `kernel.work`.
#[inline(always)]
fn sum_weights_and_products<S: Simd>(
    simd: S,
    kernel: &mut Kernel,
    min: f64,
    body: &Body,
) -> Totals {
    let log_product_scale = set_log_products(simd, kernel, min);
    let Kernel { tail_len: len, cutoff, ref log_weights, ref mut weights, ref mut work, .. } =
        *kernel;
    let (weight_scale, log_weight_scale) =
        if len > 0 { (weights[0], log_weights[0]) } else { (1.0, 0.0) };
    let (mut tail_product, mut tail_weight) = (splat(simd, 0.0), splat(simd, 0.0));
    for start in starts(len) {
        let product = zero_past(exp(load(simd, work, start, 0.0) - log_product_scale), start, len);
        let weight = zero_past(load(simd, weights, start, 0.0) * weight_scale.recip(), start, len);
        store(product, work, start);
        store(weight, weights, start);
        tail_product += product;
        tail_weight += weight;
    }
    let body_product = (-log_product_scale).exp();
    let cutoff_weight = (min - cutoff).exp() / weight_scale;
    let product = tail_product.reduce_sum() + body.count * body_product;
    let weight = tail_weight.reduce_sum() + cutoff_weight * (body.count + body.excess);
    let balance = weight / product;
    Totals { log_weight_scale, log_product_scale, weight, balance, cutoff_weight, body_product }
}

/// Writes the tail's log(weight x likelihood) to `kernel.work`, on the scale where it is 0 outside
/// the tail. Returns the largest over all draws.
#[inline(always)]
fn set_log_products<S: Simd>(simd: S, kernel: &mut Kernel, min: f64) -> f64 {
    let len = kernel.tail_len;
    let mut largest = splat(simd, 0.0);
    for start in starts(len) {
        let log_weight = load(simd, &kernel.log_weights, start, 0.0);
        let log_lik = load(simd, &kernel.tail, start, 0.0) - min;
        let log_product = zero_past(log_weight + log_lik, start, len);
        largest = largest.max(log_product);
        store(log_product, &mut kernel.work, start);
    }
    largest.reduce_max()
}

/// Sums of squares over all draws, with weights on the scale of [`Totals`].
struct Squares {
    /// Of w, for the effective sample size.
    weights: f64,
    /// Of w lik / E - w, where E is the estimated density, for its variance.
    misfit: f64,
}

#[inline(always)]
fn sum_squares<S: Simd>(simd: S, kernel: &Kernel, body: &Body, totals: &Totals) -> Squares {
    let Totals { balance, cutoff_weight, body_product, .. } = *totals;
    let (mut weights, mut misfit) = (splat(simd, 0.0), splat(simd, 0.0));
    for start in starts(kernel.tail_len) {
        let weight = load(simd, &kernel.weights, start, 0.0);
        let difference = load(simd, &kernel.work, start, 0.0).mul_sub(balance, weight);
        weights = weight.mul_add(weight, weights);
        misfit = difference.mul_add(difference, misfit);
    }
    let misfit_at_cutoff = cutoff_weight - body_product * balance;
    Squares {
        weights: weights.reduce_sum() + body.squares_about(cutoff_weight, cutoff_weight),
        misfit: misfit.reduce_sum() + body.squares_about(misfit_at_cutoff, cutoff_weight),
    }
}

/// The lppd as one of the column's values plus the rest, so that an offset can cancel exactly.
struct SplitLppd {
    base: f64,
    rest: f64,
}

/// `relative_likelihood` is the sum of lik / lik_cutoff. If [`MAX_SPAN`] has clipped its terms, the
/// column is read again.
#[inline(always)]
fn split_lppd<S: Simd>(
    simd: S,
    column: &[f64],
    moments: &Moments,
    cutoff: f64,
    relative_likelihood: f64,
) -> SplitLppd {
    if moments.max - cutoff <= MAX_SPAN {
        SplitLppd { base: cutoff, rest: (relative_likelihood / column.len() as f64).ln() }
    } else {
        let rest = log_mean_likelihood(simd, column, moments, &mut Lookahead::default());
        SplitLppd { base: moments.max, rest }
    }
}
