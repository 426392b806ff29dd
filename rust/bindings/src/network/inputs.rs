//! What Python passes. Each struct is read from an object's attributes.

use heldout_core::network::{self, CountFamily, Counts, Covariate, Layout, Means, Reported};
use heldout_core::{Result, Runner};
use pyo3::prelude::*;

use crate::arrays::{Input1, Input2, vector};
use crate::runtime::to_python;

#[derive(FromPyObject)]
pub struct Design<'py> {
    ends: Vec<usize>,
    rows: Input2<'py, f64>,
    y: Vec<f64>,
    sizes: Vec<f64>,
    covariances: Vec<Vec<f64>>,
    has_levels: Vec<bool>,
    patients: Vec<Patients<'py>>,
}

#[derive(FromPyObject)]
struct Patients<'py> {
    arm: usize,
    outcome: Input1<'py, f64>,
    covariates: Vec<Input1<'py, f64>>,
    coefficients: Vec<Vec<usize>>,
}

impl Design<'_> {
    fn layout(&self) -> PyResult<Layout> {
        Layout::new(self.ends.clone(), vector(&self.rows)?).map_err(to_python)
    }

    pub fn into_counts(self, family: CountFamily) -> PyResult<Counts> {
        Counts::new(self.layout()?, family, self.y, self.sizes).map_err(to_python)
    }

    pub fn into_outcomes(self) -> PyResult<Outcomes> {
        let layout = self.layout()?;
        let reported = |(covariance, has_level)| Reported { covariance, has_level };
        let studies = self.covariances.into_iter().zip(self.has_levels).map(reported).collect();
        let patients = self.patients.into_iter().map(Patients::copy).collect::<PyResult<_>>()?;
        Ok(Outcomes { layout, y: self.y, studies, patients })
    }
}

impl Patients<'_> {
    fn copy(self) -> PyResult<CopiedPatients> {
        let mut covariates = Vec::new();
        for (centred, coefficients) in self.covariates.iter().zip(self.coefficients) {
            covariates.push(Covariate { centred: vector(centred)?, coefficients });
        }
        Ok(CopiedPatients { arm: self.arm, covariates, outcome: vector(&self.outcome)? })
    }
}

/// A copy of a continuous design, so that its patients can be factorised without the interpreter.
pub struct Outcomes {
    layout: Layout,
    y: Vec<f64>,
    studies: Vec<Reported>,
    patients: Vec<CopiedPatients>,
}

struct CopiedPatients {
    arm: usize,
    covariates: Vec<Covariate>,
    outcome: Vec<f64>,
}

impl Outcomes {
    pub fn into_means(self, runner: &Runner) -> Result<Means> {
        let mut patients = Vec::new();
        for CopiedPatients { arm, covariates, outcome } in self.patients {
            patients.push(network::Patients::new(runner.level, arm, covariates, outcome)?);
        }
        Means::new(self.layout, self.y, self.studies, patients)
    }
}

#[derive(FromPyObject)]
pub struct Priors {
    baseline_mean: f64,
    baseline_sd: f64,
    coefficient_sds: Vec<f64>,
    tau: Spread,
    sigma: Spread,
}

impl From<Priors> for network::Priors {
    fn from(Priors { baseline_mean, baseline_sd, coefficient_sds, tau, sigma }: Priors) -> Self {
        Self { baseline_mean, baseline_sd, coefficient_sds, tau: tau.into(), sigma: sigma.into() }
    }
}

/// A known value takes the place of the half-normal prior.
#[derive(FromPyObject)]
struct Spread {
    known: Option<f64>,
    prior_sd: f64,
}

impl From<Spread> for network::Spread {
    fn from(spread: Spread) -> Self {
        spread.known.map_or(Self::HalfNormal(spread.prior_sd), Self::Known)
    }
}

/// A Python `range` of arms.
#[derive(FromPyObject)]
pub struct Arms {
    pub start: usize,
    pub stop: usize,
}
