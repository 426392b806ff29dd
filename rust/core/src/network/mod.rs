//! Network meta-analysis with no sampler, cross-validated by study, arm or row.
//!
//! Arm k of a study has linear predictor mu + x_k . beta + delta_k. The study's baseline mu and its
//! random effects delta (variance tau^2, correlation 1/2, none in the baseline arm) are integrated out
//! study by study, so the cost is linear in the number of studies.

mod continuous;
mod contrasts;
mod counts;
mod laplace;
mod lattice;
mod patients;
mod proposal;
mod study_lik;
mod summary;

pub use continuous::Continuous;
pub use contrasts::Means;
pub use counts::{CountFit, CountTerm, Counts};
pub use patients::Patients;
pub use summary::{PROBABILITIES, Posterior, Summary};

use std::ops::Range;

use crate::{Result, invalid};

/// The arms of every study, each study's baseline arm first.
pub struct Layout {
    /// One past each study's last arm.
    ends: Vec<usize>,
    /// Each arm's coefficients of beta.
    design: Vec<f64>,
    n_parameters: usize,
}

impl Layout {
    pub fn new(ends: Vec<usize>, design: Vec<f64>) -> Result<Self> {
        let n_arms = ends.last().copied().unwrap_or(0);
        let n_parameters = design.len().checked_div(n_arms).unwrap_or(0);
        if n_parameters == 0
            || design.len() != n_arms * n_parameters
            || ends[0] < 2
            || !ends.is_sorted_by(|a, b| a + 2 <= *b)
        {
            return Err(invalid!("every study needs two arms, and every arm a row of the design"));
        }
        Ok(Self { ends, design, n_parameters })
    }

    pub fn n_studies(&self) -> usize {
        self.ends.len()
    }

    fn n_arms(&self) -> usize {
        self.design.len() / self.n_parameters
    }

    fn arms(&self, study: usize) -> Range<usize> {
        study.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[study]
    }

    /// The arms that leave-study-out holds out.
    pub fn non_baseline_arms(&self, study: usize) -> Range<usize> {
        self.arms(study).start + 1..self.ends[study]
    }

    fn study_of(&self, arm: usize) -> usize {
        self.ends.partition_point(|&end| end <= arm)
    }

    fn row(&self, arm: usize) -> &[f64] {
        &self.design[arm * self.n_parameters..][..self.n_parameters]
    }
}

/// A standard deviation that is known, or has a half-normal prior.
#[derive(Clone, Copy, Debug)]
pub enum Spread {
    Known(f64),
    HalfNormal(f64),
}

pub struct Priors {
    /// The mean and SD of each study's baseline.
    pub baseline: (f64, f64),
    /// The SD of each coefficient, around zero.
    pub coefficients: Vec<f64>,
    pub tau: Spread,
    /// The residual SD of patient rows.
    pub sigma: Spread,
}

/// What the other studies predict for an arm's difference from its baseline arm.
#[derive(Clone, Copy, Debug)]
pub struct Forecast {
    pub observed: f64,
    pub mean: f64,
    pub sd: f64,
}
