//! Bindings for networks of trials.

use heldout_core::network::{
    self, Continuous, CountFit, Counts, Forecast, Layout, Means, Patients, Posterior, Priors,
    Spread, Summary,
};
use heldout_core::{Result, Runner};
use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use crate::arrays::{Input1, Input2, vector};
use crate::runtime::run;

/// An arm's number, its patients' centred covariates and outcome, and each covariate's coefficients.
type PatientArrays<'py> = (usize, Vec<Input1<'py, f64>>, Vec<Vec<usize>>);

/// The fields of `heldout.network.design.Design` that the core reads.
#[derive(FromPyObject)]
struct Design<'py> {
    ends: Vec<usize>,
    rows: Input2<'py, f64>,
    y: Vec<f64>,
    covariances: Vec<Vec<f64>>,
    has_levels: Vec<bool>,
    patients: Vec<PatientArrays<'py>>,
}

impl Design<'_> {
    /// Copies what it needs, for use without the interpreter.
    fn builder(self) -> PyResult<impl FnOnce(&Runner) -> Result<Means> + Send + use<>> {
        let Self { ends, rows, y, covariances, has_levels, patients } = self;
        let copy = |(arm, columns, coefficients): PatientArrays| {
            Ok((arm, columns.iter().map(vector).collect::<PyResult<_>>()?, coefficients))
        };
        let (rows, patients) =
            (vector(&rows)?, patients.into_iter().map(copy).collect::<PyResult<Vec<_>>>()?);
        Ok(move |runner: &Runner| {
            let patients = patients.into_iter().map(|(arm, columns, coefficients)| {
                Patients::new(runner.level, arm, columns, coefficients)
            });
            Means::new(
                Layout::new(ends, rows)?,
                y,
                covariances,
                has_levels,
                patients.collect::<Result<_>>()?,
            )
        })
    }
}

/// The fields of `heldout.network.priors.Priors`. A known SD takes the place of its prior.
#[derive(FromPyObject)]
struct GivenPriors {
    baseline: (f64, f64),
    coefficients: Vec<f64>,
    tau: Option<f64>,
    tau_sd: f64,
    sigma: Option<f64>,
    sigma_sd: f64,
}

impl From<GivenPriors> for Priors {
    fn from(given: GivenPriors) -> Self {
        let spread = |known: Option<f64>, sd| known.map_or(Spread::HalfNormal(sd), Spread::Known);
        Self {
            baseline: given.baseline,
            coefficients: given.coefficients,
            tau: spread(given.tau, given.tau_sd),
            sigma: spread(given.sigma, given.sigma_sd),
        }
    }
}

/// The mean, SD, three quantiles and MCSE.
type Row = [f64; 6];
/// The coefficients, their covariance (flat), tau and sigma.
type PosteriorRows = (Vec<Row>, Vec<f64>, Option<Row>, Option<Row>);

fn rows(posterior: Posterior) -> PosteriorRows {
    let row = |Summary { mean, sd, quantiles: [lower, median, upper], mcse }| {
        [mean, sd, lower, median, upper, mcse]
    };
    (
        posterior.coefficients.into_iter().map(row).collect(),
        posterior.covariance,
        posterior.tau.map(row),
        posterior.sigma.map(row),
    )
}

fn forecast_row(Forecast { observed, mean, sd }: Forecast) -> [f64; 3] {
    [observed, mean, sd]
}

/// The first coefficient that the data do not determine.
#[pyfunction]
fn unidentified_coefficient(
    py: Python<'_>,
    design: Design<'_>,
    threads: Option<i64>,
) -> PyResult<Option<usize>> {
    let means = design.builder()?;
    run(py, threads, |runner| means(runner)?.unidentified(runner))
}

#[pyclass(frozen, module = "heldout._core")]
struct ContinuousNetwork(Continuous);

#[pymethods]
impl ContinuousNetwork {
    #[new]
    fn new(
        py: Python<'_>,
        design: Design<'_>,
        priors: GivenPriors,
        threads: Option<i64>,
    ) -> PyResult<Self> {
        let means = design.builder()?;
        run(py, threads, |runner| Continuous::fit(runner, means(runner)?, priors.into())).map(Self)
    }

    fn posterior(&self, py: Python<'_>, threads: Option<i64>) -> PyResult<PosteriorRows> {
        run(py, threads, |runner| self.0.posterior(runner)).map(rows)
    }

    /// Each unit is the start and end of a range of arms.
    fn leave_out<'py>(
        &self,
        py: Python<'py>,
        units: Vec<(usize, usize)>,
        threads: Option<i64>,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let units: Vec<_> = units.into_iter().map(|(start, end)| start..end).collect();
        Ok(run(py, threads, |runner| self.0.leave_out(runner, &units))?.into_pyarray(py))
    }

    fn leave_patients_out<'py>(
        &self,
        py: Python<'py>,
        threads: Option<i64>,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        Ok(run(py, threads, |runner| self.0.leave_patients_out(runner))?.into_pyarray(py))
    }

    /// Each arm's number, with its observed contrast and the predicted mean and SD.
    fn forecasts(&self, py: Python<'_>, threads: Option<i64>) -> PyResult<Vec<(usize, [f64; 3])>> {
        Ok(run(py, threads, |runner| self.0.forecasts(runner))?
            .into_iter()
            .map(|(arm, forecast)| (arm, forecast_row(forecast)))
            .collect())
    }
}

#[pyclass(frozen, module = "heldout._core")]
struct CountNetwork(CountFit);

/// The elpd, MCSE, k and ESS; whether it was refitted; and the forecasts of its arms.
type CountRow = ([f64; 4], bool, Vec<[f64; 3]>);

#[pymethods]
impl CountNetwork {
    /// The design's `y` holds the events.
    #[new]
    #[expect(clippy::too_many_arguments)]
    fn new(
        py: Python<'_>,
        design: Design<'_>,
        sizes: Vec<f64>,
        poisson: bool,
        priors: GivenPriors,
        n_draws: usize,
        seed: u64,
        threads: Option<i64>,
    ) -> PyResult<Self> {
        let (rows, Design { ends, y, .. }) = (vector(&design.rows)?, design);
        run(py, threads, |runner| {
            Counts::new(
                Layout::new(ends, rows)?,
                &y,
                &sizes,
                poisson,
                priors.into(),
                n_draws,
                seed,
            )?
            .fit(runner)
        })
        .map(Self)
    }

    fn posterior(&self, py: Python<'_>, threads: Option<i64>) -> PyResult<PosteriorRows> {
        run(py, threads, |_| Ok(self.0.posterior())).map(rows)
    }

    /// The number of draws, and the k and ESS of their weights.
    fn diagnostics(&self) -> (usize, f64, f64) {
        self.0.diagnostics()
    }

    /// The studies' terms, and the MCSE of their total.
    fn leave_out(
        &self,
        py: Python<'_>,
        threads: Option<i64>,
    ) -> PyResult<(Vec<Option<CountRow>>, f64)> {
        let row = |term: network::CountTerm| {
            (
                [term.elpd, term.mcse, term.pareto_k, term.n_eff],
                term.refitted,
                term.forecasts.into_iter().map(forecast_row).collect(),
            )
        };
        let (terms, mcse) = run(py, threads, |runner| self.0.leave_out(runner))?;
        Ok((terms.into_iter().map(|term| term.map(row)).collect(), mcse))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<ContinuousNetwork>()?;
    module.add_class::<CountNetwork>()?;
    module.add_function(wrap_pyfunction!(unidentified_coefficient, module)?)
}
