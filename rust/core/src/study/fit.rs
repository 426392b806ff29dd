//! One model fitted to one network: its exact leave-out densities, and log-likelihoods under its draws.

use std::ops::Range;

use super::design::{N_SHARED, N_STUDIES, PRIOR_SD};
use super::line::Line;
use super::simulate::{Arm, Point};
use crate::draws::columns::Columns;
use crate::math::simd::add_scaled;
use crate::models::effects::{self, Groups, Likelihood};
use crate::models::gaussian::{Data, Model, Noise, Prior, Units};
use crate::runtime::memory::filled;
use crate::{Matrix, Result, Runner, invalid};

/// The most parameters that a model has.
pub(super) const MAX_PARAMETERS: usize = 2 * N_STUDIES + N_SHARED;

/// A model's parameters, in order: each mu_j, the shared ones, and if tau > 0 each delta_j.
#[derive(Clone, Copy)]
pub(super) struct Form {
    pub has_interaction: bool,
    pub tau: f64,
}

impl Form {
    fn shared(self) -> Range<usize> {
        let n_shared = if self.has_interaction { N_SHARED } else { N_SHARED - 1 };
        N_STUDIES..N_STUDIES + n_shared
    }

    fn n_parameters(self) -> usize {
        let n_deviations = if self.tau > 0.0 { N_STUDIES } else { 0 };
        self.shared().end + n_deviations
    }

    /// What multiplies each parameter at covariate `x` in `arm`, padded with zeros.
    fn row(self, arm: &Arm, x: f64) -> [f64; MAX_PARAMETERS] {
        let shared = self.shared();
        let mut row = [0.0; MAX_PARAMETERS];
        row[arm.study] = 1.0;
        row[shared.clone()].copy_from_slice(&arm.shared_terms(x)[..shared.len()]);
        if self.tau > 0.0 && !arm.is_baseline() {
            row[shared.end + arm.study] = 1.0;
        }
        row
    }

    fn data(self, arms: &[Arm]) -> Result<Data> {
        let (mut design, mut y, mut variances) = (Vec::new(), Vec::new(), Vec::new());
        for arm in arms {
            for &point in &arm.rows {
                design.extend_from_slice(&self.row(arm, point.x)[..self.n_parameters()]);
                y.push(point.y);
                variances.push(arm.variance_as(arm.rows.len()));
            }
        }
        Data::new(design, y, Noise::independent(variances)?)
    }

    fn prior(self) -> Result<Prior> {
        let mut variances = vec![PRIOR_SD.powi(2); self.shared().end];
        variances.resize(self.n_parameters(), self.tau.powi(2));
        Prior::independent(&vec![0.0; self.n_parameters()], &variances)
    }
}

pub(super) struct Fit {
    form: Form,
    model: Model,
    /// Each parameter's draws.
    draws: Vec<Vec<f64>>,
}

impl Fit {
    pub fn new(
        runner: &Runner,
        form: Form,
        arms: &[Arm],
        n_draws: usize,
        seed: u64,
    ) -> Result<Self> {
        let model = Model::new(runner, form.data(arms)?, form.prior()?)?;
        let mut by_draw = filled(0.0, n_draws * form.n_parameters())?;
        model.sample(runner, seed, &mut by_draw)?;
        let draws_of = |parameter: usize| {
            by_draw.chunks_exact(form.n_parameters()).map(|draw| draw[parameter]).collect()
        };
        let draws = (0..form.n_parameters()).map(draws_of).collect();
        Ok(Self { form, model, draws })
    }

    pub fn n_draws(&self) -> usize {
        self.draws[0].len()
    }

    /// The log density of each row, given all other rows.
    pub fn exact_by_row(&self, runner: &Runner) -> Result<Vec<f64>> {
        let predictions = self.model.leave_out(runner, &Units::each_row(self.model.data()))?;
        Ok(predictions.iter().map(|row| row.log_density).collect())
    }

    /// The log density of each arm's mean, given all other arms.
    pub fn exact_by_arm(&self, runner: &Runner, arms: &[Arm]) -> Result<Vec<f64>> {
        let mut arm_of = Vec::new();
        for (number, arm) in arms.iter().enumerate() {
            arm_of.extend(std::iter::repeat_n(number, arm.rows.len()));
        }
        let units = Units::from_membership(self.model.data(), &arm_of, None)?;
        let predictions = self.model.leave_out(runner, &units)?;
        Ok(predictions.iter().map(|arm| arm.log_density_of_sum()).collect())
    }

