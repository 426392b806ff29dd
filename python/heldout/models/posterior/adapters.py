"""`from_pymc` and `from_numpyro`. Each loads its library only when it is called."""

from collections.abc import Callable
from typing import cast

import numpy as np

from ..._base.extras import import_extra
from ..._base.types import Floats, Foreign
from ...sources.source import weighted
from .fitted import Fitted, Record
from .posterior import Posterior

_SAME_DENSITY = 0.02
"""In nats. Other data or another prior would change the log density by far more."""
_ROUNDING = 2e-5
"""Relative to the sum of the terms' sizes, for a sampler that added them in single precision."""
_SAME_DATA = "Pass the model with the data that it was fitted to"


def from_pymc(model: Foreign, trace: Foreign) -> Posterior:
    """A PyMC or Bambi model with its draws, for `loo` and every other estimator.

    Every observed variable is scored, unless an estimator's `var_name` chooses among them and the
    potentials. `group` can name a dimension, a data container or a column of Bambi's data.

    Parameters
    ----------
    model
        A `pymc.Model` or a `bambi.Model`, with the data that it was fitted to.
    trace
        What `pymc.sample` or Bambi's `fit` returned. It needs no log-likelihood. Or what
        `pymc.fit` returned, whose draws are then weighted to correct the approximation.

    Returns
    -------
    Posterior
    """
    version = import_extra("pymc", "pymc").__version__
    if int(version.partition(".")[0]) < 6:
        raise ImportError(
            f"from_pymc needs PyMC 6, but this is PyMC {version}. Upgrade, or call "
            "pm.compute_log_likelihood and pass the trace in place of the model"
        )
    from .pymc import read_fit

    return _checked(read_fit(model, trace))


def from_numpyro(
    model: Callable[..., object], mcmc: Foreign, /, *args: object, **kwargs: object
) -> Posterior:
    """A NumPyro model with its draws, for `loo` and every other estimator.

    Every observed site is scored, unless an estimator's `var_name` chooses among them and the
    factors. `group` can name a plate, an argument of the model, or a key or column of one.

    Parameters
    ----------
    model
        The model's function.
    mcmc
        An `MCMC` that has run, or a dict of draws, by chain or not.
    *args, **kwargs
        The arguments that the model was fitted with.

    Returns
    -------
    Posterior
    """
    import_extra("numpyro", "numpyro")
    from .numpyro import read_fit

    return _checked(read_fit(model, mcmc, args, kwargs))


def _checked(fitted: Fitted) -> Posterior:
    posterior = Posterior._of_model(fitted.model, fitted.points, fitted.draws)
    if fitted.log_proposal is not None:
        log_weights = _log_densities(posterior) - fitted.log_proposal
        return cast(Posterior, weighted(posterior, log_weights))
    if fitted.record is None:
        posterior._check_draws(_SAME_DATA)
    else:
        _require_same_density(posterior, fitted.record)
    return posterior


def _log_densities(posterior: Posterior) -> Floats:
    density, found = posterior.density, np.empty(posterior.n_draws)

    def fill(rows: slice) -> None:
        points = posterior.points[rows]
        found[rows] = np.hstack([density.log_prior(points), density.log_lik(points)]).sum(1, float)

    density.in_batches(fill, posterior.n_draws, None)
    return found


def _require_same_density(posterior: Posterior, record: Record) -> None:
    density = posterior.density
    points, recorded = record.points[: density.batch], record.log_density[: density.batch]
    terms = np.hstack([density.log_prior(points), density.log_lik(points)], dtype=float)
    rebuilt = terms.sum(1)
    # Some samplers record the potential energy, which is minus the log density.
    gap = min(np.abs(rebuilt - sign * recorded).max() for sign in (1, -1))
    if not gap <= _SAME_DENSITY + _ROUNDING * np.abs(terms).sum(1).min():
        raise ValueError(
            "these draws are not from this model and data: its log density differs from the "
            f"sampler's own record by up to {gap:.3g}. {_SAME_DATA}"
        )
