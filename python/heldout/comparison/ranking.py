"""`compare`: models ranked by elpd, with the standard errors of their paired differences."""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any, Literal, TypedDict, Unpack, overload

import numpy as np

from .._base.arguments import one_of
from .._base.types import Foreign, Group
from ..engine.tails import REff
from ..estimators.expectations import predictive_error
from ..estimators.loo import loo
from ..estimators.measures import MEASURES
from ..estimators.weighted import PredictiveError
from ..results.elpd import Elpd
from ..results.reliability import warn_unreliable
from ..sources.roles import VarName
from . import cautions
from .alignment import aligned_scores
from .inputs import Model, as_results, holds_draws, name_array
from .measures import MeasureComparison, compare_measure
from .subsamples import Paired
from .table import Comparison
from .weights import Weights, weigh, weights_method


class _Options(TypedDict, total=False):
    weights: str | None
    n_bootstrap: int
    seed: int
    group: Group
    r_eff: REff | None
    var_name: VarName
    check_data: bool
    threads: int | None


@overload
def compare(
    results: Mapping[Any, Model], *, measure: Literal["elpd"] = ..., **options: Unpack[_Options]
) -> Comparison: ...
@overload
def compare(
    results: Mapping[Any, Model],
    *,
    measure: Literal["rmse", "mae", "crps", "scrps", "r2", "accuracy", "brier"],
    **options: Unpack[_Options],
) -> MeasureComparison: ...
def compare(
    results: Mapping[Any, Model],
    *,
    measure: str = "elpd",
    weights: str | None = "stacking",
    n_bootstrap: int = 1000,
    seed: int = 0,
    group: Group = None,
    r_eff: REff | None = None,
    var_name: VarName = None,
    check_data: bool = True,
    threads: int | None = None,
) -> Comparison | MeasureComparison:
    """Rank models by elpd, or another measure, with the standard errors of their paired
    differences.

    Units are paired by label. Results whose units, grouping or observed values differ are refused.

    Parameters
    ----------
    results
        For each model's name: an `Elpd`; a trace or anything else that `loo` takes; a result of
        ArviZ; a network fit (compared by study); or a vector with an elpd per observation.
    measure
        "elpd", or any of `predictive_error`'s: "rmse", "mae", "crps", "scrps", "r2", "accuracy" or
        "brier". Each model is then its result, a `Posterior`, or a trace with predictions.
    weights
        For elpd: "stacking", "pseudo-bma", "pseudo-bma+" or None.
    n_bootstrap, seed
        For the Bayesian bootstrap of "pseudo-bma+". The seed also serves the repair of a
        `Posterior`.
    group, r_eff, var_name
        As for `loo`, for the models that are given as a log-likelihood.
    check_data
        Whether to refuse results that are known to score different observed values.

    Returns
    -------
    Comparison
        For any other measure than elpd, a `MeasureComparison`.

    References
    ----------
    Sivula, Magnusson, Matamoros and Vehtari (2025). Uncertainty in Bayesian leave-one-out
    cross-validation based model comparison. Bayesian Analysis.

    Examples
    --------
    >>> import heldout
    >>> table = heldout.compare({"a": [-1.0, -2.0, -1.5], "b": [-1.2, -1.1, -1.0]})
    >>> table.names.tolist(), table.elpd_diff.round(1).tolist()
    (['b', 'a'], [0.0, -1.2])
    """
    if not isinstance(results, Mapping) or len(results) < 2:
        error = ValueError if isinstance(results, Mapping) else TypeError
        raise error('compare needs at least two named results, as in {"a": loo_a, "b": loo_b}')
    method = weights_method(weights)
    unscored = [name for name, value in results.items() if holds_draws(value)]
    is_default_r_eff = r_eff is None or np.array_equal(r_eff, 1)  # type: ignore[arg-type]
    if not unscored and not (group is var_name is None and is_default_r_eff):
        raise ValueError(
            "group, r_eff and var_name apply to a log-likelihood, but every model is already "
            "scored, and a result cannot be regrouped"
        )
    options: dict[str, Any] = {
        "group": group,
        "seed": seed,
        "var_name": var_name,
        "threads": threads,
    }
    if one_of("measure", measure, ("elpd", *MEASURES)) != "elpd":

        def predict(model: Foreign) -> PredictiveError:
            return predictive_error(
                model, model, model, r_eff=1.0 if r_eff is None else r_eff, **options
            )

        ranking = compare_measure(results, measure, predict)
        prefixes = tuple(f"Caution for {name}:" for name in unscored)
        warn_unreliable(*(text for text in ranking.cautions if text.startswith(prefixes)))
        return ranking
    models = as_results(results, partial(loo, r_eff=r_eff, **options), threads)
    table = _by_elpd(models, check_data, partial(weigh, method, n_bootstrap, seed, threads))
    warn_unreliable(
        *(text for name in unscored for text in cautions.model_concerns(name, models[name]))
    )
    return table


def _by_elpd(
    models: dict[Hashable, Elpd],
    check_data: bool,
    weigh: Callable[[Paired, list[Hashable]], Weights],
) -> Comparison:
    aligned = aligned_scores(models, check_data)
    paired = Paired(aligned.scores, max(model.units.overlap for model in models.values()))
    ranked = sorted(models, key=lambda name: -paired.total(name))
    totals, se_diff, subsampling_se = np.array(
        [paired.difference(name, ranked[0]) for name in ranked]
    ).T
    names, each, elpd_diff = (
        name_array(ranked),
        [models[name] for name in ranked],
        np.minimum(totals, 0),
    )
    # What a subsample leaves unknown also counts against being sure of the order.
    uncertainty, weighed = np.hypot(se_diff, subsampling_se), weigh(paired, ranked)
    labels = aligned.labels if paired.shared is None else aligned.labels[paired.shared]
    return Comparison(
        names=names,
        elpd=np.array([model.elpd for model in each]),
        se=np.array([model.se for model in each]),
        elpd_diff=elpd_diff,
        se_diff=se_diff,
        p_worse=cautions.probability_worse(elpd_diff, uncertainty),
        weight=weighed.values,
        weights_method=weighed.method,
        stacking_gap=weighed.stacking_gap,
        methods=np.array([model.method for model in each]),
        n_flagged=np.array([model.flagged.sum() for model in each]),
        n_refitted=np.array([model.refitted.sum() for model in each]),
        unit=each[0].unit,
        labels=labels,
        elpd_i=np.array([paired.values(name) for name in ranked]).T,
        subsampling_se_diff=None if paired.shared is None else subsampling_se,
        cautions=(
            *cautions.few_units(len(labels)),
            *cautions.small_differences(names, elpd_diff),
            *cautions.lead_by_chance(names, elpd_diff, uncertainty),
            *(text for name in ranked for text in cautions.model_concerns(name, models[name])),
            *aligned.notes,
        ),
    )
