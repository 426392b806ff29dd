//! The binding for the simulation study's replicates.

use heldout_core::internal::study::{self, Cell};
use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use crate::call::run;

const TOTAL_FIELDS: [&str; 6] =
    ["terms", "elpd_exact", "elpd", "n_high_k", "error_flagged", "error_unflagged"];

type Replicates<'py> = (Bound<'py, PyArray1<f64>>, Bound<'py, PyArray1<f64>>, Vec<(u64, String)>);

/// For the replicates that succeed, flat arrays of replicate x model x estimator x field, and of
/// replicate x model x (psis, integrated) x study x (error, k). Then the failures, with their causes.
#[pyfunction]
fn study_replicates(
    py: Python<'_>,
    cell: (usize, f64, bool),
    seed: u64,
    indices: (u64, u64),
    n_draws: usize,
    threads: Option<i64>,
) -> PyResult<Replicates<'_>> {
    let cell = Cell { ipd_studies: cell.0, tau: cell.1, leverage: cell.2 };
    let replicates =
        run(py, threads, |runner| study::run(runner, cell, seed, indices.0..indices.1, n_draws))?;
    let outcomes = || replicates.iter().flatten().flatten();
    let totals: Vec<f64> = outcomes()
        .flat_map(|outcome| outcome.totals)
        .flat_map(|own| {
            [
                own.terms as f64,
                own.exact,
                own.estimate,
                own.n_high_k as f64,
                own.error_flagged,
                own.error_unflagged,
            ]
        })
        .collect();
    let studies: Vec<f64> = outcomes()
        .flat_map(|outcome| outcome.studies.iter().flatten())
        .flat_map(|term| [term.estimate - term.exact, term.pareto_k])
        .collect();
    let failures = (indices.0..)
        .zip(&replicates)
        .filter_map(|(index, replicate)| Some((index, replicate.as_ref().err()?.to_string())));
    Ok((totals.into_pyarray(py), studies.into_pyarray(py), failures.collect()))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("STUDY_ESTIMATORS", study::ESTIMATORS)?;
    module.add("STUDY_FIELDS", TOTAL_FIELDS)?;
    module.add("STUDY_HIGH_K", study::HIGH_K)?;
    module.add("STUDY_N_STUDIES", study::N_STUDIES)?;
    module.add_function(wrap_pyfunction!(study_replicates, module)?)
}
