//! The binding for leave-out expectations.

use heldout_core::columns::Columns;
use heldout_core::expectation::{self, Chosen, Summary};
use numpy::{IntoPyArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arrays::{Block, Indices, Input1, Input2, Output};
use crate::importance::TailRule;
use crate::runtime::run;

/// The log-likelihood whose weights each column of x gets.
#[derive(FromPyObject)]
enum Weighting<'py> {
    Columns(Block<'py>),
    /// `sums` is groups x draws.
    Groups {
        sums: Input2<'py, f64>,
        group_of: Indices,
    },
}

#[derive(IntoPyObject)]
struct Summaries<'py> {
    values: Output<'py, f64>,
    pareto_k: Output<'py, f64>,
    unmixed: Output<'py, bool>,
}

/// "quantile" needs `probabilities`, and "pit" and "crps" need `y`.
#[pyfunction]
#[pyo3(signature = (kind, x, log_lik, *, first, tail, probabilities, y, seed, threads))]
#[expect(clippy::too_many_arguments)]
fn summarise<'py>(
    py: Python<'py>,
    kind: &str,
    x: Block<'_>,
    log_lik: Weighting<'_>,
    first: usize,
    tail: &TailRule,
    probabilities: Option<Input1<'_, f64>>,
    y: Option<Input1<'_, f64>>,
    seed: u64,
    threads: Option<i64>,
) -> PyResult<Summaries<'py>> {
    let summary = match (kind, &probabilities, &y) {
        ("mean", ..) => Summary::Mean,
        ("variance", ..) => Summary::Variance,
        ("quantile", Some(probabilities), _) => Summary::Quantiles(probabilities.as_slice()?),
        ("pit", _, Some(y)) => Summary::Pit { y: y.as_slice()?, seed },
        ("crps", _, Some(y)) => Summary::MeanAndCrps { y: y.as_slice()? },
        ("diagnosed_crps", _, Some(y)) => Summary::DiagnosedMeanAndCrps { y: y.as_slice()? },
        _ => return Err(PyValueError::new_err(format!("{kind:?} is unknown or lacks its values"))),
    };
    let x = x.matrix()?;
    let under = |log_lik: &dyn Columns| {
        run(py, threads, |runner| {
            expectation::summarise(runner, &x, log_lik, first, &tail.0, summary)
        })
    };
    let found = match &log_lik {
        Weighting::Columns(block) => under(&block.matrix()?)?,
        Weighting::Groups { sums, group_of } => {
            if group_of.iter().any(|&group| group >= sums.shape()[0]) {
                return Err(PyValueError::new_err("a group has no sums"));
            }
            let n_draws = sums.shape()[1];
            under(&Chosen { values: sums.as_slice()?, n_draws, columns: group_of })?
        }
    };
    Ok(Summaries {
        values: found.values.into_pyarray(py),
        pareto_k: found.pareto_k.into_pyarray(py),
        unmixed: found.unmixed.into_pyarray(py),
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(summarise, module)?)
}
