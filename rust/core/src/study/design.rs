//! The protocol's design. The simulation, the models and the report's prose all read it from here.
//!
//! A patient with covariate x, on treatment k in a study j whose baseline treatment is b, has
//! y = mu_j + slope x + d_k - d_b + interaction x ([k != A] - [b != A]) + delta_j [k != b] + e.

use Treatment::{A, B, C};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Treatment {
    A,
    B,
    C,
}

impl Treatment {
    pub fn name(self) -> &'static str {
        match self {
            A => "A",
            B => "B",
            C => "C",
        }
    }
}

/// What a two-arm study compares, and in whom.
#[derive(Clone, Copy, Debug)]
pub struct Study {
    pub baseline: Treatment,
    pub other: Treatment,
    pub covariate_mean: f64,
}

pub const N_STUDIES: usize = 6;
pub const STUDIES: [Study; N_STUDIES] = [
    Study { baseline: A, other: B, covariate_mean: -0.5 },
    Study { baseline: A, other: B, covariate_mean: -0.2 },
    Study { baseline: A, other: C, covariate_mean: 0.1 },
    Study { baseline: A, other: C, covariate_mean: 0.4 },
    Study { baseline: B, other: C, covariate_mean: 0.6 },
    Study { baseline: A, other: B, covariate_mean: 0.0 },
];
/// Studies get individual patient data (IPD) in this order, so the first three cover every comparison.
pub const IPD_ORDER: [usize; N_STUDIES] = [0, 2, 4, 1, 3, 5];
pub const PATIENTS_PER_ARM: usize = 100;

/// In a cell with leverage, this study is large and its patients are far from all the others.
pub const LEVERAGE_STUDY: usize = 5;
pub const LEVERAGE_PATIENTS_PER_ARM: usize = 400;
pub const LEVERAGE_COVARIATE_MEAN: f64 = 2.0;

pub const SLOPE: f64 = 0.5;
/// d_B and d_C; d_A is zero.
pub const EFFECT_B: f64 = -0.5;
pub const EFFECT_C: f64 = -0.3;
pub const INTERACTION: f64 = 0.4;

/// Of the true mu_j, of x within a study, and of e.
pub const BASELINE_SD: f64 = 0.5;
pub const COVARIATE_SD: f64 = 1.0;
pub const RESIDUAL_SD: f64 = 1.0;
/// Of the models' prior on every parameter but delta_j.
pub const PRIOR_SD: f64 = 10.0;

/// The protocol's threshold for the Pareto k, whatever the number of draws.
pub const HIGH_K: f64 = 0.7;

/// The true values of the parameters that all studies share. The interaction is last, so that a
/// model without it uses a prefix.
pub(super) const SHARED_PARAMETERS: [f64; N_SHARED] = [SLOPE, EFFECT_B, EFFECT_C, INTERACTION];
pub(super) const N_SHARED: usize = 4;

impl Study {
    /// What multiplies each of [`SHARED_PARAMETERS`], for a patient on `treatment` with covariate `x`.
    pub(super) fn shared_terms(&self, treatment: Treatment, x: f64) -> [f64; N_SHARED] {
        let contrast = |with| f64::from(treatment == with) - f64::from(self.baseline == with);
        let (on_b, on_c) = (contrast(B), contrast(C));
        [x, on_b, on_c, x * (on_b + on_c)]
    }
}
