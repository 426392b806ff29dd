//! The numerics of the simulation study: PSIS against the exact leave-out density, in simulated
//! networks that mix patient rows with aggregate arms.

mod simulate;

pub use simulate::N_STUDIES;

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use rand::RngExt;

use crate::importance::psis::{self, Kernel, Tail};
use crate::math::simd::{add_scaled, log_sum_exp};
use crate::math::special::normal_log_density;
use crate::models::gaussian::{Draws, Model, Prediction, Units, add_log_lik};
use crate::runtime::memory::filled;
use crate::{Result, Runner, invalid};
use simulate::{Arm, Design, PRIOR_VARIANCE};

/// The protocol's threshold, whatever the number of draws.
pub const HIGH_K: f64 = 0.7;
/// The unit and method of each of [`Outcome::totals`].
pub const ESTIMATORS: [(&str, &str); 6] = [
    ("pointwise", "psis"),
    ("arm", "psis"),
    ("study", "psis"),
    ("study", "psis_refit"),
    ("study", "integrated"),
    ("study", "integrated_refit"),
];

/// One combination of the factors.
#[derive(Clone, Copy, Debug)]
pub struct Cell {
    pub ipd_studies: usize,
    pub tau: f64,
    pub leverage: bool,
}

/// One held-out unit.
#[derive(Clone, Copy, Debug)]
pub struct Term {
    pub exact: f64,
    pub estimate: f64,
    pub pareto_k: f64,
}

/// One estimator's sums over the units of a network.
#[derive(Clone, Copy, Debug, Default)]
pub struct Total {
    pub terms: usize,
    pub exact: f64,
    pub estimate: f64,
    pub n_high_k: usize,
    /// Sums of absolute errors, over units with a high k and over the others.
    pub error_flagged: f64,
    pub error_unflagged: f64,
}

/// One model fitted to one network.
pub struct Outcome {
    pub totals: [Total; ESTIMATORS.len()],
    /// The study units, by plain and by integrated PSIS.
    pub studies: [Vec<Term>; 2],
}

/// Models M0 and M1 on each of the networks numbered `indices`. A replicate that fails gives its
/// error and stops no other.
pub fn run(
    runner: &Runner,
    cell: Cell,
    seed: u64,
    indices: std::ops::Range<u64>,
    n_draws: usize,
) -> Result<Vec<Result<[Outcome; 2]>>> {
    if cell.ipd_studies > N_STUDIES || !(cell.tau.is_finite() && cell.tau >= 0.0) || n_draws < 2 {
        return Err(invalid!(
            "a cell needs at most {N_STUDIES} IPD studies, a finite tau >= 0 and at least 2 draws"
        ));
    }
    let count = indices.clone().count();
    crate::runtime::memory::require_room(48 * n_draws * runner.threads_for(usize::MAX))?;
    runner.map(
        count.saturating_mul(400 * n_draws),
        count,
        Kernel::default,
        |serial, kernel, offset| {
            let mut rng = simulate::generator(seed, cell, indices.start + offset as u64);
            let arms = simulate::simulate(cell, &mut rng);
            let mut fit = |interaction| {
                evaluate(
                    serial,
                    kernel,
                    &arms,
                    Design { interaction, tau: cell.tau },
                    n_draws,
                    rng.random(),
                )
            };
            Ok(fit(false).and_then(|without| Ok([without, fit(true)?])))
        },
    )
}

fn evaluate(
    runner: &Runner,
    kernel: &mut Kernel,
    arms: &[Arm],
    design: Design,
    n_draws: usize,
    seed: u64,
) -> Result<Outcome> {
    let (data, prior) = design.data_and_prior(arms)?;
    let model = Model::new(runner, data, prior)?;
    let by_row = model.leave_out(runner, &Units::each_row(model.data()))?;
    let arm_of: Vec<usize> =
        arms.iter().enumerate().flat_map(|(number, arm)| vec![number; arm.rows.len()]).collect();
    let by_arm = model.leave_out(runner, &Units::from_membership(model.data(), &arm_of, None)?)?;
    let mut sampled = filled(0.0, n_draws * design.n_parameters())?;
    model.sample(runner, seed, &mut sampled)?;
    let draws = Draws::new(&sampled, design.n_parameters())?;
    let terms = dispatch!(runner.level, simd => approximate(simd, runner, kernel, &draws, arms, design, [&by_row, &by_arm]));
    let [pointwise, arm, study, integrated] =
        terms.ok_or_else(|| invalid!("a log-likelihood is not finite"))?;
    let totals = [
        (&pointwise, false),
        (&arm, false),
        (&study, false),
        (&study, true),
        (&integrated, false),
        (&integrated, true),
    ]
    .map(|(terms, refit)| total(terms, refit));
    if totals.iter().any(|total| !(total.exact + total.estimate).is_finite()) {
        return Err(invalid!("an elpd is not finite"));
    }
    Ok(Outcome { totals, studies: [study, integrated] })
}

