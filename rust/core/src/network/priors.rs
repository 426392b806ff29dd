//! The priors of a network.

use crate::integrate::lattice::Spread;
use crate::{Error, invalid};

/// Independent priors, on the scale of the linear predictor.
#[derive(Clone, Debug)]
pub struct Priors {
    /// The mean of the normal prior on each study's baseline.
    pub baseline_mean: f64,
    /// The SD of that prior. For counts it may be infinite.
    pub baseline_sd: f64,
    /// The SD of each coefficient's normal prior, around zero.
    pub coefficient_sds: Vec<f64>,
    /// The SD of the random effects. A known zero gives fixed effects.
    pub tau: Spread,
    /// The residual SD of patient rows. Without patients, give any known value.
    pub sigma: Spread,
}

/// The error for a lattice over tau and sigma that does not settle.
pub(super) fn spreads_not_integrable() -> Error {
    invalid!(
        "the posterior of tau or sigma could not be integrated; look for a value that is millions \
         of standard errors from the rest, or pass them as known"
    )
}
