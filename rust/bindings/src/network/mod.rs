//! Bindings for networks of trials.

mod inputs;
mod outputs;
mod population;

use heldout_core::network::{self, Comparison, ContinuousFit, CountFit, Sampling, Unit};
use numpy::IntoPyArray;
use pyo3::prelude::*;

use crate::arrays::{Input2, Output};
use crate::runtime::{run, to_python};
use inputs::{Design, Part, Priors};
use outputs::{Check, Deviance, Diagnostics, Draws, Posterior, Summary, UnitScores, converted};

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

    /// Without `arms`, the units are the studies.
    fn leave_out<'py>(
        &self,
        py: Python<'py>,
        arms: Option<Vec<usize>>,
        tau_sds: Vec<f64>,
        threads: Option<i64>,
    ) -> PyResult<Output<'py, f64>> {
        let units = match arms {
            Some(arms) => arms.into_iter().map(Unit::arm).collect(),
            None => self.0.study_units(),
        };
        Ok(run(py, threads, |runner| self.0.leave_out(runner, &units, &tau_sds))?.into_pyarray(py))
    }

    fn leave_comparisons_out<'py>(
        &self,
        py: Python<'py>,
        units: Vec<Vec<Part>>,
        tau_sds: Vec<f64>,
        threads: Option<i64>,
    ) -> PyResult<Output<'py, f64>> {
        let comparison = |(at, parts): (usize, Vec<Part>)| Comparison {
            studies: parts.into_iter().map(|part| (part.study, part.scored)).collect(),
            tau_sd: tau_sds.get(at).copied(),
        };
        let comparisons = Vec::from_iter(units.into_iter().enumerate().map(comparison));
        let densities =
            run(py, threads, |runner| self.0.leave_comparisons_out(runner, &comparisons))?;
        Ok(densities.into_pyarray(py))
    }

    fn leave_patients_out<'py>(
        &self,
        py: Python<'py>,
        threads: Option<i64>,
    ) -> PyResult<Output<'py, f64>> {
        Ok(run(py, threads, |runner| self.0.leave_patients_out(runner))?.into_pyarray(py))
    }

    fn checks(
        &self,
        py: Python<'_>,
        tau_sds: Vec<f64>,
        threads: Option<i64>,
    ) -> PyResult<Vec<Check>> {
        run(py, threads, |runner| self.0.checks(runner, &tau_sds)).map(converted)
    }

    fn draws<'py>(
        &self,
        py: Python<'py>,
        count: usize,
        study: Option<usize>,
        seed: u64,
        threads: Option<i64>,
    ) -> PyResult<Draws<'py>> {
        Ok(Draws::new(py, run(py, threads, |runner| self.0.draws(runner, count, study, seed))?))
    }

    fn combinations(
        &self,
        py: Python<'_>,
        rows: Input2<'_, f64>,
        in_new_study: bool,
        threads: Option<i64>,
    ) -> PyResult<Vec<Summary>> {
        let rows = rows.as_slice()?;
        run(py, threads, |runner| self.0.combinations(runner, rows, in_new_study)).map(converted)
    }

    fn deviance(&self, py: Python<'_>, threads: Option<i64>) -> PyResult<Vec<Deviance>> {
        run(py, threads, |runner| self.0.deviance(runner)).map(converted)
    }
}

#[pyclass(frozen, module = "heldout._core")]
struct CountNetwork(CountFit);

#[pymethods]
impl CountNetwork {
    /// The design's `y` holds the events. A fit of `similar` data can save work.
    #[new]
    #[pyo3(signature = (design, priors, *, link, n_draws, seed, similar, threads))]
    #[expect(clippy::too_many_arguments)]
    fn new(
        py: Python<'_>,
        design: Design<'_>,
        priors: Priors,
        link: &str,
        n_draws: usize,
        seed: u64,
        similar: Option<&Self>,
        threads: Option<i64>,
    ) -> PyResult<Self> {
        let counts = design.into_counts(link.parse().map_err(to_python)?)?;
        let sampling = Sampling { n_draws, seed };
        let fit = run(py, threads, |runner| match similar {
            Some(Self(fit)) => fit.another(runner, counts, priors.into(), sampling),
            None => CountFit::new(runner, counts, priors.into(), sampling),
        })?;
        Ok(Self(fit))
    }

    fn posterior<'py>(&self, py: Python<'py>, threads: Option<i64>) -> PyResult<Posterior<'py>> {
        Ok(Posterior::new(py, run(py, threads, |runner| self.0.posterior(runner))?))
    }

    fn diagnostics(&self) -> Diagnostics {
        self.0.diagnostics().into()
    }

    fn leave_out<'py>(
        &self,
        py: Python<'py>,
        units: Vec<Vec<Part>>,
        threads: Option<i64>,
    ) -> PyResult<UnitScores<'py>> {
        let units: Vec<Vec<network::Part>> = units.into_iter().map(converted).collect();
        Ok(UnitScores::new(py, &run(py, threads, |runner| self.0.leave_out(runner, &units))?))
    }

    fn leave_patients_out<'py>(
        &self,
        py: Python<'py>,
        study: usize,
        position: usize,
        threads: Option<i64>,
    ) -> PyResult<UnitScores<'py>> {
        let scores = run(py, threads, |runner| self.0.leave_patients_out(runner, study, position))?;
        Ok(UnitScores::new(py, &scores))
    }

    fn checks(
        &self,
        py: Python<'_>,
        studies: Vec<usize>,
        threads: Option<i64>,
    ) -> PyResult<Vec<Check>> {
        let checks = run(py, threads, |runner| self.0.checks(runner, &studies))?;
        Ok(converted(studies.into_iter().zip(checks)))
    }

    fn draws<'py>(
        &self,
        py: Python<'py>,
        count: usize,
        study: Option<usize>,
        threads: Option<i64>,
    ) -> PyResult<Draws<'py>> {
        Ok(Draws::new(py, run(py, threads, |runner| self.0.draws(runner, count, study))?))
    }

    fn combinations(
        &self,
        py: Python<'_>,
        rows: Input2<'_, f64>,
        in_new_study: bool,
        threads: Option<i64>,
    ) -> PyResult<Vec<Summary>> {
        let rows = rows.as_slice()?;
        run(py, threads, |runner| self.0.combinations(runner, rows, in_new_study)).map(converted)
    }

    fn deviance(&self, py: Python<'_>, threads: Option<i64>) -> PyResult<Vec<Deviance>> {
        run(py, threads, |runner| self.0.deviance(runner)).map(converted)
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<ContinuousNetwork>()?;
    module.add_class::<CountNetwork>()?;
    population::register(module)?;
    module.add_function(wrap_pyfunction!(unidentified_coefficient, module)?)
}
