//! Model weights against closed forms, and against the conditions for an optimum.

use heldout_core::Runner;
use heldout_core::internal::levels::available_levels;
use heldout_core::internal::pseudo_bma::pseudo_bma;
use heldout_core::stacking::stack;
use ndarray::{Array2, Axis, array, aview1};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

/// The log densities of standard normal data, under normal models of random mean and spread.
fn normal_models(n_units: usize, n_models: usize, seed: u64) -> Array2<f64> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let mut normals =
        |count| -> Vec<f64> { (0..count).map(|_| rng.sample(StandardNormal)).collect() };
    let (y, means, log_sds) = (normals(n_units), normals(n_models), normals(n_models));
    Array2::from_shape_fn((n_units, n_models), |(unit, model)| {
        let log_sd = 0.5 * log_sds[model];
        -0.5 * ((y[unit] - means[model]) / log_sd.exp()).powi(2) - log_sd
    })
}

fn weights(elpd: &Array2<f64>) -> Vec<f64> {
    stack(&Runner::default(), elpd.view()).unwrap().weights
}

#[track_caller]
fn assert_close(got: &[f64], want: &[f64], tolerance: f64) {
    assert_eq!(got.len(), want.len());
    assert!(got.iter().zip(want).all(|(a, b)| (a - b).abs() <= tolerance), "{got:?} for {want:?}");
}

#[test]
fn the_weights_meet_the_optimality_conditions() {
    for (seed, (n_units, n_models)) in (0..).zip([(3, 8), (50, 2), (513, 7), (2000, 30)]) {
        let elpd = normal_models(n_units, n_models, seed);
        let densities = elpd.mapv(f64::exp);
        for (name, level) in available_levels() {
            let stacked = stack(&Runner::new(level, None), elpd.view()).unwrap();
            assert!((stacked.weights.iter().sum::<f64>() - 1.0).abs() < 1e-14);
            assert!(stacked.gap <= 1e-9 * n_units as f64);
            // The mean of p_ik / (p_i . w) is 1 for a model with weight, and at most 1 for the
            // rest. The solver certifies that to 1e-9.
            let mixture = densities.dot(&aview1(&stacked.weights));
            for (model, &weight) in densities.columns().into_iter().zip(&stacked.weights) {
                let slope = (&model / &mixture).mean().unwrap() - 1.0;
                assert!(weight >= 0.0 && slope < 1e-9, "{n_units} units at {name}");
                assert!(weight == 0.0 || slope > -1e-9, "{n_units} units at {name}");
            }
        }
    }
}

#[test]
fn models_of_disjoint_units_get_their_shares_of_the_units() {
    let owner = [0, 0, 0, 0, 0, 1, 1, 1, 2, 2];
    let elpd = Array2::from_shape_fn((10, 3), |(unit, model)| {
        if owner[unit] == model { -100.0 * unit as f64 } else { f64::NEG_INFINITY }
    });
    assert_close(&weights(&elpd), &[0.5, 0.3, 0.2], 1e-12);
}

#[test]
fn two_units_and_two_models_have_a_closed_form() {
    // log(1 + 3w) + log(2 - w) is largest at w = 5/6.
    let elpd = array![[4.0, 1.0], [1.0, 2.0]].mapv(f64::ln);
    assert_close(&weights(&elpd), &[5.0 / 6.0, 1.0 / 6.0], 1e-12);
}

#[test]
fn copies_share_a_weight_and_a_dominated_model_gets_none() {
    let mut elpd = array![[4.0, 1.0], [1.0, 2.0]].mapv(f64::ln).select(Axis(1), &[0, 1, 0, 1]);
    elpd.column_mut(3).mapv_inplace(|value| value - 0.1);
    let got = weights(&elpd);
    assert_close(&got, &[5.0 / 12.0, 1.0 / 6.0, 5.0 / 12.0, 0.0], 1e-12);
    assert_eq!(got[3], 0.0);
}

#[test]
fn threads_do_not_change_the_bits() {
    let elpd = normal_models(20_000, 6, 5);
    let runners = [1, 3].map(|threads| Runner::new(Runner::default().level, Some(threads)));
    let [one, three] = runners.map(|runner| {
        let stacked = stack(&runner, elpd.view()).unwrap();
        (stacked.weights, pseudo_bma(&runner, elpd.view(), 40, 1).unwrap())
    });
    assert_eq!(one, three);
}

#[test]
fn unusable_values_are_refused_by_their_place() {
    let refusal = |elpd: Array2<f64>| stack(&Runner::default(), elpd.view()).err().unwrap();
    let nan = refusal(array![[0.0, 0.0], [f64::NAN, 0.0]]);
    assert!(nan.to_string().starts_with("NaN at observation 1 of model 0"));
    let impossible = refusal(array![[0.0, -1.0], [f64::NEG_INFINITY, f64::NEG_INFINITY]]);
    assert!(impossible.to_string().starts_with("observation 1 is -inf under every model"));
}

#[test]
fn pseudo_bma_of_two_units_has_a_closed_form() {
    let (runner, elpd) = (Runner::default(), array![[1.5, 0.0], [-0.5, 0.0]]);
    let logistic = |x: f64| 1.0 / (1.0 + (-x).exp());
    let plain = pseudo_bma(&runner, elpd.view(), 0, 0).unwrap();
    assert_close(&plain, &[logistic(1.0), logistic(-1.0)], 1e-15);
    // The bootstrap's difference is uniform on [-1, 3], and log(1 + e^x) integrates the logistic.
    let want = (3.0_f64.exp().ln_1p() - (-1.0_f64).exp().ln_1p()) / 4.0;
    let bootstrapped = pseudo_bma(&runner, elpd.view(), 40_000, 0).unwrap();
    // Four standard errors: the weight's standard deviation is 0.21.
    assert_close(&bootstrapped, &[want, 1.0 - want], 4.0 * 0.21 / 200.0);
}
