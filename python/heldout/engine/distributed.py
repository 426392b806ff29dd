"""Scoring a Dask array where its chunks live. Only per-unit results and group sums travel."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, cast

import dask
import numpy as np

from .. import _core
from .._base.core_results import Scores
from .._base.types import Array, Flags, Floats, Foreign, Indices
from ..results.units import last_members
from ..sources.readers.blocks import for_core
from .job import Job


class _Chunk(NamedTuple):
    columns: slice
    """The observations that it was made from."""
    values: Foreign
    """A delayed array of chains x draws x units."""
    units: slice | Indices


def _chunks(array: Foreign) -> Iterator[_Chunk]:
    bounds = itertools.pairwise([0, *itertools.accumulate(array.chunks[2])])
    for (start, stop), values in zip(bounds, array.to_delayed().ravel(), strict=True):
        if stop > start:
            yield _Chunk(slice(start, stop), values, slice(start, stop))


def _call[Result](
    function: Callable[[Array, slice, int], Result],
    values: Array,
    columns: slice,
    threads: int | None,
) -> Result:
    # Dask runs one task per core, so a task takes one thread unless the user says otherwise.
    block = for_core(values, "log_lik", columns.start)
    return function(block, columns, 1 if threads is None else threads)


def map_in_place[Result](
    array: Foreign, function: Callable[[Array, slice, int], Result], threads: int | None
) -> list[Result]:
    """`function(block, columns, threads)` of every chunk, in order."""
    tasks = [
        dask.delayed(_call)(function, chunk.values, chunk.columns, threads)
        for chunk in _chunks(array)
    ]
    return list(dask.compute(*tasks))


def _score(job: Job, block: Array, columns: slice, threads: int) -> Scores:
    n_chains, chain_length, n_units = block.shape
    scorer = job.scorer(n_chains * chain_length, n_units, first=columns.start)
    scorer.push(block, threads)
    return scorer.finish()


def _add_chunk(
    group_of: Indices,
    ends_here: Flags,
    open_sums: Floats | None,
    values: Array,
    columns: slice,
    threads: int | None,
) -> tuple[Floats, Floats]:
    """Adds a chunk to the sums of the open groups. Gives those now finished, and the others."""
    block, threads = for_core(values, "log_lik", columns.start), threads or 1
    n_draws = block.shape[0] * block.shape[1]
    adder, sums = _core.GroupSums(n_draws, group_of), np.empty((len(ends_here), n_draws))
    if open_sums is not None:
        adder.push(open_sums.T[None], 0, sums, threads)
    adder.push(block, columns.start, sums, threads)
    return sums[ends_here].T[None], sums[~ends_here]


def _finished_groups(array: Foreign, group_of: Indices, threads: int | None) -> Iterator[_Chunk]:
    """Open sums pass from chunk to chunk, so they are added in the same order as in memory."""
    last = last_members(group_of)
    still_open, open_sums = group_of[:0], None
    for columns, values, _ in _chunks(array):
        present = np.concatenate([still_open, group_of[columns]])
        groups, local = np.unique(present, return_inverse=True)
        ends_here = last[groups] < columns.stop
        add = dask.delayed(_add_chunk, nout=2)
        finished, rest = add(local, ends_here, open_sums, values, columns, threads)
        still_open = groups[~ends_here]
        open_sums = rest if len(still_open) else None
        if ends_here.any():
            yield _Chunk(columns, finished, groups[ends_here])


def score_in_place(
    array: Foreign, group_of: Indices | None, job: Job, threads: int | None
) -> Scores:
    order: slice | Indices = slice(None)
    if group_of is None:
        chunks = list(_chunks(array))
    else:
        chunks = list(_finished_groups(array, group_of, threads))
        order = np.argsort(np.concatenate([np.asarray(chunk.units) for chunk in chunks]))
    tasks = [
        dask.delayed(_call)(partial(_score, job.of_units(units)), values, columns, threads)
        for columns, values, units in chunks
    ]
    results = dask.compute(*tasks)
    joined = {name: np.concatenate([result[name] for result in results]) for name in results[0]}
    return cast(Scores, {name: own[order] if len(own) else own for name, own in joined.items()})
