//! Bindings for the criteria engine, refits and totals.

use heldout_core::columns::Columns;
use heldout_core::criteria::{self, Options};
use heldout_core::internal::{MAX_DRAWS, groups};
use heldout_core::{mixture, refit, total};
use numpy::{IntoPyArray, PyReadwriteArray2, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arrays::{Block, Indices, Input1, Input2, Output};
use crate::importance::TailRule;
use crate::runtime::{run, to_python};

/// Takes blocks of observations in order.
#[pyclass(module = "heldout._core")]
struct Scorer(Option<criteria::Scorer>);

#[derive(IntoPyObject)]
struct Scores<'py> {
    elpd_loo: Output<'py, f64>,
    p_loo: Output<'py, f64>,
    pareto_k: Output<'py, f64>,
    n_eff: Output<'py, f64>,
    mcse: Output<'py, f64>,
    status: Output<'py, u8>,
    r_eff: Output<'py, f64>,
    lppd: Output<'py, f64>,
    p_waic: Output<'py, f64>,
    mean: Output<'py, f64>,
    unmixed: Output<'py, bool>,
}

fn finished() -> PyErr {
    PyValueError::new_err("this scorer has finished")
}

#[pymethods]
impl Scorer {
    /// Errors number observations from `first`.
    #[new]
    #[pyo3(signature = (n_draws, n_obs, *, group_of, tail, loo, waic, mean, first))]
    #[expect(clippy::too_many_arguments)]
    fn new(
        n_draws: usize,
        n_obs: usize,
        group_of: Option<Indices>,
        tail: &TailRule,
        loo: bool,
        waic: bool,
        mean: bool,
        first: usize,
    ) -> PyResult<Self> {
        let options = Options { loo, waic, mean, tail: tail.0.clone() };
        let group_of = group_of.map(Indices::into_vec);
        let scorer = criteria::Scorer::new(n_draws, n_obs, group_of, options).map_err(to_python)?;
        Ok(Self(Some(scorer.numbered_from(first))))
    }

    fn push(&mut self, py: Python<'_>, block: Block<'_>, threads: Option<i64>) -> PyResult<()> {
        let (scorer, matrix) = (self.0.as_mut().ok_or_else(finished)?, block.matrix()?);
        run(py, threads, |runner| scorer.push(runner, &matrix))
    }

    fn finish<'py>(&mut self, py: Python<'py>) -> PyResult<Scores<'py>> {
        let scores = self.0.take().ok_or_else(finished)?.finish().map_err(to_python)?;
        Ok(Scores {
            elpd_loo: scores.elpd_loo.into_pyarray(py),
            p_loo: scores.p_loo.into_pyarray(py),
            pareto_k: scores.pareto_k.into_pyarray(py),
            n_eff: scores.n_eff.into_pyarray(py),
            mcse: scores.mcse.into_pyarray(py),
            status: scores.status.into_pyarray(py),
            r_eff: scores.r_eff.into_pyarray(py),
            lppd: scores.lppd.into_pyarray(py),
            p_waic: scores.p_waic.into_pyarray(py),
            mean: scores.mean.into_pyarray(py),
            unmixed: scores.unmixed.into_pyarray(py),
        })
    }
}

/// Sums of columns within groups, for callers that need the sums themselves.
#[pyclass(module = "heldout._core")]
struct GroupSums(groups::GroupSums);

#[pymethods]
impl GroupSums {
    #[new]
    fn new(n_draws: usize, group_of: Indices) -> PyResult<Self> {
        groups::GroupSums::new(n_draws, group_of.into_vec()).map(Self).map_err(to_python)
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
                for (index, group) in finished.groups.iter().enumerate() {
                    finished.copy_to(index, &mut out[group * n_draws..][..n_draws]);
                }
                Ok(())
            })
        })
    }
}

/// Takes blocks of units in order, and gives the weights of draws from their mixture.
#[pyclass(module = "heldout._core")]
struct MixtureWeights(mixture::MixtureWeights);

#[pymethods]
impl MixtureWeights {
    #[new]
    fn new(n_draws: usize) -> Self {
        Self(mixture::MixtureWeights::new(n_draws))
    }

    fn push(&mut self, py: Python<'_>, block: Block<'_>) -> PyResult<()> {
        let matrix = block.matrix()?;
        run(py, Some(1), |runner| self.0.push(runner, &matrix))
    }

    fn log_weights<'py>(&self, py: Python<'py>) -> Output<'py, f64> {
        self.0.log_weights().into_pyarray(py)
    }
}

/// The total, its standard error, and that of the subsampling. NaN marks a value not sampled.
#[pyfunction]
fn subsampled_total(
    values: Input1<'_, f64>,
    surrogate: Input1<'_, f64>,
) -> PyResult<(f64, f64, f64)> {
    let (values, surrogate) = (values.as_slice()?, surrogate.as_slice()?);
    if values.len() != surrogate.len() {
        return Err(PyValueError::new_err("need a surrogate for every value"));
    }
    let found = total::subsampled_total(values, surrogate);
    Ok((found.total, found.se, found.subsampling_se))
}

/// The sum of pointwise values and its standard error.
#[pyfunction]
#[pyo3(signature = (values, overlap=0))]
fn sum_and_se(values: Input1<'_, f64>, overlap: usize) -> PyResult<(f64, f64)> {
    Ok(total::sum_and_se_of_windows(values.as_slice()?, overlap))
}

#[derive(IntoPyObject)]
pub struct RefitScore {
    elpd: f64,
    mcse: f64,
    pareto_k: f64,
    n_eff: f64,
    status: u8,
    unmixed: bool,
}

impl From<refit::RefitScore> for RefitScore {
    fn from(score: refit::RefitScore) -> Self {
        let refit::RefitScore { elpd, mcse, pareto_k, n_eff, status, unmixed, .. } = score;
        Self { elpd, mcse, pareto_k, n_eff, status: status as u8, unmixed }
    }
}

/// From a unit's log-likelihood under a fit without it, as chains x draws.
#[pyfunction]
fn score_refit(py: Python<'_>, log_lik: Input2<'_, f64>) -> PyResult<RefitScore> {
    let (values, n_chains) = (log_lik.as_slice()?, log_lik.shape()[0]);
    run(py, Some(1), |runner| refit::score(runner, values, n_chains)).map(RefitScore::from)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("MAX_DRAWS", MAX_DRAWS)?;
    module.add("MAX_OBSERVATIONS", criteria::MAX_OBSERVATIONS)?;
    module.add_class::<Scorer>()?;
    module.add_class::<GroupSums>()?;
    module.add_class::<MixtureWeights>()?;
    module.add_function(wrap_pyfunction!(subsampled_total, module)?)?;
    module.add_function(wrap_pyfunction!(score_refit, module)?)?;
    module.add_function(wrap_pyfunction!(sum_and_se, module)?)
}
