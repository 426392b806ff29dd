//! Bindings for leave-out expectations, influence and the uniformity of PIT values.

use heldout_core::columns::Columns;
use heldout_core::expectation::{self, Chosen, Negated, Summary};
use heldout_core::{influence, uniformity};
use numpy::{IntoPyArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arrays::{Block, Indices, Input1, Input2, Output};
use crate::importance::TailRule;
use crate::runtime::run;

/// The log-likelihood whose weights each column of x gets.
#[derive(FromPyObject)]
enum Weighting<'py> {
    Columns(Block<'py>),
    Ratios {
        #[pyo3(item)]
        log_ratios: Block<'py>,
    },
    /// `sums` is groups x draws.
    Groups {
        sums: Input2<'py, f64>,
        group_of: Indices,
    },
}

#[derive(IntoPyObject)]
struct Summaries<'py> {
    values: Output<'py, f64>,
    pareto_k: Output<'py, f64>,
    weights_k: Output<'py, f64>,
    unmixed: Output<'py, bool>,
}

impl<'py> Summaries<'py> {
    fn new(py: Python<'py>, found: expectation::Summaries) -> Self {
        Self {
            values: found.values.into_pyarray(py),
            pareto_k: found.pareto_k.into_pyarray(py),
            weights_k: found.weights_k.into_pyarray(py),
            unmixed: found.unmixed.into_pyarray(py),
        }
    }
}

/// "quantile" needs `probabilities`, and "pit", "masses" and "crps" need `y`.
#[pyfunction]
#[pyo3(signature = (kind, x, log_lik, *, first, tail, probabilities, y, seed, threads))]
#[expect(clippy::too_many_arguments)]
fn summarise<'py>(
    py: Python<'py>,
    kind: &str,
    x: Block<'_>,
    log_lik: Weighting<'_>,
    first: usize,
    tail: &TailRule,
    probabilities: Option<Input1<'_, f64>>,
    y: Option<Input1<'_, f64>>,
    seed: u64,
    threads: Option<i64>,
) -> PyResult<Summaries<'py>> {
    let summary = match (kind, &probabilities, &y) {
        ("mean", ..) => Summary::Mean,
        ("variance", ..) => Summary::Variance,
        ("quantile", Some(probabilities), _) => Summary::Quantiles(probabilities.as_slice()?),
        ("pit", _, Some(y)) => Summary::Pit { y: y.as_slice()?, seed },
        ("masses", _, Some(y)) => Summary::Masses { y: y.as_slice()? },
        ("crps", _, Some(y)) => Summary::MeanAndCrps { y: y.as_slice()? },
        ("diagnosed_crps", _, Some(y)) => Summary::DiagnosedMeanAndCrps { y: y.as_slice()? },
        _ => return Err(PyValueError::new_err(format!("{kind:?} is unknown or lacks its values"))),
    };
    let x = x.matrix()?;
    let under = |log_lik: &dyn Columns| {
        run(py, threads, |runner| {
            expectation::summarise(runner, &x, log_lik, first, &tail.0, summary)
        })
    };
    let found = match &log_lik {
        Weighting::Columns(block) => under(&block.matrix()?)?,
        Weighting::Ratios { log_ratios } => under(&Negated(&log_ratios.matrix()?))?,
        Weighting::Groups { sums, group_of } => {
            if group_of.iter().any(|&group| group >= sums.shape()[0]) {
                return Err(PyValueError::new_err("a group has no sums"));
            }
            let n_draws = sums.shape()[1];
            under(&Chosen { values: sums.as_slice()?, n_draws, columns: group_of })?
        }
    };
    Ok(Summaries::new(py, found))
}

/// Draws x parameters, whose movement is measured for one block of units after another.
#[pyclass(frozen, module = "heldout._core")]
struct Parameters(influence::Standardised);

#[pymethods]
impl Parameters {
    #[new]
    fn new(draws: Input2<'_, f64>, tail: &TailRule) -> PyResult<Self> {
        if draws.is_empty() {
            return Err(PyValueError::new_err("need at least one draw of one parameter"));
        }
        Ok(Self(influence::Standardised::new(draws.as_array(), &tail.0)))
    }

    #[getter]
    fn means(&self) -> Vec<f64> {
        self.0.means.clone()
    }

    #[getter]
    fn sds(&self) -> Vec<f64> {
        self.0.sds.clone()
    }

    #[pyo3(signature = (log_lik, *, first, tail, threads))]
    fn influence<'py>(
        &self,
        py: Python<'py>,
        log_lik: Block<'_>,
        first: usize,
        tail: &TailRule,
        threads: Option<i64>,
    ) -> PyResult<Summaries<'py>> {
        let log_lik = log_lik.matrix()?;
        let found = run(py, threads, |runner| {
            influence::influence(runner, &self.0, &log_lik, first, &tail.0)
        })?;
        let influence::Influence { values, pareto_k, unmixed } = found;
        let weights_k = pareto_k.clone();
        Ok(Summaries::new(py, expectation::Summaries { values, pareto_k, weights_k, unmixed }))
    }
}

#[derive(IntoPyObject)]
struct Uniformity<'py> {
    p_value: f64,
    grid: Output<'py, f64>,
    below: Output<'py, f64>,
    lower: Output<'py, f64>,
    upper: Output<'py, f64>,
}

#[pyfunction]
fn pit_uniformity<'py>(
    py: Python<'py>,
    values: Input1<'_, f64>,
    n_independent: u64,
    resolution: f64,
    threads: Option<i64>,
) -> PyResult<Uniformity<'py>> {
    let values = values.as_slice()?;
    let found = run(py, threads, |runner| {
        uniformity::uniformity(runner, values, n_independent, resolution)
    })?;
    Ok(Uniformity {
        p_value: found.p_value,
        grid: found.grid.into_pyarray(py),
        below: found.below.into_pyarray(py),
        lower: found.lower.into_pyarray(py),
        upper: found.upper.into_pyarray(py),
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Parameters>()?;
    module.add_function(wrap_pyfunction!(pit_uniformity, module)?)?;
    module.add_function(wrap_pyfunction!(summarise, module)?)
}
