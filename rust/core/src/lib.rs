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
//!
//! | Need | Use |
//! |---|---|
//! | Threads, SIMD level, cancellation | [`Runner`] |
//! | A view of draws x observations | [`Matrix::from_view`] |
//! | LOO and WAIC, block by block | [`criteria::Scorer`] |
//! | Weights, from an array or computed columns | [`psis::log_weights`], [`columns::Columns`] |
//! | Leave-out from a model that you can evaluate | [`ladder::Ladder`] |
//! | One column inside your own SIMD kernel | [`psis::moments`], [`psis::smooth`] |

#![warn(missing_docs)]

// The folders are layers. `tests/layers.rs` lists them, and checks that imports point downwards.
mod draws;
mod estimate;
mod importance;
mod integrate;
pub mod ladder;
mod math;
mod models;
pub mod network;
mod runtime;
#[allow(missing_docs)]
mod study;
#[allow(missing_docs)]
mod text;

pub use draws::matrix::{Element, Matrix};
pub use estimate::{criteria, expectation, influence, mixture, refit, stacking, uniformity};
/// The crate whose `Level` and `Simd` appear in this one's signatures.
pub use fearless_simd;
pub use importance::{ess, psis, reliability};
pub use models::{conditional, gaussian};
pub(crate) use runtime::error::invalid;
pub use runtime::error::{Error, Result};
pub use runtime::parallel::Runner;

/// Columns of draws that are computed on demand, in place of an array.
pub mod columns {
    pub use crate::draws::columns::{Columns, Tile};
    pub use crate::math::simd::Lookahead;
}

/// One-dimensional integrals, and the likelihood of groups with their own effect integrated out.
pub mod quadrature {
    pub use crate::integrate::quadrature::*;
    pub use crate::models::effects::{
        Groups, Imprint, Likelihood, NewMembers, Shared, imprints, integrated_log_lik,
        predict_new_groups,
    };
}

/// Totals of pointwise values.
pub mod total {
    pub use crate::math::total::{
        SubsampledTotal, subsampled_total, sum_and_se, sum_and_se_of_windows,
    };
}

/// What heldout's own bindings and tests need besides. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::draws::groups;
    pub use crate::draws::matrix::MAX_DRAWS;
    pub use crate::estimate::pseudo_bma;
    pub use crate::importance::reweight::elpd_from_weights;
    pub use crate::runtime::threads::default_threads;
    pub use crate::runtime::{levels, memory};

    pub mod study {
        pub use crate::study::*;
    }

    pub mod text {
        pub use crate::text::*;
    }
}
