//! Draws from a model with weighted observations, by the NUTS of nuts-rs.
//!
//! A call into the model costs much the same for one point as for several. So each chain is a
//! coroutine that pauses when it needs a gradient, and one call answers them all.

use std::collections::HashMap;

use corosensei::{Coroutine, CoroutineResult, Yielder};
use ndarray::{Array2, ArrayView2, Axis, s};
use nuts_rs::{Chain, CpuLogpFunc, CpuMath, CpuMathError, HasDims, LogpError, Settings};

use super::coordinates::{Whitening, holding_idle};
use crate::ladder::model::{Fit, Gradient, by_differences};
use crate::ladder::structure::Dependence;
use crate::runtime::random::stream;
use crate::{Error, Result, Runner, invalid};

/// The number of draws in a refit.
pub const REFIT_DRAWS: usize = N_CHAINS * CHAIN_LENGTH;
const N_CHAINS: usize = 8;
const CHAIN_LENGTH: usize = 500;
/// Short, since the chains start at draws from a posterior nearby.
const WARM_UP: u64 = 200;
const USUAL_ACCEPTANCE: f64 = 0.85;
/// For a second try, with shorter steps, if too many trajectories diverge.
const CAREFUL_ACCEPTANCE: f64 = 0.99;
/// If more diverge, the draws miss a part of the posterior that may matter.
const MAX_DIVERGENT_SHARE: f64 = 0.01;

/// The draws of a refit.
pub struct Sampled {
    /// Draws x parameters, chain by chain.
    pub draws: Array2<f64>,
    /// The number of equal chains.
    pub n_chains: usize,
    /// Whether too many trajectories diverged, even with short steps.
    pub has_diverged: bool,
}

/// A refit for each row of `weights`, and its seed. The chains of `n_together` refits share each
/// call into the model, and such batches are sampled side by side.
pub fn sample_each(
    runner: &Runner,
    start: Fit,
    dependence: &Dependence,
    weights: ArrayView2<f64>,
    seeds: &[u64],
    n_together: usize,
) -> Result<Vec<Sampled>> {
    let n_together = n_together.max(1);
    let batches: Vec<_> =
        weights.axis_chunks_iter(Axis(0), n_together).zip(seeds.chunks(n_together)).collect();
    // A call into the model costs far more than a cell of a kernel, so each batch is a task.
    let cells = batches.len().saturating_mul(1 << 20);
    let sampled = runner.map(
        cells,
        batches.len(),
        || (),
        |serial, (), at| {
            let (weights, seeds) = batches[at];
            let mut found =
                sample_together(serial, start, dependence, weights, seeds, USUAL_ACCEPTANCE)?;
            for (at, own) in found.iter_mut().enumerate().filter(|(_, own)| own.has_diverged) {
                let (weights, seed) = (weights.slice(s![at..=at, ..]), &seeds[at..=at]);
                *own =
                    sample_together(serial, start, dependence, weights, seed, CAREFUL_ACCEPTANCE)?
                        .remove(0);
            }
            Ok(found)
        },
    )?;
    Ok(sampled.into_iter().flatten().collect())
}

/// Samples the model of `start` under each set of weights, starting from its draws.
fn sample_together(
    runner: &Runner,
    start: Fit,
    dependence: &Dependence,
    weights: ArrayView2<f64>,
    seeds: &[u64],
    target_acceptance: f64,
) -> Result<Vec<Sampled>> {
    let given = start.model.gradient(weights)?;
    let of_model =
        given.unwrap_or_else(|| by_differences(start.model, &start.scales(), weights.view()));
    let (mut starts, idle) = (start.spread_draws(N_CHAINS), dependence.idle());
    idle.iter().for_each(|&at| starts.column_mut(at).fill(1.0));
    let whitening = idle.is_empty().then(|| Whitening::of(start.draws)).flatten();
    let mut gradient = holding_idle(of_model, &idle);
    if let Some(whitening) = &whitening {
        (starts, gradient) = (whitening.whitened(starts.view()), whitening.gradient(gradient));
    }
    let chains = run_together(runner, &gradient, starts.view(), target_acceptance, seeds)?;
    let of_refit = |chains: &[ChainDraws]| {
        let n_divergent: usize = chains.iter().map(|chain| chain.n_divergent).sum();
        let values = chains.iter().flat_map(|chain| chain.values.iter().copied()).collect();
        let mut draws = Array2::from_shape_vec((REFIT_DRAWS, starts.ncols()), values)
            .map_err(|error| invalid!("{error}"))?;
        if let Some(whitening) = &whitening {
            draws = whitening.restored(draws.view());
        }
        let has_diverged = n_divergent as f64 > MAX_DIVERGENT_SHARE * REFIT_DRAWS as f64;
        Ok(Sampled { draws, n_chains: N_CHAINS, has_diverged })
    };
    chains.chunks(N_CHAINS).map(of_refit).collect()
}

