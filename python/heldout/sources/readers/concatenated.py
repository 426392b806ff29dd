"""`Concatenated`: several readers side by side."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from ..._base.types import Array, Indices
from .blocks import side_by_side
from .reader import Reader


class Concatenated(Reader):
    """The columns of several readers of the same draws, one reader after another."""

    def __init__(self, parts: Sequence[Reader]) -> None:
        bounds = list(itertools.accumulate((part.n_columns for part in parts), initial=0))
        super().__init__(parts[0].n_draws, bounds[-1], parts[0].name)
        self._parts = dict(zip(bounds, parts, strict=False))
        """By their first column."""
        self.read_through = min(part.read_through for part in parts)
        self.is_costly = any(part.is_costly for part in parts)
        lazy = [part.dask_array for part in parts]
        if all(array is not None for array in lazy) and len({a.shape[:2] for a in lazy}) == 1:
            self.dask_array = np.concatenate(lazy, axis=2)

    def block_width(self) -> int:
        streamed = [part for part in self._parts.values() if part.block_width() < part.n_columns]
        return min((part.block_width() for part in streamed), default=super().block_width())

    def blocks(self, chunk_size: int | None, threads: int | None) -> Iterator[tuple[slice, Array]]:
        for first, part in self._parts.items():
            for columns, block in part.blocks(chunk_size, threads):
                yield slice(first + columns.start, first + columns.stop), block
                del block  # So that two blocks are never held at once.

    def read(self, columns: slice, threads: int | None) -> Array:
        blocks = []
        for first, part in self._parts.items():
            own = slice(max(columns.start - first, 0), min(columns.stop - first, part.n_columns))
            if own.start < own.stop:
                blocks.append(part.block(own, threads))
        return side_by_side(blocks)

    def subset(self, columns: Indices) -> Reader:
        subsets = []
        for first, part in self._parts.items():
            if len(own := columns[(columns >= first) & (columns < first + part.n_columns)]):
                subsets.append(part.subset(own - first))
        return Concatenated(subsets)

    def by_unit(self, unit_of: Indices) -> tuple[Reader, Indices]:
        regrouped = [
            part.by_unit(unit_of[first : first + part.n_columns])
            for first, part in self._parts.items()
        ]
        readers = [reader for reader, _ in regrouped]
        if readers == list(self._parts.values()):
            return self, unit_of
        return Concatenated(readers), np.concatenate([own for _, own in regrouped])
