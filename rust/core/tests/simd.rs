//! The SIMD building blocks against plain scalar code, at every level that this CPU has.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use heldout_core::simd::select::{Selector, smallest_sorted};
use heldout_core::simd::sort::{Sorter, stable_order};
use heldout_core::simd::{self, available_levels, math, splat};
use heldout_core::special::log_factorial_remainder;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn ulps(got: f64, want: f64) -> u64 {
    got.to_bits().abs_diff(want.to_bits())
}

/// Magnitudes from 1e-300 to `limit`, with half of them near the top.
fn magnitudes(limit: f64) -> impl Strategy<Value = f64> {
    prop_oneof![0.0..limit, 0.0..1.0, (-300.0..0.0).prop_map(|power: f64| 10_f64.powf(power))]
}

fn signed(limit: f64) -> impl Strategy<Value = f64> {
    (magnitudes(limit), any::<bool>())
        .prop_map(|(size, negative)| if negative { -size } else { size })
}

/// Smooth, tied, nearly tied and extreme values, in random or adversarial order.
fn columns() -> impl Strategy<Value = Vec<f64>> {
    let value = prop_oneof![Just(0), Just(1), Just(2), Just(3)];
    (prop::collection::vec(-1.0..1.0_f64, 1..3000), value, 0..4).prop_map(
        |(mut values, kind, order)| {
            for value in &mut values {
                *value = [
                    *value,
                    (*value * 3.0).round(),
                    1.0 + *value * 1e-14,
                    value.recip().powi(60).min(f64::MAX).copysign(*value),
                ][kind];
            }
            if order > 0 {
                values.sort_by(f64::total_cmp);
            }
            match order {
                2 => values.reverse(),
                // Every sample of 32 evenly spaced values then sees only the smallest.
                3 => {
                    let len = values.len();
                    (0..32.min(len)).for_each(|at| values.swap(at, (2 * at + 1) * len / 64));
                }
                _ => {}
            }
            values
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 20_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn exponentials_are_within_their_ulps(x in signed(700.0)) {
        for (name, level) in available_levels() {
            let (exp, exp_m1, pair) = dispatch!(level, simd => {
                let pair = math::Reduced::new(splat(simd, x.abs())).exp_and_reciprocal_m1();
                (math::exp(splat(simd, x))[0], math::exp_m1(splat(simd, x))[7], (pair.0[0], pair.1[0]))
            });
            prop_assert!(ulps(exp, x.exp()) <= 2, "exp at {}", name);
            prop_assert!(ulps(exp_m1, x.exp_m1()) <= 3 || x == 0.0, "exp_m1 at {}", name);
            prop_assert!(ulps(pair.0, x.abs().exp()) <= 2 && (pair.1 - (-x.abs()).exp_m1()).abs() <= f64::EPSILON, "pair at {}", name);
        }
    }

    #[test]
    fn logarithms_are_within_their_ulps(x in signed(700.0)) {
        for (name, level) in available_levels() {
            let (ln, ln_1p) = dispatch!(level, simd => (math::ln(splat(simd, x.exp()))[0], math::ln_1p(splat(simd, x.exp_m1().max(-0.999_999)))[0]));
            prop_assert!(ulps(ln + 0.0, x.exp().ln()) <= 2, "ln at {}", name);
            prop_assert!(ulps(ln_1p, x.exp_m1().max(-0.999_999).ln_1p()) <= 2 || x == 0.0, "ln_1p at {}", name);
        }
    }

    #[test]
    fn the_factorial_remainder_matches_lgamma(x in magnitudes(60.0)) {
        let got = dispatch!(simd::level(), simd => log_factorial_remainder(splat(simd, x))[0]);
        prop_assert!((got - (libm::lgamma(x + 1.0) - x * x.max(1e-300).ln() + x)).abs() < 2e-13);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 600, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn selection_and_ordering_match_a_full_sort(values in columns(), share in 0.0..1.0_f64) {
        let mut order: Vec<usize> = (0..values.len()).collect();
        order.sort_by(|&a, &b| values[a].partial_cmp(&values[b]).unwrap());
        let want: Vec<f64> = order.iter().take(1 + (share * share * values.len() as f64) as usize).map(|&at| values[at]).collect();
        for (_, level) in available_levels() {
            let mut got = vec![0.0; want.len()];
            dispatch!(level, simd => smallest_sorted(simd, &mut Selector::default(), &values, &mut got));
            prop_assert_eq!(&got, &want);
            prop_assert_eq!(&dispatch!(level, simd => stable_order(simd, &mut Sorter::default(), &values).to_vec()), &order);
        }
    }
}

#[test]
fn exp_saturates() {
    for (_, level) in available_levels() {
        let inputs = [f64::NEG_INFINITY, -1e300, -745.0, -709.0, 0.0, 709.5, 1e300, f64::INFINITY];
        let got = dispatch!(level, simd => math::exp(simd::load(simd, &inputs, 0, 0.0)).to_array());
        assert_eq!(got, [0.0, 0.0, 0.0, 0.0, 1.0, f64::INFINITY, f64::INFINITY, f64::INFINITY]);
    }
}
