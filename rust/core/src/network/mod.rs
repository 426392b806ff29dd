//! Network meta-analysis with no sampler, cross-validated by study, arm or row.
//!
//! Arm k of a study has linear predictor mu + x_k . beta + delta_k. The study's baseline mu and its
//! random effects delta (variance tau^2, correlation 1/2, none in the baseline arm) are integrated
//! out study by study, so the cost is linear in the number of studies.
//!
//! | Outcome | Data | Fit |
//! |---|---|---|
//! | Continuous | [`Means`], with any [`Patients`] | [`ContinuousFit`] |
//! | Binomial or Poisson | [`Counts`], with any [`Members`] and contrasts | [`CountFit`] |
//!
//! ```
//! use heldout_core::Runner;
//! use heldout_core::network::{ContinuousFit, Layout, Means, Priors, Reported, Spread};
//!
//! // Two trials of one treatment against a control.
//! let layout = Layout::new(vec![2, 4], vec![0.0, 1.0, 0.0, 1.0])?;
//! let covariance = vec![0.04, 0.0, 0.0, 0.04];
//! let reported = Reported { covariance, n_patients: Vec::new(), has_level: true };
//! let means = Means::new(layout, vec![0.0, 0.5, 1.0, 1.7], vec![reported; 2], Vec::new())?;
//! let priors = Priors {
//!     baseline_mean: 0.0,
//!     baseline_sd: 100.0,
//!     coefficient_sds: vec![100.0],
//!     tau: Spread::HalfNormal(0.5),
//!     sigma: Spread::Known(1.0),
//! };
//! let runner = Runner::default();
//! let posterior = ContinuousFit::new(&runner, means, priors)?.posterior(&runner)?;
//! assert!((posterior.coefficients[0].mean - 0.6).abs() < 1e-3);
//! # Ok::<(), heldout_core::Error>(())
//! ```

mod continuous;
mod contrasts;
mod counts;
mod layout;
mod linear;
mod priors;
mod results;
mod rows;

pub use continuous::{Comparison, ContinuousFit};
pub use counts::{
    Column, CountFit, CountScores, CountTerm, Counted, Counts, Diagnostics, Link, Marginal,
    Members, Part, Sampling, integration_points, latent_correlation, mean_response,
};
pub use layout::Layout;
pub use linear::{Covariate, Means, Patients, Reported, Unit};
pub use priors::Priors;
pub use results::{Check, Deviance, Draws, Forecast, Posterior};

pub use crate::integrate::lattice::Spread;
pub use crate::integrate::summary::Summary;
