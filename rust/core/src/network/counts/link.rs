//! From a linear predictor to the probability of an event, or to a rate.
//!
//! An arm's log-likelihood is events x log p + failures x log q. For a rate, p is the expected
//! count, log q is minus that, and an arm has one "failure", so the same formulas serve.

use std::str::FromStr;

use fearless_simd::prelude::*;
use statrs::distribution::{ContinuousCDF, Normal};

use crate::math::simd::math::{exp, exp_m1, ln, ln_1p};
use crate::math::simd::{Vector, splat};
use crate::math::special::{PEAK_DENSITY, normal_tail};
use crate::{Error, Result, invalid};

/// exp of this is far past any count, and its square is still finite.
const MAX_ETA: f64 = 300.0;
/// Below this, 1 - exp(-exp(eta)) is exp(eta) to every digit.
const TINY_HAZARD: f64 = -40.0;

/// The scale of the linear predictor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    /// The log odds of a binomial event.
    Logit,
    /// Its normal quantile.
    Probit,
    /// Its log cumulative hazard.
    Cloglog,
    /// The log rate of a Poisson count.
    Log,
}

impl FromStr for Link {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "logit" => Ok(Self::Logit),
            "probit" => Ok(Self::Probit),
            "cloglog" => Ok(Self::Cloglog),
            "log" => Ok(Self::Log),
            _ => Err(invalid!("link must be logit, probit, cloglog or log, got {name:?}")),
        }
    }
}

/// Something about an event, and the same about its absence.
#[derive(Clone, Copy)]
pub(super) struct Pair<S: Simd> {
    pub event: Vector<S>,
    pub none: Vector<S>,
}

/// For a link that is symmetric about 0, from the values for the rarer outcome and for the other.
#[inline(always)]
fn by_sign<S: Simd>(eta: Vector<S>, rarer: Vector<S>, commoner: Vector<S>) -> Pair<S> {
    let is_rare = eta.simd_lt(0.0);
    Pair { event: is_rare.select(rarer, commoner), none: is_rare.select(commoner, rarer) }
}

impl Link {
    /// p and q, each accurate however small.
    #[inline(always)]
    pub(super) fn probabilities<S: Simd>(self, eta: Vector<S>) -> Pair<S> {
        match self {
            Self::Logit => {
                let odds = exp(-eta.abs());
                let commoner = (odds + 1.0).recip();
                by_sign(eta, odds * commoner, commoner)
            }
            Self::Probit => {
                let (gaussian, ratio) = normal_tail(eta);
                by_sign(eta, gaussian * ratio, (-gaussian).mul_add(ratio, 1.0))
            }
            Self::Cloglog => {
                let hazard = exp(eta.min(MAX_ETA));
                Pair { event: -exp_m1(-hazard), none: exp(-hazard) }
            }
            Self::Log => Pair { event: exp(eta.min(MAX_ETA)), none: splat(eta.simd, 1.0) },
        }
    }

    /// dp / d eta
    #[inline(always)]
    pub(super) fn density<S: Simd>(self, eta: Vector<S>, at: Pair<S>) -> Vector<S> {
        match self {
            Self::Logit | Self::Log => at.event * at.none,
            Self::Probit => exp(eta * eta * -0.5) * PEAK_DENSITY,
            Self::Cloglog => exp(eta.min(MAX_ETA)) * at.none,
        }
    }

    /// log p and log q, which stay finite where p or q would underflow.
    #[inline(always)]
    pub(super) fn logs<S: Simd>(self, eta: Vector<S>) -> Pair<S> {
        match self {
            Self::Logit => {
                let commoner = -ln_1p(exp(-eta.abs()));
                by_sign(eta, commoner - eta.abs(), commoner)
            }
            Self::Probit => {
                let (gaussian, ratio) = normal_tail(eta);
                by_sign(eta, (eta * eta).mul_add(-0.5, ln(ratio)), ln_1p(-gaussian * ratio))
            }
            Self::Cloglog => {
                let hazard = exp(eta.min(MAX_ETA));
                let event = eta.simd_lt(TINY_HAZARD).select(eta, ln(-exp_m1(-hazard)));
                Pair { event, none: -hazard }
            }
            Self::Log => Pair { event: eta, none: -exp(eta.min(MAX_ETA)) },
        }
    }

    /// Of events x log p + failures x log q: the slope, and minus the second derivative.
    #[inline(always)]
    pub(super) fn derivatives<S: Simd>(
        self,
        counts: Pair<S>,
        eta: Vector<S>,
    ) -> (Vector<S>, Vector<S>) {
        let (steepness, bend) = self.steepness_and_bend(eta);
        (
            counts.event * steepness.event - counts.none * steepness.none,
            counts.event.mul_add(bend.event, counts.none * bend.none).max(0.0),
        )
    }

