//! The binding for conditional densities of a multivariate outcome.

use heldout_core::conditional::{self, Fault, Matrices, Sparse};
use numpy::{IntoPyArray, Ix3};
use pyo3::prelude::*;

use crate::arrays::{Indices, Input, Input1, Input2, Output};
use crate::runtime::run;

/// The attributes of `heldout.models.conditional.matrices.Rows`.
#[derive(FromPyObject)]
struct Rows<'py> {
    starts: Input1<'py, i64>,
    columns: Input1<'py, i64>,
    values: Input1<'py, f64>,
}

#[derive(FromPyObject)]
enum Given<'py> {
    Dense(Input<'py, f64, Ix3>),
    Sparse(Vec<Rows<'py>>),
}

#[derive(IntoPyObject)]
struct Conditionals<'py> {
    log_lik: Output<'py, f64>,
    faulty_draw: Option<usize>,
    fault: &'static str,
}

/// `kind` is "cov", "root" or "precision". Sparse matrices are always precisions.
#[pyfunction]
#[pyo3(signature = (residuals, matrices, *, kind, degrees, block_of, threads))]
fn conditional_log_lik<'py>(
    py: Python<'py>,
    residuals: Input2<'_, f64>,
    matrices: Given<'_>,
    kind: &str,
    degrees: Input1<'_, f64>,
    block_of: Indices,
    threads: Option<i64>,
) -> PyResult<Conditionals<'py>> {
    let mut sparse = Vec::new();
    let matrices = match &matrices {
        Given::Dense(dense) if kind == "precision" => Matrices::Precisions(dense.as_array()),
        Given::Dense(dense) if kind == "root" => Matrices::Roots(dense.as_array()),
        Given::Dense(dense) => Matrices::Covariances(dense.as_array()),
        Given::Sparse(each) => {
            for Rows { starts, columns, values } in each {
                sparse.push(Sparse {
                    row_starts: starts.as_slice()?,
                    columns: columns.as_slice()?,
                    values: values.as_slice()?,
                });
            }
            Matrices::SparsePrecisions(&sparse)
        }
    };
    let (residuals, degrees) = (residuals.as_array(), degrees.as_slice()?);
    let found = run(py, threads, |runner| {
        conditional::conditional_log_lik(runner, residuals, matrices, degrees, &block_of)
    })?;
    let fault = found.fault.map_or("", |(_, fault)| match fault {
        Fault::Shape => "does not have a row and a column for each observation",
        Fault::NotSymmetric => "is not symmetric and finite",
        Fault::NotPositive => "is not positive definite",
    });
    Ok(Conditionals {
        log_lik: found.log_lik.into_pyarray(py),
        faulty_draw: found.fault.map(|(draw, _)| draw),
        fault,
    })
}

/// Draws x blocks, flat.
#[pyfunction]
#[pyo3(signature = (residuals, roots, *, degrees, block_of, stage_of))]
fn staged_log_lik<'py>(
    py: Python<'py>,
    residuals: Input2<'_, f64>,
    roots: Input<'_, f64, Ix3>,
    degrees: Input1<'_, f64>,
    block_of: Indices,
    stage_of: Indices,
) -> PyResult<Output<'py, f64>> {
    let (residuals, roots, degrees) = (residuals.as_array(), roots.as_array(), degrees.as_slice()?);
    let log_lik = run(py, Some(1), |runner| {
        conditional::staged_log_lik(runner, residuals, roots, degrees, &block_of, &stage_of)
    })?;
    Ok(log_lik.into_pyarray(py))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("MAX_DENSE", conditional::MAX_DENSE)?;
    module.add_function(wrap_pyfunction!(staged_log_lik, module)?)?;
    module.add_function(wrap_pyfunction!(conditional_log_lik, module)?)
}
