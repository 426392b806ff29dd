//! Estimates from a log-likelihood, or from its leave-out scores.

pub mod criteria;
pub mod expectation;
mod pointwise;
pub mod pseudo_bma;
pub mod refit;
pub mod stacking;
