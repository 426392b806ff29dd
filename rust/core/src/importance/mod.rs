//! Importance sampling and its diagnostics.

pub mod ess;
pub mod psis;
pub mod reliability;
pub mod reweight;