    pub fn line(&self, arm: &Arm) -> Result<Line> {
        self.part_of_line(arm, 0..self.form.n_parameters())
    }

    /// What these parameters contribute to an arm's line.
    fn part_of_line(&self, arm: &Arm, parameters: Range<usize>) -> Result<Line> {
        let (at_zero, at_one) = (self.form.row(arm, 0.0), self.form.row(arm, 1.0));
        let mut intercepts = filled(0.0, self.n_draws())?;
        let mut slopes = filled(0.0, self.n_draws())?;
        for parameter in parameters {
            let draws = &self.draws[parameter];
            let per_unit_x = at_one[parameter] - at_zero[parameter];
            if at_zero[parameter] != 0.0 {
                add_scaled(&mut intercepts, at_zero[parameter], draws);
            }
            if per_unit_x != 0.0 {
                add_scaled(&mut slopes, per_unit_x, draws);
            }
        }
        Ok(Line { intercepts, slopes })
    }

    /// For each draw, the log-likelihood of `rows`, which together stand for all of `arm`.
    pub fn log_lik(&self, runner: &Runner, arm: &Arm, rows: &[Point]) -> Result<Vec<f64>> {
        let line = self.line(arm)?;
        let mut total = filled(0.0, self.n_draws())?;
        let mut of_row = filled(0.0, self.n_draws())?;
        for &point in rows {
            line.log_lik(runner.level, point, arm.variance_as(rows.len()), &mut of_row);
            add_scaled(&mut total, 1.0, &of_row);
        }
        Ok(total)
    }

    /// The same, with the study's mu_j and delta_j integrated out, given its `baseline` arm.
    ///
    /// Given that arm and the shared parameters, mu_j is normal. Its mean joins the linear predictor,
    /// and what is left of mu_j + delta_j is one normal effect that the held-out rows share.
    pub fn integrated_log_lik(
        &self,
        runner: &Runner,
        baseline: &Arm,
        arm: &Arm,
        rows: &[Point],
    ) -> Result<Vec<f64>> {
        let baseline_precision = baseline.variance_as(1).recip();
        let mu_variance = (baseline_precision + PRIOR_SD.powi(-2)).recip();
        let shrinkage = mu_variance * baseline_precision;
        let baseline_line = self.part_of_line(baseline, self.form.shared())?;
        let mu_means =
            baseline_line.at(baseline.mean.x).map(|at| shrinkage * (baseline.mean.y - at));

        let mut line = self.part_of_line(arm, self.form.shared())?;
        for (intercept, mu_mean) in line.intercepts.iter_mut().zip(mu_means) {
            *intercept += mu_mean;
        }
        let mut eta = Vec::new();
        for point in rows {
            eta.extend(line.at(point.x));
        }
        let y: Vec<f64> = rows.iter().map(|point| point.y).collect();
        let effect_sd = (mu_variance + self.form.tau.powi(2)).sqrt();
        let sigma = arm.variance_as(rows.len()).sqrt();
        integrate_one_group(runner, &as_matrix(&eta, self.n_draws())?, &y, effect_sd, sigma)
    }
}

/// `integrated_log_lik("normal", y, eta, tau=effect_sd, sigma=sigma)`, with all of `y` in one group.
fn integrate_one_group(
    runner: &Runner,
    eta: &Matrix,
    y: &[f64],
    effect_sd: f64,
    sigma: f64,
) -> Result<Vec<f64>> {
    let n_draws = eta.n_draws();
    let members: Vec<usize> = (0..y.len()).collect();
    let group = Groups {
        ends: &[y.len()],
        columns: &members,
        observations: &members,
        y,
        trials: &vec![0.0; y.len()],
        slopes: &vec![1.0; y.len()],
    };
    let (tau, sigma) = (filled(effect_sd, n_draws)?, filled(sigma, n_draws)?);
    let mut log_lik = filled(0.0, n_draws)?;
    effects::integrated_log_lik(
        runner,
        Likelihood::Normal,
        eta,
        &group,
        &tau,
        &sigma,
        &mut log_lik,
    )?;
    Ok(log_lik)
}

/// Views `values`, which holds one column after another, as draws x columns.
pub(super) fn as_matrix(values: &[f64], n_draws: usize) -> Result<Matrix<'_>> {
    let by_column = ndarray::ArrayView2::from_shape((values.len() / n_draws, n_draws), values)
        .map_err(|error| invalid!("{error}"))?;
    Matrix::from_view(by_column.reversed_axes().into_dyn(), 1)
}
