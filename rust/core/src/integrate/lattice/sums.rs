//! The running sums of many integrands over a lattice's nodes, each relative to its own peak.

use std::array;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use fearless_simd_macros::simd;

use super::Node;
use crate::Result;
use crate::math::simd::math::exp;
use crate::math::simd::{load, splat, starts, store};
use crate::runtime::memory::filled;

/// Each vector has one entry per integrand.
pub(super) struct Sums<const N: usize> {
    /// The log of the largest term so far.
    peaks: Vec<f64>,
    totals: Vec<f64>,
    /// With signs that alternate along one axis. That is the error of using every other node.
    alternating: [Vec<f64>; N],
}

impl<const N: usize> Sums<N> {
    pub fn new(n_integrands: usize) -> Result<Self> {
        let mut alternating = array::from_fn(|_| Vec::new());
        for sums in &mut alternating {
            *sums = filled(0.0, n_integrands)?;
        }
        let (peaks, totals) = (filled(f64::MIN, n_integrands)?, filled(0.0, n_integrands)?);
        Ok(Self { peaks, totals, alternating })
    }

    /// Adds a node's log values. Returns the most nats by which one is above its earlier peak.
    pub fn add(&mut self, level: Level, node: &Node<N>, values: &[f64]) -> f64 {
        dispatch!(level, simd => add_node(simd, self, node, values))
    }

    pub fn log_integrals(&self) -> Vec<f64> {
        self.peaks.iter().zip(&self.totals).map(|(peak, total)| peak + total.ln()).collect()
    }

    /// For each axis, the worst relative error among the integrands.
    pub fn half_lattice_errors(&self) -> [f64; N] {
        self.alternating.each_ref().map(|sums| {
            let errors = sums.iter().zip(&self.totals).map(|(sum, total)| (sum / total).abs());
            errors.fold(0.0, f64::max)
        })
    }
}

#[simd]
fn add_node<S: Simd, const N: usize>(
    simd: S,
    sums: &mut Sums<N>,
    node: &Node<N>,
    values: &[f64],
) -> f64 {
    let signs = node.index.map(|index| if index % 2 == 0 { 1.0 } else { -1.0 });
    let one = splat(simd, 1.0);
    let mut highest = splat(simd, f64::NEG_INFINITY);
    for start in starts(values.len()) {
        let value = load(simd, values, start, f64::MIN) + node.log_prior_mass;
        let peak = load(simd, &sums.peaks, start, 0.0);
        let rise = value - peak;
        // A new peak scales the sums down, and any other value is scaled down itself.
        let (ratio, is_higher) = (exp(-rise.abs()), rise.simd_gt(0.0));
        let (kept, added) = (is_higher.select(ratio, one), is_higher.select(one, ratio));
        let total = load(simd, &sums.totals, start, 0.0).mul_add(kept, added);
        store(total, &mut sums.totals, start);
        for (own, sign) in sums.alternating.iter_mut().zip(signs) {
            store(load(simd, own, start, 0.0).mul_add(kept, added * sign), own, start);
        }
        store(peak.max(value), &mut sums.peaks, start);
        highest = highest.max(rise);
    }
    highest.reduce_max()
}
