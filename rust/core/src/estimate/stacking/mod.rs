//! Stacking of predictive densities (Yao, Vehtari, Simpson and Gelman, 2018).
//!
//! The weights maximise sum_i log sum_k w_k p_ik over the simplex. With z_ik = p_ik / (p_i . w) -
//! 1, concavity bounds the distance from the best score by max_k sum_i z_ik, which certifies the
//! answer. Each step is a Newton step under the constraints, found by an active-set method.

mod densities;
mod newton;

pub use super::pointwise::MAX_MODELS;

use std::collections::HashMap;

use ndarray::ArrayView2;

use super::pointwise::check_pointwise;
use crate::runtime::memory::require_room;
use crate::{Result, Runner, invalid};
use densities::{Densities, PARTS};

/// Newton's method needs tens of steps at most; this only bounds the work on absurd input.
const MAX_STEPS: usize = 500;
/// A gap of this much per unit is rounding error.
const CONVERGED: f64 = 1e-14;
/// The largest gap per unit that is still returned as an answer.
const CERTIFIED: f64 = 1e-9;
/// Two models are compared in full only if they agree on a sample of this many units.
const SAMPLED_UNITS: usize = 16;

/// The best mixture of the models.
pub struct Stacked {
    /// One for each model. They sum to 1.
    pub weights: Vec<f64>,
    /// No other weights score higher by more than this, in nats.
    pub gap: f64,
}

/// `elpd` is units x models. Identical models share their weight equally.
pub fn stack(runner: &Runner, elpd: ArrayView2<f64>) -> Result<Stacked> {
    check_pointwise(elpd)?;
    let distinct = DistinctModels::new(elpd);
    let (n_units, n_models) = (elpd.nrows(), distinct.firsts.len());
    // The densities and a line search's changes, then each part's curvature and the solver's.
    require_room(n_units * (n_models + 2) + (PARTS + 3) * n_models.pow(2))?;
    let densities = Densities::new(runner, elpd, &distinct.firsts)?;
    let Stacked { weights, gap } = maximise(runner, &densities, n_units as f64)?;
    Ok(Stacked { weights: distinct.share_out(&weights), gap })
}

/// Climbs from equal weights until the gap is rounding error, or is small and stops shrinking.
fn maximise(runner: &Runner, densities: &Densities, n_units: f64) -> Result<Stacked> {
    let mut weights = vec![1.0 / densities.n_models() as f64; densities.n_models()];
    let mut gap = f64::INFINITY;
    // Only a full step leaves exact zeros for the models that are out.
    let mut took_full_step = true;
    for _ in 0..MAX_STEPS {
        let derivatives = densities.derivatives(runner, &weights)?;
        let previous_gap = gap;
        gap = derivatives.gradient.iter().fold(0.0, |gap, &slope| slope.max(gap));
        let converged = gap <= CONVERGED * n_units;
        let stalled = gap >= previous_gap && gap <= CERTIFIED * n_units;
        if took_full_step && (converged || stalled) {
            break;
        }
        let target = newton::target(runner, &derivatives)?;
        let step = densities.step_length(runner, &weights, &target)?;
        for (weight, target) in weights.iter_mut().zip(&target) {
            *weight = (1.0 - step) * *weight + step * target;
        }
        took_full_step = step == 1.0;
    }
    if gap > CERTIFIED * n_units {
        return Err(invalid!(
            "stacking stopped up to {gap:.3e} nats short of the optimum; \
             check the elpd values for extremes"
        ));
    }
    Ok(Stacked { weights, gap })
}

/// The models, in sets of identical ones.
struct DistinctModels {
    /// The first model of each set.
    firsts: Vec<usize>,
    set_of: Vec<usize>,
}

impl DistinctModels {
    fn new(elpd: ArrayView2<f64>) -> Self {
        let (mut firsts, mut set_of) = (Vec::new(), Vec::new());
        let mut sets_by_sample = HashMap::<Vec<u64>, Vec<usize>>::new();
        for (model, column) in elpd.columns().into_iter().enumerate() {
            let sample = column.iter().step_by(column.len().div_ceil(SAMPLED_UNITS));
            // Adding zero turns -0 into 0, so that equal values have equal bits.
            let bits = sample.map(|value| (value + 0.0).to_bits()).collect();
            let alike = sets_by_sample.entry(bits).or_default();
            match alike.iter().find(|&&set| elpd.column(firsts[set]) == column) {
                Some(&set) => set_of.push(set),
                None => {
                    alike.push(firsts.len());
                    set_of.push(firsts.len());
                    firsts.push(model);
                }
            }
        }
        Self { firsts, set_of }
    }

    /// Normalises the sets' weights, and divides each equally among its models.
    fn share_out(&self, weights: &[f64]) -> Vec<f64> {
        let total: f64 = weights.iter().sum();
        let mut sizes = vec![0.0; self.firsts.len()];
        for &set in &self.set_of {
            sizes[set] += 1.0;
        }
        self.set_of.iter().map(|&set| weights[set] / total / sizes[set]).collect()
    }
}
