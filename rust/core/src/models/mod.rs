//! Models whose structure gives more than a log-likelihood can.

pub mod conditional;
pub mod effects;
pub mod gaussian;
