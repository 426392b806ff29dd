//! The table of pointwise elpds, units x models, from which model weights are found.

use ndarray::ArrayView2;

use crate::runtime::error::non_finite_name;
use crate::{Result, invalid};

/// The most models that can be weighted. Stacking keeps about twenty models x models matrices.
pub const MAX_MODELS: usize = 2000;

/// Refuses values that no comparison of units x models can use. A density of zero is allowed.
pub fn check_pointwise(elpd: ArrayView2<f64>) -> Result<()> {
    if elpd.is_empty() || elpd.ncols() > MAX_MODELS {
        return Err(invalid!(
            "need units x models, with 1 to {MAX_MODELS} models; got shape {:?}",
            elpd.shape()
        ));
    }
    let is_usable = |value: f64| value < f64::INFINITY;
    // A pass with no early exit is vectorised, so the place is sought only if there is one.
    if elpd.fold(true, |all, &value| all & is_usable(value)) {
        return Ok(());
    }
    match elpd.indexed_iter().find(|(_, value)| !is_usable(**value)) {
        Some(((unit, model), &value)) => Err(invalid!(
            "{} at observation {unit} of model {model}: an elpd must be finite or -inf",
            non_finite_name(value)
        )),
        None => Ok(()),
    }
}
