//! The bindings for models with a group effect. Nothing here names a family.

use heldout_core::Matrix;
use heldout_core::quadrature::family::Argument;
use heldout_core::quadrature::{self, Imprint, Likelihood};
use numpy::{PyArray1, PyReadwriteArray2};
use pyo3::prelude::*;

use crate::arrays::{Block, Indices, Input1, Output};
use crate::runtime::{run, to_python};

/// A row of the table of families. At most one of the two arguments is named.
#[derive(IntoPyObject)]
struct FamilyRow {
    name: &'static str,
    per_observation: Option<&'static str>,
    per_draw: Option<&'static str>,
}

impl FamilyRow {
    fn of(likelihood: Likelihood) -> Self {
        let (per_observation, per_draw) = match likelihood.argument() {
            Some(Argument::PerObservation(name)) => (Some(name), None),
            Some(Argument::PerDraw(name)) => (None, Some(name)),
            None => (None, None),
        };
        Self { name: likelihood.name(), per_observation, per_draw }
    }
}

/// The family, and the draws of its parameters other than eta.
#[derive(FromPyObject)]
struct Parameters<'py> {
    family: String,
    tau: Input1<'py, f64>,
    dispersion: Input1<'py, f64>,
}

impl Parameters<'_> {
    fn likelihood(&self) -> PyResult<Likelihood> {
        Likelihood::named(&self.family).map_err(to_python)
    }

    fn with<'a>(&'a self, eta: &'a Matrix<'a>) -> PyResult<quadrature::Shared<'a>> {
        let (tau, dispersion) = (self.tau.as_slice()?, self.dispersion.as_slice()?);
        Ok(quadrature::Shared { eta, tau, dispersion })
    }
}

/// As [`quadrature::Groups`].
#[derive(FromPyObject)]
struct Groups<'py> {
    ends: Indices,
    columns: Indices,
    observations: Indices,
    y: Input1<'py, f64>,
    trials: Input1<'py, f64>,
    slopes: Input1<'py, f64>,
}

impl Groups<'_> {
    fn borrowed(&self) -> PyResult<quadrature::Groups<'_>> {
        Ok(quadrature::Groups {
            ends: &self.ends,
            columns: &self.columns,
            observations: &self.observations,
            y: self.y.as_slice()?,
            trials: self.trials.as_slice()?,
            slopes: self.slopes.as_slice()?,
        })
    }
}

/// As [`quadrature::NewMembers`].
#[derive(FromPyObject)]
struct NewMembers<'py> {
    columns: Indices,
    observations: Indices,
    groups: Indices,
    trials: Input1<'py, f64>,
    slopes: Input1<'py, f64>,
}

impl NewMembers<'_> {
    fn borrowed(&self) -> PyResult<quadrature::NewMembers<'_>> {
        Ok(quadrature::NewMembers {
            columns: &self.columns,
            observations: &self.observations,
            groups: &self.groups,
            trials: self.trials.as_slice()?,
            slopes: self.slopes.as_slice()?,
        })
    }
}

/// The fields of [`Imprint`], each as draws x groups, flat.
#[derive(IntoPyObject)]
struct Imprints<'py> {
    score: Output<'py, f64>,
    information: Output<'py, f64>,
    level: Output<'py, f64>,
    contrast: Output<'py, f64>,
}

/// Every family that the core has.
#[pyfunction]
fn families() -> Vec<FamilyRow> {
    Likelihood::ALL.iter().copied().map(FamilyRow::of).collect()
}

/// Refuses responses that the family cannot give.
#[pyfunction]
fn check_responses(family: &str, y: Input1<'_, f64>, trials: Input1<'_, f64>) -> PyResult<()> {
    let likelihood = Likelihood::named(family).map_err(to_python)?;
    likelihood.check(y.as_slice()?, trials.as_slice()?).map_err(to_python)
}

/// Fills `out`, which is draws x groups.
#[pyfunction]
#[pyo3(signature = (parameters, eta, groups, *, out, threads))]
fn integrate_groups(
    py: Python<'_>,
    parameters: Parameters<'_>,
    eta: Block<'_>,
    groups: Groups<'_>,
    mut out: PyReadwriteArray2<'_, f64>,
    threads: Option<i64>,
) -> PyResult<()> {
    let (likelihood, eta, groups) = (parameters.likelihood()?, eta.matrix()?, groups.borrowed()?);
    let quadrature::Shared { eta, tau, dispersion } = parameters.with(&eta)?;
    let out = out.as_slice_mut()?;
    run(py, threads, |runner| {
        quadrature::integrated_log_lik(runner, likelihood, eta, &groups, tau, dispersion, out)
    })
}

/// Fills `out`, which is members x draws.
#[pyfunction]
#[pyo3(signature = (parameters, eta, members, *, seed, out, threads))]
fn predict_new_groups(
    py: Python<'_>,
    parameters: Parameters<'_>,
    eta: Block<'_>,
    members: NewMembers<'_>,
    seed: u64,
    mut out: PyReadwriteArray2<'_, f64>,
    threads: Option<i64>,
) -> PyResult<()> {
    let (likelihood, eta, members) = (parameters.likelihood()?, eta.matrix()?, members.borrowed()?);
    let (shared, out) = (parameters.with(&eta)?, out.as_slice_mut()?);
    run(py, threads, |runner| {
        quadrature::predict_new_groups(runner, likelihood, shared, &members, seed, out)
    })
}

/// What tells whether eta holds the groups' effects, under the chosen draws.
#[pyfunction]
#[pyo3(signature = (parameters, eta, groups, *, draws, threads))]
fn effect_imprints<'py>(
    py: Python<'py>,
    parameters: Parameters<'_>,
    eta: Block<'_>,
    groups: Groups<'_>,
    draws: Indices,
    threads: Option<i64>,
) -> PyResult<Imprints<'py>> {
    let (likelihood, eta, groups) = (parameters.likelihood()?, eta.matrix()?, groups.borrowed()?);
    let shared = parameters.with(&eta)?;
    let found = run(py, threads, |runner| {
        quadrature::imprints(runner, likelihood, shared, &groups, &draws)
    })?;
    let gather = |field: fn(&Imprint) -> f64| PyArray1::from_iter(py, found.iter().map(field));
    Ok(Imprints {
        score: gather(|imprint| imprint.score),
        information: gather(|imprint| imprint.information),
        level: gather(|imprint| imprint.level),
        contrast: gather(|imprint| imprint.contrast),
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(families, module)?)?;
    module.add_function(wrap_pyfunction!(check_responses, module)?)?;
    module.add_function(wrap_pyfunction!(integrate_groups, module)?)?;
    module.add_function(wrap_pyfunction!(predict_new_groups, module)?)?;
    module.add_function(wrap_pyfunction!(effect_imprints, module)?)
}
