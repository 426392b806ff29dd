use std::f64::consts::PI;

use super::*;
use crate::integrate::closed_forms::assert_close;
use crate::integrate::summary::Summary;
use crate::runtime::levels::available_levels;

/// What the lattice promises.
const ERROR: f64 = 1e-6;
const UNIT_PRIOR: Spread = Spread::HalfNormal(1.0);

fn integrate<const N: usize>(
    runner: &Runner,
    axes: [Axis; N],
    integrands: impl Fn([f64; N]) -> Vec<f64> + Sync,
) -> Option<Lattice<N>> {
    // The cost is overstated, so that threads are used.
    let at_node = |_: &Runner, node: &Node<N>| Ok(integrands(node.scales));
    Lattice::integrate(runner, 100_000, axes, [0; N], at_node).unwrap()
}

/// The log of the integral of s^power exp(-s^2 / 2) over s > 0.
fn log_moment(power: f64) -> f64 {
    0.5 * (power - 1.0) * 2_f64.ln() + libm::lgamma(0.5 * (power + 1.0))
}

#[test]
fn integrands_with_distant_and_narrow_peaks_share_one_lattice() {
    // Eleven leave a part of a vector. Neighbouring peaks overlap, as the flood requires.
    let powers = [0.0, 1.0, 2.0, 5.0, 10.0, 20.0, 40.0, 70.0, 100.0, 150.0, 200.0];
    for (_, level) in available_levels() {
        let axes = [Axis::around(UNIT_PRIOR, 0.5)];
        let integrands = |[s]: [f64; 1]| powers.map(|power| power * s.ln()).to_vec();
        let lattice = integrate(&Runner::new(level, Some(1)), axes, integrands).unwrap();
        for (&got, power) in lattice.log_integrals.iter().zip(powers) {
            assert_close(got, log_moment(power), ERROR);
        }
    }
}

#[test]
fn two_axes_give_the_product_of_their_integrals_on_any_threads() {
    let axes = [Axis::from_zero(UNIT_PRIOR, 0.1), Axis::around(UNIT_PRIOR, 3.0)];
    let [serial, parallel] = [1, 3].map(|threads| {
        let runner = Runner::new(Runner::default().level, Some(threads));
        integrate(&runner, axes, |[a, b]| vec![-1.5 * a * a + 6.0 * b.ln()]).unwrap()
    });
    assert_close(serial.log_integrals[0], log_moment(0.0) - 2_f64.ln() + log_moment(6.0), ERROR);
    assert_eq!(serial.log_integrals, parallel.log_integrals);
    assert_close(serial.marginal(1).values().sum(), 1.0, 1e-12);
}

#[test]
fn a_flat_integrand_leaves_the_half_normal() {
    let axes = [Axis::from_zero(Spread::HalfNormal(2.0), 0.3)];
    let lattice = integrate(&Runner::default(), axes, |_| vec![0.0]).unwrap();
    let summary = Summary::of_axis(&lattice, 0).unwrap();
    // Summaries interpolate between the nodes, to about three digits.
    assert_close(summary.mean, 2.0 * (2.0 / PI).sqrt(), 1e-3);
    assert_close(summary.sd, 2.0 * (1.0 - 2.0 / PI).sqrt(), 1e-3);
    assert_close(summary.median, 2.0 * 0.674_490, 1e-3);
    assert_close(summary.upper, 2.0 * 2.241_403, 1e-3);
}

#[test]
fn a_known_scale_is_one_node() {
    let axes = [Axis::from_zero(Spread::Known(0.7), 1.0)];
    let lattice = integrate(&Runner::default(), axes, |[s]| vec![s]).unwrap();
    assert_eq!(lattice.nodes.len(), 1);
    assert_close(lattice.log_integrals[0], 0.7, 1e-15);
    assert!(Summary::of_axis(&lattice, 0).is_none());
}

#[test]
fn values_that_cannot_be_trusted_give_no_lattice() {
    let (runner, axes) = (Runner::default(), [Axis::from_zero(UNIT_PRIOR, 1.0)]);
    assert!(integrate(&runner, axes, |_| vec![f64::NAN]).is_none());
    assert!(integrate(&runner, axes, |_| vec![-1e13, -1e13]).is_none());
}
