//! How long each column's tail is, and how efficient its draws are.

use std::sync::Arc;

use fearless_simd::Simd;

use super::{DrawWeights, Kernel, Moments};
use crate::importance::ess::{self, Estimand};
use crate::importance::reliability::{chains_disagree, min_effective_draws};
use crate::{Result, invalid};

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
        let by_efficiency = (3.0 * (n_draws as f64 / r_eff).sqrt()).ceil() as usize;
        let one_fifth = n_draws.div_ceil(5);
        // One draw must be left to be the cutoff.
        let len = by_efficiency.min(one_fifth).min(n_draws.saturating_sub(1));
        Self { len, r_eff, drop_ties: false }
    }
}

/// Where the relative efficiency of each unit's draws comes from.
#[derive(Clone, Debug)]
pub enum REff {
    /// One value for all units; 1 for independent draws.
    Shared(f64),
    /// One value for each unit.
    PerUnit(Vec<f64>),
    /// Estimated from the unit's likelihood. The draws are this many equal chains, end to end.
    FromChains(usize),
}

/// How every column of a job is smoothed.
#[derive(Clone, Debug)]
pub struct TailRule {
    /// The relative efficiency ESS / S, which sets the standard tail length.
    pub r_eff: REff,
    /// A tail length to use in place of the standard one.
    pub len: Option<usize>,
    /// See [`Tail::drop_ties`].
    pub drop_ties: bool,
    /// The draws are this many equal chains, end to end. With more than one, they are compared.
    pub n_chains: usize,
    /// The draws' own weights, unless they are from the posterior itself.
    pub draw_weights: Option<Arc<DrawWeights>>,
}

impl Default for TailRule {
    fn default() -> Self {
        Self {
            r_eff: REff::Shared(1.0),
            len: None,
            drop_ties: false,
            n_chains: 1,
            draw_weights: None,
        }
    }
}

impl TailRule {
    /// Refuses a rule that does not fit a job of this size.
    pub fn check(&self, n_draws: usize, n_units: usize) -> Result<()> {
        if n_draws < 2 {
            return Err(invalid!("need at least 2 draws, got {n_draws}"));
        }
        if let Some(len) = self.len.filter(|&len| len >= n_draws) {
            return Err(invalid!("tail_len must be less than the {n_draws} draws, got {len}"));
        }
        if self.draw_weights.as_ref().is_some_and(|weights| weights.n_draws() != n_draws) {
            return Err(invalid!("log_weights must have a value for each of the {n_draws} draws"));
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
            REff::PerUnit(values) => match values.iter().position(|&r_eff| is_bad(r_eff)) {
                Some(unit) => Err(invalid!(
                    "r_eff must be finite and positive, got {} at position {unit}",
                    values[unit]
                )),
                None => Ok(()),
            },
            REff::FromChains(n_chains) => ess::check_chains(n_draws, *n_chains),
        }
    }

    /// The tail for a unit whose log-likelihood is `column`.
    #[inline(always)]
    pub fn tail<S: Simd>(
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
            REff::FromChains(n_chains) => {
                let scratch = &mut kernel.ess;
                ess::of_column(simd, scratch, column, moments, *n_chains, Estimand::Likelihood)
            }
        };
        let standard = Tail::standard(column.len(), r_eff);
        Tail { len: self.len.unwrap_or(standard.len), r_eff, drop_ties: self.drop_ties }
    }

    /// Whether the chains disagree on `column`, or by the estimate in its `tail` have barely moved.
    #[inline(always)]
    pub(crate) fn is_unmixed<S: Simd>(
        &self,
        simd: S,
        column: &[f64],
        moments: &Moments,
        tail: Option<Tail>,
    ) -> bool {
        let n_draws = column.len();
        let is_stuck = |tail: Tail| tail.r_eff * (n_draws as f64) < min_effective_draws(n_draws);
        (matches!(self.r_eff, REff::FromChains(_)) && tail.is_some_and(is_stuck))
            || chains_disagree(simd, column, moments, self.n_chains)
    }
}
