//! Bindings for cross-validation from a model.

use heldout_core::ladder::{self, Ownership, Repaired, Role, Trust};
use heldout_core::{Error, Runner};
use numpy::{IntoPyArray, PyArray1, PyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arrays::{Indices, Input1, Input2, Output};
use crate::criteria::RefitScore;
use crate::model::{Fit, Raised};

/// The terms that each parameter of a model enters.
#[pyclass(frozen, module = "heldout._core")]
pub struct Dependence(ladder::Dependence);

#[pymethods]
impl Dependence {
    #[new]
    fn new(py: Python<'_>, fit: &Fit, threads: Option<i64>) -> PyResult<Self> {
        fit.run(py, threads, |runner, fit, _| ladder::Dependence::of(runner, fit)).map(Self)
    }
}

/// A fit, and the units to score from it.
#[pyclass(frozen, module = "heldout._core")]
pub struct Ladder {
    fit: Py<Fit>,
    dependence: Py<Dependence>,
    ownership: Ownership,
    n_units: usize,
    are_fitted: bool,
    seed: u64,
}

#[derive(IntoPyObject)]
struct OwnParameters<'py> {
    count: Output<'py, isize>,
    are_improper: Output<'py, bool>,
}

#[derive(IntoPyObject)]
struct Integration<'py> {
    log_lik: Output<'py, f64>,
    is_sound: Output<'py, bool>,
    redrawn: Option<Bound<'py, PyArray2<f64>>>,
}

#[derive(IntoPyObject)]
struct Repair<'py> {
    score: RefitScore,
    is_trusted: bool,
    n_draws: usize,
    points: Bound<'py, PyArray2<f64>>,
    log_weights: Output<'py, f64>,
}

impl<'py> Repair<'py> {
    fn new(py: Python<'py>, repaired: Repaired) -> Self {
        Self {
            score: repaired.score.into(),
            is_trusted: repaired.is_trusted,
            n_draws: repaired.n_draws,
            points: repaired.points.into_pyarray(py),
            log_weights: repaired.log_weights.into_pyarray(py),
        }
    }
}

#[derive(IntoPyObject)]
struct Total<'py> {
    mcse: f64,
    corrections: Option<Output<'py, f64>>,
}

#[derive(IntoPyObject)]
struct Unseen<'py> {
    elpd: Output<'py, f64>,
    mcse: Output<'py, f64>,
    pareto_k: Output<'py, f64>,
    n_eff: Output<'py, f64>,
    status: Output<'py, u8>,
    unmixed: Output<'py, bool>,
    is_trusted: Output<'py, bool>,
    total_mcse: f64,
}

impl<'py> Unseen<'py> {
    fn new(py: Python<'py>, found: ladder::Unseen) -> Self {
        let each = || found.scores.iter();
        Self {
            elpd: PyArray1::from_iter(py, each().map(|score| score.elpd)),
            mcse: PyArray1::from_iter(py, each().map(|score| score.mcse)),
            pareto_k: PyArray1::from_iter(py, each().map(|score| score.pareto_k)),
            n_eff: PyArray1::from_iter(py, each().map(|score| score.n_eff)),
            status: PyArray1::from_iter(py, each().map(|score| score.status as u8)),
            unmixed: PyArray1::from_iter(py, each().map(|score| score.unmixed)),
            is_trusted: PyArray1::from_slice(py, &found.is_trusted),
            total_mcse: found.mcse,
        }
    }
}

#[derive(IntoPyObject)]
struct Cloud<'py> {
    points: Bound<'py, PyArray2<f64>>,
    log_weights: Output<'py, f64>,
}

/// In `unit_of`, an observation that every fit has. Below it, one that none has.
const GIVEN: isize = -1;

