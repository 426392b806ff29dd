//! What Python passes. Each struct is read from an object's attributes.

use heldout_core::network::{
    self, Column, Counted, Counts, Covariate, Layout, Link, Marginal, Means, Members, Reported,
};
use heldout_core::{Result, Runner};
use pyo3::exceptions::PyValueError;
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
    offsets: Vec<f64>,
    averaged: Vec<Patients<'py>>,
}

#[derive(FromPyObject)]
struct Patients<'py> {
    arm: usize,
    outcome: Input1<'py, f64>,
    covariates: Vec<Input1<'py, f64>>,
    coefficients: Vec<Vec<usize>>,
    offsets: Option<Input1<'py, f64>>,
}

impl Design<'_> {
    fn layout(&self) -> PyResult<Layout> {
        Layout::new(self.ends.clone(), vector(&self.rows)?).map_err(to_python)
    }

    pub fn into_counts(self, link: Link) -> PyResult<Counts> {
        let layout = self.layout()?;
        let arm = |at: usize| Counted {
            y: self.y[at],
            size: self.sizes.get(at).copied().unwrap_or(0.0),
            offset: self.offsets.get(at).copied().unwrap_or(0.0),
            members: Members::default(),
        };
        let mut arms = Vec::from_iter((0..self.y.len()).map(arm));
        for own in self.patients.iter().chain(&self.averaged) {
            let arm = arms.get_mut(own.arm).ok_or_else(|| PyValueError::new_err("no such arm"))?;
            arm.members = own.members()?;
        }
        Counts::new(layout, link, arms, self.covariances).map_err(to_python)
    }

    pub fn into_outcomes(self) -> PyResult<Outcomes> {
        let (layout, mut studies) = (self.layout()?, Vec::new());
        let starts = std::iter::once(0).chain(self.ends.iter().copied());
        let each = self.covariances.into_iter().zip(self.has_levels).zip(starts.zip(&self.ends));
        for ((covariance, has_level), (start, &end)) in each {
            let sizes = self.sizes.get(start..end).unwrap_or_default();
            let n_patients = sizes.iter().copied().filter(|&size| size > 0.0).collect();
            studies.push(Reported { covariance, n_patients, has_level });
        }
        let patients = self.patients.into_iter().map(Patients::copy).collect::<PyResult<_>>()?;
        Ok(Outcomes { layout, y: self.y, studies, patients })
    }
}

impl Patients<'_> {
    /// Without outcomes, they are points to average over.
    fn members(&self) -> PyResult<Members> {
        let mut columns = Vec::new();
        for (values, coefficients) in self.covariates.iter().zip(&self.coefficients) {
            let (centred, coefficients) = (vector(values)?, coefficients.clone());
            if !coefficients.is_empty() && centred.iter().any(|&value| value != 0.0) {
                columns.push(Column { centred, coefficients, known_slope: 0.0 });
            }
        }
        if let Some(offsets) = &self.offsets {
            columns.push(Column {
                centred: vector(offsets)?,
                coefficients: Vec::new(),
                known_slope: 1.0,
            });
        }
        Ok(Members {
            columns,
            outcomes: Some(vector(&self.outcome)?).filter(|own| !own.is_empty()),
        })
    }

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

/// A known value, or else a log-normal prior, takes the place of the half-normal one.
#[derive(FromPyObject)]
struct Spread {
    known: Option<f64>,
    prior_sd: f64,
    log_normal: Option<(f64, f64)>,
}

impl From<Spread> for network::Spread {
    fn from(spread: Spread) -> Self {
        match spread {
            Spread { known: Some(value), .. } => Self::Known(value),
            Spread { log_normal: Some((mean, sd)), .. } => Self::LogNormal(mean, sd),
            Spread { prior_sd, .. } => Self::HalfNormal(prior_sd),
        }
    }
}

/// What is held out of one study.
#[derive(FromPyObject)]
pub struct Part {
    pub study: usize,
    pub scored: Vec<usize>,
    kept: Vec<usize>,
}

impl From<Part> for network::Part {
    fn from(Part { study, scored, kept }: Part) -> Self {
        Self { study, scored, kept }
    }
}

/// One covariate of an aggregate arm.
#[derive(FromPyObject)]
pub struct Distribution {
    kind: String,
    first: f64,
    second: f64,
    latent: usize,
}

impl Distribution {
    pub fn with_latent(&self) -> PyResult<(Marginal, usize)> {
        let marginal = match self.kind.as_str() {
            "normal" => Marginal::Normal,
            "gamma" => Marginal::Gamma,
            "logit-normal" => Marginal::LogitNormal,
            "indicator" => Marginal::Indicator,
            other => {
                return Err(PyValueError::new_err(format!("no distribution is called {other}")));
            }
        };
        Ok((marginal(self.first, self.second), self.latent))
    }
}
