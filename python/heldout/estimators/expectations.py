"""Predictions for each unit from the posterior without it: expectations, LOO-PIT and errors."""

import math
from typing import Literal, NamedTuple

import numpy as np

from .. import _core
from .._base.arguments import floats, one_of, require_all, seed_value
from .._base.types import Floats, Group, Indices, Numbers
from ..engine.tails import REff
from ..engine.weighting import Summaries, WeightedColumns
from ..results.reliability import unless_none, warn_unreliable
from ..sources.function import LogLik
from ..sources.inputs import DrawsLike, ObservedLike, as_source, holds_variables, is_same_input
from ..sources.roles import LOG_LIK, PREDICTIONS, Request, VarName
from ..sources.source import Source
from .weighted import Expectation, PredictiveError, Weighted

KINDS = ("mean", "variance", "sd", "quantile")


def expectation(
    x: DrawsLike,
    log_lik: DrawsLike,
    *,
    kind: Literal["mean", "variance", "sd", "quantile"] = "mean",
    probs: Numbers | None = None,
    group: Group = None,
    r_eff: REff = 1.0,
    var_name: VarName = None,
    chunk_size: int | None = None,
    threads: int | None = None,
) -> Expectation:
    """The mean, variance, sd or quantiles of `x` under each unit's leave-out posterior.

    Arguments that are not listed are as for `loo`.

    Parameters
    ----------
    x
        Draws of a quantity, shaped like `log_lik`. With `group`, it has a column per observation
        or one per group, in sorted order. Of a trace, fit, frame, dict or file, the posterior
        predictions are used.
    kind
        The summary.
    probs
        For "quantile", one probability or several.

    Returns
    -------
    Expectation
        Its `pareto_k` covers the tails of this function of `x` as well as those of the weights.

    References
    ----------
    Vehtari, Simpson, Gelman, Yao and Gabry (2024). Pareto smoothed importance sampling. Journal of
    Machine Learning Research 25.
    """
    one_of("kind", kind, KINDS)
    if (kind == "quantile") != (probs is not None):
        raise ValueError('give probs with kind="quantile", and only then')
    given = floats("probs", [] if probs is None else probs)
    require_all("probs", given, (given >= 0) & (given <= 1), "between 0 and 1")
    if kind == "quantile" and not given.size:
        raise ValueError("probs is empty")
    # The expectation of the log-likelihood itself is fair, if that is what was passed.
    sources = _sources(x, log_lik, var_name, must_differ=holds_variables(x))
    job = WeightedColumns(*sources, group, r_eff, chunk_size, threads)
    found = job.summarise("variance" if kind == "sd" else kind, probabilities=given.ravel())
    value = found.values if kind == "quantile" and given.ndim else found.values[0]
    value = np.sqrt(value) if kind == "sd" else value
    return Expectation(**vars(_diagnosed(job, found)), kind=kind, value=value)


def loo_pit(
    x: DrawsLike,
    y: ObservedLike,
    log_lik: DrawsLike,
    *,
    group: Group = None,
    seed: int = 0,
    r_eff: REff = 1.0,
    var_name: VarName = None,
    chunk_size: int | None = None,
    threads: int | None = None,
) -> Expectation:
    """Where each observed value falls in its leave-out predictive distribution.

    This probability integral transform (PIT) is uniform for a calibrated model. Arguments that are
    not listed are as for `loo`.

    Parameters
    ----------
    x
        Posterior predictive draws, shaped like `log_lik`, or an input that holds them.
    y
        The observed values, in the shape of the observations, or an input that holds them.
    seed
        Where draws equal `y`, as for counts, the value is drawn uniformly within that step of the
        distribution.

    Returns
    -------
    Expectation
        Its `value` has one probability per column of `x`.

    References
    ----------
    Czado, Gneiting and Held (2009). Predictive model assessment for count data. Biometrics 65.
    """
    job = WeightedColumns(*_sources(x, log_lik, var_name), group, r_eff, chunk_size, threads)
    found = job.summarise("pit", y=job.observed(y), seed=seed_value(seed))
    return Expectation(**vars(_diagnosed(job, found)), kind="PIT", value=found.values[0])


def predictive_error(
    x: DrawsLike,
    y: ObservedLike,
    log_lik: DrawsLike,
    *,
    group: Group = None,
    r_eff: REff = 1.0,
    var_name: VarName = None,
    chunk_size: int | None = None,
    threads: int | None = None,
) -> PredictiveError:
    """RMSE, MAE and CRPS of the leave-out predictions of `y`, from posterior predictive draws `x`.

    Arguments are as for `loo_pit`.

    Returns
    -------
    PredictiveError
        With `group`, its standard errors treat the groups as the independent units.

    References
    ----------
    Gneiting and Raftery (2007). Strictly proper scoring rules, prediction, and estimation. Journal
    of the American Statistical Association 102.
    """
    job = WeightedColumns(*_sources(x, log_lik, var_name), group, r_eff, chunk_size, threads)
    observed = job.observed(y)
    found = job.summarise("crps", y=observed)
    prediction, crps_i = found.values
    squared = _mean_error((prediction - observed) ** 2, job.unit_of)
    absolute = _mean_error(np.abs(prediction - observed), job.unit_of)
    crps, rmse = _mean_error(crps_i, job.unit_of), math.sqrt(squared.mean)
    return PredictiveError(
        **vars(_diagnosed(job, found)),
        rmse=rmse,
        se_rmse=squared.se / (2 * rmse) if rmse else squared.se,  # The delta method.
        mae=absolute.mean,
        se_mae=absolute.se,
        crps=crps.mean,
        se_crps=crps.se,
        prediction=prediction,
        crps_i=crps_i,
    )


class _MeanError(NamedTuple):
    mean: float
    se: float


def _mean_error(errors: Floats, unit_of: Indices | None) -> _MeanError:
    mean = float(errors.mean())
    by_unit = errors if unit_of is None else np.bincount(unit_of, errors - mean).astype(float)
    _, se_of_sum = _core.sum_and_se(by_unit)
    return _MeanError(mean, se_of_sum / len(errors))


def _sources(
    x: DrawsLike, log_lik: DrawsLike, var_name: VarName, must_differ: bool = True
) -> tuple[Source, Source]:
    """Those of x and of the log-likelihood."""
    source = as_source(log_lik, Request(LOG_LIK, var_name))
    variables = source.description.variables
    taken = variables if is_same_input(x, log_lik) else ()
    draws = as_source(x, Request(PREDICTIONS, like=variables, taken=taken))
    if must_differ and _start_alike(draws, source):
        raise ValueError("x must be the predictions, but it holds the values of log_lik")
    return draws, source


def _start_alike(x: Source, source: Source) -> bool:
    """Whether their first columns are equal, and not merely constant."""
    is_computed = any(isinstance(own, LogLik) for own in (x, source))
    if x.shape != source.shape or is_computed or np.any(source.description.method != "psis"):
        return False
    first, second = (own.reader.block(slice(0, 1), 1).ravel() for own in (x, source))
    return np.array_equal(first, second) and first.min() < first.max()


def _diagnosed(job: WeightedColumns, found: Summaries) -> Weighted:
    """The diagnostics that every such result has, after one warning if they are bad."""
    shared = Weighted(
        job.layout.labels_or_positions,
        found.pareto_k,
        _core.k_threshold(job.n_draws),
        job.units.noun,
        unmixed=unless_none(found.unmixed),
        cautions=job.cautions,
    )
    warn_unreliable(*shared.concerns())
    return shared