impl Ladder {
    fn run<T: Send>(
        &self,
        py: Python<'_>,
        threads: Option<i64>,
        units: &[usize],
        work: impl FnOnce(&Runner, ladder::Ladder, &Raised) -> heldout_core::Result<T> + Send,
    ) -> PyResult<T> {
        if units.iter().any(|&unit| unit >= self.n_units) {
            return Err(PyValueError::new_err("a unit's number is out of range"));
        }
        let Self { ownership, are_fitted, seed, .. } = self;
        let dependence = &self.dependence.get().0;
        self.fit.get().run(py, threads, |runner, fit, raised| {
            let fit = fit.reborrow();
            let ladder =
                ladder::Ladder { fit, dependence, ownership, are_fitted: *are_fitted, seed: *seed };
            work(runner, ladder, raised)
        })
    }
}

#[pymethods]
impl Ladder {
    #[new]
    #[pyo3(signature = (fit, dependence, unit_of, *, are_fitted, seed))]
    fn new(
        fit: Py<Fit>,
        dependence: Py<Dependence>,
        unit_of: Input1<'_, isize>,
        are_fitted: bool,
        seed: u64,
    ) -> PyResult<Self> {
        let unit_of = unit_of.as_slice()?;
        fit.get().require_one_per_observation(unit_of.len())?;
        let role = |&unit: &isize| match usize::try_from(unit) {
            Ok(unit) => Role::Unit(unit),
            Err(_) if unit == GIVEN => Role::Given,
            Err(_) => Role::Absent,
        };
        let n_units = unit_of.iter().max().map_or(0, |&last| (last + 1).max(0) as usize);
        let ownership =
            Ownership::new(&dependence.get().0, unit_of.iter().map(role).collect(), n_units);
        Ok(Self { fit, dependence, ownership, n_units, are_fitted, seed })
    }

    fn own_parameters<'py>(&self, py: Python<'py>) -> PyResult<OwnParameters<'py>> {
        let (counts, are_improper) =
            self.run(py, None, &[], |_, ladder, _| Ok((ladder.n_own(), ladder.are_improper())))?;
        Ok(OwnParameters {
            count: PyArray1::from_iter(py, counts.into_iter().map(|count| count as isize)),
            are_improper: are_improper.into_pyarray(py),
        })
    }

    #[pyo3(signature = (units, *, redraw, advance, threads))]
    fn integrate<'py>(
        &self,
        py: Python<'py>,
        units: Indices,
        redraw: bool,
        advance: Py<PyAny>,
        threads: Option<i64>,
    ) -> PyResult<Integration<'py>> {
        let found = self.run(py, threads, &units, |runner, ladder, raised| {
            let advance = |count: usize| raised.catch(|py| advance.call1(py, (count,)).map(drop));
            ladder.integrate(runner, &units, redraw, &advance)
        })?;
        Ok(Integration {
            log_lik: found.log_lik.into_pyarray(py),
            is_sound: found.is_sound.into_pyarray(py),
            redrawn: found.redrawn.map(|points| points.into_pyarray(py)),
        })
    }

    /// `log_lik` is that of the `integrated` units x draws.
    fn total<'py>(
        &self,
        py: Python<'py>,
        elpd: Input1<'_, f64>,
        integrated: Indices,
        log_lik: Input2<'_, f64>,
        threads: Option<i64>,
    ) -> PyResult<Total<'py>> {
        let (elpd, log_lik) = (elpd.as_slice()?, log_lik.as_array());
        let found = self.run(py, threads, &integrated, |runner, ladder, _| {
            if (elpd.len(), log_lik.dim())
                != (self.n_units, (integrated.len(), ladder.fit.draws.nrows()))
            {
                return Err(Error::Invalid("the scores are not of these units and draws".into()));
            }
            ladder.total(
                runner,
                &ladder::Weighted { elpd, integrated: &integrated, log_lik: log_lik.view() },
            )
        })?;
        Ok(Total {
            mcse: found.mcse,
            corrections: found.corrections.map(|own| own.into_pyarray(py)),
        })
    }

    fn score_unseen<'py>(&self, py: Python<'py>, threads: Option<i64>) -> PyResult<Unseen<'py>> {
        let found = self.run(py, threads, &[], |runner, ladder, _| ladder.score_unseen(runner))?;
        Ok(Unseen::new(py, found))
    }

    fn forecast<'py>(
        &self,
        py: Python<'py>,
        horizon: usize,
        threads: Option<i64>,
    ) -> PyResult<(Unseen<'py>, Cloud<'py>)> {
        let (found, ladder::Cloud { points, log_weights }) =
            self.run(py, threads, &[], |runner, ladder, _| ladder.forecast(runner, horizon))?;
        let (points, log_weights) = (points.into_pyarray(py), log_weights.into_pyarray(py));
        Ok((Unseen::new(py, found), Cloud { points, log_weights }))
    }

    fn disagrees_with(
        &self,
        py: Python<'_>,
        points: Input2<'_, f64>,
        log_weights: Input1<'_, f64>,
        n_unweighted: usize,
        threads: Option<i64>,
    ) -> PyResult<bool> {
        let (points, log_weights) =
            (points.as_array().to_owned(), log_weights.as_array().to_owned());
        let cloud = ladder::Cloud { points, log_weights };
        self.run(py, threads, &[], |runner, ladder, _| {
            ladder.disagrees_with(runner, &cloud, n_unweighted)
        })
    }

    fn match_moments<'py>(
        &self,
        py: Python<'py>,
        unit: usize,
        threads: Option<i64>,
    ) -> PyResult<Option<Repair<'py>>> {
        let found =
            self.run(py, threads, &[unit], |runner, ladder, _| ladder.match_moments(runner, unit))?;
        Ok(found.map(|found| Repair::new(py, found)))
    }

    /// None if the sampler fails, or no bridge reaches its draws.
    fn refit<'py>(
        &self,
        py: Python<'py>,
        unit: usize,
        threads: Option<i64>,
    ) -> PyResult<Option<Repair<'py>>> {
        let found =
            self.run(py, threads, &[unit], |runner, ladder, _| match ladder.refit(runner, unit) {
                Err(Error::Sampler(_)) => Ok(None),
                found => found,
            })?;
        Ok(found.map(|found| Repair::new(py, found)))
    }
}

