//! Estimates from a log-likelihood, or from its leave-out scores.

pub mod criteria;
pub mod expectation;
pub mod influence;
pub mod mixture;
mod pointwise;
pub mod pseudo_bma;
pub mod refit;
pub mod stacking;
pub mod uniformity;
