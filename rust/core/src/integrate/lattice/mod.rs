//! Integration over a few standard deviations, on a lattice that finds its own extent and step.
//!
//! The trapezoid rule is applied in u, where an SD is a sinh(u) or a exp(u). The integrand is then
//! smooth, and the rule converges exponentially (Trefethen and Weideman, 2014). Many integrands can
//! share the nodes, such as one per held-out unit. The lattice floods outwards while any of them
//! matters, and its step halves until every other node would do.

mod axis;
mod flood;
mod sums;
#[cfg(test)]
mod tests;

pub use axis::{Axis, Spread};
pub use flood::WAVE;

use std::collections::BTreeMap;

use crate::{Result, Runner};
use flood::{Flooded, flood};

/// A peak that is resolved puts no more than this share on one node of an axis.
const MAX_SHARE: f64 = 0.34;
/// By then a step is under 1e-12 of the first, and neighbouring nodes differ mostly by rounding.
const MAX_HALVINGS: usize = 40;

/// One value of the `N` standard deviations.
#[derive(Clone, Copy)]
pub struct Node<const N: usize> {
    /// Its position on each axis, in steps.
    pub index: [i64; N],
    pub scales: [f64; N],
    pub log_prior_mass: f64,
    /// With the first integrand, and normalised over the lattice. NaN until that is complete.
    pub log_mass: f64,
}

/// The nodes that matter to some integrands, and their integrals.
#[derive(Clone)]
pub struct Lattice<const N: usize> {
    pub axes: [Axis; N],
    pub nodes: Vec<Node<N>>,
    /// Without a factor sqrt(2 / pi) for each half-normal prior.
    pub log_integrals: Vec<f64>,
}

impl<const N: usize> Lattice<N> {
    /// Integrates each of the functions whose logs `integrands` returns against the priors, from
    /// the node `start` outwards. `cells` is the cost of one node. `None` if a value is not finite,
    /// or if no lattice resolves them.
    pub fn integrate(
        runner: &Runner,
        cells: usize,
        mut axes: [Axis; N],
        mut start: [i64; N],
        integrands: impl Fn(&Runner, &Node<N>) -> Result<Vec<f64>> + Sync,
    ) -> Result<Option<Self>> {
        for _ in 0..MAX_HALVINGS {
            let Some(flooded) = flood(runner, cells, axes, start, &integrands)? else { break };
            let coarse: Vec<usize> = (0..N).filter(|&axis| is_coarse(&flooded, axis)).collect();
            if coarse.is_empty() {
                return Ok(Some(flooded.lattice));
            }
            start = flooded.lattice.peak();
            for axis in coarse {
                axes[axis].halve_step();
                start[axis] *= 2;
            }
        }
        Ok(None)
    }

    /// The index of the node with the most mass.
    pub fn peak(&self) -> [i64; N] {
        let highest = self.nodes.iter().max_by(|a, b| a.log_mass.total_cmp(&b.log_mass));
        highest.map_or([0; N], |node| node.index)
    }

    /// The posterior mass at each index of one axis.
    pub fn marginal(&self, axis: usize) -> BTreeMap<i64, f64> {
        let mut masses = BTreeMap::new();
        for node in &self.nodes {
            *masses.entry(node.index[axis]).or_insert(0.0) += node.log_mass.exp();
        }
        masses
    }
}

fn is_coarse<const N: usize>(flooded: &Flooded<N>, number: usize) -> bool {
    let Flooded { lattice, half_lattice_errors } = flooded;
    let axis = &lattice.axes[number];
    axis.is_unknown()
        && (half_lattice_errors[number] > axis.tolerance
            || lattice.marginal(number).values().any(|&share| share > MAX_SHARE))
}
