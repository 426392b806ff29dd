use std::f64::consts::PI;

use super::*;
use crate::importance::psis::Kernel;
use crate::integrate::closed_forms::{Funnel, Gaussian, LogGamma, assert_close};
use crate::integrate::lattice::Spread;

/// Estimates must be within this many of their own Monte Carlo SEs.
const SES: f64 = 4.0;

fn plan(start: &[f64]) -> Plan<'_, 0> {
    Plan { axes: [], first_node: [], start, n_draws: 8000, seed: 1, number: 0 }
}

#[test]
fn a_normal_has_its_integral_and_moments() {
    let drawn = sample(&Runner::default(), &Gaussian::CORRELATED, plan(&[0.0; 2])).unwrap();
    assert!(is_good(&drawn));
    let exact = (2.0 * PI).ln() - 0.5 * 5_f64.ln();
    assert_close(drawn.log_evidence, exact, SES * drawn.evidence_error());
    // Antithetic pairs cancel in the mean, but for smoothing, which splits their ties.
    assert_close(drawn.mean()[1], -20.0, 1e-4);
    // The SE of a covariance from 4000 pairs is about 0.01.
    assert_close(drawn.covariance()[(0, 0)], 0.6, SES * 0.01);
    assert_close(drawn.covariance()[(0, 1)], -0.2, SES * 0.01);
}

#[test]
fn adapting_mends_the_proposal_for_a_skewed_density() {
    let (runner, density, start) = (Runner::default(), LogGamma { shape: 1.0 }, [0.0; 8]);
    let proposal = Proposal::new(&runner, &density, &plan(&start)).unwrap();
    let draws = proposal.draw(&runner, &Shape::standard(start.len()), 1, 0).unwrap();
    let first = Sample::weigh(&runner, &density, proposal.lattice, draws).unwrap();
    let adapted = sample(&runner, &density, plan(&start)).unwrap();
    assert!(!is_good(&first));
    assert!(adapted.n_eff > 1.5 * first.n_eff, "{} from {}", adapted.n_eff, first.n_eff);
    assert_close(adapted.log_evidence, 0.0, SES * adapted.evidence_error());
    // The mean is digamma(1), which is minus Euler's constant.
    let summary = adapted.summary_of(adapted.points.values.col_as_slice(0));
    assert_close(summary.mean, -std::f64::consts::EULER_GAMMA, SES * summary.mcse);
}

#[test]
fn a_scale_that_the_density_ignores_keeps_its_prior() {
    let axes = [Axis::around(Spread::HalfNormal(2.0), 1.0)];
    let plan = Plan { axes, first_node: [0], start: &[1.0], n_draws: 8000, seed: 1, number: 0 };
    let drawn = sample(&Runner::default(), &Funnel, plan).unwrap();
    assert_close(drawn.log_evidence, 0.5 * (0.5 * PI).ln(), SES * drawn.evidence_error());
    let scale = drawn.summary_of_scale(0).unwrap();
    assert_close(scale.mean, 2.0 * (2.0 / PI).sqrt(), SES * scale.mcse);
}

#[test]
fn leaving_a_factor_out_gives_the_ratio_of_integrals() {
    let runner = Runner::default();
    let drawn = sample(&runner, &LogGamma { shape: 10.0 }, plan(&[0.0])).unwrap();
    // Without exp(x) the shape is 9, and Gamma(10) / Gamma(9) = 9.
    let log_factor = drawn.points.values.col_as_slice(0).to_vec();
    let without = drawn.without(runner.level, &mut Kernel::default(), log_factor).unwrap();
    assert_close(without.log_mean, 9_f64.ln(), SES * without.mcse);
    assert!(without.distortion < without.mcse);
}

#[test]
fn the_reported_error_is_the_spread_over_independent_samples() {
    let (runner, density) = (Runner::default(), LogGamma { shape: 3.0 });
    let squared_z = |number: u32| {
        let drawn = sample(&runner, &density, Plan { n_draws: 1000, number, ..plan(&[0.0]) });
        let drawn = drawn.unwrap();
        ((drawn.log_evidence - 2_f64.ln()) / drawn.evidence_error()).powi(2)
    };
    // The mean of 200 chi-squared variables has an SD of 0.1.
    assert_close((0..200).map(squared_z).sum::<f64>() / 200.0, 1.0, SES * 0.1);
}

#[test]
fn a_density_that_is_not_finite_at_a_draw_is_refused() {
    // Its curvature at the mode is so slight that exp overflows at some draws.
    let error = sample(&Runner::default(), &LogGamma { shape: 1e-6 }, plan(&[-14.0])).err();
    assert_eq!(error.unwrap().to_string(), "the log density is not finite");
}
