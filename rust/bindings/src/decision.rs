//! Bindings for model weights and leave-out expectations.

use heldout_core::columns::Columns;
use heldout_core::expectation::{self, Chosen, Summary};
use heldout_core::internal::pseudo_bma as bma;
use heldout_core::stacking;
use numpy::{IntoPyArray, Ix2, PyArray1, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::block::{Block, Input1, Input2, Strided, indices};
use crate::call::run;
use crate::criteria::TailRule;

/// Stacking weights for units x models, and the certified gap to the optimum.
#[pyfunction]
fn stack<'py>(
    py: Python<'py>,
    elpd: Strided<'_, f64, Ix2>,
    threads: Option<i64>,
) -> PyResult<(Bound<'py, PyArray1<f64>>, f64)> {
    let elpd = elpd.as_array();
    let stacked = run(py, threads, |runner| stacking::stack(runner, elpd))?;
    Ok((stacked.weights.into_pyarray(py), stacked.gap))
}

#[pyfunction]
fn pseudo_bma<'py>(
    py: Python<'py>,
    elpd: Strided<'_, f64, Ix2>,
    replicates: usize,
    seed: u64,
    threads: Option<i64>,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let elpd = elpd.as_array();
    Ok(run(py, threads, |runner| bma::pseudo_bma(runner, elpd, replicates, seed))?.into_pyarray(py))
}

/// The log-likelihood whose weights each column of x gets.
#[derive(FromPyObject)]
enum Weighting<'py> {
    /// Group sums (groups x draws), and each column's group.
    Groups(Input2<'py, f64>, Input1<'py, isize>),
    Columns(Block<'py>),
}

/// For each column of `x`, the summary's values and then its k. `given` holds the probabilities of
/// "quantile", or the observed values for "pit" and "crps".
#[pyfunction]
#[expect(clippy::too_many_arguments)]
fn summarise<'py>(
    py: Python<'py>,
    kind: &str,
    x: Block<'_>,
    log_lik: Weighting<'_>,
    first: usize,
    tail: &TailRule,
    given: Input1<'_, f64>,
    seed: u64,
    threads: Option<i64>,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let (x, given) = (x.matrix()?, given.as_slice()?);
    let summary = match kind {
        "mean" => Summary::Mean,
        "variance" => Summary::Variance,
        "quantile" => Summary::Quantiles(given),
        "pit" => Summary::Pit { y: given, seed },
        "crps" => Summary::MeanAndCrps { y: given },
        _ => return Err(PyValueError::new_err(format!("unknown kind {kind:?}"))),
    };
    let under = |log_lik: &dyn Columns| {
        run(py, threads, |runner| {
            expectation::summarise(runner, &x, log_lik, first, &tail.0, summary)
        })
    };
    let results = match &log_lik {
        Weighting::Columns(block) => under(&block.matrix()?),
        Weighting::Groups(sums, groups) => {
            let columns = indices(groups)?;
            if columns.iter().any(|&group| group >= sums.shape()[0]) {
                return Err(PyValueError::new_err("a group has no sums"));
            }
            under(&Chosen { values: sums.as_slice()?, n_draws: sums.shape()[1], columns: &columns })
        }
    };
    Ok(results?.into_pyarray(py))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(stack, module)?)?;
    module.add_function(wrap_pyfunction!(pseudo_bma, module)?)?;
    module.add_function(wrap_pyfunction!(summarise, module)?)
}
