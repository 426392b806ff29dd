//! Draws from a model with weighted observations, by the NUTS of nuts-rs.
//!
//! A call into the model costs much the same for one point as for several. So each chain is a
//! coroutine that pauses when it needs a gradient, and one call answers them all.

use std::collections::HashMap;

use corosensei::{Coroutine, CoroutineResult, Yielder};
use ndarray::{Array2, ArrayView2};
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
const TARGET_ACCEPTANCES: [f64; 2] = [0.85, 0.99];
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

/// A refit for each set of weights and its seed. Large models are sampled side by side.
pub fn sample_each(
    runner: &Runner,
    start: Fit,
    dependence: &Dependence,
    weights: &[Vec<f64>],
    seeds: &[u64],
) -> Result<Vec<Sampled>> {
    // For a small model, threads would lose more in taking turns to call it than they gained.
    let cells_per_call = N_CHAINS * (start.model.shape().n_obs + start.draws.ncols());
    runner.map(
        cells_per_call,
        seeds.len(),
        || (),
        |serial, (), at| sample(serial, start, dependence, &weights[at], seeds[at]),
    )
}

/// Samples the model of `start` with these weights on its observations, starting from its draws.
pub fn sample(
    runner: &Runner,
    start: Fit,
    dependence: &Dependence,
    weights: &[f64],
    seed: u64,
) -> Result<Sampled> {
    let given = start.model.gradient(weights)?;
    let of_model = given.unwrap_or_else(|| by_differences(start.model, &start.scales(), weights));
    let (mut starts, idle) = (start.spread_draws(N_CHAINS), dependence.idle());
    idle.iter().for_each(|&at| starts.column_mut(at).fill(1.0));
    let gradient = holding_idle(of_model, &idle);
    let Some(whitening) = idle.is_empty().then(|| Whitening::of(start.draws)).flatten() else {
        return until_sound(runner, &gradient, starts.view(), seed);
    };
    let starts = whitening.whitened(starts.view());
    let sampled = until_sound(runner, &whitening.gradient(gradient), starts.view(), seed)?;
    Ok(Sampled { draws: whitening.restored(sampled.draws.view()), ..sampled })
}

/// Samples again with shorter steps while too many trajectories diverge.
fn until_sound(
    runner: &Runner,
    gradient: &Gradient,
    starts: ArrayView2<f64>,
    seed: u64,
) -> Result<Sampled> {
    let mut draws = Array2::zeros((0, 0));
    for target_acceptance in TARGET_ACCEPTANCES {
        let chains = run_together(runner, gradient, starts, target_acceptance, seed)?;
        let n_divergent: usize = chains.iter().map(|chain| chain.n_divergent).sum();
        let values = chains.into_iter().flat_map(|chain| chain.values).collect();
        draws = Array2::from_shape_vec((REFIT_DRAWS, starts.ncols()), values)
            .map_err(|error| invalid!("{error}"))?;
        if n_divergent as f64 <= MAX_DIVERGENT_SHARE * draws.nrows() as f64 {
            return Ok(Sampled { draws, n_chains: N_CHAINS, has_diverged: false });
        }
    }
    Ok(Sampled { draws, n_chains: N_CHAINS, has_diverged: true })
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
    seed: u64,
) -> Result<Vec<ChainDraws>> {
    let paused = |(number, start): (u64, ndarray::ArrayView1<f64>)| {
        let start = start.to_vec();
        PausedChain::new(move |yielder, _| {
            run_chain(yielder, &start, target_acceptance, seed, number)
        })
    };
    let mut chains: Vec<PausedChain> = (0..).zip(starts.outer_iter()).map(paused).collect();
    let mut finished: Vec<Option<ChainDraws>> = chains.iter().map(|_| None).collect();
    let (mut positions, mut answers) = (starts.to_owned(), Array2::zeros((chains.len(), 0)));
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
