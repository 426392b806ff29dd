//! The proposal: a Student t at each node of a lattice.
//!
//! With L the root of a node's Laplace precision, a draw is mode + L'^-1 z. The standard
//! coordinates z have the same distribution at every node, so all the draws together can adapt it.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use faer::Mat;
use rand::{Rng, RngExt};
use rand_distr::{ChiSquared, StandardNormal};

use super::Plan;
use crate::integrate::density::{Failure, LogDensity, Points, Stratum};
use crate::integrate::laplace::Laplace;
use crate::integrate::lattice::{Lattice, Node};
use crate::math::linalg;
use crate::math::simd::{LANES, add_scaled};
use crate::math::special::softmax;
use crate::runtime::memory::filled;
use crate::runtime::random;
use crate::{Result, Runner, invalid};

/// Shares of the draws follow this power of the scales' posterior, to cover the wider posteriors
/// that reweighting asks for.
const TEMPERING: f64 = 0.6;
/// The t has this many degrees of freedom, plus one per parameter: in many dimensions, a t with few
/// wastes most of its draws.
const BASE_FREEDOM: f64 = 5.0;

/// The t's location and scale, in standard coordinates.
pub(super) struct Shape {
    pub centre: Vec<f64>,
    /// Its lower triangle is the Cholesky factor of the scale matrix.
    pub root: Mat<f64>,
}

impl Shape {
    /// That of the Laplace approximations themselves.
    pub fn standard(n_parameters: usize) -> Self {
        Self { centre: vec![0.0; n_parameters], root: Mat::identity(n_parameters, n_parameters) }
    }
}

/// Draws that have not been weighed.
pub(super) struct Draws<const N: usize> {
    pub points: Points<N>,
    /// Parameters x draws, in standard coordinates.
    pub standard: Mat<f64>,
    /// log (the scales' prior / the proposal)
    pub log_ratios: Vec<f64>,
}

pub(super) struct Proposal<const N: usize> {
    pub lattice: Lattice<N>,
    /// One for each node, as are the strata.
    approximations: Vec<Laplace>,
    strata: Vec<Stratum<N>>,
}

impl<const N: usize> Proposal<N> {
    /// The lattice is fitted to Laplace's approximation of the evidence at each node.
    pub fn new(runner: &Runner, density: &impl LogDensity<N>, plan: &Plan<N>) -> Result<Self> {
        let axes = plan.axes.map(|axis| axis.for_rough_values());
        let scales = std::array::from_fn(|axis| axes[axis].value(plan.first_node[axis] as f64));
        let start = Laplace::fit(runner, density, scales, plan.start)?.mode;
        let modes = Modes { density, start, found: Mutex::default() };
        let log_evidence =
            |serial: &Runner, node: &Node<N>| Ok(vec![modes.at(serial, node)?.log_evidence]);
        let cells = density.cost().cells_per_mode;
        let lattice = Lattice::integrate(runner, cells, axes, plan.first_node, log_evidence)?
            .ok_or_else(|| density.explain(Failure::Unsettled))?;
        let approximations =
            lattice.nodes.iter().map(|node| modes.at(runner, node)).collect::<Result<_>>()?;
        Ok(Self { strata: allocate(&lattice.nodes, plan.n_draws), lattice, approximations })
    }

    /// Node number i uses the random stream `first_stream` + i.
    pub fn draw(
        &self,
        runner: &Runner,
        shape: &Shape,
        seed: u64,
        first_stream: u64,
    ) -> Result<Draws<N>> {
        let (student, q) = (Student::new(shape)?, shape.centre.len());
        let mut draws = Draws {
            points: Points { values: Mat::zeros(self.n_draws(), q), strata: self.strata.clone() },
            standard: Mat::zeros(q, self.n_draws()),
            log_ratios: filled(0.0, self.n_draws())?,
        };
        for (node, stratum) in self.strata.iter().enumerate() {
            runner.check_interrupt()?;
            let mut rng = random::stream(seed, first_stream | node as u64);
            let log_constant = self.log_constant(node, shape) + student.log_peak();
            for pair in stratum.points.clone().step_by(2) {
                let Deviation { values, log_kernel } = student.deviation(&mut rng);
                for (draw, sign) in [(pair, 1.0), (pair + 1, -1.0)] {
                    let standard = draws.standard.col_as_slice_mut(draw);
                    standard.copy_from_slice(&shape.centre);
                    add_scaled(standard, sign, &values);
                    draws.log_ratios[draw] = -(log_constant + log_kernel);
                }
            }
            self.unstandardise(node, &mut draws);
        }
        Ok(draws)
    }

