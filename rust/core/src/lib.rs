//! The numerics of heldout: Bayesian cross-validation from a log-likelihood, with no Python.
//!
//! ```
//! use heldout_core::criteria::{Options, Scorer};
//! use heldout_core::{Matrix, Runner};
//!
//! // 1000 draws x 3 observations.
//! let log_lik = ndarray::Array2::from_shape_fn((1000, 3), |(draw, observation)| {
//!     let mean = 0.2 * (draw as f64).sin();
//!     -0.5 * (observation as f64 - mean).powi(2)
//! });
//! let mut scorer = Scorer::new(1000, 3, None, Options::default())?;
//! scorer.push(&Runner::default(), &Matrix::from_view(log_lik.view().into_dyn(), 1)?)?;
//! let scores = scorer.finish()?;
//! let (elpd, se) = heldout_core::total::sum_and_se(&scores.elpd_loo);
//! assert!(elpd < 0.0 && se > 0.0);
//! # Ok::<(), heldout_core::Error>(())
//! ```

mod draws;
mod estimate;
mod importance;
mod integrate;
mod math;
mod models;
pub mod network;
mod runtime;
pub mod study;
pub mod text;

pub use draws::matrix::Matrix;
pub use draws::{columns, groups, matrix};
pub use estimate::{criteria, expectation, pseudo_bma, stacking};
pub use importance::{ess, psis};
pub use integrate::quadrature;
pub use math::{simd, special, total};
pub use models::{effects, gaussian};
pub use runtime::error::{Error, Result};
pub use runtime::parallel::Runner;
pub use runtime::{memory, parallel};
