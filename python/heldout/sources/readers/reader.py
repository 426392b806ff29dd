"""`Reader`: draws x columns, a block of columns at a time."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._base.arguments import whole_number
from ..._base.progress import progress
from ..._base.types import Array, Foreign, Indices
from .blocks import for_core

BLOCK_CELLS = 2**21
"""A block that has to be computed or converted holds about this many values (16 MB)."""


class Reader:
    """A subclass provides `read`, and may say how to read it more cheaply."""

    is_in_place = False
    """Whether one block of everything costs no copy."""
    is_costly = False
    """Whether its values take far longer to compute than to score."""
    read_through: float = math.inf
    """`take` reads columns that are at most this far apart in one request."""
    dask_array: Foreign = None
    """Chains x draws x columns as a Dask array, if that is how the values are held."""

    def __init__(self, n_draws: int, n_columns: int, name: str) -> None:
        """`name` appears in errors."""
        self.n_draws, self.n_columns, self.name = n_draws, n_columns, name

    def read(self, columns: slice, threads: int | None) -> Array:
        """Chains x draws x these columns, of any real dtype. All draws may count as one chain."""
        raise NotImplementedError

    def block_width(self) -> int:
        """The number of columns per block that suits this reader."""
        return max(BLOCK_CELLS // self.n_draws, 1)

    def by_unit(self, unit_of: Indices) -> tuple[Reader, Indices]:
        """What to read for units that are sets of columns, and the unit to add each column to.

        Only a reader whose columns do not add up, as with correlated noise, returns another.
        """
        return self, unit_of

    def subset(self, columns: Indices) -> Reader:
        """These ascending columns alone, for as little as they can cost."""
        return Selected(self, None, columns)

    def spans(self, chunk_size: int | None = None, within: slice | None = None) -> Iterator[slice]:
        width = (
            self.block_width() if chunk_size is None else whole_number("chunk_size", chunk_size, 1)
        )
        start, stop = (0, self.n_columns) if within is None else (within.start, within.stop)
        return (slice(first, min(first + width, stop)) for first in range(start, stop, width))

    def block(self, columns: slice, threads: int | None) -> Array:
        return for_core(self.read(columns, threads), self.name, columns.start)

    def blocks(self, chunk_size: int | None, threads: int | None) -> Iterator[tuple[slice, Array]]:
        """Each block once, in order, in a form that the core reads in place."""
        with progress(self.n_columns, "observations") as advance:
            for columns in self.spans(chunk_size):
                yield columns, self.block(columns, threads)
                advance(columns.stop - columns.start)

    def take(self, columns: Indices, threads: int | None) -> tuple[Array, Indices]:
        """A block that holds these distinct columns, and where in it each one is."""
        if self.is_in_place:
            return self.block(slice(0, self.n_columns), threads), columns
        order = np.argsort(columns)
        ascending = columns[order]
        is_far = np.diff(ascending) > self.read_through
        is_in_next_block = np.diff(ascending // self.block_width()) > 0
        cuts = np.flatnonzero(is_far | is_in_next_block) + 1
        taken = np.empty((1, self.n_draws, len(columns)))
        for start, stop in itertools.pairwise([0, *cuts, len(columns)]):
            run = ascending[start:stop]
            span = slice(int(run[0]), int(run[-1]) + 1)
            block = self.block(span, threads).reshape(self.n_draws, -1)
            has_gaps = block.shape[1] > len(run)
            taken[0, :, start:stop] = block[:, run - span.start] if has_gaps else block
        return taken, np.argsort(order)


class Selected(Reader):
    """Chosen draws and columns of another reader. None chooses all, in their order."""

    def __init__(self, inner: Reader, draws: Indices | None, columns: Indices | None) -> None:
        n_draws = inner.n_draws if draws is None else len(draws)
        super().__init__(n_draws, inner.n_columns if columns is None else len(columns), inner.name)
        self._inner, self._draws, self._columns = inner, draws, columns
        self.read_through, self.is_costly = inner.read_through, inner.is_costly

    def block_width(self) -> int:
        # Each block is a copy, even of an array that could be read whole.
        return super().block_width() if self._inner.is_in_place else self._inner.block_width()

    def read(self, columns: slice, threads: int | None) -> Array:
        if self._columns is None:
            block = self._inner.block(columns, threads)
        else:
            block, positions = self._inner.take(self._columns[columns], threads)
            on_each_axis: tuple[Any, ...] = np.unravel_index(positions, block.shape[2:])
            block = block[:, :, *on_each_axis]
        if self._draws is None:
            return block
        chosen: Array = block[np.unravel_index(self._draws, block.shape[:2])][None]
        return chosen

    def by_unit(self, unit_of: Indices) -> tuple[Reader, Indices]:
        if self._columns is not None:
            return self, unit_of
        inner, unit_of = self._inner.by_unit(unit_of)
        return self if inner is self._inner else Selected(inner, self._draws, None), unit_of


def selected(inner: Reader, draws: Indices | None, columns: Indices | None = None) -> Reader:
    return inner if draws is None and columns is None else Selected(inner, draws, columns)
