"""The log-likelihood of whole units, for kernels that do not add up groups themselves."""

from collections.abc import Iterator

import numpy as np

from .. import _core
from .._base.types import Array, Floats, Indices
from ..sources.readers.reader import Reader
from ..sources.source import HeldOut


def group_sums(
    reader: Reader, columns: slice, group_of: Indices, chunk_size: int | None, threads: int | None
) -> Floats:
    """Groups x draws, where `group_of` has an entry for each of `columns`."""
    adder = _core.GroupSums(reader.n_draws, group_of)
    sums = np.empty((group_of.max() + 1, reader.n_draws))
    for span in reader.spans(chunk_size, columns):
        adder.push(reader.block(span, threads), span.start, sums, threads)
    return sums


def unit_blocks(
    plan: HeldOut, chunk_size: int | None, threads: int | None
) -> Iterator[tuple[slice, Array]]:
    """As `Reader.blocks`, with a column for each unit."""
    if plan.group_of is None:
        yield from plan.reader.blocks(chunk_size, threads)
        return
    everything = slice(0, plan.reader.n_columns)
    sums = group_sums(plan.reader, everything, plan.group_of, chunk_size, threads)
    yield slice(0, len(sums)), sums.T[None]


def mixture_log_weights(plan: HeldOut, chunk_size: int | None, threads: int | None) -> Floats:
    """For draws from the mixture of the posteriors that each leave out one of these units."""
    weights = _core.MixtureWeights(plan.reader.n_draws)
    for _, block in unit_blocks(plan, chunk_size, threads):
        weights.push(block)
    return weights.log_weights()
