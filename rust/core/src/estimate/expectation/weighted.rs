//! Summaries of one column x under normalised weights. An `order` lists the draws by ascending x.

use fearless_simd::prelude::*;

use crate::math::simd::math::exp;
use crate::math::simd::{self, Lookahead, load, splat, starts};

/// Turns log weights into weights, and meanwhile asks for what will be read next.
#[inline(always)]
pub fn exponentiate<S: Simd>(simd: S, log_weights: &mut [f64], lookahead: &mut Lookahead) {
    let mut ahead = *lookahead; // A copy stays in registers.
    simd::map_in_place(
        simd,
        log_weights,
        #[inline(always)]
        |log_weight| {
            ahead.advance();
            exp(log_weight)
        },
    );
    *lookahead = ahead;
}

pub struct MeanAndVariance {
    pub mean: f64,
    pub variance: f64,
}

/// Centred on the heaviest draw, with the other weights relative to the second heaviest. Neither an
/// offset in x nor a weight of nearly 1 then costs digits. Overwrites the log weights.
#[inline(always)]
pub fn mean_and_variance<S: Simd>(
    simd: S,
    x: &[f64],
    log_weights: &mut [f64],
    ahead: &mut Lookahead,
) -> MeanAndVariance {
    let heaviest = simd::max(simd, log_weights);
    let top = simd::position(simd, log_weights, heaviest).unwrap_or(0);
    log_weights[top] = f64::NEG_INFINITY;
    let (centre, log_scale) = (x[top], simd::max(simd, log_weights).max(f64::MIN));

    let [mut mass, mut squared_mass, mut first_moment, mut second_moment] = [splat(simd, 0.0); 4];
    for start in starts(x.len()) {
        let weight = exp(load(simd, log_weights, start, f64::NEG_INFINITY) - log_scale);
        let deviation = load(simd, x, start, centre) - centre;
        ahead.advance();
        mass += weight;
        squared_mass = weight.mul_add(weight, squared_mass);
        first_moment = weight.mul_add(deviation, first_moment);
        second_moment = (weight * deviation).mul_add(deviation, second_moment);
    }
    let (scale, mass, first_moment) =
        (log_scale.exp(), mass.reduce_sum(), first_moment.reduce_sum());
    // sum w (x - mean)^2 and 1 - sum w^2, each divided by the scale.
    let spread = (second_moment.reduce_sum() - scale * first_moment * first_moment).max(0.0);
    let divisor = mass * (2.0 - scale * mass) - scale * squared_mass.reduce_sum();
    MeanAndVariance { mean: centre + scale * first_moment, variance: spread / divisor }
}

/// Sets `cumulative` to the running sum of the weights in this order.
pub fn accumulate(weights: &[f64], order: &[usize], cumulative: &mut Vec<f64>) {
    let mut mass = 0.0;
    cumulative.clear();
    cumulative.extend(order.iter().map(|&draw| {
        mass += weights[draw];
        mass
    }));
}

/// Interpolates x between the cumulative weights on either side of `probability`.
pub fn quantile(x: &[f64], order: &[usize], cumulative: &[f64], probability: f64) -> f64 {
    let last = order.len() - 1;
    let wanted = probability * cumulative[last];
    let above = cumulative.partition_point(|&mass| mass < wanted).min(last);
    if above == 0 {
        return x[order[0]];
    }
    let share = (wanted - cumulative[above - 1]) / (cumulative[above] - cumulative[above - 1]);
    interpolate(x[order[above - 1]], x[order[above]], share)
}

/// The usual sample quantile, which R's loo uses when the weights are equal.
pub fn sample_quantile(x: &[f64], order: &[usize], probability: f64) -> f64 {
    let last = order.len() - 1;
    let position = probability * last as f64;
    let above = (position as usize + 1).min(last);
    interpolate(x[order[above - 1]], x[order[above]], position - (above - 1) as f64)
}

fn interpolate(low: f64, high: f64, share: f64) -> f64 {
    low + share * (high - low)
}

/// P(x < y) and P(x = y).
#[inline(always)]
pub fn masses<S: Simd>(simd: S, x: &[f64], weights: &[f64], y: f64) -> [f64; 2] {
    let [zero, mut below, mut equal] = [splat(simd, 0.0); 3];
    for start in starts(x.len()) {
        let (value, weight) = (load(simd, x, start, 0.0), load(simd, weights, start, 0.0));
        below += value.simd_lt(y).select(weight, zero);
        equal += value.simd_eq(y).select(weight, zero);
    }
    [below.reduce_sum(), equal.reduce_sum()]
}

pub struct MeanAndCrps {
    pub mean: f64,
    pub crps: f64,
    /// E|X - X'|, by which the scaled CRPS divides.
    pub spread: f64,
}

/// The CRPS is twice the mean quantile loss, with each draw taken at the middle of its own weight.
#[inline(always)]
pub fn mean_and_crps<S: Simd>(
    simd: S,
    x: &[f64],
    weights: &[f64],
    order: &[usize],
    y: f64,
) -> MeanAndCrps {
    /// Draws are put in order this many at a time, which stay in the nearest cache.
    const BATCH: usize = 128;
    // Each batch's values follow the last one of the batch before.
    let (mut values, mut mass) = ([x[order[0]]; BATCH + 1], 0.0);
    let [mut own_weights, mut mass_below] = [[0.0; BATCH]; 2];
    let [zero, mut mean_error, mut crps, mut spread] = [splat(simd, 0.0); 4];
    // Neither this nor the `min` below cuts anything. They spare the gather some checks of bounds.
    let weights = &weights[..x.len()];
    for draws in order.chunks(BATCH) {
        let len = draws.len().min(BATCH);
        values[0] = values[BATCH];
        for (at, &draw) in draws[..len].iter().enumerate() {
            (values[at + 1], own_weights[at], mass_below[at]) = (x[draw], weights[draw], mass);
            mass += own_weights[at];
        }
        for start in starts(len) {
            let value = load(simd, &values[1..=len], start, y);
            let gap = value - load(simd, &values[..len], start, y);
            let weight = load(simd, &own_weights[..len], start, 0.0);
            let (below, error) = (load(simd, &mass_below[..len], start, 0.0), value - y);
            let is_above = error.simd_gt(0.0).select(splat(simd, 1.0), zero);
            crps += weight * error * (is_above - below - weight * 0.5);
            // The integral of F (1 - F), which is exactly 0 for a constant.
            spread += below * (-below + 1.0) * gap;
            mean_error += weight * error;
        }
    }
    let [crps, spread] = [crps, spread].map(|half| (2.0 * half.reduce_sum()).max(0.0));
    MeanAndCrps { mean: y + mean_error.reduce_sum(), crps, spread }
}
