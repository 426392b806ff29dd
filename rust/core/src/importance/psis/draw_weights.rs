//! Draws that have weights w of their own, such as those of an approximation of the posterior
//! (Magnusson, Andersen, Jonasson and Vehtari, 2019).
//!
//! A unit's ratios are then w / likelihood. Weight x likelihood is no longer the same outside the
//! tail, so the elpd is summed draw by draw.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use fearless_simd_macros::simd;

use super::weights::{standard_log_weights, to_log_weights};
use super::{Kernel, Moments, Smoothed, Status, ZERO_WEIGHT};
use crate::math::simd::math::exp;
use crate::math::simd::{self, load, log_sum_exp, splat, starts, store};
use crate::runtime::error::non_finite_name;
use crate::{Result, invalid};

/// Weights that tie at the top, as counts do, have no tail to fit. They are taken for bounded if
/// they keep this share of the draws, which weights with a k of 0.7 seldom do.
const LEAST_SHARE_IF_TIED: f64 = 0.1;

/// A weight for each draw, which makes the draws stand for the posterior.
#[derive(Clone, Debug)]
pub struct DrawWeights {
    /// As given, with the largest at 0.
    log_raw: Vec<f64>,
    /// Normalised, for means over the posterior itself.
    log_shares: Vec<f64>,
    is_smoothed: bool,
    /// The shape of their own tail. NaN if they have none.
    pub pareto_k: f64,
}

impl DrawWeights {
    /// A log weight may be -inf. Unless `is_smoothed`, no ratio is changed by the Pareto fit.
    pub fn new(level: Level, log_weights: &[f64], is_smoothed: bool) -> Result<Self> {
        if let Some(draw) = log_weights.iter().position(|&own| own.is_nan() || own == f64::INFINITY)
        {
            return Err(invalid!(
                "log_weights has {} at draw {draw}: each must be finite, or -inf for no weight",
                non_finite_name(log_weights[draw])
            ));
        }
        if log_weights.iter().filter(|own| own.is_finite()).count() < 2 {
            return Err(invalid!("log_weights must give some weight to at least 2 draws"));
        }
        let largest = log_weights.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let log_raw: Vec<f64> = log_weights.iter().map(|own| own - largest).collect();
        let negated: Vec<f64> = log_raw.iter().map(|own| (-own).min(ZERO_WEIGHT)).collect();
        let mut log_shares = vec![0.0; log_raw.len()];
        let smoothed = dispatch!(level, simd => {
            standard_log_weights(simd, &mut Kernel::default(), &negated, &mut log_shares)
        })
        .ok_or_else(|| invalid!("log_weights span too wide a range"))?;
        if !is_smoothed {
            let log_total = dispatch!(level, simd => log_sum_exp(simd, &log_raw));
            log_shares = log_raw.iter().map(|own| own - log_total).collect();
        }
        let is_bounded = smoothed.status == Status::TiedTail
            && smoothed.n_eff >= LEAST_SHARE_IF_TIED * log_raw.len() as f64;
        let pareto_k = if is_bounded { f64::NAN } else { smoothed.pareto_k };
        Ok(Self { log_raw, log_shares, is_smoothed, pareto_k })
    }

    /// The number of draws.
    pub fn n_draws(&self) -> usize {
        self.log_raw.len()
    }

    /// The log of each draw's normalised weight.
    pub fn log_shares(&self) -> &[f64] {
        &self.log_shares
    }

    /// Writes minus the log ratios of a finite column, which is what PSIS smooths.
    #[inline(always)]
    pub(crate) fn negated_ratios<S: Simd>(&self, simd: S, log_lik: &[f64], negated: &mut Vec<f64>) {
        negated.resize(log_lik.len(), 0.0);
        for start in starts(log_lik.len()) {
            let own = load(simd, log_lik, start, 0.0) - load(simd, &self.log_raw, start, 0.0);
            store(own.min(ZERO_WEIGHT), negated, start);
        }
    }

    /// The log of the mean likelihood over the posterior.
    #[inline(always)]
    pub(crate) fn lppd<S: Simd>(&self, simd: S, log_lik: &[f64], work: &mut Vec<f64>) -> f64 {
        log_weighted_mean(simd, &self.log_shares, log_lik, work)
    }