    /// The sizes of the first and second derivatives of log p and log q.
    #[inline(always)]
    fn steepness_and_bend<S: Simd>(self, eta: Vector<S>) -> (Pair<S>, Pair<S>) {
        let (one, hazard) = (splat(eta.simd, 1.0), || exp(eta.min(MAX_ETA).max(-MAX_ETA)));
        match self {
            Self::Logit => {
                let Pair { event: p, none: q } = self.probabilities(eta);
                (Pair { event: q, none: p }, Pair { event: p * q, none: p * q })
            }
            Self::Probit => {
                let (gaussian, ratio) = normal_tail(eta);
                let rarer = ratio.recip() * PEAK_DENSITY;
                let commoner = gaussian * PEAK_DENSITY / (one - gaussian * ratio);
                let bends = (rarer * (rarer - eta.abs()), commoner * (commoner + eta.abs()));
                (by_sign(eta, rarer, commoner), by_sign(eta, bends.0, bends.1))
            }
            Self::Cloglog => {
                let hazard = hazard();
                let event = hazard * exp(-hazard) / -exp_m1(-hazard);
                let bend = event * (event + hazard - 1.0);
                (Pair { event, none: hazard }, Pair { event: bend, none: hazard })
            }
            Self::Log => {
                let hazard = hazard();
                (
                    Pair { event: one, none: hazard },
                    Pair { event: splat(eta.simd, 0.0), none: hazard },
                )
            }
        }
    }

    /// The linear predictor at which the probability, or expected count, is `p`.
    pub fn of(self, p: f64) -> f64 {
        match self {
            Self::Logit => (p / (1.0 - p)).ln(),
            Self::Probit if (0.0..=1.0).contains(&p) => Normal::standard().inverse_cdf(p),
            Self::Probit => f64::NAN,
            Self::Cloglog => (-(-p).ln_1p()).ln(),
            Self::Log => p.ln(),
        }
    }

    /// d eta / dp there.
    pub(super) fn stretch(self, p: f64) -> f64 {
        match self {
            Self::Logit => (p * (1.0 - p)).recip(),
            Self::Probit => (0.5 * self.of(p).powi(2)).exp() / PEAK_DENSITY,
            Self::Cloglog => ((p - 1.0) * (-p).ln_1p()).recip(),
            Self::Log => p.recip(),
        }
    }

    /// How many of a likelihood's features fit in one unit of this scale, where the log odds have
    /// one. Quadrature must step finer by as much.
    pub(super) fn sharpness(self) -> f64 {
        match self {
            Self::Logit | Self::Log => 1.0,
            Self::Cloglog => 1.5,
            Self::Probit => 2.5,
        }
    }
}

#[cfg(test)]
mod tests {
    use fearless_simd::{Level, dispatch};

    use super::*;
    use crate::math::special::normal_cdf;

    #[test]
    fn every_link_agrees_with_its_definition_and_its_own_differences() {
        let exact = |link, eta: f64| match link {
            Link::Logit => (1.0 + (-eta).exp()).recip(),
            Link::Probit => normal_cdf(eta),
            Link::Cloglog => -(-eta.exp()).exp_m1(),
            Link::Log => eta.exp(),
        };
        for link in [Link::Logit, Link::Probit, Link::Cloglog, Link::Log] {
            for eta in (-120..=12).map(|step| f64::from(step) / 4.0) {
                dispatch!(Level::new(), simd => {
                    let counts = Pair { event: splat(simd, 3.0), none: splat(simd, 7.0) };
                    let at = |shift: f64| {
                        let logs = link.logs(splat(simd, eta + shift));
                        3.0 * logs.event[0] + 7.0 * logs.none[0]
                    };
                    let (p, h) = (exact(link, eta), 1e-3);
                    let found = link.probabilities(splat(simd, eta));
                    assert!((found.event[0] / p - 1.0).abs() < 1e-12, "{link:?} {eta}");
                    assert!((link.logs(splat(simd, eta)).event[0] - p.ln()).abs() < 1e-12);
                    let (slope, bend) = link.derivatives(counts, splat(simd, eta));
                    assert!((slope[0] - (at(h) - at(-h)) / (2.0 * h)).abs() < 1e-4);
                    assert!((bend[0] - (2.0 * at(0.0) - at(h) - at(-h)) / (h * h)).abs() < 1e-4);
                    if eta < 2.0 {
                        assert!((link.of(p) - eta).abs() < 1e-8);
                        let density = link.density(splat(simd, eta), found)[0];
                        assert!((density * link.stretch(p) - 1.0).abs() < 1e-6);
                    }
                });
            }
        }
    }
}
