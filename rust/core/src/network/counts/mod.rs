//! Networks of binomial or Poisson arms.
//!
//! Quadrature integrates out each study's own parameters. What is left is a density of the
//! coefficients given tau, which is importance sampled.

mod density;
mod family;
mod fit;
mod leave_out;
mod nested;
mod study;

pub use family::CountFamily;
pub use fit::{CountFit, Diagnostics, Sampling};
pub use leave_out::{CountScores, CountTerm};

use super::Layout;
use crate::{Result, invalid};

/// The events in every arm of a network.
pub struct Counts {
    layout: Layout,
    family: CountFamily,
    events: Vec<f64>,
    sizes: Vec<f64>,
}

impl Counts {
    /// `sizes` has each arm's number of trials, or its exposure. The rows of the design must be
    /// differences from the baseline arm's, whose own row is then zero.
    pub fn new(
        layout: Layout,
        family: CountFamily,
        events: Vec<f64>,
        sizes: Vec<f64>,
    ) -> Result<Self> {
        if events.len() != layout.n_arms() || sizes.len() != layout.n_arms() {
            return Err(invalid!("the counts do not fit the arms"));
        }
        Ok(Self { layout, family, events, sizes })
    }
}
