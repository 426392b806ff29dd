//! The values that R's loo gave for the stored posteriors, with no Python between. These tests also
//! run on other architectures, under emulation.

use heldout_core::criteria::{Options, Scorer, Scores};
use heldout_core::psis::{REff, TailRule};
use heldout_core::{Matrix, Runner, internal};
use ndarray::{Array3, ArrayViewD};
use serde_json::Value;

const MODELS: [&str; 3] = ["flat", "slope", "narrow"];
const SHAPE: [usize; 3] = [4, 250, 12];

fn stored(name: &str) -> Vec<u8> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/data/r_loo");
    std::fs::read(format!("{folder}/{name}")).unwrap()
}

/// Chains x draws x observations.
fn log_lik(model: &str) -> Array3<f64> {
    let bytes = stored(&format!("{model}.f32"));
    let values = bytes.as_chunks().0.iter().map(|&value| f32::from_le_bytes(value).into());
    Array3::from_shape_vec(SHAPE, values.collect()).unwrap()
}

fn score(runner: &Runner, log_lik: ArrayViewD<f64>, r_eff: REff) -> Scores {
    let tail = TailRule { r_eff, ..TailRule::default() };
    let options = Options { waic: true, tail, ..Options::default() };
    let &[n_chains, chain_len, n_obs] = log_lik.shape() else { panic!("not three axes") };
    let mut scorer = Scorer::new(n_chains * chain_len, n_obs, None, options).unwrap();
    scorer.push(runner, &Matrix::from_view(log_lik, 2).unwrap()).unwrap();
    scorer.finish().unwrap()
}

#[track_caller]
fn assert_matches(got: &[f64], want: &Value) {
    let want = want.as_array().unwrap();
    assert_eq!(got.len(), want.len());
    for (got, want) in got.iter().zip(want) {
        // R's values are stored to 15 digits, and the ESS is in the thousands.
        assert!((got - want.as_f64().unwrap()).abs() < 1e-8, "{got} is not {want}");
    }
}

#[test]
fn every_level_gives_the_values_of_r() {
    let values: Value = serde_json::from_slice(&stored("values.json")).unwrap();
    for (_, level) in internal::levels::available_levels() {
        let runner = Runner::new(level, None);
        for model in MODELS {
            let (log_lik, want) = (log_lik(model), &values["observations"][model]);
            for (case, r_eff) in [("independent", REff::Shared(1.0)), ("auto", REff::FromChains(4))]
            {
                let scores = score(&runner, log_lik.view().into_dyn(), r_eff);
                assert_matches(&scores.elpd_loo, &want[case]["elpd_i"]);
                assert_matches(&scores.pareto_k, &want[case]["pareto_k"]);
                assert_matches(&scores.mcse, &want[case]["mcse_i"]);
                assert_matches(&scores.n_eff, &want[case]["n_eff"]);
                assert_matches(&scores.p_waic, &want["waic"]["p_i"]);
            }
        }
    }
}

#[test]
fn columns_that_are_read_in_place_give_the_same_bits() {
    let by_row = log_lik("slope");
    let by_column = by_row.view().permuted_axes([2, 0, 1]).as_standard_layout().into_owned();
    let [copied, in_place] = [by_row.view(), by_column.view().permuted_axes([1, 2, 0])]
        .map(|view| score(&Runner::default(), view.into_dyn(), REff::Shared(1.0)));
    assert_eq!(copied, in_place);
}

#[test]
#[cfg(target_arch = "aarch64")]
fn neon_goes_by_its_name() {
    assert_eq!(internal::levels::available_levels()[0].0, "neon");
}
