//! Integration over tau and sigma, on a lattice that finds its own extent and step.
//!
//! The trapezoid rule is applied in u, where tau = a sinh(u) and sigma = a exp(u); the integrand is then
//! smooth, and even in tau's u. Many integrands share the nodes, one per held-out unit. The lattice
//! floods outwards while any of them matters, and its step halves until every other node would do.

use std::collections::{BTreeMap, HashSet, VecDeque};

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::Spread;
use crate::math::simd::math::exp;
use crate::math::simd::{load, splat, starts, store};
use crate::runtime::memory::filled;
use crate::{Result, Runner, invalid};

const FIRST_STEP: f64 = 0.3;
/// A node this many nats below an integrand's peak does not matter to it.
const DEPTH: f64 = 16.0;
/// Halving the step at least squares the error, so this leaves about 1e-6 at worst.
const HALF_LATTICE_ERROR: f64 = 2e-3;
/// A peak that is resolved puts no more than this share on one node of an axis.
const MAX_SHARE: f64 = 0.34;
const MAX_MAGNITUDE: f64 = 1e12;
const MAX_NODES: usize = 400_000;
/// Nodes evaluated together; fixed, so that threads do not change which are visited.
pub(super) const WAVE: usize = 8;

#[derive(Clone, Copy)]
pub(super) struct Axis {
    spread: Spread,
    scale: f64,
    /// Whether zero is a possible value, as for tau.
    from_zero: bool,
    step: f64,
    /// The error allowed of the lattice with half the nodes.
    tolerance: f64,
}

impl Axis {
    /// `scale` should not exceed the smallest standard error that tau competes with.
    pub fn for_tau(spread: Spread, scale: f64) -> Self {
        let scale = if let Spread::HalfNormal(sd) = spread { scale.min(sd) } else { scale };
        Self { spread, scale, from_zero: true, step: FIRST_STEP, tolerance: HALF_LATTICE_ERROR }
    }

    pub fn for_sigma(spread: Spread, estimate: f64) -> Self {
        Self {
            spread,
            scale: estimate,
            from_zero: false,
            step: FIRST_STEP,
            tolerance: HALF_LATTICE_ERROR,
        }
    }