struct ChainDraws {
    values: Vec<f64>,
    n_divergent: usize,
}

/// It is resumed with the log density and its gradient, and yields the next position.
type PausedChain = Coroutine<Vec<f64>, Vec<f64>, Result<ChainDraws>>;

fn run_together(
    runner: &Runner,
    gradient: &Gradient,
    starts: ArrayView2<f64>,
    target_acceptance: f64,
    seeds: &[u64],
) -> Result<Vec<ChainDraws>> {
    let mut chains = Vec::new();
    for &seed in seeds {
        for (number, start) in (0..).zip(starts.outer_iter()) {
            let start = start.to_vec();
            chains.push(PausedChain::new(move |yielder, _| {
                run_chain(yielder, &start, target_acceptance, seed, number)
            }));
        }
    }
    let mut finished: Vec<Option<ChainDraws>> = chains.iter().map(|_| None).collect();
    let mut positions = Array2::zeros((chains.len(), starts.ncols()));
    let mut answers = Array2::zeros((chains.len(), 0));
    loop {
        for (at, chain) in chains.iter_mut().enumerate().filter(|(_, chain)| !chain.done()) {
            match chain.resume(answers.row(at).to_vec()) {
                CoroutineResult::Yield(position) => {
                    positions.row_mut(at).assign(&ndarray::aview1(&position))
                }
                CoroutineResult::Return(draws) => finished[at] = Some(draws?),
            }
        }
        if finished.iter().all(Option::is_some) {
            return Ok(finished.into_iter().flatten().collect());
        }
        runner.check_interrupt()?;
        answers = gradient(positions.view())?;
    }
}

fn run_chain(
    yielder: &Yielder<Vec<f64>, Vec<f64>>,
    start: &[f64],
    target_acceptance: f64,
    seed: u64,
    number: u64,
) -> Result<ChainDraws> {
    let mut settings = nuts_rs::DiagNutsSettings { num_tune: WARM_UP, ..Default::default() };
    settings.adapt_options.step_size_settings.target_accept = target_acceptance;
    let density = CpuMath::new(Asker { yielder, n_parameters: start.len() });
    let mut chain =
        settings.new_chain(number, density, &mut stream(seed, number)).map_err(failure)?;
    chain.set_position(start).map_err(failure)?;
    for _ in 0..WARM_UP {
        chain.draw().map_err(failure)?;
    }
    let mut draws = ChainDraws { values: Vec::new(), n_divergent: 0 };
    for _ in 0..CHAIN_LENGTH {
        let (position, progress) = chain.draw().map_err(failure)?;
        draws.values.extend_from_slice(&position);
        draws.n_divergent += usize::from(progress.diverging);
    }
    Ok(draws)
}

fn failure(error: impl std::fmt::Display) -> Error {
    Error::Sampler(format!("{error:#}"))
}

/// A density that asks the driver for each value.
struct Asker<'a> {
    yielder: &'a Yielder<Vec<f64>, Vec<f64>>,
    n_parameters: usize,
}

#[derive(Debug, thiserror::Error)]
#[error("the log density or its gradient is not finite")]
struct NotFinite;

impl LogpError for NotFinite {
    fn is_recoverable(&self) -> bool {
        true // The trajectory ends there, as a divergence.
    }
}

impl HasDims for Asker<'_> {
    fn dim_sizes(&self) -> HashMap<String, u64> {
        HashMap::from([("unconstrained_parameter".into(), self.n_parameters as u64)])
    }
}

impl CpuLogpFunc for Asker<'_> {
    type LogpError = NotFinite;
    type FlowParameters = ();
    type ExpandedVector = Vec<f64>;

    fn dim(&self) -> usize {
        self.n_parameters
    }

    fn logp(
        &mut self,
        position: &[f64],
        gradient: &mut [f64],
    ) -> std::result::Result<f64, NotFinite> {
        let answer = self.yielder.suspend(position.to_vec());
        gradient.copy_from_slice(&answer[1..]);
        answer.iter().all(|value| value.is_finite()).then_some(answer[0]).ok_or(NotFinite)
    }

    fn expand_vector<R: rand::Rng + ?Sized>(
        &mut self,
        _: &mut R,
        position: &[f64],
    ) -> std::result::Result<Vec<f64>, CpuMathError> {
        Ok(position.to_vec())
    }
}
