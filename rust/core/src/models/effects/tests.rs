//! What must hold for every family in the list, so that a new one is tested as it is added.

use ndarray::Array2;

use super::*;
use crate::integrate::quadrature::family::Argument;

const DISPERSION: f64 = 1.7;

fn trials_of(likelihood: Likelihood) -> f64 {
    if matches!(likelihood.argument(), Some(Argument::PerObservation(_))) { 6.0 } else { 0.0 }
}

/// Calls `work` with `n_draws` equal draws of `n_columns` equal columns.
fn with_shared<T>(
    (n_draws, n_columns): (usize, usize),
    eta: f64,
    tau: f64,
    work: impl FnOnce(Shared) -> Result<T>,
) -> T {
    let values = Array2::from_elem((n_draws, n_columns), eta);
    let eta = Matrix::from_view(values.view().into_dyn(), 1).unwrap();
    let (tau, dispersion) = (vec![tau; n_draws], vec![DISPERSION; n_draws]);
    work(Shared { eta: &eta, tau: &tau, dispersion: &dispersion }).unwrap()
}

fn responses(likelihood: Likelihood, n_draws: usize, eta: f64, tau: f64) -> Vec<f64> {
    let trials = [trials_of(likelihood)];
    let member = NewMembers {
        columns: &[0],
        observations: &[0],
        groups: &[0],
        trials: &trials,
        slopes: &[1.0],
    };
    let mut y = vec![0.0; n_draws];
    with_shared((n_draws, 1), eta, tau, |shared| {
        predict_new_groups(&Runner::default(), likelihood, shared, &member, 1, &mut y)
    });
    y
}

/// Calls `work` with each response as a group of its own.
fn with_groups<T>(likelihood: Likelihood, y: &[f64], work: impl FnOnce(&Groups) -> T) -> T {
    let members: Vec<usize> = (0..y.len()).collect();
    work(&Groups {
        ends: &(1..=y.len()).collect::<Vec<_>>(),
        columns: &members,
        observations: &members,
        y,
        trials: &vec![trials_of(likelihood); y.len()],
        slopes: &vec![1.0; y.len()],
    })
}

fn log_lik(likelihood: Likelihood, y: &[f64], eta: f64, tau: f64) -> Vec<f64> {
    let mut found = vec![0.0; y.len()];
    with_groups(likelihood, y, |groups| {
        with_shared((1, y.len()), eta, tau, |Shared { eta, tau, dispersion }| {
            let runner = Runner::default();
            integrated_log_lik(&runner, likelihood, eta, groups, tau, dispersion, &mut found)
        });
    });
    found
}

#[test]
fn each_family_has_its_own_name() {
    for &likelihood in Likelihood::ALL {
        assert_eq!(Likelihood::named(likelihood.name()), Ok(likelihood));
    }
}

#[test]
fn draws_follow_the_integrated_likelihood() {
    let (n_draws, eta, tau) = (40_000, 0.4, 0.8);
    for &likelihood in Likelihood::ALL {
        let y = responses(likelihood, n_draws, eta, tau);
        likelihood.check(&y, &vec![trials_of(likelihood); n_draws]).unwrap();
        // Under the distribution of the draws, the density ratio of any other has mean 1.
        let own = log_lik(likelihood, &y, eta, tau);
        for (other_eta, other_tau) in [(eta + 0.2, tau), (eta, 0.7 * tau)] {
            let other = log_lik(likelihood, &y, other_eta, other_tau);
            let excess = || other.iter().zip(&own).map(|(other, own)| (other - own).exp_m1());
            let z = excess().sum::<f64>() / excess().map(|value| value * value).sum::<f64>().sqrt();
            assert!(z.abs() < 4.0, "{likelihood:?} is {z} standard errors off");
        }
    }
}

#[test]
fn derivatives_are_those_of_the_log_likelihood() {
    let (eta, step) = (0.4, 1e-2);
    for &likelihood in Likelihood::ALL {
        let y = responses(likelihood, 20, eta, 1.0);
        let [below, at, above] =
            [eta - step, eta, eta + step].map(|eta| log_lik(likelihood, &y, eta, 0.0));
        let found = with_groups(likelihood, &y, |groups| {
            with_shared((1, y.len()), eta, 0.0, |shared| {
                imprints(&Runner::default(), likelihood, shared, groups, &[0])
            })
        });
        for (index, imprint) in found.iter().enumerate() {
            let score = (above[index] - below[index]) / (2.0 * step);
            let information = (2.0 * at[index] - above[index] - below[index]) / (step * step);
            // Central differences are off by step^2 / 6 times a higher derivative.
            assert!((imprint.score - score).abs() < 1e-3, "{likelihood:?}");
            assert!((imprint.information - information).abs() < 1e-3, "{likelihood:?}");
        }
    }
}

#[test]
fn an_effect_moves_the_level_and_not_the_contrast() {
    let (slopes, base) = ([2.0, 0.0, -1.0, 0.5], [0.3, 1.0, -0.2, 0.9]);
    let values = Array2::from_shape_fn((3, 4), |(draw, at)| base[at] + slopes[at] * draw as f64);
    let eta = Matrix::from_view(values.view().into_dyn(), 1).unwrap();
    let members = [0, 1, 2, 3];
    let group = Groups {
        ends: &[4],
        columns: &members,
        observations: &members,
        y: &[0.0; 4],
        trials: &[0.0; 4],
        slopes: &slopes,
    };
    let shared = Shared { eta: &eta, tau: &[1.0; 3], dispersion: &[1.0; 3] };
    let found = imprints(&Runner::default(), Likelihood::Normal, shared, &group, &[0, 2]).unwrap();
    assert!((found[1].level - found[0].level - 2.0).abs() < 1e-14);
    assert!((found[1].contrast - found[0].contrast).abs() < 1e-14);
}
