//! The quadrature against closed forms, at every SIMD level.

use std::f64::consts::TAU;

use fearless_simd::dispatch;
use fearless_simd::prelude::*;

use super::family::{Bernoulli, Binomial, Count, Family, NegativeBinomial, Normal, Poisson};
use super::{LogConcave, Rule, find_mode, group, log_integral};
use crate::math::simd::math::exp;
use crate::math::simd::{LANES, Vector, splat};
use crate::runtime::levels::available_levels;

/// What the manual promises.
const TOLERANCE: f64 = 1e-6;
const TAUS: [f64; LANES] = [0.0, 1e-3, 0.1, 0.5, 1.0, 2.0, 5.0, 20.0];

fn assert_close(got: [f64; LANES], want: [f64; LANES], tolerance: f64) {
    let is_close = got.iter().zip(want).all(|(got, want)| (got - want).abs() < tolerance);
    assert!(is_close, "got {got:?}, want {want:?}");
}

/// exp(shape z - exp(z)), whose mode is log(shape) and whose integral is Gamma(shape).
struct LogGamma<S: Simd> {
    shape: Vector<S>,
}

impl<S: Simd> LogConcave<S> for LogGamma<S> {
    fn log_value(&self, z: Vector<S>) -> Vector<S> {
        self.shape * z - exp(z)
    }

    fn derivatives(&self, z: Vector<S>) -> (Vector<S>, Vector<S>) {
        (self.shape - exp(z), exp(z))
    }

    fn scale(&self) -> Vector<S> {
        splat(self.shape.simd, 1.0)
    }
}

const SHAPES: [f64; LANES] = [0.5, 1.0, 2.0, 3.5, 10.0, 100.0, 1e4, 1e6];

#[test]
fn a_skewed_integrand_gives_the_gamma_function() {
    let stretched = Rule { stretch_after: Some(12.0), ..Rule::COARSE };
    // A coarse rule drops a tail of about exp(-10), which is 5e-5.
    let rules = [(Rule::FINE, TOLERANCE), (Rule::COARSE, 1e-4), (stretched, 1e-4)];
    for (_, level) in available_levels() {
        for (rule, tolerance) in rules {
            let got = dispatch!(level, simd => {
                let integrand = LogGamma { shape: Vector::load_array(simd, SHAPES) };
                log_integral(&integrand, splat(simd, 0.0), rule).to_array()
            });
            assert_close(got, SHAPES.map(libm::lgamma), tolerance);
        }
    }
}

#[test]
fn the_mode_is_found_from_far_on_either_side() {
    for (_, level) in available_levels() {
        for start in [-500.0, 0.0, 500.0] {
            let found = dispatch!(level, simd => {
                let integrand = LogGamma { shape: Vector::load_array(simd, SHAPES) };
                find_mode(&integrand, splat(simd, start)).at.to_array()
            });
            for (at, shape) in found.into_iter().zip(SHAPES) {
                // The search stops at 0.2 standard deviations, as judged from where it stands.
                assert!((at - shape.ln()).abs() * shape.sqrt() < 0.25, "{at} for {shape}");
            }
        }
    }
}

/// One member of a group.
#[derive(Clone, Copy)]
struct Member {
    y: f64,
    trials: f64,
    eta: f64,
    slope: f64,
}

fn member(y: f64, eta: f64) -> Member {
    Member { y, trials: 0.0, eta, slope: 1.0 }
}

/// The group's log-likelihood at each of [`TAUS`], by every route at every level.
fn every_route<F: Family>(members: &[Member], dispersion: f64) -> Vec<[f64; LANES]> {
    let counts: Vec<Count> = members.iter().map(|own| F::count(own.y, own.trials)).collect();
    let slopes: Vec<f64> = members.iter().map(|own| own.slope).collect();
    let eta: Vec<_> = members.iter().map(|own| [own.eta; LANES]).collect();
    let mut found = Vec::new();
    for (_, level) in available_levels() {
        dispatch!(level, simd => {
            let (tau, dispersion) = (Vector::load_array(simd, TAUS), splat(simd, dispersion));
            let own = group::prepare::<_, F>(simd, &counts, &slopes);
            found.push(group::by_quadrature::<_, F>(simd, &own, &eta, tau, dispersion).to_array());
            found.push(group::log_lik::<_, F>(&own, &mut eta.clone(), tau, dispersion).to_array());
        });
    }
    found
}

#[test]
fn two_normal_responses_are_bivariate_normal() {
    let sigma = 0.7;
    let members = [Member { slope: -0.5, ..member(1.0, 0.2) }, member(-2.0, 0.5)];
    let want = TAUS.map(|tau| {
        let [first, second] = members.map(|own| own.y - own.eta);
        let [first_variance, second_variance] =
            members.map(|own| sigma * sigma + (tau * own.slope).powi(2));
        let covariance = tau * tau * members[0].slope * members[1].slope;
        let determinant = first_variance * second_variance - covariance * covariance;
        let squares = first * first * second_variance + second * second * first_variance
            - 2.0 * first * second * covariance;
        -TAU.ln() - 0.5 * (determinant.ln() + squares / determinant)
    });
    for got in every_route::<Normal>(&members, sigma) {
        assert_close(got, want, TOLERANCE);
    }
}

#[test]
fn a_fair_trial_stays_fair_under_any_effect() {
    for got in every_route::<Bernoulli>(&[member(1.0, 0.0)], 1.0) {
        assert_close(got, [0.5_f64.ln(); LANES], TOLERANCE);
    }
}

#[test]
fn binomial_probabilities_sum_to_one() {
    let mut total = [0.0; LANES];
    for successes in 0..=9 {
        let members = [Member { trials: 9.0, ..member(f64::from(successes), -0.8) }];
        let log_lik = every_route::<Binomial>(&members, 1.0)[0];
        total.iter_mut().zip(log_lik).for_each(|(total, value)| *total += value.exp());
    }
    assert_close(total, [1.0; LANES], TOLERANCE);
}

#[test]
fn a_negative_binomial_with_dispersion_one_starts_with_a_trial() {
    // P(y = 0) = 1 / (1 + exp(eta)), which is a half on average for a symmetric effect.
    for got in every_route::<NegativeBinomial>(&[member(0.0, 0.0)], 1.0) {
        assert_close(got, [0.5_f64.ln(); LANES], TOLERANCE);
    }
}

#[test]
fn poisson_counts_obey_the_lognormal_recurrence() {
    // Tilting the normal by exp(u):
    // (y + 1) P(y + 1 | eta) = E[exp(eta + u)] P(y | eta + tau^2).
    let (y, eta) = (3.0, 0.4);
    let next = every_route::<Poisson>(&[member(y + 1.0, eta)], 1.0)[0];
    for (lane, tau) in TAUS.into_iter().enumerate() {
        let tilted = every_route::<Poisson>(&[member(y, eta + tau * tau)], 1.0)[0][lane];
        let want = eta + 0.5 * tau * tau + tilted - (y + 1.0).ln();
        assert!((next[lane] - want).abs() < TOLERANCE, "tau = {tau}");
    }
}

#[test]
fn shortcuts_agree_with_the_quadrature() {
    let members = |modulus: u32| -> Vec<Member> {
        (0..60).map(|at| member(f64::from(at % modulus), f64::from(at).sin())).collect()
    };
    let routes =
        [every_route::<Poisson>(&members(5), 1.0), every_route::<Bernoulli>(&members(2), 1.0)];
    for found in routes {
        found.iter().for_each(|&got| assert_close(got, found[0], TOLERANCE));
    }
}
