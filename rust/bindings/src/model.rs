//! A density written in Python, as a model that the core can call.

use std::sync::Mutex;

use heldout_core::ladder::{self, Gradient, Model, Shape};
use heldout_core::{Error, Runner};
use numpy::ndarray::{Array2, ArrayView2};
use numpy::{Ix2, PyArray2, PyArrayMethods, PyUntypedArrayMethods, ToPyArray};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arrays::{Input2, Strided};
use crate::runtime::run;

/// The first exception of a callback, on any thread. The core sees it as an interrupt.
#[derive(Default)]
pub struct Raised(Mutex<Option<PyErr>>);

impl Raised {
    pub fn catch<T>(
        &self,
        call: impl FnOnce(Python<'_>) -> PyResult<T>,
    ) -> heldout_core::Result<T> {
        Python::attach(call).map_err(|error| {
            if let Ok(mut first) = self.0.lock() {
                first.get_or_insert(error);
            }
            Error::Interrupted
        })
    }
}

#[derive(FromPyObject)]
enum Terms<'py> {
    F64(Strided<'py, f64, Ix2>),
    F32(Strided<'py, f32, Ix2>),
}

/// The attributes of `heldout.models.posterior.Density` that do not change.
#[derive(FromPyObject, Clone, Copy)]
struct Sizes {
    n_obs: usize,
    n_prior_terms: usize,
    batch: usize,
    is_thread_safe: bool,
}

struct Callbacks<'a> {
    density: &'a Py<PyAny>,
    shape: Shape,
    raised: &'a Raised,
}

impl Callbacks<'_> {
    fn call(
        &self,
        function: impl FnOnce(Python<'_>) -> PyResult<Py<PyAny>>,
        points: ArrayView2<f64>,
        n_columns: usize,
    ) -> heldout_core::Result<Array2<f64>> {
        self.raised.catch(|py| {
            let returned = function(py)?.into_bound(py).call1((points.to_pyarray(py),))?;
            // Copying is the larger part of a call, so other threads may run meanwhile.
            let terms = match returned.extract()? {
                Terms::F64(terms) => {
                    let terms = terms.as_array();
                    py.detach(|| terms.to_owned())
                }
                Terms::F32(terms) => {
                    let terms = terms.as_array();
                    py.detach(|| terms.mapv(f64::from))
                }
            };
            let expected = (points.nrows(), n_columns);
            if terms.dim() != expected {
                let found = terms.dim();
                return Err(PyValueError::new_err(format!(
                    "the model gave shape {found:?}, not {expected:?}"
                )));
            }
            Ok(terms)
        })
    }
}

impl Model for Callbacks<'_> {
    fn shape(&self) -> Shape {
        self.shape
    }

    fn log_lik(&self, points: ArrayView2<f64>) -> heldout_core::Result<Array2<f64>> {
        self.call(|py| self.density.getattr(py, "log_lik"), points, self.shape.n_obs)
    }

    fn log_prior(&self, points: ArrayView2<f64>) -> heldout_core::Result<Array2<f64>> {
        self.call(|py| self.density.getattr(py, "log_prior"), points, self.shape.n_prior_terms)
    }

    fn gradient(&self, weights: ArrayView2<f64>) -> heldout_core::Result<Option<Gradient<'_>>> {
        let function: Option<Py<PyAny>> = self.raised.catch(|py| {
            let weights = weights.to_pyarray(py);
            Ok(self.density.call_method1(py, "gradient", (weights,))?.extract(py)?)
        })?;
        Ok(function.map(|function| -> Gradient<'_> {
            Box::new(move |points| {
                self.call(|py| Ok(function.clone_ref(py)), points, 1 + points.ncols())
            })
        }))
    }
}

/// A density, and draws x parameters from it.
#[pyclass(frozen, module = "heldout._core")]
pub struct Fit {
    density: Py<PyAny>,
    sizes: Sizes,
    draws: Py<PyArray2<f64>>,
    n_chains: usize,
}

impl Fit {
    /// Runs `work` with the interpreter released. If a callback raises, so does this.
    pub fn run<T: Send>(
        &self,
        py: Python<'_>,
        threads: Option<i64>,
        work: impl FnOnce(&Runner, ladder::Fit, &Raised) -> heldout_core::Result<T> + Send,
    ) -> PyResult<T> {
        let (draws, raised) = (self.draws.bind(py).try_readonly()?, Raised::default());
        let (draws, Sizes { n_obs, n_prior_terms, batch, is_thread_safe }) =
            (draws.as_array(), self.sizes);
        let shape = Shape { n_parameters: draws.ncols(), n_obs, n_prior_terms, batch };
        let model = Callbacks { density: &self.density, shape, raised: &raised };
        let threads = if is_thread_safe { threads } else { Some(threads.unwrap_or(1).min(1)) };
        let outcome = run(py, threads, |runner| {
            work(runner, ladder::Fit { model: &model, draws, n_chains: self.n_chains }, &raised)
        });
        raised.0.into_inner().ok().flatten().map_or(outcome, Err)
    }

    pub fn require_one_per_observation(&self, count: usize) -> PyResult<()> {
        let is_right = count == self.sizes.n_obs;
        is_right
            .then_some(())
            .ok_or_else(|| PyValueError::new_err("need one value per observation"))
    }
}

#[pymethods]
impl Fit {
    #[new]
    fn new(density: Bound<'_, PyAny>, draws: Input2<'_, f64>, n_chains: usize) -> PyResult<Self> {
        let (sizes, n_draws): (Sizes, _) = (density.extract()?, draws.shape()[0]);
        if n_draws == 0
            || n_chains == 0
            || !n_draws.is_multiple_of(n_chains)
            || sizes.batch < 4
            || !sizes.batch.is_power_of_two()
        {
            return Err(PyValueError::new_err(
                "need equal chains, and batches of 4, 8, 16, ... points",
            ));
        }
        let draws: &Bound<'_, PyArray2<f64>> = &draws;
        Ok(Self { density: density.unbind(), sizes, draws: draws.clone().unbind(), n_chains })
    }

    /// How far the draws are from the density, in its standard deviations.
    fn misfit(&self, py: Python<'_>, threads: Option<i64>) -> PyResult<f64> {
        self.run(py, threads, |runner, fit, _| ladder::misfit(runner, fit))
    }
}
