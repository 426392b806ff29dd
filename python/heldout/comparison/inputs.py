"""Whatever stands for a model in `compare`, as an `Elpd`."""

import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import Protocol

import numpy as np

from .._base import extras
from .._base.types import Array, Foreign
from ..estimators.criteria import Criteria
from ..estimators.weighted import PredictiveError
from ..results.axis_pairing import Rules
from ..results.elpd import Elpd
from ..results.labelled import draw_dimensions
from ..results.labels import Mismatch
from ..results.pairing import pair
from ..results.reliability import ReliabilityWarning
from ..results.to_arviz import SCALES
from ..sources.inputs import DrawsLike, holds_variables
from ..sources.source import Source


class CrossValidated(Protocol):
    """A fit that scores itself, such as a `NetworkFit`."""

    def leave_out(self, *, threads: int | None = None) -> Elpd: ...


type Model = Elpd | PredictiveError | Criteria | CrossValidated | DrawsLike


def holds_draws(value: Foreign) -> bool:
    """Whether it is a log-likelihood, and not a result or its values per unit."""
    if extras.is_data_array(value):
        return bool(draw_dimensions(value, "a model"))
    return (
        isinstance(value, Source) or holds_variables(value) or len(getattr(value, "shape", ())) > 1
    )


@contextmanager
def naming_the_model(name: Hashable, wanted: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"model {name!r} must be {wanted}: {error}") from None


def quietly() -> AbstractContextManager[object]:
    """For scoring a model whose concerns the table will state."""
    return warnings.catch_warnings(action="ignore", category=ReliabilityWarning)


def name_array(names: Sequence[Hashable]) -> Array:
    array = np.fromiter(names, object, len(names))
    return array.astype(str) if all(isinstance(name, str) for name in names) else array


def as_results(
    models: Mapping[Hashable, Foreign], loo: Callable[[DrawsLike], Elpd], threads: int | None
) -> dict[Hashable, Elpd]:
    results, unit_unknown = {}, []
    for name, value in models.items():
        with naming_the_model(name, "a result, a log-likelihood or its elpd per unit"):
            if (result := _own_result(value, loo, threads)) is None:
                result = _from_elsewhere(value)
                unit_unknown.append(name)
        results[name] = result
    known = [result for name, result in results.items() if name not in unit_unknown]
    for name in unit_unknown if known else ():
        results[name] = _as_units_of(results[name], known[0])
    return results


def _own_result(
    value: Foreign, loo: Callable[[DrawsLike], Elpd], threads: int | None
) -> Elpd | None:
    if isinstance(value, Elpd):
        return value
    if isinstance(value, PredictiveError):
        raise TypeError('predictions have no elpd, so choose a measure, as in measure="rmse"')
    if isinstance(value, Criteria):
        if (result := value.loo_result or value.waic_result) is None:
            raise ValueError("DIC has no value per unit")
        return result
    # A fit's own attributes may be computed on demand, so they are looked for on its class.
    is_cross_validated = hasattr(type(value), "leave_out")
    if not (is_cross_validated or holds_draws(value)):
        return None
    with quietly():
        return value.leave_out(threads=threads) if is_cross_validated else loo(value)


def _from_elsewhere(value: Foreign) -> Elpd:
    if extras.is_arviz_0_result(value):
        kind = "waic" if "elpd_waic" in value.index else "loo"
        return _from_arviz(value, kind, value.get(f"{kind}_i"), value.get("pareto_k"))
    if extras.is_arviz_1_result(value):
        return _from_arviz(value, value.kind, value.elpd_i, value.pareto_k)
    return Elpd.from_pointwise(value)


def _from_arviz(value: Foreign, kind: str | None, elpd_i: Foreign, pareto_k: Foreign) -> Elpd:
    if elpd_i is None:
        raise ValueError("ArviZ's result has no values per unit; compute it with pointwise=True")
    if getattr(value, "subsample_size", None):
        raise ValueError("ArviZ's result is for a subsample of the observations")
    methods = {"loo": "psis", "loo_kfold": "kfold", "lfo_cv": "lfo", None: "external"}
    result = Elpd.from_pointwise(elpd_i / SCALES[value.scale], method=methods.get(kind, str(kind)))
    if kind == "lfo_cv":
        given = f"the past, {value.forecast_horizon} steps at a time"
        return replace(result, units=replace(result.units, given=given))
    cautions = ("ArviZ warned that it is unreliable.",) if value.warning else ()
    if pareto_k is None or not value.n_samples:
        return replace(result, cautions=cautions)
    k = np.asarray(pareto_k.transpose(*elpd_i.dims), float).ravel()
    # ArviZ's NaN is a tail that it could not fit, and not a constant.
    return replace(result, pareto_k=np.where(np.isnan(k), np.inf, k), n_draws=int(value.n_samples))


def _as_units_of(result: Elpd, known: Elpd) -> Elpd:
    """Values that carry the labels of another result's groups are values for those groups."""
    if known.unit == result.unit or result.n_units != known.n_units:
        return result
    try:
        is_same = pair(known.units.layout, result.units.layout, Rules()).by_label
    except Mismatch:
        is_same = False
    return replace(result, units=replace(result.units, kind=known.unit)) if is_same else result
