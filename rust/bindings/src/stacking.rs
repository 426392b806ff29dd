//! Bindings for model weights.

use heldout_core::{internal, stacking};
use numpy::{IntoPyArray, Ix2};
use pyo3::prelude::*;

use crate::arrays::{Output, Strided};
use crate::runtime::run;

#[derive(IntoPyObject)]
struct Stacked<'py> {
    weights: Output<'py, f64>,
    gap: f64,
}

/// Stacking weights for units x models, and the certified gap to the optimum.
#[pyfunction]
fn stack<'py>(
    py: Python<'py>,
    elpd: Strided<'_, f64, Ix2>,
    threads: Option<i64>,
) -> PyResult<Stacked<'py>> {
    let elpd = elpd.as_array();
    let stacked = run(py, threads, |runner| stacking::stack(runner, elpd))?;
    Ok(Stacked { weights: stacked.weights.into_pyarray(py), gap: stacked.gap })
}

#[pyfunction]
fn pseudo_bma<'py>(
    py: Python<'py>,
    elpd: Strided<'_, f64, Ix2>,
    replicates: usize,
    seed: u64,
    threads: Option<i64>,
) -> PyResult<Output<'py, f64>> {
    let elpd = elpd.as_array();
    let weights = run(py, threads, |runner| {
        internal::pseudo_bma::pseudo_bma(runner, elpd, replicates, seed)
    })?;
    Ok(weights.into_pyarray(py))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(stack, module)?)?;
    module.add_function(wrap_pyfunction!(pseudo_bma, module)?)
}
