//! Integrals of log-concave functions over the real line, eight draws at a time.
//!
//! The trapezoid rule converges exponentially for analytic integrands (Trefethen and Weideman,
//! 2014). It is centred on the mode and marches outwards until the integrand is negligible, so
//! skewness costs nodes and not accuracy, unlike with Gauss-Hermite. Two things limit the step: the
//! curvature at the mode, and the likelihood's own features, which are about one unit of the link
//! scale wide.

mod draw;
mod effect;
pub mod family;
pub(crate) mod group;
mod shortcut;
#[cfg(test)]
mod tests;

pub(crate) use draw::draw_from;
pub use effect::Effect;
pub use shortcut::Shortcut;

use fearless_simd::prelude::*;

use crate::math::simd::math::{exp, ln};
use crate::math::simd::{Vector, splat};

/// The search ends once Newton's step is under 0.2 standard deviations. This is that, squared.
const NEAR_MODE: f64 = 0.04;
/// Far more than doubling and then bisecting need. It ends the search if rounding stalls it.
const MAX_STEPS: usize = 200;
/// The first step, on the link scale. A longer one can land where exp(eta) is huge.
const FIRST_STEP: f64 = 3.0;
/// Converging Newton steps shrink quickly. One that keeps this share of the last is creeping.
const CREEPING_SHARE: f64 = 0.6;
/// A step across more than this share of the bracket would barely narrow it, so it is bisected.
const MAX_BRACKET_SHARE: f64 = 0.7;
/// The march ends after this many nodes, plus some for each unit of [`LogConcave::scale`]. Only an
/// integrand so far from 1 that rounding hides its fall gets that far.
const BASE_NODES: usize = 400;
const NODES_PER_SCALE: f64 = 40.0;
/// Rounding can put a node far above the supposed mode. This many nats keep the sum finite.
const MAX_RISE: f64 = 300.0;

/// A log-concave integrand f, with one draw in each lane.
pub trait LogConcave<S: Simd> {
    /// log f(z)
    fn log_value(&self, z: Vector<S>) -> Vector<S>;
    /// The slope of log f, and minus its second derivative. They need only be roughly right.
    fn derivatives(&self, z: Vector<S>) -> (Vector<S>, Vector<S>);
    /// Units of the link scale per unit of z.
    fn scale(&self) -> Vector<S>;
}

/// The trade between nodes and accuracy.
#[derive(Clone, Copy)]
pub struct Rule {
    /// The longest step, in standard deviations at the mode.
    pub per_sd: f64,
    /// The longest step, on the link scale.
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

    /// A step in z that is within both limits.
    #[inline(always)]
    fn step<S: Simd>(&self, scale: Vector<S>, curvature: Vector<S>) -> Vector<S> {
        let nodes_for_features = scale * self.per_feature.recip();
        let squared_nodes_for_peak = curvature * self.per_sd.powi(-2);
        nodes_for_features.mul_add(nodes_for_features, squared_nodes_for_peak).sqrt().recip()
    }

    /// A node's distance from the mode, in steps, and its weight.
    #[inline(always)]
    fn node(&self, number: usize) -> (f64, f64) {
        let number = number as f64;
        match self.stretch_after {
            Some(knee) => (knee * (number / knee).sinh(), (number / knee).cosh()),
            None => (number, 1.0),
        }
    }
}

/// A point within about 0.2 standard deviations of the mode, with the derivatives there.
pub struct Mode<S: Simd> {
    /// The point.
    pub at: Vector<S>,
    /// The slope of log f.
    pub slope: Vector<S>,
    /// Minus the second derivative of log f.
    pub curvature: Vector<S>,
}

/// Newton's method, with steps that may at most double and that bisect once the mode is bracketed.
#[inline(always)]
pub fn find_mode<S: Simd>(integrand: &impl LogConcave<S>, start: Vector<S>) -> Mode<S> {
    let mut search = Search::new(start.simd, integrand.scale());
    let mut at = start;
    let mut steps_left = MAX_STEPS;
    loop {
        let (slope, curvature) = integrand.derivatives(at);
        let newton = slope / curvature;
        let is_moving = (slope * newton).simd_gt(NEAR_MODE);
        steps_left -= 1;
        if is_moving.all_false() || steps_left == 0 {
            return Mode { at, slope, curvature };
        }
        search.narrow(at, slope);
        at = is_moving.select(at + search.next_length(newton).copysign(slope), at);
    }
}

/// What the search for the mode remembers between steps.
struct Search<S: Simd> {
    /// The mode lies between these two.
    below: Vector<S>,
    above: Vector<S>,
    /// A step this long is always allowed.
    first_length: Vector<S>,
    last_length: Vector<S>,
    last_newton: Vector<S>,
}

impl<S: Simd> Search<S> {
    #[inline(always)]
    fn new(simd: S, scale: Vector<S>) -> Self {
        Self {
            below: splat(simd, f64::NEG_INFINITY),
            above: splat(simd, f64::INFINITY),
            first_length: scale.recip() * FIRST_STEP,
            last_length: splat(simd, 0.0),
            last_newton: splat(simd, 0.0),
        }
    }

    #[inline(always)]
    fn narrow(&mut self, at: Vector<S>, slope: Vector<S>) {
        let is_rising = slope.simd_gt(0.0);
        self.below = is_rising.select(at, self.below);
        self.above = is_rising.select(self.above, at);
    }

    /// How far to go, given Newton's step.
    #[inline(always)]
    fn next_length(&mut self, newton: Vector<S>) -> Vector<S> {
        // On the steep side of an exponential, Newton creeps at one unit a step.
        let last = self.last_newton;
        let is_creeping = (newton * last).simd_gt(last * last * CREEPING_SHARE);
        let doubled = self.last_length * 2.0;
        let length = is_creeping.select(doubled, newton.abs()).min(doubled.max(self.first_length));
        let width = self.above - self.below;
        self.last_length = length.simd_gt(width * MAX_BRACKET_SHARE).select(width * 0.5, length);
        self.last_newton = newton;
        self.last_length
    }
}

/// The log of the integral. `start` is a guess at the mode.
#[inline(always)]
pub fn log_integral<S: Simd>(
    integrand: &impl LogConcave<S>,
    start: Vector<S>,
    rule: Rule,
) -> Vector<S> {
    let mode = find_mode(integrand, start);
    let step = rule.step(integrand.scale(), mode.curvature);
    let max_nodes = BASE_NODES + (NODES_PER_SCALE * integrand.scale().reduce_max()) as usize;
    let mut peak = splat(start.simd, 0.0);
    let mut total = splat(start.simd, 0.0);
    // Node 0 is the mode, which the march to the right counts.
    for (direction, first_node) in [(1.0, 0), (-1.0, 1)] {
        for node in first_node..max_nodes {
            let (distance, weight) = rule.node(node);
            let value = integrand.log_value(step.mul_add(direction * distance, mode.at));
            if node == 0 {
                peak = value;
            }
            let relative = value - peak;
            total = exp(relative.min(MAX_RISE)).mul_add(weight, total);
            if relative.simd_gt(-rule.depth).all_false() {
                break;
            }
        }
    }
    peak + ln(total * step)
}
