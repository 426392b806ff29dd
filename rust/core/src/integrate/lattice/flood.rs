//! One lattice at fixed steps: a breadth-first search through the nodes that matter.

use std::array;
use std::collections::{HashSet, VecDeque};

use super::sums::Sums;
use super::{Axis, Lattice, Node};
use crate::{Result, Runner};

/// Nodes evaluated together; fixed, so that threads do not change which are visited.
pub const WAVE: usize = 8;
/// A node this many nats below an integrand's peak holds 1e-7 of it, and does not matter.
const DEPTH: f64 = 16.0;
/// Further integrands are computed as differences from the first, and inherit its rounding error.
/// Past this size that is over 1e-4.
const MAX_MAGNITUDE: f64 = 1e12;
/// Far more than a proper posterior needs, so the flood is not going to stop.
const MAX_NODES: usize = 400_000;

pub(super) struct Flooded<const N: usize> {
    pub lattice: Lattice<N>,
    /// For each axis, the worst relative error of the lattice with every other node.
    pub half_lattice_errors: [f64; N],
}

/// `None` if the values cannot be trusted, or the nodes do not run out.
pub(super) fn flood<const N: usize>(
    runner: &Runner,
    cells: usize,
    axes: [Axis; N],
    start: [i64; N],
    integrands: &(impl Fn(&Runner, &Node<N>) -> Result<Vec<f64>> + Sync),
) -> Result<Option<Flooded<N>>> {
    let mut frontier = Frontier::new(axes, start);
    let (mut nodes, mut sums) = (Vec::new(), Sums::new(0)?);
    while let Some(wave) = frontier.next_wave() {
        let evaluate = |serial: &Runner, _: &mut (), at: usize| integrands(serial, &wave[at]);
        let evaluated = runner.map(cells * wave.len(), wave.len(), || (), evaluate)?;
        for (node, values) in wave.into_iter().zip(evaluated) {
            if nodes.len() == MAX_NODES || values.iter().any(|value| !value.is_finite()) {
                return Ok(None);
            }
            if nodes.is_empty() {
                sums = Sums::new(values.len())?;
            }
            nodes.push(Node { log_mass: values[0] + node.log_prior_mass, ..node });
            let height = sums.add(runner.level, &node, &values);
            if height < -DEPTH {
                continue;
            }
            if is_lost_in_rounding(&values) && axes.iter().any(Axis::is_unknown) {
                return Ok(None);
            }
            frontier.spread_from(node.index);
        }
    }
    let log_integrals = sums.log_integrals();
    for node in &mut nodes {
        node.log_mass -= log_integrals[0];
    }
    Ok(Some(Flooded {
        lattice: Lattice { axes, nodes, log_integrals },
        half_lattice_errors: sums.half_lattice_errors(),
    }))
}

fn is_lost_in_rounding(values: &[f64]) -> bool {
    values.len() > 1 && values[0].abs() > MAX_MAGNITUDE
}

/// The nodes that wait to be evaluated.
struct Frontier<const N: usize> {
    axes: [Axis; N],
    waiting: VecDeque<[i64; N]>,
    seen: HashSet<[i64; N]>,
}

impl<const N: usize> Frontier<N> {
    fn new(axes: [Axis; N], start: [i64; N]) -> Self {
        Self { axes, waiting: VecDeque::from([start]), seen: HashSet::from([start]) }
    }

    fn next_wave(&mut self) -> Option<Vec<Node<N>>> {
        let count = WAVE.min(self.waiting.len());
        let indices = self.waiting.drain(..count);
        (count > 0).then(|| indices.map(|index| node_at(&self.axes, index)).collect())
    }

    fn spread_from(&mut self, index: [i64; N]) {
        for (number, axis) in self.axes.iter().enumerate() {
            for direction in [-1, 1] {
                let mut next = index;
                next[number] += direction;
                if axis.reaches(next[number]) && self.seen.insert(next) {
                    self.waiting.push_back(next);
                }
            }
        }
    }
}

fn node_at<const N: usize>(axes: &[Axis; N], index: [i64; N]) -> Node<N> {
    Node {
        index,
        scales: array::from_fn(|number| axes[number].value(index[number] as f64)),
        log_prior_mass: axes.iter().zip(index).map(|(axis, at)| axis.log_prior_mass(at)).sum(),
        log_mass: f64::NAN,
    }
}
