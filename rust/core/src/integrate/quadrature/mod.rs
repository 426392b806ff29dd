//! Integrals of log-concave functions over the real line, eight draws at a time.
//!
//! The trapezoid rule converges exponentially for analytic integrands (Trefethen and Weideman, 2014).
//! It is centred on the mode and marches outwards until the integrand is negligible, so skewness
//! costs nodes and not accuracy, unlike with Gauss-Hermite. Two things limit the step: the curvature
//! at the mode, and the likelihood's own features, which are about one unit of the link scale wide.

pub(crate) mod effect;
pub mod family;

pub use effect::Effect;

use fearless_simd::prelude::*;

use crate::math::simd::math::{exp, ln};
use crate::math::simd::{Vector, splat};

/// A log-concave integrand f, with one draw in each lane.
pub trait LogConcave<S: Simd> {
    fn log_value(&self, z: Vector<S>) -> Vector<S>;
    /// The slope of log f, and minus its second derivative. They need only be roughly right.
    fn derivatives(&self, z: Vector<S>) -> (Vector<S>, Vector<S>);
    /// Units of the link scale per unit of z.
    fn scale(&self) -> Vector<S>;
}

/// The trade between nodes and accuracy.
#[derive(Clone, Copy)]
pub struct Rule {
    /// The longest step in standard deviations at the mode, and on the link scale.
    pub per_sd: f64,
    pub per_feature: f64,
    /// How many nats below the mode the march ends.
    pub depth: f64,
    /// If set, steps lengthen exponentially past about this many nodes, to cross a long flat tail.
    pub stretch_after: Option<f64>,
}

impl Rule {
    /// The worst case, a Gamma-shaped integrand, has an error of 2e-8 in the log.
    pub const FINE: Self =
        Self { per_sd: 0.95, per_feature: 0.55, depth: 17.0, stretch_after: None };
    /// About 1e-5, for integrals that are averaged by Monte Carlo anyway.
    pub const COARSE: Self =
        Self { per_sd: 1.2, per_feature: 0.8, depth: 10.0, stretch_after: None };
}

/// A point within about 0.2 standard deviations of the mode, with the derivatives there.
pub struct Mode<S: Simd> {
    pub at: Vector<S>,
    pub slope: Vector<S>,
    pub curvature: Vector<S>,
}

/// Newton's method, with steps that may at most double and that bisect once the mode is bracketed.
#[inline(always)]
pub fn find_mode<S: Simd>(integrand: &impl LogConcave<S>, start: Vector<S>) -> Mode<S> {
    let simd = start.simd;
    let (mut at, mut below, mut above) =
        (start, splat(simd, f64::NEG_INFINITY), splat(simd, f64::INFINITY));
    let (mut last_step, mut last_newton) = (splat(simd, 0.0), splat(simd, 0.0));
    let mut steps_left = 200;
    loop {
        let (slope, curvature) = integrand.derivatives(at);
        let newton = slope / curvature;
        let moving = (slope * newton).simd_gt(0.04);
        steps_left -= 1;
        if moving.all_false() || steps_left == 0 {
            return Mode { at, slope, curvature };
        }
        let rising = slope.simd_gt(0.0);
        (below, above) = (rising.select(at, below), rising.select(above, at));
        // On the steep side of an exponential, Newton creeps at one unit a step.
        let creeping = (newton * last_newton).simd_gt(last_newton * last_newton * 0.6);
        let size = creeping
            .select(last_step * 2.0, newton.abs())
            .min((last_step * 2.0).max(integrand.scale().recip() * 3.0));
        let width = above - below;
        last_step = size.simd_gt(width * 0.7).select(width * 0.5, size);
        last_newton = newton;
        at = moving.select(at + last_step.copysign(slope), at);
    }
}

/// The log of the integral. `start` is a guess at the mode.
#[inline(always)]
pub fn log_integral<S: Simd>(
    integrand: &impl LogConcave<S>,
    start: Vector<S>,
    rule: Rule,
) -> Vector<S> {
    let simd = start.simd;
    let mode = find_mode(integrand, start);
    let features = integrand.scale() * rule.per_feature.recip();
    let step = features.mul_add(features, mode.curvature * rule.per_sd.powi(-2)).sqrt().recip();
    // Only an integrand so far from 1 that rounding hides its fall can reach this bound.
    let max_nodes = 400 + (40.0 * integrand.scale().reduce_max()) as usize;
    let (mut peak, mut total) = (splat(simd, 0.0), splat(simd, 0.0));
    for (direction, first) in [(1.0, 0), (-1.0, 1)] {
        for node in first..max_nodes {
            let (distance, weight) = match rule.stretch_after {
                Some(knee) => (knee * (node as f64 / knee).sinh(), (node as f64 / knee).cosh()),
                None => (node as f64, 1.0),
            };
            let value = integrand.log_value(step.mul_add(direction * distance, mode.at));
            if node == 0 {
                peak = value;
            }
            let fall = value - peak;
            total = exp(fall.min(300.0)).mul_add(weight, total);
            if fall.simd_gt(-rule.depth).all_false() {
                break;
            }
        }
    }
    peak + ln(total * step)
}