#[derive(IntoPyObject)]
struct Sampled<'py> {
    draws: Bound<'py, PyArray2<f64>>,
    n_chains: usize,
    has_diverged: bool,
}

/// A refit for each row of `weights`, which has one for each observation.
#[pyfunction]
fn sample_each<'py>(
    py: Python<'py>,
    fit: &Fit,
    dependence: &Dependence,
    weights: Input2<'_, f64>,
    seeds: Vec<u64>,
    n_together: usize,
    threads: Option<i64>,
) -> PyResult<Vec<Sampled<'py>>> {
    let weights = weights.as_array();
    fit.require_one_per_observation(weights.ncols())?;
    if seeds.len() != weights.nrows() {
        return Err(PyValueError::new_err("need one seed per refit"));
    }
    let refits = fit.run(py, threads, |runner, fit, _| {
        ladder::sample_each(runner, fit, &dependence.0, weights, &seeds, n_together)
    })?;
    let converted = |ladder::Sampled { draws, n_chains, has_diverged }| Sampled {
        draws: draws.into_pyarray(py),
        n_chains,
        has_diverged,
    };
    Ok(refits.into_iter().map(converted).collect())
}

/// Whether each set of weights on a fit's own draws can be kept.
#[pyfunction]
fn are_trusted<'py>(
    py: Python<'py>,
    pareto_k: Input1<'_, f64>,
    share: Input1<'_, f64>,
    n_draws: usize,
) -> PyResult<Output<'py, bool>> {
    let each = pareto_k.as_slice()?.iter().zip(share.as_slice()?);
    Ok(PyArray1::from_iter(py, each.map(|(&k, &share)| Trust::WEIGHTS.holds(k, share, n_draws))))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(are_trusted, module)?)?;
    module.add_function(wrap_pyfunction!(sample_each, module)?)?;
    module.add("REFIT_DRAWS", ladder::REFIT_DRAWS)?;
    module.add_class::<Fit>()?;
    module.add_class::<Dependence>()?;
    module.add_class::<Ladder>()
}