    /// `plain`, with the mean and variance over the posterior. The variance is the unbiased one
    /// for reliability weights.
    #[inline(always)]
    pub(crate) fn moments<S: Simd>(&self, simd: S, column: &[f64], plain: &Moments) -> Moments {
        let [mut first, mut second, mut squared_mass] = [splat(simd, 0.0); 3];
        let heaviest = self.log_raw.iter().position(|&own| own == 0.0).unwrap_or(0);
        let centre = column[heaviest];
        for start in starts(column.len()) {
            let weight = exp(load(simd, &self.log_shares, start, f64::NEG_INFINITY));
            let deviation = load(simd, column, start, centre) - centre;
            first = weight.mul_add(deviation, first);
            second = (weight * deviation).mul_add(deviation, second);
            squared_mass = weight.mul_add(weight, squared_mass);
        }
        let first = first.reduce_sum();
        let spread = (second.reduce_sum() - first * first).max(0.0);
        let divisor = (1.0 - squared_mass.reduce_sum()).max(f64::EPSILON);
        Moments { mean: centre + first, variance: spread / divisor, ..*plain }
    }
}

/// One column's buffers, beside those of the [`Kernel`].
#[derive(Default)]
pub(crate) struct WeightedScratch {
    /// Minus the log ratios.
    pub negated: Vec<f64>,
    log_weights: Vec<f64>,
    pub work: Vec<f64>,
}

/// The scores of `log_lik`, once `kernel` has given `smoothed` for `scratch.negated`, whose
/// moments are `of_negated`.
#[simd]
#[expect(clippy::too_many_arguments)]
pub(crate) fn score_weighted<S: Simd>(
    simd: S,
    kernel: &mut Kernel,
    scratch: &mut WeightedScratch,
    weights: &DrawWeights,
    log_lik: &[f64],
    of_negated: &Moments,
    smoothed: Smoothed,
    r_eff: f64,
) -> Smoothed {
    let WeightedScratch { negated, log_weights, work } = scratch;
    log_weights.resize(log_lik.len(), 0.0);
    if weights.is_smoothed {
        to_log_weights(simd, kernel, negated, of_negated, &smoothed, log_weights);
    } else {
        let log_total = raw_log_total(simd, negated, log_weights);
        log_weights.iter_mut().for_each(|own| *own -= log_total);
    }
    let lppd = weights.lppd(simd, log_lik, work);
    let elpd = log_weighted_mean(simd, log_weights, log_lik, work);

    let [mut squares, mut misfit] = [splat(simd, 0.0); 2];
    for start in starts(log_lik.len()) {
        let weight = exp(load(simd, log_weights, start, f64::NEG_INFINITY));
        let difference = exp(load(simd, work, start, f64::NEG_INFINITY) - elpd) - weight;
        squares = weight.mul_add(weight, squares);
        misfit = difference.mul_add(difference, misfit);
    }
    Smoothed {
        elpd,
        lppd,
        p_loo: lppd - elpd,
        n_eff: r_eff / squares.reduce_sum(),
        mcse: (misfit.reduce_sum() / r_eff).ln_1p().sqrt(),
        ..smoothed
    }
}

/// Writes the log ratios, and returns the log of the ratios' sum.
#[inline(always)]
fn raw_log_total<S: Simd>(simd: S, negated: &[f64], log_ratios: &mut [f64]) -> f64 {
    log_ratios.iter_mut().zip(negated).for_each(|(ratio, negated)| *ratio = -negated);
    log_sum_exp(simd, log_ratios)
}

/// Leaves each log(weight x likelihood) in `log_products`.
#[inline(always)]
fn log_weighted_mean<S: Simd>(
    simd: S,
    log_weights: &[f64],
    log_lik: &[f64],
    log_products: &mut Vec<f64>,
) -> f64 {
    log_products.clear();
    log_products.extend_from_slice(log_weights);
    simd::add_scaled(log_products, 1.0, log_lik);
    log_sum_exp(simd, log_products)
}
