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

pub mod bootstrap;
pub mod columns;
pub mod criteria;
pub mod error;
pub mod ess;
pub mod expectation;
pub mod gaussian;
pub mod groups;
mod linalg;
pub mod matrix;
pub mod memory;
pub mod network;
pub mod parallel;
pub mod psis;
pub mod quadrature;
pub mod random;
pub mod simd;
pub mod special;
pub mod stacking;
pub mod study;
pub mod text;
pub mod total;

pub use error::{Error, Result};
pub use matrix::Matrix;
pub use parallel::Runner;
