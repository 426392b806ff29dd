//! Distributions of a response, as functions of the linear predictor eta.
//!
//! A new family is one implementation of [`Family`], and its name in the list in
//! `models/effects/likelihood.rs`. The bindings and Python read that list.
//!
//! Each log-likelihood is split into its maximum over eta and the fall from there. Both stay small
//! for huge counts, whose usual terms y eta and log y! would cancel.

mod binomial;
mod logistic;
mod negative_binomial;
mod normal;
mod poisson;

pub use binomial::{Bernoulli, Binomial};
pub use negative_binomial::NegativeBinomial;
pub use normal::Normal;
pub use poisson::Poisson;

use fearless_simd::prelude::*;
use rand::Rng;

use super::Shortcut;
use crate::math::simd::Vector;
use crate::{Result, invalid};

/// Keeps sums of exp(eta) finite.
const MAX_ETA: f64 = 600.0;
/// 2^53. Past it, an `f64` cannot tell one count from the next.
const MAX_COUNT: f64 = 9_007_199_254_740_992.0;

/// One response, which for most families is a count.
#[derive(Clone, Copy, Debug)]
pub struct Count {
    /// The observed value.
    pub y: f64,
    /// The value of an [`Argument::PerObservation`]; zero for a family without one.
    pub trials: f64,
    /// The eta that fits it best, if that is finite.
    pub best_eta: f64,
}

/// What a family needs besides eta, with the keyword by which users pass it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument {
    /// Known data, such as the number of trials. The family's methods get it as `trials`.
    PerObservation(&'static str),
    /// A positive parameter, such as sigma. The family's methods get it as `dispersion`.
    PerDraw(&'static str),
}

/// A distribution whose log-likelihood is concave in eta.
///
/// The quadrature assumes that it bends over about one unit of eta or more, as with log and logit
/// links, unless it is close to a parabola. Mark the methods that take vectors `#[inline(always)]`,
/// or they are compiled for the baseline SIMD level.
pub trait Family: Copy + Sync {
    /// What users call it.
    const NAME: &'static str;
    /// Its own argument, if it has one.
    const ARGUMENT: Option<Argument> = None;

    /// Refuses a finite response that it cannot give, as in "y must be positive, got -1.0".
    fn check(y: f64, trials: f64) -> Result<()>;

    /// A random response.
    fn draw(rng: &mut impl Rng, eta: f64, trials: f64, dispersion: f64) -> f64;

    /// Prepares a response. The default suits counts with a log link.
    fn count(y: f64, trials: f64) -> Count {
        Count { y, trials, best_eta: y.max(1.0).ln() }
    }

    /// The supremum of the log-likelihood over eta.
    fn peak<S: Simd>(count: Count, dispersion: Vector<S>) -> Vector<S>;

    /// The log-likelihood minus [`Self::peak`].
    fn below_peak<S: Simd>(count: Count, dispersion: Vector<S>, eta: Vector<S>) -> Vector<S>;

    /// The slope of the log-likelihood in eta, and minus its second derivative.
    fn derivatives<S: Simd>(
        count: Count,
        dispersion: Vector<S>,
        eta: Vector<S>,
    ) -> (Vector<S>, Vector<S>);

    /// Whether some eta makes this response certain, so that its peak is 0 and is not computed.
    fn can_be_certain(_count: Count) -> bool {
        false
    }

    /// A quicker way than quadrature to integrate a group of these responses, if there is one.
    fn shortcut(_counts: &[Count], _slopes: &[f64]) -> Option<Shortcut> {
        None
    }
}

/// Refuses a value of the argument `name` that is not one of 0, 1, 2, ...
fn require_count<F: Family>(name: &str, value: f64) -> Result<()> {
    if (0.0..=MAX_COUNT).contains(&value) && value.fract() == 0.0 {
        return Ok(());
    }
    Err(invalid!("{name} must be a count for the {} family, got {value:?}", F::NAME))
}

/// Whether the effect adds the same to every member's eta.
fn are_all_one(slopes: &[f64]) -> bool {
    slopes.iter().all(|&slope| slope == 1.0)
}
