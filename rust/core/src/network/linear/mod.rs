//! Arm means as a Gaussian linear model in beta, at given tau and sigma.
//!
//! It is the whole model for continuous outcomes. For any outcome, it shows which coefficients the
//! studies determine.

mod block;
mod means;
mod patients;
mod solved;
mod structure;

pub use means::{Means, Reported};
pub use patients::{Covariate, Patients};
pub(super) use solved::{Part, Solved};
pub(super) use structure::{Anchored, by_anchor};

use std::ops::Range;

use super::Priors;

/// What is held out of a continuous network.
#[derive(Clone, Debug, PartialEq)]
pub struct Unit {
    /// The arms whose means are scored.
    pub means: Range<usize>,
    /// The arms whose patients' differences from their mean are dropped.
    pub spreads: Range<usize>,
}

impl Unit {
    /// One arm, with its patients.
    pub fn arm(arm: usize) -> Self {
        Self { means: arm..arm + 1, spreads: arm..arm + 1 }
    }
}

/// What a model is built for.
#[derive(Clone, Copy)]
pub(super) struct Setting<'a> {
    /// Without priors everything is flat, which shows what the data alone determine.
    pub priors: Option<&'a Priors>,
    pub tau: f64,
    pub sigma: f64,
    /// For each study, the position of the arm that the others are differences from. That arm
    /// cannot be held out alone. Empty for the baseline arms.
    pub anchors: &'a [usize],
}

impl<'a> Setting<'a> {
    pub fn flat(anchors: &'a [usize]) -> Self {
        Self { priors: None, tau: 1.0, sigma: 1.0, anchors }
    }

    fn anchor(&self, study: usize) -> usize {
        self.anchors.get(study).copied().unwrap_or(0)
    }
}

/// For a few coefficients, where vectors would not pay.
fn dot(left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right).map(|(a, b)| a * b).sum()
}
