//! When an importance-sampled estimate is kept. This is stricter than the test that flags, since
//! here a doubt only costs some time.
//!
//! A unit that all but decides some direction of the posterior, as under a zero-sum prior, has a
//! true k near 1. Yet one time in eight its estimate is under 0.7 while the elpd is a nat or two
//! too high. The ESS, as a share of the draws, is then still low.

use crate::importance::reliability::k_threshold;

/// The least shares of the draws that weights must keep.
#[derive(Clone, Copy)]
pub struct Trust {
    light_k: f64,
    least_share_if_light: f64,
    least_share: f64,
}

impl Trust {
    /// For weights on a fit's own draws.
    pub const WEIGHTS: Self = Self { light_k: 0.5, least_share_if_light: 0.1, least_share: 0.25 };
    /// A map that widens the draws evens out the bulk of the weights, and may hide what is left of
    /// their tail.
    pub const WIDENED: Self = Self { light_k: 0.4, least_share_if_light: 0.25, least_share: 0.5 };

    /// A k of NaN is that of weights with no tail.
    pub fn holds(&self, pareto_k: f64, share: f64, n_draws: usize) -> bool {
        let is_unreliable = pareto_k > k_threshold(n_draws);
        let least =
            if pareto_k > self.light_k { self.least_share } else { self.least_share_if_light };
        !is_unreliable && share >= least
    }
}
