//! What goes back to Python. Each struct arrives as a dict of its fields.

use heldout_core::network;
use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use crate::arrays::Output;

#[derive(IntoPyObject)]
pub struct Summary {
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
pub struct Draws<'py> {
    coefficients: Output<'py, f64>,
    tau: Output<'py, f64>,
    sigma: Output<'py, f64>,
    level: Output<'py, f64>,
}

impl<'py> Draws<'py> {
    pub fn new(py: Python<'py>, draws: network::Draws) -> Self {
        let network::Draws { coefficients, tau, sigma, level } = draws;
        let [coefficients, tau, sigma, level] =
            [coefficients, tau, sigma, level].map(|values| values.into_pyarray(py));
        Self { coefficients, tau, sigma, level }
    }
}

#[derive(IntoPyObject)]
pub struct Check {
    study: usize,
    /// The observed value, and the predictive mean and SD.
    forecasts: Vec<(f64, f64, f64)>,
    below: Vec<f64>,
    shifts: Vec<f64>,
    pareto_k: f64,
}

impl From<(usize, network::Check)> for Check {
    fn from((study, check): (usize, network::Check)) -> Self {
        let network::Check { forecasts, below, shifts, pareto_k } = check;
        let forecasts = forecasts.iter().map(|own| (own.observed, own.mean, own.sd)).collect();
        Self { study, forecasts, below, shifts, pareto_k }
    }
}

#[derive(IntoPyObject)]
pub struct Deviance {
    mean: f64,
    at_mean: f64,
    n_data: usize,
}

impl From<network::Deviance> for Deviance {
    fn from(network::Deviance { mean, at_mean, n_data }: network::Deviance) -> Self {
        Self { mean, at_mean, n_data }
    }
}

/// Each item, as what goes back to Python.
pub fn converted<From, To: std::convert::From<From>>(
    items: impl IntoIterator<Item = From>,
) -> Vec<To> {
    items.into_iter().map(To::from).collect()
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

/// Each array has an entry per unit.
#[derive(IntoPyObject)]
pub struct UnitScores<'py> {
    elpd: Output<'py, f64>,
    mcse: Output<'py, f64>,
    pareto_k: Output<'py, f64>,
    n_eff: Output<'py, f64>,
    refitted: Output<'py, bool>,
    total_mcse: f64,
}

impl<'py> UnitScores<'py> {
    pub fn new(py: Python<'py>, scores: &network::CountScores) -> Self {
        let terms = || scores.terms.iter();
        Self {
            elpd: PyArray1::from_iter(py, terms().map(|term| term.elpd)),
            mcse: PyArray1::from_iter(py, terms().map(|term| term.mcse)),
            pareto_k: PyArray1::from_iter(py, terms().map(|term| term.pareto_k)),
            n_eff: PyArray1::from_iter(py, terms().map(|term| term.n_eff)),
            refitted: PyArray1::from_iter(py, terms().map(|term| term.refitted)),
            total_mcse: scores.mcse,
        }
    }
}
