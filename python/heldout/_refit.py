"""Replacing flagged units' estimates by their values from fits without them."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ._base.arguments import floats, require_all
from ._base.extras import is_instance
from ._base.text import count
from ._base.types import Floats
from .elpd import Elpd

_Scores = dict[int, tuple[float, float]]


def refit(result: Elpd, fn: Callable[[Any], Any]) -> Elpd:
    if not callable(fn):
        raise TypeError(f"fn must be a function of a unit's label, got {type(fn).__name__}")
    earlier_fn, finished = result.__dict__.pop("_unfinished_refit", (None, {}))
    scores: _Scores = finished if earlier_fn == fn else {}
    flagged, unit_of = np.flatnonzero(result.flagged), result.units.unit_of
    sizes = np.ones(result.n_units, int) if unit_of is None else np.bincount(unit_of)
    try:
        for unit, label in zip(flagged.tolist(), result.labels[flagged].tolist(), strict=True):
            if unit not in scores:
                scores[unit] = _score(_draws(fn(label), int(sizes[unit]), f"fn({label!r})"))
    except BaseException as error:
        result.__dict__["_unfinished_refit"] = (fn, scores)
        error.__dict__["partial"] = _with_scores(result, scores)
        error.add_note(
            f"heldout kept {count(len(scores), 'finished refit')}: call refit again with the same "
            "fn, or call it on this exception's `partial`."
        )
        raise
    return _with_scores(result, scores)


def _draws(returned: Any, n_members: int, name: str) -> Floats:
    """The unit's log-likelihood, one value per draw."""
    if is_instance(returned, "xarray", "DataArray") and "draw" in returned.dims:
        members = [dim for dim in returned.dims if dim not in ("chain", "draw")]
        returned = returned.sum(members, skipna=False).values.ravel()
    values = floats(name, returned)
    require_all(name, values, values < np.inf, "finite or -inf")
    if values.ndim > 1 and values.shape[-1] in (1, n_members):
        values = values.sum(axis=-1)
    elif values.ndim > 2 or (
        values.ndim == 2 and (values.shape[0] > values.shape[1] or 1 < n_members == values.shape[0])
    ):
        raise ValueError(
            f"{name} returned shape {values.shape} for a unit of "
            f"{count(n_members, 'observation')}; "
            "return one value per draw, or draws x those observations"
        )
    if values.size < 2 or np.isneginf(values).all():
        raise ValueError(f"{name} must return the log-likelihood of at least 2 draws, not all -inf")
    return values.ravel()


def _score(draws: Floats) -> tuple[float, float]:
    """The log of the mean likelihood, and its Monte Carlo SE."""
    likelihood = np.exp(draws - draws.max())
    relative_variance = likelihood.var(ddof=1) / likelihood.mean() ** 2 / len(draws)
    return draws.max() + math.log(likelihood.mean()), math.sqrt(math.log1p(relative_variance))


def _with_scores(result: Elpd, scores: _Scores) -> Elpd:
    units = list(scores)
    elpd, mcse = np.array(list(scores.values())).reshape(-1, 2).T

    def updated(values: Any, new: Any) -> Any:
        if values is not None:
            values = values.copy()
            values[units] = new
        return values

    return replace(
        result,
        elpd_i=updated(result.elpd_i, elpd),
        p_i=None
        if result.p_i is None
        else updated(result.p_i, (result.p_i + result.elpd_i)[units] - elpd),
        mcse_i=updated(result.mcse_i, mcse),
        joint_mcse=None if scores else result.joint_mcse,
        pareto_k=updated(result.pareto_k, np.nan),
        n_eff=updated(result.n_eff, np.nan),
        status_codes=updated(result.status_codes, 0),
        refitted=updated(result.method_i == "refit", True),
    )
