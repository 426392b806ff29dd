//! The ladder on Gaussian models, whose leave-out densities have closed forms.

use std::sync::atomic::{AtomicUsize, Ordering};

use ndarray::{Array2, ArrayView2};
use rand::RngExt;
use rand_distr::StandardNormal;

use super::*;
use crate::math::special::normal_log_density;
use crate::runtime::random::stream;

const N_DRAWS: usize = 4000;

/// y_i ~ N(mean + u_i, 1), with mean ~ N(0, 1) and u_i ~ N(0, 1). A point is the mean, then u.
struct Effects {
    y: Vec<f64>,
    n_points: AtomicUsize,
}

impl Model for Effects {
    fn shape(&self) -> Shape {
        let n_obs = self.y.len();
        Shape { n_parameters: n_obs + 1, n_obs, n_prior_terms: n_obs + 1, batch: 64 }
    }

    fn log_lik(&self, points: ArrayView2<f64>) -> Result<Array2<f64>> {
        self.n_points.fetch_add(points.nrows(), Ordering::Relaxed);
        Ok(Array2::from_shape_fn((points.nrows(), self.y.len()), |(point, at)| {
            normal_log_density(self.y[at] - points[(point, 0)] - points[(point, at + 1)], 1.0)
        }))
    }

    fn log_prior(&self, points: ArrayView2<f64>) -> Result<Array2<f64>> {
        Ok(points.mapv(|value| -0.5 * value * value))
    }
}

impl Effects {
    fn new(y: Vec<f64>) -> Self {
        Self { y, n_points: AtomicUsize::new(0) }
    }

    /// The mean and variance of the shared mean, without one observation or with all.
    fn shared(&self, left_out: Option<usize>) -> (f64, f64) {
        let kept = || (0..self.y.len()).filter(|&at| Some(at) != left_out).map(|at| self.y[at]);
        let variance = (1.0 + kept().count() as f64 / 2.0).recip();
        (variance * kept().sum::<f64>() / 2.0, variance)
    }

    fn elpd(&self, unit: usize) -> f64 {
        let (mean, variance) = self.shared(Some(unit));
        normal_log_density(self.y[unit] - mean, variance + 2.0)
    }

    fn draws(&self, left_out: Option<usize>, n_draws: usize) -> Array2<f64> {
        let ((centre, variance), mut rng) = (self.shared(left_out), stream(1, 0));
        let mut draws = Array2::from_shape_simple_fn((n_draws, self.y.len() + 1), || {
            rng.sample(StandardNormal)
        });
        for mut draw in draws.outer_iter_mut() {
            draw[0] = centre + variance.sqrt() * draw[0];
            for (at, y) in self.y.iter().enumerate().filter(|(at, _)| Some(*at) != left_out) {
                draw[at + 1] = (y - draw[0]) / 2.0 + 0.5_f64.sqrt() * draw[at + 1];
            }
        }
        draws
    }
}

#[test]
fn the_structure_of_a_large_model_takes_few_points() -> Result<()> {
    let model = Effects::new(vec![0.3; 2000]);
    let draws = model.draws(None, 16);
    let dependence = Dependence::of(
        &Runner::default(),
        Fit { model: &model, draws: draws.view(), n_chains: 1 },
    )?;
    assert_eq!(dependence.observations[0].len(), 2000);
    assert!((0..2000).all(|at| dependence.observations[at as usize + 1].iter().eq([at])));
    assert!((0..=2000).all(|at| dependence.prior_terms[at as usize].iter().eq([at])));
    assert!(model.n_points.into_inner() < 1000);
    Ok(())
}

#[test]
fn each_step_gives_the_closed_form_from_either_end() -> Result<()> {
    let (model, runner) = (Effects::new(vec![12.0, 0.5, -1.0, 0.2]), Runner::default());
    for are_fitted in [true, false] {
        let draws = model.draws((!are_fitted).then_some(0), N_DRAWS);
        let fit = Fit { model: &model, draws: draws.view(), n_chains: 4 };
        let dependence = Dependence::of(&runner, fit)?;
        let roles = vec![Role::Unit(0), Role::Given, Role::Given, Role::Given];
        let ownership = Ownership::new(&dependence, roles, 1);
        let ladder =
            Ladder { fit, dependence: &dependence, ownership: &ownership, are_fitted, seed: 0 };

        let integrated = ladder.integrate(&runner, &[0], false, &|_| Ok(()))?;
        assert_eq!(integrated.is_sound, [true]);
        for (found, mean) in integrated.log_lik.iter().zip(draws.column(0)) {
            assert!((found - normal_log_density(12.0 - mean, 2.0)).abs() < 1e-9);
        }
        for repaired in [ladder.match_moments(&runner, 0)?, ladder.refit(&runner, 0)?] {
            let score = repaired.expect("a Gaussian is easy to reach").score;
            assert!((score.elpd - model.elpd(0)).abs() < 4.0 * score.mcse, "{score:?}");
            assert!(score.mcse < 0.08 && !score.unmixed);
        }
    }
    Ok(())
}

#[test]
fn draws_of_other_data_are_found_out() -> Result<()> {
    let draws = Effects::new(vec![1.0; 5]).draws(None, N_DRAWS);
    let distance = |y: f64| {
        misfit(
            &Runner::default(),
            Fit { model: &Effects::new(vec![y; 5]), draws: draws.view(), n_chains: 4 },
        )
    };
    assert!(distance(1.0)? < 0.3 && distance(11.0)? > 4.0);
    Ok(())
}
