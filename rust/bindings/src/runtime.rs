//! The one way into the core: without the interpreter, open to Ctrl-C, with errors mapped.

use std::cell::RefCell;

use heldout_core::internal::{default_threads, levels};
use heldout_core::{Error, Runner};
use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyValueError};
use pyo3::prelude::*;

pub fn to_python(error: Error) -> PyErr {
    match error {
        Error::Invalid(_) | Error::Singular { .. } | Error::Sampler(_) => {
            PyValueError::new_err(error.to_string())
        }
        Error::OutOfMemory { .. } => PyMemoryError::new_err(error.to_string()),
        Error::Interrupted => PyKeyboardInterrupt::new_err(()),
    }
}

/// Runs `work` with the interpreter released. If a signal handler raises, so does this.
pub fn run<T: Send>(
    py: Python<'_>,
    threads: Option<i64>,
    work: impl FnOnce(&Runner) -> heldout_core::Result<T> + Send,
) -> PyResult<T> {
    if let Some(threads @ ..1) = threads {
        return Err(PyValueError::new_err(format!(
            "threads must be at least 1, or None for every core; got {threads}"
        )));
    }
    // Read the environment while no Python thread can be changing it.
    let (_, level) = levels::named_level().map_err(to_python)?;
    let threads = threads.map_or_else(default_threads, |threads| threads as usize);
    py.detach(|| {
        let raised = RefCell::new(None);
        let interrupted = || {
            let signal = Python::try_attach(|py| py.check_signals()).and_then(Result::err);
            signal.map(|error| raised.replace(Some(error))).is_some()
        };
        let outcome = work(&Runner::new(level, Some(threads)).with_interrupt(&interrupted));
        raised.take().map_or_else(|| outcome.map_err(to_python), Err)
    })
}

/// The SIMD level in use.
#[pyfunction]
fn simd_level() -> PyResult<&'static str> {
    Ok(levels::named_level().map_err(to_python)?.0)
}

/// The values of `HELDOUT_SIMD` that this CPU can run, best first.
#[pyfunction]
fn simd_levels() -> Vec<&'static str> {
    levels::available_levels().into_iter().map(|(name, _)| name).collect()
}

/// The number of threads that `threads` stands for.
#[pyfunction]
fn thread_count(py: Python<'_>, threads: Option<i64>) -> PyResult<usize> {
    run(py, threads, |runner| Ok(runner.threads_for(usize::MAX)))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(thread_count, module)?)?;
    module.add_function(wrap_pyfunction!(simd_level, module)?)?;
    module.add_function(wrap_pyfunction!(simd_levels, module)?)
}
