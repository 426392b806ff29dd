"""Performance measures, each with its Monte Carlo standard error."""

import math
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from .. import _core
from .._base.types import Array
from .cells import ESTIMATORS, Replicates
from .grid import MODELS, Cell

Row: TypeAlias = dict[str, Any]
Summary: TypeAlias = dict[tuple[Cell, str, str, str], Row]
"""By cell, unit, model and method."""
REGISTERED_METHOD = "psis"


def _mean(values: Array) -> tuple[float, float]:
    total, se = _core.sum_and_se(values.astype(float))
    return (total / len(values), se / len(values)) if len(values) else (math.nan, math.nan)


def _ratio(sums: Array, counts: Array) -> tuple[float, float]:
    """A mean over units, whose standard error treats networks as the independent draws."""
    if not counts.sum():
        return math.nan, math.nan
    ratio = float(sums.sum() / counts.sum())
    return ratio, _mean(sums - ratio * counts)[1] / float(counts.mean())


def summarise(cell: Cell, replicates: Replicates) -> Summary:
    summary = {}
    pointwise_exact = replicates.field("elpd_exact", "pointwise", "psis")
    for unit, method in ESTIMATORS:
        own = {name: replicates.field(name, unit, method) for name in _core.STUDY_FIELDS}
        exact, estimate = own["elpd_exact"], own["elpd"]
        picks_m1 = exact[1] > exact[0]
        for at, model in enumerate(MODELS):
            error, high, terms = estimate[at] - exact[at], own["n_high_k"][at], own["terms"][at]
            measures = {
                "elpd_exact": _mean(exact[at]),
                "bias": _mean(error),
                "mean_abs_error": _mean(np.abs(error)),
                "share_units_high_k": _mean(high / terms),
                "share_networks_high_k": _mean(high > 0),
                "sign_agreement": _mean((estimate[1] > estimate[0]) == picks_m1),
                "exact_picks_m1": _mean(picks_m1),
                "same_choice_as_pointwise": _mean(
                    picks_m1 == (pointwise_exact[1] > pointwise_exact[0])
                ),
                "error_per_flagged_unit": _ratio(own["error_flagged"][at], high),
                "error_per_other_unit": _ratio(own["error_unflagged"][at], terms - high),
            }
            root_n = math.sqrt(len(error))
            summary[cell, unit, model, method] = {
                **cell._asdict(),
                "unit": unit,
                "model": model,
                "method": method,
                "registered": method == REGISTERED_METHOD,
                "networks": len(error),
                "failed": len(replicates.failures),
                "terms": int(terms[0]) if len(terms) else 0,
                **{name: pair[0] for name, pair in measures.items()},
                "elpd_exact_sd": measures["elpd_exact"][1] * root_n,
                "abs_error_sd": measures["mean_abs_error"][1] * root_n,
                **{f"{name}_mcse": pair[1] for name, pair in measures.items()},
            }
    return summary


NETWORK_COLUMNS = (*Cell._fields, "replicate", "model", "unit", "method", *_core.STUDY_FIELDS)


def network_rows(cell: Cell, replicates: Replicates) -> Iterator[tuple[Any, ...]]:
    for index, models in zip(replicates.indices.tolist(), replicates.totals.tolist(), strict=True):
        for model, estimators in zip(MODELS, models, strict=True):
            for estimator, (terms, exact, elpd, high, *errors) in zip(
                ESTIMATORS, estimators, strict=True
            ):
                yield (*cell, index, model, *estimator, int(terms), exact, elpd, int(high), *errors)
