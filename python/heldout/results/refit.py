"""Replacing units' estimates by their values from fits without them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._base.arguments import floats, require_all
from .._base.core_results import RefitScore
from .._base.extras import is_data_array
from .._base.text import count, listing
from .._base.types import Array, Floats, Foreign, Indices, Labels, Numbers
from .estimates import Estimates
from .labelled import draw_dimensions
from .labels import as_list
from .reliability import unless_none
from .units import positions_of

MAX_LIKELY_CHAINS = 64
"""Hardly anyone runs more chains than this, or keeps fewer draws."""
_UNFINISHED = "_unfinished_refit"


class _Refit(NamedTuple):
    score: RefitScore
    n_draws: int


def refit[Result: Estimates](
    result: Result, fn: Callable[[Any], Numbers], units: Labels | None
) -> Result:
    if not callable(fn):
        raise TypeError(f"fn must be a function of a unit's label, got {type(fn).__name__}")
    chosen, sizes = _chosen(result, units), result.units.sizes
    # The result is frozen, so work in progress is kept beside its caches.
    earlier_fn, earlier = vars(result).pop(_UNFINISHED, (None, {}))
    finished: dict[int, _Refit] = {}
    if earlier_fn == fn:
        finished = {unit: earlier[unit] for unit in chosen.tolist() if unit in earlier}
    try:
        for unit, label in zip(chosen.tolist(), as_list(result.labels[chosen]), strict=True):
            if unit not in finished:
                draws = _chains_by_draws(fn(label), int(sizes[unit]), f"fn({label!r})")
                finished[unit] = _Refit(_core.score_refit(draws), draws.size)
    except BaseException as error:
        vars(result)[_UNFINISHED] = (fn, finished)
        vars(error)["partial"] = _with_refits(result, finished)
        error.add_note(
            f"heldout kept {count(len(finished), 'finished refit')}: call refit again with the "
            "same fn, or call it on this exception's `partial`."
        )
        raise
    return _with_refits(result, finished)


def _chosen(result: Estimates, units: Labels | None) -> Indices:
    if units is None:
        return np.flatnonzero(result.flagged)
    chosen = positions_of("units", units, result.units)
    if len(outside := chosen[~result.sampled[chosen]]):
        raise ValueError(
            f"units has {listing(result.labels[outside], 4)}, outside the subsample, which would "
            "then no longer be random"
        )
    return chosen


def _chains_by_draws(returned: Foreign, n_members: int, name: str) -> Floats:
    """The unit's log-likelihood, summed over its observations."""
    if isinstance(returned, Mapping) and len(returned) == 1:
        [returned] = returned.values()  # As NumPyro gives it, or a Dataset.
    n_draw_axes = None
    if is_data_array(returned) and (dims := draw_dimensions(returned, name)):
        returned, n_draw_axes = returned.transpose(*dims, ...), len(dims)
    values = floats(name, returned)
    require_all(name, values, values < np.inf, "finite or -inf")
    if n_draw_axes is None:
        n_draw_axes = _n_draw_axes(values.shape, n_members, name)
    if math.prod(values.shape[n_draw_axes:]) not in (1, n_members):
        raise _wrong_shape(values.shape, n_members, name)
    summed = values.sum(axis=tuple(range(n_draw_axes, values.ndim)))
    if summed.size < 2 or np.isneginf(summed).all():
        raise ValueError(f"{name} must return the log-likelihood of at least 2 draws, not all -inf")
    return np.atleast_2d(summed)


def _n_draw_axes(shape: tuple[int, ...], n_members: int, name: str) -> int:
    """How many leading axes of a plain array run over chains and draws."""
    if len(shape) != 2:
        is_grid_of_members = min(shape[1:], default=1) > 1 and math.prod(shape[1:]) == n_members
        return 1 if is_grid_of_members else min(len(shape), 2)
    rows, columns = shape
    could_be_chains = rows <= MAX_LIKELY_CHAINS and rows < columns
    if columns in (1, n_members) and not could_be_chains:
        return 1
    if could_be_chains and (n_members == 1 or n_members not in shape):
        return 2
    raise _wrong_shape(shape, n_members, name)


def _wrong_shape(shape: tuple[int, ...], n_members: int, name: str) -> ValueError:
    return ValueError(
        f"{name} returned shape {shape} for a unit of {count(n_members, 'observation')}, which "
        "does not show which axes are draws. Return one value per draw, or chains x draws x those "
        "observations (or x 1 for their sum)"
    )


def _with_refits[Result: Estimates](result: Result, refits: dict[int, _Refit]) -> Result:
    if not refits:
        return replace(result)
    units, scores = list(refits), [refit.score for refit in refits.values()]

    def updated(old: Array | None, new: Any, absent: Any = np.nan) -> Array:
        values = np.full(result.n_units, absent) if old is None else old.copy()
        values[units] = new
        return values

    elpd_i = updated(result.elpd_i, [score["elpd"] for score in scores])
    is_refitted = updated(None, True, absent=False)
    return replace(
        result,
        elpd_i=elpd_i,
        # p is the in-sample density, which has not changed, minus the elpd.
        p_i=None if result.p_i is None else result.p_i + (result.elpd_i - elpd_i),
        mcse_i=updated(result.mcse_i, [score["mcse"] for score in scores]),
        pareto_k=updated(result.pareto_k, [score["pareto_k"] for score in scores]),
        n_eff=updated(result.n_eff, [score["n_eff"] for score in scores]),
        status_codes=updated(result.status_codes, [score["status"] for score in scores], 0),
        unmixed=unless_none(updated(result.unmixed, [s["unmixed"] for s in scores], False)),
        unsettled=unless_none(updated(result.unsettled, False, False)),
        unit_methods=np.where(is_refitted, "refit", result.method_i),
        refit_draws=updated(result.refit_draws, [own.n_draws for own in refits.values()], 0),
        joint_mcse=None,
    )
