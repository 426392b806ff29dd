//! Each held-out unit's estimate beside its exact value.
//!
//! No estimator is written here. A unit that is scored on the very row that was held out goes through
//! the function behind `loo`, and an arm of patients through the one behind `psis`.

use fearless_simd::dispatch;

use super::design::HIGH_K;
use super::fit::{Fit, as_matrix};
use super::simulate::{Arm, Point};
use crate::estimate::criteria::{Options, score_column};
use crate::importance::psis::{self, Input, Kernel, TailRule};
use crate::math::simd::{add_scaled, log_sum_exp};
use crate::runtime::memory::filled;
use crate::{Result, Runner, invalid};

/// One held-out unit's log predictive density.
#[derive(Clone, Copy, Debug)]
pub struct Term {
    pub exact: f64,
    pub estimate: f64,
    pub pareto_k: f64,
}

impl Term {
    pub fn error(&self) -> f64 {
        self.estimate - self.exact
    }

    pub(super) fn is_flagged(&self) -> bool {
        self.pareto_k > HIGH_K
    }
}

/// The terms of one model on one network.
#[derive(Default)]
pub(super) struct Terms {
    pub pointwise: Vec<Term>,
    pub arm: Vec<Term>,
    pub study: Vec<Term>,
    pub integrated_study: Vec<Term>,
}

impl Terms {
    pub fn new(runner: &Runner, kernel: &mut Kernel, fit: &Fit, arms: &[Arm]) -> Result<Self> {
        let mut terms =
            Self { pointwise: pointwise(runner, kernel, fit, arms)?, ..Self::default() };
        let exact = fit.exact_by_arm(runner, arms)?;
        let mut first_row = 0;
        for (number, (arm, exact)) in arms.iter().zip(exact).enumerate() {
            let term = if arm.has_patient_data() {
                arm_mean(runner, kernel, arm, exact, |rows| fit.log_lik(runner, arm, rows))?
            } else {
                // The arm is its one row.
                Term { exact, ..terms.pointwise[first_row] }
            };
            first_row += arm.rows.len();
            terms.arm.push(term);
            // Holding out a study means holding out its other arm, while its baseline arm stays in.
            if !arm.is_baseline() {
                let baseline = &arms[number - 1];
                let integrated =
                    |rows: &[Point]| fit.integrated_log_lik(runner, baseline, arm, rows);
                terms.study.push(term);
                terms.integrated_study.push(arm_mean(runner, kernel, arm, exact, integrated)?);
            }
        }
        Ok(terms)
    }
}

fn pointwise(runner: &Runner, kernel: &mut Kernel, fit: &Fit, arms: &[Arm]) -> Result<Vec<Term>> {
    let exact = fit.exact_by_row(runner)?;
    let mut log_lik = filled(0.0, fit.n_draws())?;
    let mut terms = Vec::with_capacity(exact.len());
    for arm in arms {
        runner.check_interrupt()?;
        let line = fit.line(arm)?;
        let variance = arm.variance_as(arm.rows.len());
        for &point in &arm.rows {
            line.log_lik(runner.level, point, variance, &mut log_lik);
            terms.push(loo(runner, kernel, &log_lik, exact[terms.len()])?);
        }
    }
    Ok(terms)
}

/// Holds out an arm and scores its mean. `log_lik` gives, per draw, that of rows standing for the arm.
fn arm_mean(
    runner: &Runner,
    kernel: &mut Kernel,
    arm: &Arm,
    exact: f64,
    log_lik: impl Fn(&[Point]) -> Result<Vec<f64>>,
) -> Result<Term> {
    let of_mean = log_lik(&[arm.mean])?;
    if arm.has_patient_data() {
        reweighted(runner, &log_lik(&arm.sufficient_rows())?, &of_mean, exact)
    } else {
        loo(runner, kernel, &of_mean, exact)
    }
}

fn loo(runner: &Runner, kernel: &mut Kernel, log_lik: &[f64], exact: f64) -> Result<Term> {
    let options = Options::default();
    let score = dispatch!(runner.level, simd => score_column(simd, kernel, log_lik, 0, &options));
    let Some(smoothed) = score.and_then(|score| score.loo) else {
        return Err(invalid!("a log-likelihood is not finite"));
    };
    Ok(Term { exact, estimate: smoothed.elpd, pareto_k: smoothed.pareto_k })
}

/// The log of the mean of exp(`scored`), under the smoothed weights that leave out `held_out`.
fn reweighted(runner: &Runner, held_out: &[f64], scored: &[f64], exact: f64) -> Result<Term> {
    let column = as_matrix(held_out, held_out.len())?;
    let mut weighted = filled(0.0, held_out.len())?;
    let diagnostics =
        psis::log_weights(runner, &column, Input::LogLik, 0, &TailRule::default(), &mut weighted)?;
    add_scaled(&mut weighted, 1.0, scored);
    let estimate = dispatch!(runner.level, simd => log_sum_exp(simd, &weighted));
    Ok(Term { exact, estimate, pareto_k: diagnostics[0].pareto_k })
}
