//! Networks with a continuous outcome: exact given tau and sigma, which a lattice integrates out.

mod checks;
mod comparisons;
mod deviance;
mod draws;
mod leave_out;
mod posterior;

pub use comparisons::Comparison;

use super::linear::{Setting, Solved};
use super::priors::spreads_not_integrable;
use super::{Means, Priors, Unit};
use crate::integrate::lattice::{self, Axis, WAVE};
use crate::runtime::memory::require_room;
use crate::{Result, Runner, invalid};

/// The axes are tau and then sigma.
type Lattice = lattice::Lattice<2>;
type Node = lattice::Node<2>;
const TAU: usize = 0;
const SIGMA: usize = 1;

/// The work of building and whitening an arm's row, in a runner's cells.
const CELLS_PER_ARM: usize = 400;
/// The factorisation is vectorised, so a cell covers several of its products.
const PRODUCTS_PER_CELL: usize = 4;
/// Besides a wave's values, a lattice holds this many sums and results for each integrand.
const SUMS_PER_INTEGRAND: usize = 5;

/// The posterior of a network with a continuous outcome.
pub struct ContinuousFit {
    model: Model,
    /// Of the evidence alone.
    lattice: Lattice,
}

impl ContinuousFit {
    /// Integrates over tau and sigma, where they are unknown.
    pub fn new(runner: &Runner, means: Means, priors: Priors) -> Result<Self> {
        let sigma = Axis::around(priors.sigma, means.pooled_sd());
        let typical_sigma = sigma.value(0.0);
        if sigma.is_unknown() && !typical_sigma.is_normal() {
            return Err(invalid!(
                "the patients' outcomes do not vary within any arm, so sigma cannot be estimated; \
                 pass sigma, or if each row is an arm, give the table as arms"
            ));
        }
        let tau = Axis::from_zero(priors.tau, means.smallest_se(typical_sigma));
        let model = Model { means, priors };
        let log_evidence =
            |serial: &Runner, node: &Node| Ok(vec![model.solve(serial, node, &[])?.log_evidence()]);
        let cells = model.cells_per_node();
        let lattice = Lattice::integrate(runner, cells, [tau, sigma], [0, 0], log_evidence)?
            .ok_or_else(spreads_not_integrable)?;
        Ok(Self { model, lattice })
    }

    /// For [`Self::leave_out`], the unit of each study.
    pub fn study_units(&self) -> Vec<Unit> {
        self.model.means.layout().study_units()
    }

    /// log p(data), up to a constant that depends only on the priors and the patients' spreads.
    pub fn log_evidence(&self) -> f64 {
        self.lattice.log_integrals[0]
    }

    /// Integrates further functions, from the fit's own steps and peak. `n_patients` is how many
    /// of them are for single patients, whose cost and memory count.
    fn integrate(
        &self,
        runner: &Runner,
        n_patients: usize,
        integrands: impl Fn(&Runner, &Node) -> Result<Vec<f64>> + Sync,
    ) -> Result<Lattice> {
        require_room((WAVE + SUMS_PER_INTEGRAND) * n_patients)?;
        let cells = self.model.cells_per_node() + n_patients;
        Lattice::integrate(runner, cells, self.lattice.axes, self.lattice.peak(), integrands)?
            .ok_or_else(spreads_not_integrable)
    }
}

/// The data and priors, which give a linear model at each node.
struct Model {
    means: Means,
    priors: Priors,
}

impl Model {
    fn solve<'a>(
        &'a self,
        runner: &Runner,
        node: &Node,
        anchors: &'a [usize],
    ) -> Result<Solved<'a>> {
        let [tau, sigma] = node.scales;
        Solved::new(
            runner,
            &self.means,
            Setting { priors: Some(&self.priors), tau, sigma, anchors },
        )
    }

    fn cells_per_node(&self) -> usize {
        let layout = self.means.layout();
        layout.n_arms() * (CELLS_PER_ARM + layout.n_parameters().pow(2) / PRODUCTS_PER_CELL)
    }

    /// `work` on the linear model at each node, anchored on the baseline arms.
    fn at_nodes<T: Send>(
        &self,
        runner: &Runner,
        nodes: &[Node],
        work: impl Fn(&Runner, &Node, Solved) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let at_node = |serial: &Runner, _: &mut (), at: usize| {
            work(serial, &nodes[at], self.solve(serial, &nodes[at], &[])?)
        };
        runner.map(self.cells_per_node() * nodes.len(), nodes.len(), || (), at_node)
    }
}