    fn n_draws(&self) -> usize {
        self.strata.last().map_or(0, |last| last.points.end)
    }

    /// The part of log (proposal / the scales' prior) that a node's draws share.
    fn log_constant(&self, node: usize, shape: &Shape) -> f64 {
        let share = self.strata[node].points.len() as f64 / self.n_draws() as f64;
        let log_det_precision = linalg::log_det_of_root(self.approximations[node].root.as_ref())
            - linalg::log_det_of_root(shape.root.as_ref());
        share.ln() - self.lattice.nodes[node].log_prior_mass + 0.5 * log_det_precision
    }

    /// Fills a node's points from their standard coordinates.
    fn unstandardise(&self, node: usize, draws: &mut Draws<N>) {
        let (own, laplace) = (&self.strata[node].points, &self.approximations[node]);
        let values = &mut draws.points.values;
        let mut deviations = values.subrows_mut(own.start, own.len()).transpose_mut();
        deviations.copy_from(draws.standard.subcols(own.start, own.len()));
        linalg::solve_transposed(laplace.root.as_ref(), deviations);
        for (parameter, mode) in laplace.mode.iter().enumerate() {
            for value in &mut values.col_as_slice_mut(parameter)[own.clone()] {
                *value += mode;
            }
        }
    }
}

/// Gives each node whole vectors of draws, and at least one.
fn allocate<const N: usize>(nodes: &[Node<N>], n_draws: usize) -> Vec<Stratum<N>> {
    let shares = softmax(nodes.iter().map(|node| TEMPERING * node.log_mass).collect());
    let (mut strata, mut start) = (Vec::new(), 0);
    for (node, share) in nodes.iter().zip(shares) {
        let n_vectors = (share * n_draws as f64 / LANES as f64).round() as usize;
        let end = start + LANES * n_vectors.max(1);
        strata.push(Stratum { scales: node.scales, points: start..end });
        start = end;
    }
    strata
}

/// Laplace approximations, kept because a finer lattice revisits the nodes of a coarser one.
struct Modes<'a, Density, const N: usize> {
    density: &'a Density,
    /// The same for every node, so that the order of visits changes nothing.
    start: Vec<f64>,
    /// By the bits of the scales.
    found: Mutex<HashMap<[u64; N], Laplace>>,
}

impl<Density: LogDensity<N>, const N: usize> Modes<'_, Density, N> {
    fn at(&self, runner: &Runner, node: &Node<N>) -> Result<Laplace> {
        let found = || self.found.lock().unwrap_or_else(PoisonError::into_inner);
        let key = node.scales.map(f64::to_bits);
        if let Some(known) = found().get(&key) {
            return Ok(known.clone());
        }
        let laplace = Laplace::fit(runner, self.density, node.scales, &self.start)?;
        found().insert(key, laplace.clone());
        Ok(laplace)
    }
}

/// A multivariate t around zero: a normal, stretched by a random factor.
struct Student<'a> {
    root: &'a Mat<f64>,
    freedom: f64,
    mixing: ChiSquared<f64>,
}

struct Deviation {
    values: Vec<f64>,
    /// The log density, less its value at zero.
    log_kernel: f64,
}

impl<'a> Student<'a> {
    fn new(shape: &'a Shape) -> Result<Self> {
        let freedom = BASE_FREEDOM + shape.centre.len() as f64;
        let mixing = ChiSquared::new(freedom).map_err(|error| invalid!("{error}"))?;
        Ok(Self { root: &shape.root, freedom, mixing })
    }

    /// The log density at zero, for an identity scale.
    fn log_peak(&self) -> f64 {
        let (half_q, half_freedom) = (self.root.ncols() as f64 / 2.0, self.freedom / 2.0);
        libm::lgamma(half_freedom + half_q)
            - libm::lgamma(half_freedom)
            - half_q * (self.freedom * std::f64::consts::PI).ln()
    }

    fn deviation(&self, rng: &mut impl Rng) -> Deviation {
        let q = self.root.ncols();
        let stretch = (self.freedom / rng.sample(self.mixing)).sqrt();
        let (mut squares, mut values) = (0.0, vec![0.0; q]);
        for column in 0..q {
            let t = stretch * rng.sample::<f64, _>(StandardNormal);
            squares += t * t;
            add_scaled(&mut values[column..], t, &self.root.col_as_slice(column)[column..]);
        }
        let log_kernel = -0.5 * (self.freedom + q as f64) * (squares / self.freedom).ln_1p();
        Deviation { values, log_kernel }
    }
}
