//! Models whose structure gives more than a log-likelihood can.

#[allow(missing_docs)]
pub mod effects;
pub mod gaussian;
