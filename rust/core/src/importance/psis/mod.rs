//! Pareto smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry, 2024).
//!
//! A column holds log-likelihoods x, so the log ratios are -x and the tail of the ratios is the
//! *smallest* M values. Their weights are replaced by the expected order statistics of a generalised
//! Pareto fit, capped at the largest raw weight. Everything is computed relative to the column's
//! minimum, so an offset costs no digits.

mod kernel;
pub mod pareto;
mod tail_shape;
mod weights;

pub use crate::math::moments::{Moments, moments};
pub use kernel::{Kernel, Smoothed, ZERO_WEIGHT, log_mean_likelihood, smooth};
pub use tail_shape::both_tails_k;
pub use weights::{
    Diagnostics, Input, elpd_from_weights, log_weights, standard_log_weights, to_log_weights,
};

use crate::importance::ess::{self, Estimand};
use crate::{Result, invalid};

/// Whether a column's tail was fitted, and if not, why.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u8)]
pub enum Status {
    #[default]
    Ok,
    /// Every draw is equal, so the answer is exact and k is undefined.
    Constant,
    /// The tail has under 5 draws.
    TooFewDraws,
    /// The tail is flat, or its first quartile equals the cutoff.
    TiedTail,
    /// The first quartile is under 1e-300 of the largest exceedance.
    TailUnderflow,
}

impl Status {
    /// Indexed by `status as usize`.
    pub const NAMES: [&str; 5] = ["ok", "constant", "too_few_draws", "tied_tail", "tail_underflow"];
}

/// How one column is smoothed.
#[derive(Clone, Copy, Debug)]
pub struct Tail {
    /// The number of draws to smooth; less than the number of draws.
    pub len: usize,
    /// The relative efficiency of the draws, which scales the ESS and MCSE.
    pub r_eff: f64,
    /// Leave out of the tail the draws that equal the cutoff, as ArviZ 0.x does.
    pub drop_ties: bool,
}

impl Tail {
    /// The paper's tail: min(ceil(S / 5), ceil(3 sqrt(S / r_eff))) draws.
    pub fn standard(n_draws: usize, r_eff: f64) -> Self {
        let len =
            ((3.0 * (n_draws as f64 / r_eff).sqrt()).ceil() as usize).min(n_draws.div_ceil(5));
        Self { len: len.min(n_draws.saturating_sub(1)), r_eff, drop_ties: false }
    }
}

/// Where the relative efficiency of each unit's draws comes from.
#[derive(Clone, Debug)]
pub enum REff {
    Shared(f64),
    PerUnit(Vec<f64>),
    /// Estimated from the unit's likelihood. The draws are this many equal chains, end to end.
    FromChains(usize),
}

/// How every column of a job is smoothed.
#[derive(Clone, Debug)]
pub struct TailRule {
    pub r_eff: REff,
    /// A tail length to use in place of the standard one.
    pub len: Option<usize>,
    pub drop_ties: bool,
}

impl Default for TailRule {
    fn default() -> Self {
        Self { r_eff: REff::Shared(1.0), len: None, drop_ties: false }
    }
}

impl TailRule {
    pub fn check(&self, n_draws: usize, n_units: usize) -> Result<()> {
        if n_draws < 2 {
            return Err(invalid!("need at least 2 draws, got {n_draws}"));
        }
        if let Some(len) = self.len.filter(|&len| len >= n_draws) {
            return Err(invalid!("tail_len must be less than the {n_draws} draws, got {len}"));
        }
        let is_bad = |r_eff: f64| !(r_eff.is_finite() && r_eff > 0.0);
        match &self.r_eff {
            REff::Shared(r_eff) if is_bad(*r_eff) => {
                Err(invalid!("r_eff must be finite and positive, got {r_eff}"))
            }
            REff::Shared(_) => Ok(()),
            REff::PerUnit(values) if values.len() != n_units => Err(invalid!(
                "r_eff has {} values for {n_units} held-out units; give one per unit, or a scalar",
                values.len()
            )),
            REff::PerUnit(values) => {
                values.iter().position(|&r_eff| is_bad(r_eff)).map_or(Ok(()), |unit| {
                    Err(invalid!(
                        "r_eff must be finite and positive, got {} at position {unit}",
                        values[unit]
                    ))
                })
            }
            REff::FromChains(n_chains) => ess::check_chains(n_draws, *n_chains),
        }
    }

    /// The tail for a unit whose log-likelihood is `column`.
    #[inline(always)]
    pub fn tail<S: fearless_simd::Simd>(
        &self,
        simd: S,
        kernel: &mut Kernel,
        unit: usize,
        column: &[f64],
        moments: &Moments,
    ) -> Tail {
        let r_eff = match &self.r_eff {
            REff::Shared(r_eff) => *r_eff,
            REff::PerUnit(values) => values[unit],
            REff::FromChains(n_chains) => ess::of_column(
                simd,
                &mut kernel.ess,
                column,
                moments,
                *n_chains,
                Estimand::Likelihood,
            ),
        };
        let standard = Tail::standard(column.len(), r_eff);
        Tail { len: self.len.unwrap_or(standard.len), r_eff, drop_ties: self.drop_ties }
    }
}
