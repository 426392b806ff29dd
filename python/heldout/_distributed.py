"""Scoring a Dask array where its chunks live. Only per-unit results and group sums travel."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

import dask
import numpy as np

from . import _core
from ._base.types import Array, Floats, Indices
from ._engine import Tails
from .sources.base import for_core
from .units import last_members

Result = TypeVar("Result")


def _chunks(array: Any) -> Iterator[tuple[slice, Any]]:
    bounds = itertools.pairwise([0, *itertools.accumulate(array.chunks[2])])
    for (start, stop), chunk in zip(bounds, array.to_delayed().ravel(), strict=True):
        if stop > start:
            yield slice(start, stop), chunk


def _call(
    function: Callable[..., Result], chunk: Array, columns: slice, threads: int | None
) -> Result:
    # Dask runs one task per core, so a task takes one thread unless the user says otherwise.
    return function(
        for_core(chunk, "log_lik", columns.start), columns, 1 if threads is None else threads
    )


def map_in_place(
    array: Any, function: Callable[[Array, slice, int | None], Result], threads: int | None
) -> list[Result]:
    """`function(block, columns, threads)` of every chunk, in order."""
    return list(
        dask.compute(
            *(
                dask.delayed(_call)(function, chunk, columns, threads)
                for columns, chunk in _chunks(array)
            )
        )
    )


def _score(
    tails: Tails | None, waic: bool, mean: bool, block: Array, columns: slice, threads: int
) -> dict[str, Array]:
    n_draws, n_units = block.shape[0] * block.shape[1], block.shape[2]
    rule = None if tails is None else tails.rule(n_draws, n_units)
    scorer = _core.Scorer(n_draws, n_units, None, rule, waic, mean, columns.start)
    scorer.push(block, threads)
    return scorer.finish()


def _add(
    group_of: Indices,
    ends_here: Array,
    carried: Floats | None,
    block: Array,
    columns: slice,
    threads: int,
) -> tuple[Floats, Floats]:
    """Adds a chunk to the sums of the open groups.

    Returns those now finished, and those still open.
    """
    n_draws = block.shape[0] * block.shape[1]
    adder, sums = _core.GroupSums(n_draws, group_of), np.empty((len(ends_here), n_draws))
    if carried is not None:
        adder.push(carried.T[None], 0, sums, threads)
    adder.push(block, columns.start, sums, threads)
    return sums[ends_here].T[None], sums[~ends_here]


def _add_chunk(
    group_of: Indices,
    ends_here: Array,
    carried: Floats | None,
    chunk: Array,
    columns: slice,
    threads: int | None,
) -> tuple[Floats, Floats]:
    return _call(partial(_add, group_of, ends_here, carried), chunk, columns, threads)


def _finished_groups(
    array: Any, group_of: Indices, threads: int | None
) -> Iterator[tuple[Indices, slice, Any]]:
    """Open sums pass from chunk to chunk, so they are added in the same order as in memory."""
    last = last_members(group_of)
    still_open, carried = group_of[:0], None
    for columns, chunk in _chunks(array):
        groups, local = np.unique(
            np.concatenate([still_open, group_of[columns]]), return_inverse=True
        )
        ends_here = last[groups] < columns.stop
        finished, rest = dask.delayed(_add_chunk, nout=2)(
            local, ends_here, carried, chunk, columns, threads
        )
        still_open = groups[~ends_here]
        carried = rest if len(still_open) else None
        if ends_here.any():
            yield groups[ends_here], columns, finished


def score_in_place(
    array: Any,
    group_of: Indices | None,
    tails: Tails | None,
    waic: bool,
    mean: bool,
    threads: int | None,
) -> dict[str, Array]:
    parts: list[tuple[Any, slice, Any]]
    if group_of is None:
        parts = [(columns, columns, chunk) for columns, chunk in _chunks(array)]
    else:
        parts = list(_finished_groups(array, group_of, threads))
    tasks = [
        dask.delayed(_call)(
            partial(_score, tails and tails.of_units(units), waic, mean), chunk, columns, threads
        )
        for units, columns, chunk in parts
    ]
    results = dask.compute(*tasks)
    order = (
        slice(None) if group_of is None else np.argsort(np.concatenate([part[0] for part in parts]))
    )
    return {
        name: np.concatenate([result[name] for result in results])[order] for name in results[0]
    }
