//! All that a network's code needs to know of a family of counts.

use std::str::FromStr;

use fearless_simd::{Level, dispatch};

use super::nested::log_lik;
use super::study::{Estimate, Study};
use crate::integrate::quadrature::family::{Binomial, Count, Family, Poisson};
use crate::{Error, Result, invalid};

/// Added to events and non-events, to keep an empirical estimate finite. Those serve as starting
/// values and in plots, and never in the likelihood.
const HALF_EVENT: f64 = 0.5;

/// The distribution of an arm's events, and its link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CountFamily {
    /// Events among a number of trials. The linear predictor is the log odds.
    Binomial,
    /// Events over an exposure. The linear predictor is the log rate.
    Poisson,
}

impl FromStr for CountFamily {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "binomial" => Ok(Self::Binomial),
            "poisson" => Ok(Self::Poisson),
            _ => Err(invalid!("family must be \"binomial\" or \"poisson\", got {name:?}")),
        }
    }
}

impl CountFamily {
    pub(super) fn count(self, events: f64, size: f64) -> Count {
        match self {
            Self::Binomial => Binomial::count(events, size),
            Self::Poisson => Poisson::count(events, 0.0),
        }
    }

    /// What an arm's size adds to its linear predictor.
    pub(super) fn offset(self, size: f64) -> f64 {
        match self {
            Self::Binomial => 0.0,
            Self::Poisson => size.ln(),
        }
    }

    /// The linear predictor, with its offset, from one arm alone.
    pub(super) fn empirical(self, events: f64, size: f64) -> Estimate {
        let some = events + HALF_EVENT;
        match self {
            Self::Binomial => {
                let others = size - events + HALF_EVENT;
                Estimate { value: (some / others).ln(), variance: some.recip() + others.recip() }
            }
            Self::Poisson => Estimate { value: some.ln(), variance: some.recip() },
        }
    }

    /// [`log_lik`] for this family.
    pub(super) fn log_lik(
        self,
        level: Level,
        study: &Study,
        tau: f64,
        contrasts: &[Vec<f64>],
        out: &mut [f64],
    ) {
        match self {
            Self::Binomial => {
                dispatch!(level, simd => log_lik::<_, Binomial>(simd, study, tau, contrasts, out))
            }
            Self::Poisson => {
                dispatch!(level, simd => log_lik::<_, Poisson>(simd, study, tau, contrasts, out))
            }
        }
    }
}
