//! Bindings for averaging over the covariates of a population.

use heldout_core::network::{self, Link};
use numpy::{IntoPyArray, PyArray1, PyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::inputs::Distribution;
use crate::arrays::{Input1, Input2, Output};
use crate::runtime::{run, to_python};

/// For each arm, covariates x points.
#[pyfunction]
fn integration_points<'py>(
    py: Python<'py>,
    arms: Vec<Vec<Distribution>>,
    correlation: Input2<'_, f64>,
    count: usize,
    threads: Option<i64>,
) -> PyResult<Vec<Vec<Output<'py, f64>>>> {
    let of_arm = |arm: &Vec<Distribution>| arm.iter().map(Distribution::with_latent).collect();
    let (arms, correlation) =
        (arms.iter().map(of_arm).collect::<PyResult<Vec<Vec<_>>>>()?, correlation.as_array());
    let by_arm = run(py, threads, |runner| {
        runner.map(
            arms.len() << 20,
            arms.len(),
            || (),
            |_, (), arm| network::integration_points(&arms[arm], correlation, count),
        )
    })?;
    let arrays = |arm: Vec<Vec<f64>>| arm.into_iter().map(|own| own.into_pyarray(py)).collect();
    Ok(by_arm.into_iter().map(arrays).collect())
}

#[pyfunction]
fn mean_response<'py>(
    py: Python<'py>,
    link: &str,
    intercepts: Input1<'_, f64>,
    slopes: Input2<'_, f64>,
    covariates: Input2<'_, f64>,
    threads: Option<i64>,
) -> PyResult<Output<'py, f64>> {
    let (link, intercepts) = (link.parse().map_err(to_python)?, intercepts.as_slice()?);
    let (slopes, covariates) = (slopes.as_array(), covariates.as_array());
    let found = run(py, threads, |runner| {
        network::mean_response(runner, link, intercepts, slopes, covariates)
    })?;
    Ok(found.into_pyarray(py))
}

/// Each study is covariates x patients.
#[pyfunction]
fn latent_correlation<'py>(
    py: Python<'py>,
    studies: Vec<Input2<'_, f64>>,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let studies = Vec::from_iter(studies.iter().map(|own| own.as_array()));
    if !studies.is_sorted_by(|a, b| a.nrows() == b.nrows()) {
        return Err(PyValueError::new_err("the studies differ in their number of covariates"));
    }
    Ok(py.detach(|| network::latent_correlation(&studies)).into_pyarray(py))
}

/// The linear predictor at each probability or rate.
#[pyfunction]
fn to_link<'py>(
    py: Python<'py>,
    link: &str,
    responses: Input1<'_, f64>,
) -> PyResult<Output<'py, f64>> {
    let link: Link = link.parse().map_err(to_python)?;
    Ok(PyArray1::from_iter(py, responses.as_array().iter().map(|&own| link.of(own))))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(integration_points, module)?)?;
    module.add_function(wrap_pyfunction!(latent_correlation, module)?)?;
    module.add_function(wrap_pyfunction!(mean_response, module)?)?;
    module.add_function(wrap_pyfunction!(to_link, module)?)
}
