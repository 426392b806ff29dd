//! Bindings for the criteria engine, PSIS weights and relative efficiencies.

use heldout_core::columns::Columns;
use heldout_core::criteria::{self, Options};
use heldout_core::ess::{self, Estimand};
use heldout_core::internal::{self, groups};
use heldout_core::psis::{self, Input, REff, Status};
use numpy::{IntoPyArray, PyArray1, PyReadwriteArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat};

use crate::block::{Block, Input1, indices, vector};
use crate::call::{run, to_python};

#[derive(FromPyObject)]
enum GivenREff<'py> {
    Shared(Bound<'py, PyFloat>),
    PerUnit(Input1<'py, f64>),
}

/// How each unit's tail is chosen, checked against the size of the job.
#[pyclass(frozen, module = "heldout._core")]
pub struct TailRule(pub psis::TailRule);

#[pymethods]
impl TailRule {
    /// Without `r_eff`, it is estimated from `n_chains` chains.
    #[new]
    #[pyo3(signature = (n_draws, n_units, r_eff, n_chains, tail_len=None, drop_ties=false))]
    fn new(
        n_draws: usize,
        n_units: usize,
        r_eff: Option<GivenREff<'_>>,
        n_chains: usize,
        tail_len: Option<usize>,
        drop_ties: bool,
    ) -> PyResult<Self> {
        let r_eff = match r_eff {
            Some(GivenREff::PerUnit(values)) => REff::PerUnit(vector(&values)?),
            Some(GivenREff::Shared(value)) => REff::Shared(value.value()),
            None => REff::FromChains(n_chains),
        };
        let rule = psis::TailRule { r_eff, len: tail_len, drop_ties };
        rule.check(n_draws, n_units).map_err(to_python)?;
        Ok(Self(rule))
    }
}

/// Takes blocks of observations in order, and gives one array per field that was asked for.
#[pyclass(module = "heldout._core")]
struct Scorer(Option<criteria::Scorer>);

fn finished() -> PyErr {
    PyValueError::new_err("this scorer has finished")
}

#[pymethods]
impl Scorer {
    /// PSIS-LOO is computed if there is a `tail`. Errors number observations from `first`.
    #[new]
    fn new(
        n_draws: usize,
        n_obs: usize,
        group_of: Option<Input1<'_, isize>>,
        tail: Option<&TailRule>,
        waic: bool,
        mean: bool,
        first: usize,
    ) -> PyResult<Self> {
        let options = Options {
            loo: tail.is_some(),
            waic,
            mean,
            tail: tail.map(|rule| rule.0.clone()).unwrap_or_default(),
        };
        let group_of = group_of.as_ref().map(indices).transpose()?;
        Ok(Self(Some(
            criteria::Scorer::new(n_draws, n_obs, group_of, options)
                .map_err(to_python)?
                .numbered_from(first),
        )))
    }

    fn push(&mut self, py: Python<'_>, block: Block<'_>, threads: Option<i64>) -> PyResult<()> {
        let (scorer, matrix) = (self.0.as_mut().ok_or_else(finished)?, block.matrix()?);
        run(py, threads, |runner| scorer.push(runner, &matrix))
    }

    fn finish<'py>(&mut self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let scores = self.0.take().ok_or_else(finished)?.finish().map_err(to_python)?;
        let fields = PyDict::new(py);
        if !scores.status.is_empty() {
            fields.set_item("status", scores.status.into_pyarray(py))?;
        }
        let named = [
            ("elpd_loo", scores.elpd_loo),
            ("p_loo", scores.p_loo),
            ("pareto_k", scores.pareto_k),
            ("n_eff", scores.n_eff),
            ("mcse", scores.mcse),
            ("r_eff", scores.r_eff),
            ("lppd", scores.lppd),
            ("p_waic", scores.p_waic),
            ("mean", scores.mean),
        ];
        for (name, values) in named.into_iter().filter(|(_, values)| !values.is_empty()) {
            fields.set_item(name, values.into_pyarray(py))?;
        }
        Ok(fields)
    }
}

