//! Bindings for the simulation study. Each struct that goes to Python arrives as a dict of its fields.

use std::collections::BTreeMap;

use heldout_core::internal::study::{self, Estimator, Outcome, Term, Total, design};
use numpy::{IntoPyArray, PyArray3, PyArray4, PyArrayMethods};
use pyo3::prelude::*;

use crate::runtime::{run, to_python};

#[derive(FromPyObject)]
struct Cell {
    ipd_studies: usize,
    tau: f64,
    has_leverage: bool,
}

impl From<Cell> for study::Cell {
    fn from(Cell { ipd_studies, tau, has_leverage }: Cell) -> Self {
        Self { ipd_studies, tau, has_leverage }
    }
}

/// The arrays cover the replicates that succeeded; `failures` has the others' causes, by index.
#[derive(IntoPyObject)]
struct Replicates<'py> {
    totals: Totals<'py>,
    studies: StudyTerms<'py>,
    failures: BTreeMap<u64, String>,
}

/// Each is network x model x estimator.
#[derive(IntoPyObject)]
struct Totals<'py> {
    terms: Bound<'py, PyArray3<f64>>,
    elpd_exact: Bound<'py, PyArray3<f64>>,
    elpd: Bound<'py, PyArray3<f64>>,
    n_high_k: Bound<'py, PyArray3<f64>>,
    error_flagged: Bound<'py, PyArray3<f64>>,
    error_unflagged: Bound<'py, PyArray3<f64>>,
}

impl<'py> Totals<'py> {
    fn new(py: Python<'py>, networks: &[[Outcome; 2]]) -> PyResult<Self> {
        let field = |value: fn(&Total) -> f64| {
            let totals = networks.iter().flatten().flat_map(|outcome| &outcome.totals);
            let values: Vec<f64> = totals.map(value).collect();
            values.into_pyarray(py).reshape([networks.len(), 2, Estimator::ALL.len()])
        };
        Ok(Self {
            terms: field(|total| total.n_terms as f64)?,
            elpd_exact: field(|total| total.exact)?,
            elpd: field(|total| total.estimate)?,
            n_high_k: field(|total| total.n_high_k as f64)?,
            error_flagged: field(|total| total.error_flagged)?,
            error_unflagged: field(|total| total.error_unflagged)?,
        })
    }
}

/// Each is network x model x (psis, integrated) x study.
#[derive(IntoPyObject)]
struct StudyTerms<'py> {
    error: Bound<'py, PyArray4<f64>>,
    pareto_k: Bound<'py, PyArray4<f64>>,
}

impl<'py> StudyTerms<'py> {
    fn new(py: Python<'py>, networks: &[[Outcome; 2]]) -> PyResult<Self> {
        let field = |value: fn(&Term) -> f64| {
            let mut values = Vec::new();
            for outcome in networks.iter().flatten() {
                values.extend(outcome.psis_by_study.iter().map(value));
                values.extend(outcome.integrated_by_study.iter().map(value));
            }
            values.into_pyarray(py).reshape([networks.len(), 2, 2, design::N_STUDIES])
        };
        Ok(Self { error: field(Term::error)?, pareto_k: field(|term| term.pareto_k)? })
    }
}

/// Fits both models to the networks numbered from `start` up to `stop`.
#[pyfunction]
fn study_replicates(
    py: Python<'_>,
    cell: Cell,
    seed: u64,
    start: u64,
    stop: u64,
    n_draws: usize,
    threads: Option<i64>,
) -> PyResult<Replicates<'_>> {
    let replicates =
        run(py, threads, |runner| study::run(runner, cell.into(), seed, start..stop, n_draws))?;
    let (mut networks, mut failures) = (Vec::new(), BTreeMap::new());
    for (index, replicate) in (start..stop).zip(replicates) {
        match replicate {
            Ok(outcomes) => networks.push(outcomes),
            Err(error) => {
                failures.insert(index, error.to_string());
            }
        }
    }
    let (totals, studies) = (Totals::new(py, &networks)?, StudyTerms::new(py, &networks)?);
    Ok(Replicates { totals, studies, failures })
}

#[derive(IntoPyObject)]
struct Network {
    arms: Vec<Arm>,
    sampler_seeds: [u64; 2],
}

#[derive(IntoPyObject)]
struct Arm {
    study: usize,
    treatment: &'static str,
    n_patients: usize,
    x: Vec<f64>,
    y: Vec<f64>,
}

impl From<&study::Arm> for Arm {
    fn from(arm: &study::Arm) -> Self {
        Self {
            study: arm.study,
            treatment: arm.treatment.name(),
            n_patients: arm.n_patients,
            x: arm.rows.iter().map(|row| row.x).collect(),
            y: arm.rows.iter().map(|row| row.y).collect(),
        }
    }
}

/// The data of one replicate, from which its results can be reproduced by other means.
#[pyfunction]
fn study_network(cell: Cell, seed: u64, index: u64) -> PyResult<Network> {
    let network = study::Network::simulate(cell.into(), seed, index).map_err(to_python)?;
    let arms = network.arms.iter().map(Arm::from).collect();
    Ok(Network { arms, sampler_seeds: network.sampler_seeds })
}

#[derive(IntoPyObject)]
struct EstimatorName {
    unit: &'static str,
    method: &'static str,
}

#[derive(IntoPyObject)]
struct Study {
    baseline: &'static str,
    other: &'static str,
    covariate_mean: f64,
}

/// The constants of [`design`]. Studies are numbered from 0.
#[derive(IntoPyObject)]
struct Design {
    studies: [Study; design::N_STUDIES],
    ipd_order: [usize; design::N_STUDIES],
    patients_per_arm: usize,
    leverage_study: usize,
    leverage_patients_per_arm: usize,
    leverage_covariate_mean: f64,
    slope: f64,
    effect_b: f64,
    effect_c: f64,
    interaction: f64,
    baseline_sd: f64,
    covariate_sd: f64,
    residual_sd: f64,
    prior_sd: f64,
    high_k: f64,
}

fn registered_design() -> Design {
    Design {
        studies: design::STUDIES.map(|study| Study {
            baseline: study.baseline.name(),
            other: study.other.name(),
            covariate_mean: study.covariate_mean,
        }),
        ipd_order: design::IPD_ORDER,
        patients_per_arm: design::PATIENTS_PER_ARM,
        leverage_study: design::LEVERAGE_STUDY,
        leverage_patients_per_arm: design::LEVERAGE_PATIENTS_PER_ARM,
        leverage_covariate_mean: design::LEVERAGE_COVARIATE_MEAN,
        slope: design::SLOPE,
        effect_b: design::EFFECT_B,
        effect_c: design::EFFECT_C,
        interaction: design::INTERACTION,
        baseline_sd: design::BASELINE_SD,
        covariate_sd: design::COVARIATE_SD,
        residual_sd: design::RESIDUAL_SD,
        prior_sd: design::PRIOR_SD,
        high_k: design::HIGH_K,
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let estimators = Estimator::ALL
        .map(|estimator| EstimatorName { unit: estimator.unit(), method: estimator.method() });
    module.add("STUDY_DESIGN", registered_design())?;
    module.add("STUDY_ESTIMATORS", estimators)?;
    module.add_function(wrap_pyfunction!(study_network, module)?)?;
    module.add_function(wrap_pyfunction!(study_replicates, module)?)
}
