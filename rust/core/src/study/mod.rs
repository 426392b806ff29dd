//! The numerics of the simulation study: PSIS against the exact leave-out density, in simulated
//! networks that mix patient rows with aggregate arms.

pub mod design;
mod fit;
mod line;
mod simulate;
mod terms;

pub use simulate::{Arm, Cell, Network, Point};
pub use terms::Term;

use std::ops::Range;

use crate::importance::psis::Kernel;
use crate::runtime::memory::require_room;
use crate::{Result, Runner, invalid};
use fit::{Fit, Form};
use terms::Terms;

/// A thread keeps two copies of the draws, and working columns that take less than a third copy.
const NUMBERS_PER_DRAW: usize = 3 * fit::MAX_PARAMETERS;
/// Two models on the smallest registered network. It tells the runner that threads are worth waking.
const COLUMNS_PER_REPLICATE: usize = 400;

/// A held-out unit, and the method that estimates its density.
#[derive(Clone, Copy, Debug)]
pub enum Estimator {
    Pointwise,
    Arm,
    Study,
    /// The refits take the exact value wherever k is high.
    StudyRefit,
    Integrated,
    IntegratedRefit,
}

impl Estimator {
    /// In the order of [`Outcome::totals`], and of the stored results.
    pub const ALL: [Self; 6] = [
        Self::Pointwise,
        Self::Arm,
        Self::Study,
        Self::StudyRefit,
        Self::Integrated,
        Self::IntegratedRefit,
    ];

    pub fn unit(self) -> &'static str {
        match self {
            Self::Pointwise => "pointwise",
            Self::Arm => "arm",
            Self::Study | Self::StudyRefit | Self::Integrated | Self::IntegratedRefit => "study",
        }
    }

    pub fn method(self) -> &'static str {
        match self {
            Self::Pointwise | Self::Arm | Self::Study => "psis",
            Self::StudyRefit => "psis_refit",
            Self::Integrated => "integrated",
            Self::IntegratedRefit => "integrated_refit",
        }
    }

    fn total(self, terms: &Terms) -> Total {
        match self {
            Self::Pointwise => Total::of(&terms.pointwise),
            Self::Arm => Total::of(&terms.arm),
            Self::Study => Total::of(&terms.study),
            Self::StudyRefit => Total::of(&refitted(&terms.study)),
            Self::Integrated => Total::of(&terms.integrated_study),
            Self::IntegratedRefit => Total::of(&refitted(&terms.integrated_study)),
        }
    }
}

/// Flagged units take their exact value. They keep their k, so that refits can be counted.
fn refitted(terms: &[Term]) -> Vec<Term> {
    let mut terms = terms.to_vec();
    for term in terms.iter_mut().filter(|term| term.is_flagged()) {
        term.estimate = term.exact;
    }
    terms
}

/// One estimator's sums over the units of a network.
#[derive(Clone, Copy, Debug, Default)]
pub struct Total {
    pub n_terms: usize,
    pub exact: f64,
    pub estimate: f64,
    pub n_high_k: usize,
    /// Sums of absolute errors, over units with a high k and over the others.
    pub error_flagged: f64,
    pub error_unflagged: f64,
}

impl Total {
    fn of(terms: &[Term]) -> Self {
        let mut total = Self { n_terms: terms.len(), ..Self::default() };
        for term in terms {
            total.exact += term.exact;
            total.estimate += term.estimate;
            if term.is_flagged() {
                total.n_high_k += 1;
                total.error_flagged += term.error().abs();
            } else {
                total.error_unflagged += term.error().abs();
            }
        }
        total
    }
}

/// One model fitted to one network.
pub struct Outcome {
    pub totals: [Total; Estimator::ALL.len()],
    /// One term per study, by plain and by integrated PSIS.
    pub psis_by_study: Vec<Term>,
    pub integrated_by_study: Vec<Term>,
}

/// Models M0 and M1 on each of the networks numbered `indices`. A replicate that fails gives its
/// error and stops no other.
pub fn run(
    runner: &Runner,
    cell: Cell,
    seed: u64,
    indices: Range<u64>,
    n_draws: usize,
) -> Result<Vec<Result<[Outcome; 2]>>> {
    cell.check()?;
    if n_draws < 2 {
        return Err(invalid!("need at least 2 draws, got {n_draws}"));
    }
    let n_threads = runner.threads_for(usize::MAX);
    require_room(n_draws.saturating_mul(NUMBERS_PER_DRAW * n_threads))?;
    let count = indices.clone().count();
    let work = count.saturating_mul(COLUMNS_PER_REPLICATE).saturating_mul(n_draws);
    runner.map(work, count, Kernel::default, |serial, kernel, offset| {
        let network = Network::simulate(cell, seed, indices.start + offset as u64)?;
        Ok(evaluate_both(serial, kernel, &network, cell.tau, n_draws))
    })
}

fn evaluate_both(
    runner: &Runner,
    kernel: &mut Kernel,
    network: &Network,
    tau: f64,
    n_draws: usize,
) -> Result<[Outcome; 2]> {
    let mut evaluate = |has_interaction, seed| {
        let fit = Fit::new(runner, Form { has_interaction, tau }, &network.arms, n_draws, seed)?;
        outcome(Terms::new(runner, kernel, &fit, &network.arms)?)
    };
    let [m0_seed, m1_seed] = network.sampler_seeds;
    Ok([evaluate(false, m0_seed)?, evaluate(true, m1_seed)?])
}

fn outcome(terms: Terms) -> Result<Outcome> {
    let totals = Estimator::ALL.map(|estimator| estimator.total(&terms));
    if !totals.iter().all(|total| total.exact.is_finite() && total.estimate.is_finite()) {
        return Err(invalid!("an elpd is not finite"));
    }
    Ok(Outcome { totals, psis_by_study: terms.study, integrated_by_study: terms.integrated_study })
}
