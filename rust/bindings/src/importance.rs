//! Bindings for PSIS weights, relative efficiencies and the limits of their reliability.

use std::cell::RefCell;
use std::sync::Arc;

use heldout_core::ess::{self, Estimand};
use heldout_core::psis::{self, Input, REff, Status};
use heldout_core::{Runner, internal, reliability};
use numpy::{IntoPyArray, PyArray1, PyReadwriteArray2};
use pyo3::prelude::*;
use pyo3::types::PyFloat;

use crate::arrays::{Block, Indices, Input1, Output, vector};
use crate::runtime::{run, to_python};

#[derive(FromPyObject)]
enum GivenREff<'py> {
    Shared(Bound<'py, PyFloat>),
    PerUnit(Input1<'py, f64>),
}

/// A weight for each draw, checked and smoothed.
#[pyclass(frozen, module = "heldout._core")]
pub struct DrawWeights(Arc<psis::DrawWeights>);

#[pymethods]
impl DrawWeights {
    #[new]
    fn new(log_weights: Input1<'_, f64>, is_smoothed: bool) -> PyResult<Self> {
        let level = internal::levels::level();
        let weights = psis::DrawWeights::new(level, log_weights.as_slice()?, is_smoothed);
        Ok(Self(Arc::new(weights.map_err(to_python)?)))
    }

    #[getter]
    fn pareto_k(&self) -> f64 {
        self.0.pareto_k
    }
}

/// How each unit's tail is chosen, checked against the size of the job.
#[pyclass(frozen, module = "heldout._core")]
pub struct TailRule(pub psis::TailRule);

#[pymethods]
impl TailRule {
    /// Without `r_eff`, it is estimated from `n_chains` chains.
    #[new]
    #[pyo3(signature = (n_draws, n_units, *, r_eff, n_chains, tail_len, drop_ties, draw_weights))]
    fn new(
        n_draws: usize,
        n_units: usize,
        r_eff: Option<GivenREff<'_>>,
        n_chains: usize,
        tail_len: Option<usize>,
        drop_ties: bool,
        draw_weights: Option<&DrawWeights>,
    ) -> PyResult<Self> {
        let r_eff = match r_eff {
            Some(GivenREff::PerUnit(values)) => REff::PerUnit(vector(&values)?),
            Some(GivenREff::Shared(value)) => REff::Shared(value.value()),
            None => REff::FromChains(n_chains),
        };
        let draw_weights = draw_weights.map(|weights| weights.0.clone());
        let rule = psis::TailRule { r_eff, len: tail_len, drop_ties, n_chains, draw_weights };
        rule.check(n_draws, n_units).map_err(to_python)?;
        Ok(Self(rule))
    }
}

#[derive(IntoPyObject)]
struct WeightDiagnostics<'py> {
    pareto_k: Output<'py, f64>,
    n_eff: Output<'py, f64>,
    log_sum: Output<'py, f64>,
    tail_len: Output<'py, i64>,
    status: Output<'py, u8>,
    unmixed: Output<'py, bool>,
}

/// Writes a block's log weights to `out` (columns x draws) and returns the diagnostics.
#[pyfunction]
#[pyo3(signature = (block, *, first, negate, tail, out, threads))]
fn log_weights<'py>(
    py: Python<'py>,
    block: Block<'_>,
    first: usize,
    negate: bool,
    tail: &TailRule,
    mut out: PyReadwriteArray2<'_, f64>,
    threads: Option<i64>,
) -> PyResult<WeightDiagnostics<'py>> {
    let (matrix, out) = (block.matrix()?, out.as_slice_mut()?);
    let input = if negate { Input::LogLik } else { Input::LogRatios };
    let columns =
        run(py, threads, |runner| psis::log_weights(runner, &matrix, input, first, &tail.0, out))?;
    let each = || columns.iter();
    Ok(WeightDiagnostics {
        pareto_k: PyArray1::from_iter(py, each().map(|column| column.pareto_k)),
        n_eff: PyArray1::from_iter(py, each().map(|column| column.n_eff)),
        log_sum: PyArray1::from_iter(py, each().map(|column| column.log_sum)),
        tail_len: PyArray1::from_iter(py, each().map(|column| column.tail_len as i64)),
        status: PyArray1::from_iter(py, each().map(|column| column.status as u8)),
        unmixed: PyArray1::from_iter(py, each().map(|column| column.unmixed)),
    })
}