/// Writes a block's log weights to `out` (columns x draws) and returns the diagnostics.
#[pyfunction]
fn log_weights<'py>(
    py: Python<'py>,
    block: Block<'_>,
    first: usize,
    negate: bool,
    tail: &TailRule,
    mut out: PyReadwriteArray2<'_, f64>,
    threads: Option<i64>,
) -> PyResult<Bound<'py, PyDict>> {
    let (matrix, out) = (block.matrix()?, out.as_slice_mut()?);
    let input = if negate { Input::LogLik } else { Input::LogRatios };
    let columns =
        run(py, threads, |runner| psis::log_weights(runner, &matrix, input, first, &tail.0, out))?;
    let fields = PyDict::new(py);
    fields.set_item(
        "pareto_k",
        PyArray1::from_iter(py, columns.iter().map(|column| column.pareto_k)),
    )?;
    fields.set_item("n_eff", PyArray1::from_iter(py, columns.iter().map(|column| column.n_eff)))?;
    fields.set_item(
        "log_sum",
        PyArray1::from_iter(py, columns.iter().map(|column| column.log_sum)),
    )?;
    fields.set_item(
        "tail_len",
        PyArray1::from_iter(py, columns.iter().map(|column| column.tail_len as i64)),
    )?;
    fields.set_item(
        "status",
        PyArray1::from_iter(py, columns.iter().map(|column| column.status as u8)),
    )?;
    Ok(fields)
}

/// ESS / S of each column's likelihood, or with `arviz_mean`, of its values as ArviZ computes it.
#[pyfunction]
fn relative_eff<'py>(
    py: Python<'py>,
    block: Block<'_>,
    first: usize,
    n_chains: usize,
    order: Option<Input1<'_, isize>>,
    arviz_mean: bool,
    threads: Option<i64>,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let (matrix, order) = (block.matrix()?, order.as_ref().map(indices).transpose()?);
    let estimand = if arviz_mean { Estimand::ArvizMean } else { Estimand::Likelihood };
    Ok(run(py, threads, |runner| {
        ess::relative_eff(runner, &matrix, first, n_chains, order.as_deref(), estimand)
    })?
    .into_pyarray(py))
}

/// The elpd under given log weights and the lppd, side by side for each column.
#[pyfunction]
fn elpd_from_weights<'py>(
    py: Python<'py>,
    log_lik: Block<'_>,
    log_weights: Block<'_>,
    threads: Option<i64>,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let (log_lik, log_weights) = (log_lik.matrix()?, log_weights.matrix()?);
    let columns =
        run(py, threads, |runner| internal::elpd_from_weights(runner, &log_lik, &log_weights))?;
    let pairs: Vec<_> = columns.into_iter().map(|column| [column.elpd, column.lppd]).collect();
    Ok(pairs.into_flattened().into_pyarray(py))
}

/// Sums of columns within groups, for callers that need the sums themselves.
#[pyclass(module = "heldout._core")]
struct GroupSums(groups::GroupSums);

#[pymethods]
impl GroupSums {
    #[new]
    fn new(n_draws: usize, group_of: Input1<'_, isize>) -> PyResult<Self> {
        groups::GroupSums::new(n_draws, indices(&group_of)?).map(Self).map_err(to_python)
    }

    /// Adds the next block, and writes the groups that it completes to `out` (groups x draws).
    fn push(
        &mut self,
        py: Python<'_>,
        block: Block<'_>,
        first: usize,
        mut out: PyReadwriteArray2<'_, f64>,
        threads: Option<i64>,
    ) -> PyResult<()> {
        let (matrix, out) = (block.matrix()?, out.as_slice_mut()?);
        let n_draws = matrix.n_draws();
        if out.len() != n_draws * self.0.n_groups() {
            return Err(PyValueError::new_err("out must be groups x draws"));
        }
        run(py, threads, |runner| {
            self.0.add(runner, &matrix, first, |finished| {
                finished.groups.iter().enumerate().for_each(|(index, group)| {
                    finished.copy_to(index, &mut out[group * n_draws..][..n_draws])
                });
                Ok(())
            })
        })
    }
}

/// The sum of pointwise values and its standard error.
#[pyfunction]
fn sum_and_se(values: Input1<'_, f64>) -> PyResult<(f64, f64)> {
    Ok(heldout_core::total::sum_and_se(values.as_slice()?))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("STATUS_NAMES", Status::NAMES)?;
    module.add("MAX_DRAWS", internal::MAX_DRAWS)?;
    module.add("MAX_OBSERVATIONS", criteria::MAX_OBSERVATIONS)?;
    module.add_class::<TailRule>()?;
    module.add_class::<Scorer>()?;
    module.add_class::<GroupSums>()?;
    module.add_function(wrap_pyfunction!(elpd_from_weights, module)?)?;
    module.add_function(wrap_pyfunction!(log_weights, module)?)?;
    module.add_function(wrap_pyfunction!(relative_eff, module)?)?;
    module.add_function(wrap_pyfunction!(sum_and_se, module)?)
}
