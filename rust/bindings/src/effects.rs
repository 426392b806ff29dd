//! The binding for log-likelihoods with a group effect integrated out.

use heldout_core::quadrature::{self, Groups, Likelihood};
use numpy::PyReadwriteArray2;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arrays::{Block, Indices, Input1};
use crate::runtime::run;

/// Fills `out` (draws x groups). `layout` is the groups' ends, and each member's column of `eta` and
/// observation number. `members` is y, trials and slopes. `per_draw` is tau and the dispersion.
#[pyfunction]
#[expect(clippy::too_many_arguments)]
fn integrate_groups(
    py: Python<'_>,
    family: &str,
    eta: Block<'_>,
    layout: [Indices; 3],
    members: [Input1<'_, f64>; 3],
    per_draw: [Input1<'_, f64>; 2],
    mut out: PyReadwriteArray2<'_, f64>,
    threads: Option<i64>,
) -> PyResult<()> {
    let likelihood = match family {
        "normal" => Likelihood::Normal,
        "bernoulli" | "binomial" => Likelihood::Binomial,
        "poisson" => Likelihood::Poisson,
        "negative_binomial" => Likelihood::NegativeBinomial,
        _ => return Err(PyValueError::new_err(format!("unknown family {family:?}"))),
    };
    let groups = Groups {
        ends: &layout[0],
        columns: &layout[1],
        observations: &layout[2],
        y: members[0].as_slice()?,
        trials: members[1].as_slice()?,
        slopes: members[2].as_slice()?,
    };
    let (eta, tau, dispersion, out) =
        (eta.matrix()?, per_draw[0].as_slice()?, per_draw[1].as_slice()?, out.as_slice_mut()?);
    run(py, threads, |runner| {
        quadrature::integrated_log_lik(runner, likelihood, &eta, &groups, tau, dispersion, out)
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(integrate_groups, module)?)
}