/// ESS / S of each column's likelihood, or with `arviz_mean`, of its values as ArviZ computes it.
#[pyfunction]
#[pyo3(signature = (block, *, n_chains, threads, first=0, order=None, arviz_mean=false))]
fn relative_eff<'py>(
    py: Python<'py>,
    block: Block<'_>,
    n_chains: usize,
    threads: Option<i64>,
    first: usize,
    order: Option<Indices>,
    arviz_mean: bool,
) -> PyResult<Output<'py, f64>> {
    let (matrix, order) = (block.matrix()?, order.as_deref());
    let estimand = if arviz_mean { Estimand::ArvizMean } else { Estimand::Likelihood };
    let efficiencies = run(py, threads, |runner| {
        ess::relative_eff(runner, &matrix, first, n_chains, order, estimand)
    })?;
    Ok(efficiencies.into_pyarray(py))
}

thread_local! {
    /// ArviZ asks about one column at a time, and new buffers would cost more than the answer.
    static KERNEL: RefCell<psis::Kernel> = RefCell::default();
}

#[pyfunction]
fn right_tail_k(values: Input1<'_, f64>, tail_len: usize) -> PyResult<Option<f64>> {
    let (values, level) = (values.as_slice()?, Runner::default().level);
    Ok(KERNEL.with_borrow_mut(|kernel| kernel.right_tail_k(level, values, tail_len)))
}

#[derive(IntoPyObject)]
struct WeightedDensities<'py> {
    elpd: Output<'py, f64>,
    lppd: Output<'py, f64>,
}

/// Each column's elpd under the given log weights, and its lppd.
#[pyfunction]
fn elpd_from_weights<'py>(
    py: Python<'py>,
    log_lik: Block<'_>,
    log_weights: Block<'_>,
    threads: Option<i64>,
) -> PyResult<WeightedDensities<'py>> {
    let (log_lik, log_weights) = (log_lik.matrix()?, log_weights.matrix()?);
    let columns =
        run(py, threads, |runner| internal::elpd_from_weights(runner, &log_lik, &log_weights))?;
    Ok(WeightedDensities {
        elpd: PyArray1::from_iter(py, columns.iter().map(|column| column.elpd)),
        lppd: PyArray1::from_iter(py, columns.iter().map(|column| column.lppd)),
    })
}

#[pyfunction]
fn k_threshold(n_draws: usize) -> f64 {
    reliability::k_threshold(n_draws)
}

#[pyfunction]
fn min_effective_draws(n_draws: usize) -> f64 {
    reliability::min_effective_draws(n_draws)
}

/// The tail length for independent draws.
#[pyfunction]
fn usual_tail_len(n_draws: usize) -> usize {
    psis::Tail::standard(n_draws, 1.0).len
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("STATUS_NAMES", Status::NAMES)?;
    module.add("MAX_K_THRESHOLD", reliability::MAX_K_THRESHOLD)?;
    module.add("MIN_CHAIN_LEN", ess::MIN_CHAIN_LEN)?;
    module.add_function(wrap_pyfunction!(usual_tail_len, module)?)?;
    module.add_class::<DrawWeights>()?;
    module.add_class::<TailRule>()?;
    module.add_function(wrap_pyfunction!(elpd_from_weights, module)?)?;
    module.add_function(wrap_pyfunction!(k_threshold, module)?)?;
    module.add_function(wrap_pyfunction!(log_weights, module)?)?;
    module.add_function(wrap_pyfunction!(min_effective_draws, module)?)?;
    module.add_function(wrap_pyfunction!(right_tail_k, module)?)?;
    module.add_function(wrap_pyfunction!(relative_eff, module)?)
}
