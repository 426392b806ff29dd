"""Predictions for each unit from the posterior without it: expectations, LOO-PIT and errors."""

from typing import Any, Literal

import numpy as np

from .._base.arguments import floats, one_of, require_all, seed_value
from .._base.extras import is_posterior
from .._base.types import Group, Numbers
from ..engine.tails import REff
from ..sources.inputs import DrawsLike, ObservedLike
from ..sources.roles import VarName
from .measures import MEASURES, Predictions, mean_and_se
from .weighted import Expectation, PredictiveError
from .weighted_draws import WeightedDraws, Weighting

KINDS = ("mean", "variance", "sd", "quantile")


def expectation(
    x: DrawsLike | None,
    log_lik: DrawsLike | None = None,
    *,
    kind: Literal["mean", "variance", "sd", "quantile"] = "mean",
    probs: Numbers | None = None,
    group: Group = None,
    log_weights: Numbers | None = None,
    seed: int = 0,
    check_x: bool = True,
    max_refits: int | None = None,
    progress: bool = True,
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
        predictions are used. If `log_lik` is from `integrated_log_lik`, None or that source itself
        means its own predictions for a new group. A `Posterior` alone draws its own predictions,
        with each held-out unit's own parameters drawn anew, and is repaired as in `loo`.
    kind
        The summary.
    probs
        For "quantile", one probability or several.
    seed
        For an integrated source's own predictions.
    check_x
        With an integrated source, whether to refuse an `x` that evidently holds each group's own
        effect. Posterior predictions from a trace are replaced instead, as in `loo_pit`.

    Returns
    -------
    Expectation
        Its `value` has an entry per column of `x`, or for several `probs` is probabilities x
        columns. Its `pareto_k` covers the tails of this function of `x` and those of the weights.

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
    weighting = Weighting(
        group, seed_value(seed), check_x, r_eff, var_name, chunk_size, threads, log_weights
    )
    draws = _prepared(weighting, x, log_lik, None, max_refits, progress, needs_y=False)
    summary = "variance" if kind == "sd" else kind
    found = draws.columns.summarise(summary, probabilities=given.ravel())
    value = found.values if kind == "quantile" and given.ndim else found.values[0]
    value = np.sqrt(value) if kind == "sd" else value
    return Expectation(**vars(draws.diagnosed(found)), kind=kind, value=value)


def loo_pit(
    x: DrawsLike | None,
    y: ObservedLike | None = None,
    log_lik: DrawsLike | None = None,
    *,
    group: Group = None,
    log_weights: Numbers | None = None,
    seed: int = 0,
    check_x: bool = True,
    max_refits: int | None = None,
    progress: bool = True,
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
        Posterior predictive draws, shaped like `log_lik`, or an input that holds them. If
        `log_lik` is from `integrated_log_lik`, None or that source itself means its own
        predictions for a new group. A `Posterior` needs neither `y` nor `log_lik`, as in
        `expectation`.
    y
        The observed values, in the shape of the observations, or an input that holds them.
    seed
        Where draws equal `y`, as for counts, the value is drawn uniformly within that step of the
        distribution. It also seeds an integrated source's own predictions.
    check_x
        With an integrated source, whether to look for each group's own effect in `x`. If it is
        there, the source's own predictions are used, with a caution; or, if `y` is on another
        scale than the source's, the call is refused.

    Returns
    -------
    Expectation
        Its `value` has one probability per column of `x`.

    References
    ----------
    Czado, Gneiting and Held (2009). Predictive model assessment for count data. Biometrics 65.
    """
    weighting = Weighting(
        group, seed_value(seed), check_x, r_eff, var_name, chunk_size, threads, log_weights
    )
    draws = _prepared(weighting, x, log_lik, y, max_refits, progress, needs_y=True)
    found = draws.columns.summarise("pit", y=draws.y, seed=weighting.seed)
    return Expectation(**vars(draws.diagnosed(found)), kind="PIT", value=found.values[0])


def predictive_error(
    x: DrawsLike | None,
    y: ObservedLike | None = None,
    log_lik: DrawsLike | None = None,
    *,
    group: Group = None,
    log_weights: Numbers | None = None,
    seed: int = 0,
    check_x: bool = True,
    max_refits: int | None = None,
    progress: bool = True,
    r_eff: REff = 1.0,
    var_name: VarName = None,
    chunk_size: int | None = None,
    threads: int | None = None,
) -> PredictiveError:
    """How well `y` is predicted when it is left out, from posterior predictive draws `x`.

    It gives the RMSE, MAE, CRPS, scaled CRPS and R2, and for an outcome of 0 and 1 the accuracy and
    Brier score. Arguments are as for `loo_pit`.

    Returns
    -------
    PredictiveError
        Its `prediction` and `crps_i` have an entry per column of `x`. With groups, its standard
        errors treat the groups as the independent units.

    References
    ----------
    Gneiting and Raftery (2007). Strictly proper scoring rules, prediction, and estimation. Journal
    of the American Statistical Association 102.

    Bolin and Wallin (2023). Local scale invariance and robustness of proper scoring rules.
    Statistical Science 38.
    """
    weighting = Weighting(
        group, seed_value(seed), check_x, r_eff, var_name, chunk_size, threads, log_weights
    )
    draws = _prepared(weighting, x, log_lik, y, max_refits, progress, needs_y=True)
    # Under a log link, a new group's effect can give its predictions too heavy a tail to average.
    summary = "diagnosed_crps" if draws.columns.is_new_group else "crps"
    found = draws.columns.summarise(summary, y=draws.y)
    assert draws.y is not None
    predictions = Predictions(draws.y.copy(), *found.values)
    measured: dict[str, Any] = {}
    for name, measure in MEASURES.items():
        if (terms := measure.terms(predictions)) is not None:
            measured[name], measured[f"se_{name}"] = mean_and_se(terms, draws.columns.unit_of)
    return PredictiveError(
        **vars(draws.diagnosed(found)),
        **measured,
        prediction=predictions.mean,
        crps_i=predictions.crps,
        y=predictions.y,
        spread_i=predictions.spread,
        units=draws.columns.units,
    )


def _prepared(
    weighting: Weighting,
    x: DrawsLike | None,
    log_lik: DrawsLike | None,
    y: ObservedLike | None,
    max_refits: int | None,
    progress: bool,
    *,
    needs_y: bool,
) -> WeightedDraws:
    if is_posterior(x) and (log_lik is None or log_lik is x):
        x, log_lik = None, x
    if log_lik is None:
        raise TypeError("log_lik is needed, unless x is a Posterior")
    if is_posterior(log_lik):
        from .ladder.predictions import from_posterior
        from .ladder.repairs import Effort

        effort = Effort(weighting.seed, max_refits, progress, weighting.threads)
        return from_posterior(weighting, effort, x, log_lik, y, needs_y=needs_y)
    if needs_y and y is None:
        raise TypeError("y must be the observed values, got None")
    return weighting.prepare(x, log_lik, y)