/// The pointwise, arm, study and integrated study terms; `None` if interrupted, or if a
/// log-likelihood is not finite.
#[simd]
fn approximate<S: Simd>(
    simd: S,
    runner: &Runner,
    kernel: &mut Kernel,
    draws: &Draws,
    arms: &[Arm],
    design: Design,
    exact: [&[Prediction]; 2],
) -> Option<[Vec<Term>; 4]> {
    let n_draws = draws.n_draws();
    let [mut pointwise, mut by_arm, mut by_study, mut integrated] = [const { Vec::new() }; 4];
    let [mut column, mut joint, mut of_mean] = [(); 3].map(|()| vec![0.0; n_draws]);
    let density = |mut row: Vec<f64>, variance: f64, column: &mut [f64]| {
        let scale = variance.sqrt().recip();
        row.iter_mut().for_each(|value| *value *= scale);
        column.fill(0.0);
        add_log_lik(simd, draws, &row, normal_log_density(0.0, variance), column);
    };
    for (number, arm) in arms.iter().enumerate() {
        runner.check_interrupt().ok()?;
        joint.fill(0.0);
        for &point in &arm.rows {
            density(design.row(arm, point, true), arm.row_variance(), &mut column);
            let smoothed = psis::smooth(
                simd,
                kernel,
                &column,
                &psis::moments(simd, &column)?,
                Tail::standard(n_draws, 1.0),
            );
            pointwise.push(Term {
                exact: exact[0][pointwise.len()].log_density,
                estimate: smoothed.elpd,
                pareto_k: smoothed.pareto_k,
            });
            add_scaled(&mut joint, 1.0, &column);
        }
        let truth = exact[1][number].log_density_of_sum();
        density(design.row(arm, arm.mean, true), arm.n_patients.recip(), &mut of_mean);
        by_arm.push(weighted_term(simd, kernel, &joint, &of_mean, truth, &mut column)?);
        if arm.is_baseline {
            continue;
        }
        by_study.push(by_arm[number]);
        // The spread within an arm involves only shared parameters. So integrating the study's own
        // parameters out, given its baseline arm, changes the density of the arm's mean alone.
        let baseline = &arms[number - 1];
        let baseline_variance = (baseline.n_patients + PRIOR_VARIANCE.recip()).recip();
        let mut row = design.row(arm, arm.mean, false);
        add_scaled(
            &mut row,
            -baseline_variance * baseline.n_patients,
            &design.row(baseline, baseline.mean, false),
        );
        add_scaled(&mut joint, -1.0, &of_mean);
        density(
            row,
            baseline_variance + design.tau * design.tau + arm.n_patients.recip(),
            &mut of_mean,
        );
        add_scaled(&mut joint, 1.0, &of_mean);
        integrated.push(weighted_term(simd, kernel, &joint, &of_mean, truth, &mut column)?);
    }
    Some([pointwise, by_arm, by_study, integrated])
}

/// The mean of exp(`scored`) under the smoothed weights that leave out `held_out`.
#[simd]
fn weighted_term<S: Simd>(
    simd: S,
    kernel: &mut Kernel,
    held_out: &[f64],
    scored: &[f64],
    exact: f64,
    work: &mut [f64],
) -> Option<Term> {
    let smoothed = psis::standard_log_weights(simd, kernel, held_out, work)?;
    add_scaled(work, 1.0, scored);
    Some(Term { exact, estimate: log_sum_exp(simd, work), pareto_k: smoothed.pareto_k })
}

/// With `refit`, a unit with a high k takes its exact value.
fn total(terms: &[Term], refit: bool) -> Total {
    let mut total = Total { terms: terms.len(), ..Total::default() };
    for term in terms {
        let flagged = term.pareto_k > HIGH_K;
        let estimate = if refit && flagged { term.exact } else { term.estimate };
        total.exact += term.exact;
        total.estimate += estimate;
        total.n_high_k += usize::from(flagged);
        *if flagged { &mut total.error_flagged } else { &mut total.error_unflagged } +=
            (estimate - term.exact).abs();
    }
    total
}
