//! What goes back to Python. Each struct arrives as a dict of its fields.

use heldout_core::network;
use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use crate::arrays::Output;

#[derive(IntoPyObject)]
struct Summary {
    mean: f64,
    sd: f64,
    lower: f64,
    median: f64,
    upper: f64,
    mcse: f64,
}

impl From<network::Summary> for Summary {
    fn from(network::Summary { mean, sd, lower, median, upper, mcse }: network::Summary) -> Self {
        Self { mean, sd, lower, median, upper, mcse }
    }
}

#[derive(IntoPyObject)]
pub struct Posterior<'py> {
    coefficients: Vec<Summary>,
    covariance: Output<'py, f64>,
    tau: Option<Summary>,
    sigma: Option<Summary>,
}

impl<'py> Posterior<'py> {
    pub fn new(py: Python<'py>, posterior: network::Posterior) -> Self {
        Self {
            coefficients: posterior.coefficients.into_iter().map(Summary::from).collect(),
            covariance: posterior.covariance.into_pyarray(py),
            tau: posterior.tau.map(Summary::from),
            sigma: posterior.sigma.map(Summary::from),
        }
    }
}

#[derive(IntoPyObject)]
pub struct Forecast {
    arm: usize,
    observed: f64,
    mean: f64,
    sd: f64,
}

impl From<network::Forecast> for Forecast {
    fn from(network::Forecast { arm, observed, mean, sd }: network::Forecast) -> Self {
        Self { arm, observed, mean, sd }
    }
}

#[derive(IntoPyObject)]
pub struct Diagnostics {
    n_draws: usize,
    pareto_k: f64,
    n_eff: f64,
}

impl From<network::Diagnostics> for Diagnostics {
    fn from(network::Diagnostics { n_draws, pareto_k, n_eff }: network::Diagnostics) -> Self {
        Self { n_draws, pareto_k, n_eff }
    }
}

/// Each array has an entry per study, which is NaN or false where it is not estimable.
#[derive(IntoPyObject)]
pub struct StudyScores<'py> {
    elpd: Output<'py, f64>,
    mcse: Output<'py, f64>,
    pareto_k: Output<'py, f64>,
    n_eff: Output<'py, f64>,
    estimable: Output<'py, bool>,
    refitted: Output<'py, bool>,
    total_mcse: f64,
}

impl<'py> StudyScores<'py> {
    pub fn new(py: Python<'py>, scores: &network::CountScores) -> Self {
        let terms = || scores.terms.iter().map(Option::as_ref);
        let numbers = |field: fn(&network::CountTerm) -> f64| {
            PyArray1::from_iter(py, terms().map(|term| term.map_or(f64::NAN, field)))
        };
        let flags = |field: fn(&network::CountTerm) -> bool| {
            PyArray1::from_iter(py, terms().map(|term| term.is_some_and(field)))
        };
        Self {
            elpd: numbers(|term| term.elpd),
            mcse: numbers(|term| term.mcse),
            pareto_k: numbers(|term| term.pareto_k),
            n_eff: numbers(|term| term.n_eff),
            estimable: flags(|_| true),
            refitted: flags(|term| term.refitted),
            total_mcse: scores.mcse,
        }
    }
}