    /// For an integrand that is itself approximate, whose noise no smaller step would remove.
    pub fn for_rough_values(self) -> Self {
        Self { tolerance: 0.1, ..self }
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self.spread, Spread::HalfNormal(_))
    }

    pub fn is_folded(&self) -> bool {
        self.from_zero
    }

    /// The value at a position counted in steps.
    pub fn value(&self, position: f64) -> f64 {
        match self.spread {
            Spread::Known(value) => value,
            Spread::HalfNormal(_) if self.from_zero => self.scale * (position * self.step).sinh(),
            Spread::HalfNormal(_) => self.scale * (position * self.step).exp(),
        }
    }

    /// The log of a node's prior mass, up to a constant that is the same on every lattice.
    fn log_prior_mass(&self, index: i64) -> f64 {
        let Spread::HalfNormal(sd) = self.spread else { return 0.0 };
        let value = self.value(index as f64);
        let slope = if self.from_zero { value.hypot(self.scale) } else { value };
        let share = if self.from_zero && index == 0 { 0.5 } else { 1.0 };
        (share * self.step * slope / sd).ln() - 0.5 * (value / sd).powi(2)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Node {
    pub index: [i64; 2],
    pub tau: f64,
    pub sigma: f64,
    pub log_prior_mass: f64,
    /// With the first integrand, and normalised over the lattice.
    pub log_mass: f64,
}

#[derive(Clone)]
pub(super) struct Lattice {
    pub axes: [Axis; 2],
    pub nodes: Vec<Node>,
    pub log_integrals: Vec<f64>,
}

impl Lattice {
    /// Integrates each of the log-likelihoods that `integrands` returns against the priors.
    /// `cells` is the cost of one node.
    pub fn new(
        runner: &Runner,
        cells: usize,
        mut axes: [Axis; 2],
        mut start: [i64; 2],
        integrands: impl Fn(&Runner, &Node) -> Result<Vec<f64>> + Sync,
    ) -> Result<Self> {
        for _ in 0..40 {
            let (lattice, half_lattice_errors) =
                Self::flood(runner, cells, axes, start, &integrands)?;
            let too_coarse = [0, 1].map(|axis| {
                axes[axis].is_unknown()
                    && (half_lattice_errors[axis] > axes[axis].tolerance
                        || lattice.marginal(axis).values().any(|&share| share > MAX_SHARE))
            });
            if too_coarse == [false; 2] {
                return Ok(lattice);
            }
            start = lattice.peak();
            for axis in (0..2).filter(|&axis| too_coarse[axis]) {
                axes[axis].step /= 2.0;
                start[axis] *= 2;
            }
        }
        Err(not_settling())
    }

    pub fn peak(&self) -> [i64; 2] {
        self.nodes
            .iter()
            .max_by(|a, b| a.log_mass.total_cmp(&b.log_mass))
            .map_or([0; 2], |node| node.index)
    }

    /// The posterior mass at each index of one axis.
    pub fn marginal(&self, axis: usize) -> BTreeMap<i64, f64> {
        let mut masses = BTreeMap::new();
        self.nodes
            .iter()
            .for_each(|node| *masses.entry(node.index[axis]).or_insert(0.0) += node.log_mass.exp());
        masses
    }

    fn flood(
        runner: &Runner,
        cells: usize,
        axes: [Axis; 2],
        start: [i64; 2],
        integrands: &(impl Fn(&Runner, &Node) -> Result<Vec<f64>> + Sync),
    ) -> Result<(Self, [f64; 2])> {
        let (mut queue, mut queued) = (VecDeque::from([start]), HashSet::from([start]));
        let (mut nodes, mut sums) = (Vec::new(), Sums::default());
        while !queue.is_empty() {
            let node_at = |index: [i64; 2]| Node {
                index,
                tau: axes[0].value(index[0] as f64),
                sigma: axes[1].value(index[1] as f64),
                log_prior_mass: axes[0].log_prior_mass(index[0]) + axes[1].log_prior_mass(index[1]),
                log_mass: f64::NAN,
            };
            let wave: Vec<Node> = queue.drain(..WAVE.min(queue.len())).map(node_at).collect();
            let values = runner.map(
                cells * wave.len(),
                wave.len(),
                || (),
                |serial, (), at| integrands(serial, &wave[at]),
            )?;
            for (mut node, values) in wave.into_iter().zip(values) {
                if nodes.len() == MAX_NODES || values.iter().any(|value| !value.is_finite()) {
                    return Err(not_settling());
                }
                if nodes.is_empty() {
                    sums = Sums {
                        peak: filled(f64::MIN, values.len())?,
                        totals: [
                            filled(0.0, values.len())?,
                            filled(0.0, values.len())?,
                            filled(0.0, values.len())?,
                        ],
                    };
                }
                node.log_mass = values[0] + node.log_prior_mass;
                nodes.push(node);
                if dispatch!(runner.level, simd => add_node(simd, &mut sums, &values, &node))
                    < -DEPTH
                {
                    continue;
                }
                // Held-out evidences are differences from the first value, and inherit its rounding error.
                if values.len() > 1
                    && values[0].abs() > MAX_MAGNITUDE
                    && axes.iter().any(Axis::is_unknown)
                {
                    return Err(not_settling());
                }
                for (axis, direction) in [(0, -1), (0, 1), (1, -1), (1, 1)] {
                    let mut next = node.index;
                    next[axis] += direction;
                    if axes[axis].is_unknown()
                        && (next[axis] >= 0 || !axes[axis].from_zero)
                        && queued.insert(next)
                    {
                        queue.push_back(next);
                    }
                }
            }
        }
        let [total, alternating @ ..] = &sums.totals;
        let errors = alternating.each_ref().map(|sums| {
            sums.iter().zip(total).fold(0.0, |worst, (sum, total)| (sum / total).abs().max(worst))
        });
        let log_integrals: Vec<f64> =
            sums.peak.iter().zip(total).map(|(peak, total)| peak + total.ln()).collect();
        nodes.iter_mut().for_each(|node| node.log_mass -= log_integrals[0]);
        Ok((Self { axes, nodes, log_integrals }, errors))
    }
}

fn not_settling() -> crate::Error {
    invalid!(
        "the posterior of tau or sigma could not be integrated; look for a value that is millions of standard errors from the rest, or pass them as known"
    )
}

/// For each integrand, relative to its peak: its sum, and its sums with signs that alternate along
/// each axis, which are the errors of the lattices with half the nodes.
#[derive(Default)]
struct Sums {
    peak: Vec<f64>,
    totals: [Vec<f64>; 3],
}

/// Returns how close the node comes to any integrand's peak.
#[simd]
fn add_node<S: Simd>(simd: S, sums: &mut Sums, values: &[f64], node: &Node) -> f64 {
    let [first, second] = node.index.map(|index| if index % 2 == 0 { 1.0 } else { -1.0 });
    let mut closest = splat(simd, f64::NEG_INFINITY);
    for start in starts(values.len()) {
        let (value, peak) = (
            load(simd, values, start, f64::MIN) + node.log_prior_mass,
            load(simd, &sums.peak, start, 0.0),
        );
        let (rise, one) = (value - peak, splat(simd, 1.0));
        let (ratio, is_higher) = (exp(-rise.abs()), rise.simd_gt(0.0));
        let (kept, added) = (is_higher.select(ratio, one), is_higher.select(one, ratio));
        for (total, sign) in sums.totals.iter_mut().zip([1.0, first, second]) {
            store(load(simd, total, start, 0.0).mul_add(kept, added * sign), total, start);
        }
        store(peak.max(value), &mut sums.peak, start);
        closest = closest.max(rise);
    }
    closest.reduce_max()
}
