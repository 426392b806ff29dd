//! Bindings for networks of trials.

mod inputs;
mod outputs;

use heldout_core::network::{ContinuousFit, CountFit, Sampling};
use numpy::IntoPyArray;
use pyo3::prelude::*;

use crate::arrays::Output;
use crate::runtime::{run, to_python};
use inputs::{Arms, Design, Priors};
use outputs::{Diagnostics, Forecast, Posterior, StudyScores};

/// The first coefficient that the data do not determine.
#[pyfunction]
fn unidentified_coefficient(
    py: Python<'_>,
    design: Design<'_>,
    threads: Option<i64>,
) -> PyResult<Option<usize>> {
    let outcomes = design.into_outcomes()?;
    run(py, threads, |runner| outcomes.into_means(runner)?.unidentified(runner))
}

#[pyclass(frozen, module = "heldout._core")]
struct ContinuousNetwork(ContinuousFit);

#[pymethods]
impl ContinuousNetwork {
    #[new]
    fn new(
        py: Python<'_>,
        design: Design<'_>,
        priors: Priors,
        threads: Option<i64>,
    ) -> PyResult<Self> {
        let outcomes = design.into_outcomes()?;
        let fit = run(py, threads, |runner| {
            ContinuousFit::new(runner, outcomes.into_means(runner)?, priors.into())
        })?;
        Ok(Self(fit))
    }

    fn posterior<'py>(&self, py: Python<'py>, threads: Option<i64>) -> PyResult<Posterior<'py>> {
        Ok(Posterior::new(py, run(py, threads, |runner| self.0.posterior(runner))?))
    }

    fn leave_out<'py>(
        &self,
        py: Python<'py>,
        units: Vec<Arms>,
        threads: Option<i64>,
    ) -> PyResult<Output<'py, f64>> {
        let units: Vec<_> = units.into_iter().map(|arms| arms.start..arms.stop).collect();
        Ok(run(py, threads, |runner| self.0.leave_out(runner, &units))?.into_pyarray(py))
    }

    fn leave_patients_out<'py>(
        &self,
        py: Python<'py>,
        threads: Option<i64>,
    ) -> PyResult<Output<'py, f64>> {
        Ok(run(py, threads, |runner| self.0.leave_patients_out(runner))?.into_pyarray(py))
    }

    fn forecasts(&self, py: Python<'_>, threads: Option<i64>) -> PyResult<Vec<Forecast>> {
        let forecasts = run(py, threads, |runner| self.0.forecasts(runner))?;
        Ok(forecasts.into_iter().map(Forecast::from).collect())
    }
}

#[pyclass(frozen, module = "heldout._core")]
struct CountNetwork(CountFit);

#[pymethods]
impl CountNetwork {
    /// The design's `y` holds the events.
    #[new]
    #[pyo3(signature = (design, priors, *, family, n_draws, seed, threads))]
    fn new(
        py: Python<'_>,
        design: Design<'_>,
        priors: Priors,
        family: &str,
        n_draws: usize,
        seed: u64,
        threads: Option<i64>,
    ) -> PyResult<Self> {
        let counts = design.into_counts(family.parse().map_err(to_python)?)?;
        let sampling = Sampling { n_draws, seed };
        run(py, threads, |runner| CountFit::new(runner, counts, priors.into(), sampling)).map(Self)
    }

    fn posterior<'py>(&self, py: Python<'py>, threads: Option<i64>) -> PyResult<Posterior<'py>> {
        Ok(Posterior::new(py, run(py, threads, |_| Ok(self.0.posterior()))?))
    }

    fn diagnostics(&self) -> Diagnostics {
        self.0.diagnostics().into()
    }

    fn leave_out<'py>(&self, py: Python<'py>, threads: Option<i64>) -> PyResult<StudyScores<'py>> {
        Ok(StudyScores::new(py, &run(py, threads, |runner| self.0.leave_out(runner))?))
    }

    fn forecasts(&self, py: Python<'_>, threads: Option<i64>) -> PyResult<Vec<Forecast>> {
        let terms = run(py, threads, |runner| self.0.leave_out(runner))?.terms;
        let forecasts = terms.into_iter().flatten().flat_map(|term| term.forecasts);
        Ok(forecasts.map(Forecast::from).collect())
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<ContinuousNetwork>()?;
    module.add_class::<CountNetwork>()?;
    module.add_function(wrap_pyfunction!(unidentified_coefficient, module)?)
}
