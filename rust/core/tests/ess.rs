//! The relative efficiency against plain sums, and against chains whose efficiency is known.

use heldout_core::ess::{Estimand, relative_eff};
use heldout_core::internal::levels::available_levels;
use heldout_core::{Error, Matrix, Result, Runner};
use ndarray::aview1;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

/// Stationary AR(1) chains with unit variance, end to end.
fn ar1(correlation: f64, n_chains: usize, len: usize, seed: u64) -> Vec<f64> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let mut normal = || rng.sample::<f64, _>(StandardNormal);
    let mut draws = Vec::new();
    for _ in 0..n_chains {
        let mut state = normal();
        for _ in 0..len {
            state = correlation * state + (1.0 - correlation * correlation).sqrt() * normal();
            draws.push(state);
        }
    }
    draws
}

fn r_eff(runner: &Runner, draws: &[f64], n_chains: usize, estimand: Estimand) -> Result<f64> {
    let matrix = Matrix::from_view(aview1(draws).into_dyn(), 1)?;
    Ok(relative_eff(runner, &matrix, 0, n_chains, None, estimand)?[0])
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// With divisor N.
fn autocovariance(values: &[f64], lag: usize) -> f64 {
    let centre = mean(values);
    let products = values.iter().zip(&values[lag..]).map(|(a, b)| (a - centre) * (b - centre));
    products.sum::<f64>() / values.len() as f64
}

/// The correlation at every lag, from split chains.
fn correlations(draws: &[f64], n_chains: usize) -> Vec<f64> {
    let chain_len = draws.len() / n_chains;
    let len = chain_len / 2;
    let halves: Vec<&[f64]> = draws
        .chunks(chain_len)
        .flat_map(|chain| [&chain[..len], &chain[chain_len - len..]])
        .collect();
    let (n, m) = (len as f64, halves.len() as f64);
    let at_lag = |lag| halves.iter().map(|half| autocovariance(half, lag)).sum::<f64>() / m;
    let means: Vec<f64> = halves.iter().map(|half| mean(half)).collect();
    let within = at_lag(0) * n / (n - 1.0);
    let pooled = within * (n - 1.0) / n + autocovariance(&means, 0) * m / (m - 1.0);
    (0..len).map(|lag| if lag == 0 { 1.0 } else { 1.0 - (within - at_lag(lag)) / pooled }).collect()
}

/// Geyer's estimate, from the pairs that start at least `spare_lags` before the end.
fn plain_r_eff(draws: &[f64], n_chains: usize, spare_lags: usize) -> f64 {
    let rho = correlations(draws, n_chains);
    let pairs: Vec<f64> = rho.as_chunks::<2>().0.iter().map(|pair| pair[0] + pair[1]).collect();
    let is_kept = |at: &usize| pairs[*at] > 0.0 && 2 * at + spare_lags < rho.len();
    let n_kept = (0..).take_while(is_kept).count();
    let monotone = |at: usize| pairs[..=at].iter().copied().fold(f64::INFINITY, f64::min);
    let next_even = rho[2 * n_kept];
    let last = if pairs[n_kept] >= 0.0 { next_even } else { next_even.max(0.0) };
    let time = 2.0 * (0..n_kept).map(monotone).sum::<f64>() - 1.0 + last;
    let n_used = (2 * n_chains * rho.len()) as f64;
    // For short antithetic chains the time can even be negative, so the cap is put on it.
    n_used / time.max(1.0 / n_used.log10()) / draws.len() as f64
}

#[test]
fn both_estimands_match_plain_sums_at_every_level() {
    // The slowest chains run past the lag where the FFT takes over.
    for (seed, correlation) in (0..).zip([-0.6, 0.0, 0.5, 0.95, 0.999]) {
        for (n_chains, len) in [(1, 601), (4, 500), (3, 37)] {
            let draws = ar1(correlation, n_chains, len, seed);
            let likelihoods: Vec<f64> = draws.iter().map(|draw| draw.exp()).collect();
            for (estimand, want) in [
                (Estimand::ArvizMean, plain_r_eff(&draws, n_chains, 4)),
                (Estimand::Likelihood, plain_r_eff(&likelihoods, n_chains, 5)),
            ] {
                for (name, level) in available_levels() {
                    let got = r_eff(&Runner::new(level, None), &draws, n_chains, estimand).unwrap();
                    // Hundreds of correlations are summed, each good to about 1e-15.
                    assert!((got / want - 1.0).abs() < 1e-11, "{correlation}, {len}, {name}");
                }
            }
        }
    }
}

#[test]
fn an_ar1_chain_has_its_known_efficiency() {
    for correlation in [-0.3, 0.0, 0.5, 0.9] {
        let draws = ar1(correlation, 4, 100_000, 7);
        let got = r_eff(&Runner::default(), &draws, 4, Estimand::ArvizMean).unwrap();
        let want = (1.0 - correlation) / (1.0 + correlation);
        // The relative error is about sqrt(4 lags / S): 0.025 for the slowest chain's 60 lags.
        assert!((got / want - 1.0).abs() < 0.075, "{correlation}: {got} for {want}");
    }
}

#[test]
fn an_order_undoes_the_interleaving_of_chains() {
    let (runner, draws) = (Runner::default(), ar1(0.7, 2, 100, 8));
    let interleaved: Vec<f64> = (0..200).map(|at| draws[at % 2 * 100 + at / 2]).collect();
    let order: Vec<usize> = (0..200).map(|draw| draw % 100 * 2 + draw / 100).collect();
    let matrix = Matrix::from_view(aview1(&interleaved).into_dyn(), 1).unwrap();
    let got = relative_eff(&runner, &matrix, 0, 2, Some(&order), Estimand::Likelihood).unwrap();
    assert_eq!(got, [r_eff(&runner, &draws, 2, Estimand::Likelihood).unwrap()]);
}

#[test]
fn constant_short_and_broken_chains() {
    let runner = Runner::default();
    assert_eq!(r_eff(&runner, &[-2.0; 40], 2, Estimand::Likelihood), Ok(1.0));
    let too_short = r_eff(&runner, &ar1(0.0, 2, 5, 9), 2, Estimand::Likelihood);
    assert!(matches!(too_short, Err(Error::Invalid(_))));
    let mut broken = ar1(0.0, 2, 20, 9);
    broken[3] = f64::NAN;
    assert!(r_eff(&runner, &broken, 2, Estimand::ArvizMean).unwrap().is_nan());
    let refusal = r_eff(&runner, &broken, 2, Estimand::Likelihood).unwrap_err();
    assert!(refusal.to_string().contains("NaN at draw 3"));
}
