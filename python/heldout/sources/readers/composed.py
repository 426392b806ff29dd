"""Readers made of others: several side by side, or one in another order."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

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

    def by_unit(self, unit_of: Indices) -> tuple[Reader, Indices]:
        regrouped = [
            part.by_unit(unit_of[first : first + part.n_columns])
            for first, part in self._parts.items()
        ]
        readers = [reader for reader, _ in regrouped]
        if readers == list(self._parts.values()):
            return self, unit_of
        return Concatenated(readers), np.concatenate([own for _, own in regrouped])


class Selected(Reader):
    """Chosen draws and columns of another reader. None chooses all, in their order."""

    def __init__(self, inner: Reader, draws: Indices | None, columns: Indices | None) -> None:
        n_draws = inner.n_draws if draws is None else len(draws)
        super().__init__(n_draws, inner.n_columns if columns is None else len(columns), inner.name)
        self._inner, self._draws, self._columns = inner, draws, columns
        self.read_through = inner.read_through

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
