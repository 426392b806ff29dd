//! Bindings for the exact Gaussian solver.

use heldout_core::gaussian::{self, Data, Noise, Prior};
use numpy::{IntoPyArray, IxDyn, PyArray1, PyReadwriteArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::arrays::{Indices, Input, Input1, Input2, vector};
use crate::runtime::{run, to_python};

#[pyclass(frozen, module = "heldout._core")]
struct GaussianSolver(gaussian::Model);

/// Held-out units, checked against one solver's rows.
#[pyclass(frozen, module = "heldout._core")]
struct GaussianUnits(gaussian::Units);

#[pyclass(frozen, module = "heldout._core")]
struct GaussianDraws(gaussian::Draws);

#[pymethods]
impl GaussianDraws {
    #[new]
    fn new(draws: Input2<'_, f64>) -> PyResult<Self> {
        gaussian::Draws::new(draws.as_slice()?, draws.shape()[1]).map(Self).map_err(to_python)
    }
}

#[pymethods]
impl GaussianSolver {
    /// `prior_spread` is a vector of variances, or a precision matrix.
    #[new]
    #[expect(clippy::too_many_arguments)]
    fn new(
        py: Python<'_>,
        design: Input2<'_, f64>,
        y: Input1<'_, f64>,
        noise_var: Input1<'_, f64>,
        noise_blocks: Vec<(Indices, Input2<'_, f64>)>,
        prior_mean: Input1<'_, f64>,
        prior_spread: Input<'_, f64, IxDyn>,
        threads: Option<i64>,
    ) -> PyResult<Self> {
        let blocks = noise_blocks
            .iter()
            .map(|(rows, covariance)| Ok((rows.to_vec(), vector(covariance)?)))
            .collect::<PyResult<Vec<_>>>()?;
        let (design, y, noise_var) = (vector(&design)?, vector(&y)?, vector(&noise_var)?);
        let (mean, spread) = (prior_mean.as_slice()?, prior_spread.as_slice()?);
        let prior =
            if prior_spread.ndim() == 2 { Prior::with_precision } else { Prior::independent };
        let model = run(py, threads, |runner| {
            let mut noise = Noise::independent(noise_var)?;
            for (rows, covariance) in blocks {
                runner.check_interrupt()?;
                noise.correlate(rows, covariance)?;
            }
            gaussian::Model::new(runner, Data::new(design, y, noise)?, prior(mean, spread)?)
        });
        model.map(Self)
    }

    fn mean<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        PyArray1::from_slice(py, self.0.mean())
    }

    fn covariance<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray1<f64>>> {
        Ok(run(py, Some(1), |_| self.0.covariance())?.into_pyarray(py))
    }

    fn sample(
        &self,
        py: Python<'_>,
        seed: u64,
        mut out: PyReadwriteArray2<'_, f64>,
        threads: Option<i64>,
    ) -> PyResult<()> {
        let out = out.as_slice_mut()?;
        run(py, threads, |runner| self.0.sample(runner, seed, out))
    }

    /// Each row alone, or the unit of each row (or of each entry of `rows`).
    fn units(&self, unit_of: Option<Indices>, rows: Option<Indices>) -> PyResult<GaussianUnits> {
        let Some(unit_of) = unit_of else {
            return Ok(GaussianUnits(gaussian::Units::each_row(self.0.data())));
        };
        gaussian::Units::from_membership(self.0.data(), &unit_of, rows.as_deref())
            .map(GaussianUnits)
            .map_err(to_python)
    }

    fn leave_out<'py>(
        &self,
        py: Python<'py>,
        units: &GaussianUnits,
        score_mean: bool,
        threads: Option<i64>,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let predictions = run(py, threads, |runner| self.0.leave_out(runner, &units.0))?;
        Ok(PyArray1::from_iter(
            py,
            predictions
                .iter()
                .map(|own| if score_mean { own.log_density_of_sum() } else { own.log_density }),
        ))
    }

    /// Fills `out` (units x draws) from the unit numbered `first`.
    fn log_lik(
        &self,
        py: Python<'_>,
        draws: &GaussianDraws,
        units: &GaussianUnits,
        first: usize,
        mut out: PyReadwriteArray2<'_, f64>,
        threads: Option<i64>,
    ) -> PyResult<()> {
        let (chosen, out) = (first..first + out.shape()[0], out.as_slice_mut()?);
        run(py, threads, |runner| self.0.log_lik(runner, &draws.0, &units.0, chosen, out))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("MAX_PARAMETERS", gaussian::MAX_PARAMETERS)?;
    module.add_class::<GaussianSolver>()?;
    module.add_class::<GaussianUnits>()?;
    module.add_class::<GaussianDraws>()
}
