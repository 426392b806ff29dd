//! The SIMD building blocks against plain scalar code, at every level that this CPU has.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::order::{Sorter, stable_order};
use super::select::{Selector, smallest_sorted};
use super::{load, math, splat};
use crate::math::special::log_factorial_remainder;
use crate::runtime::levels::available_levels;

fn seeded(cases: u32, seed: u64) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(seed);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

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

/// Smooth, tied, nearly tied and extreme values, each made from a uniform one.
const SHAPES: [fn(f64) -> f64; 4] = [
    |value| value,
    |value| (value * 3.0).round(),
    |value| 1.0 + value * 1e-14,
    |value| value.recip().powi(60).min(f64::MAX).copysign(value),
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Arrangement {
    Random,
    Ascending,
    Descending,
    /// A sample of 32 evenly spaced values sees only the smallest.
    Misleading,
}

fn arranged(mut values: Vec<f64>, arrangement: Arrangement) -> Vec<f64> {
    let len = values.len();
    if arrangement != Arrangement::Random {
        values.sort_by(f64::total_cmp);
    }
    match arrangement {
        Arrangement::Random | Arrangement::Ascending => {}
        Arrangement::Descending => values.reverse(),
        Arrangement::Misleading => {
            for at in 0..len.min(32) {
                values.swap(at, (2 * at + 1) * len / 64);
            }
        }
    }
    values
}

fn columns() -> impl Strategy<Value = Vec<f64>> {
    use Arrangement::*;
    let uniform = prop::collection::vec(-1.0..1.0_f64, 1..3000);
    let arrangement = prop::sample::select(vec![Random, Ascending, Descending, Misleading]);
    (uniform, 0..SHAPES.len(), arrangement).prop_map(|(values, shape, arrangement)| {
        arranged(values.into_iter().map(SHAPES[shape]).collect(), arrangement)
    })
}

proptest! {
    #![proptest_config(seeded(20_000, 1))]

    #[test]
    fn exponentials_are_within_their_ulps(x in signed(700.0)) {
        for (name, level) in available_levels() {
            let exp = dispatch!(level, simd => math::exp(splat(simd, x))[0]);
            let exp_m1 = dispatch!(level, simd => math::exp_m1(splat(simd, x))[7]);
            prop_assert!(ulps(exp, x.exp()) <= 2, "exp at {}", name);
            prop_assert!(ulps(exp_m1, x.exp_m1()) <= 3 || x == 0.0, "exp_m1 at {}", name);
        }
    }

    #[test]
    fn one_reduction_gives_both_exponentials(x in magnitudes(700.0)) {
        for (name, level) in available_levels() {
            let (exp, reciprocal_m1) = dispatch!(level, simd => {
                let reduced = math::Reduced::new(splat(simd, x));
                let (exp, reciprocal_m1) = reduced.exp_and_reciprocal_m1();
                (exp[0], reciprocal_m1[0])
            });
            prop_assert!(ulps(exp, x.exp()) <= 2, "exp at {}", name);
            prop_assert!((reciprocal_m1 - (-x).exp_m1()).abs() <= f64::EPSILON, "at {}", name);
        }
    }

    #[test]
    fn logarithms_are_within_their_ulps(x in signed(700.0)) {
        let (positive, excess) = (x.exp(), x.exp_m1().max(-0.999_999));
        for (name, level) in available_levels() {
            let ln = dispatch!(level, simd => math::ln(splat(simd, positive))[0]);
            let ln_1p = dispatch!(level, simd => math::ln_1p(splat(simd, excess))[0]);
            prop_assert!(ulps(ln + 0.0, positive.ln()) <= 2, "ln at {}", name);
            prop_assert!(ulps(ln_1p, excess.ln_1p()) <= 2 || x == 0.0, "ln_1p at {}", name);
        }
    }

    #[test]
    fn the_factorial_remainder_matches_lgamma(x in magnitudes(60.0)) {
        let want = libm::lgamma(x + 1.0) - x * x.max(1e-300).ln() + x;
        for (name, level) in available_levels() {
            let got = dispatch!(level, simd => log_factorial_remainder(splat(simd, x))[0]);
            prop_assert!((got - want).abs() < 2e-13, "at {}", name);
        }
    }
}

proptest! {
    #![proptest_config(seeded(600, 2))]

    #[test]
    fn selection_and_ordering_match_a_full_sort(values in columns(), share in 0.0..1.0_f64) {
        let mut order: Vec<usize> = (0..values.len()).collect();
        order.sort_by(|&a, &b| values[a].partial_cmp(&values[b]).unwrap());
        let wanted = 1 + (share * share * values.len() as f64) as usize;
        let smallest: Vec<f64> = order.iter().take(wanted).map(|&at| values[at]).collect();
        for (_, level) in available_levels() {
            let (mut selector, mut sorter) = (Selector::default(), Sorter::default());
            let mut got = vec![0.0; smallest.len()];
            dispatch!(level, simd => smallest_sorted(simd, &mut selector, &values, &mut got));
            prop_assert_eq!(&got, &smallest);
            let got = dispatch!(level, simd => stable_order(simd, &mut sorter, &values).to_vec());
            prop_assert_eq!(&got, &order);
        }
    }
}

#[test]
fn exp_saturates() {
    for (_, level) in available_levels() {
        let inputs = [f64::NEG_INFINITY, -1e300, -745.0, -709.0, 0.0, 709.5, 1e300, f64::INFINITY];
        let got = dispatch!(level, simd => math::exp(load(simd, &inputs, 0, 0.0)).to_array());
        assert_eq!(got, [0.0, 0.0, 0.0, 0.0, 1.0, f64::INFINITY, f64::INFINITY, f64::INFINITY]);
    }
}
