"""Draws x observations from a model, a block of observations at a time.

A model gives every observation for a few draws, and the kernels want every draw for a few
observations. Where the model can be sliced, that is computed directly. Elsewhere a slab of
observations is kept from a pass over the whole model.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ..._base.types import Array, Floats, Indices
from ...sources.readers.concatenated import Concatenated
from ...sources.readers.reader import Reader
from .model import Density, Model, Outcome, Slices

SLAB_CELLS = 2**25
"""A slab holds this many values (256 MB in double precision)."""
LEAST_CELLS_TO_SLICE = 2**23
"""A smaller log-likelihood takes less time to compute whole than its slices take to compile."""


class SlabReader(Reader):
    def __init__(
        self, compute: Callable[[slice], Array], density: Density, shape: tuple[int, int], name: str
    ) -> None:
        """`compute` gives every column for one batch of draws."""
        super().__init__(*shape, name)
        self._compute, self._density = compute, density
        self._held: tuple[slice, Array] | None = None

    def read(self, columns: slice, threads: int | None) -> Array:
        held = self._held
        if held is None or columns.start < held[0].start or columns.stop > held[0].stop:
            self._held = held = None  # So that two slabs are never held at once.
            width = max(SLAB_CELLS // self.n_draws, columns.stop - columns.start)
            span = slice(columns.start, min(columns.start + width, self.n_columns))
            held = (span, self._slab(span, threads))
        span, slab = held
        self._held = None if columns.stop == self.n_columns else held
        block = slab[None, :, columns.start - span.start : columns.stop - span.start]
        # A view would keep this slab alive while the next is filled.
        return block if span == columns else block.copy()

    def subset(self, columns: Indices) -> Reader:
        shape = (self.n_draws, len(columns))
        return SlabReader(
            lambda rows: self._compute(rows)[:, columns], self._density, shape, self.name
        )

    def _slab(self, span: slice, threads: int | None) -> Array:
        slab = np.empty((self.n_draws, span.stop - span.start))

        def fill(rows: slice) -> None:
            slab[rows] = self._compute(rows)[:, span]

        self._density.in_batches(fill, self.n_draws, threads)
        return slab


class SlicedReader(Reader):
    def __init__(self, slices: Slices, outcome: Outcome, axis: int, n_draws: int) -> None:
        super().__init__(n_draws, outcome.n_obs, "log_lik")
        self._slices, self._outcome, self._axis = slices, outcome, axis

    def read(self, columns: slice, threads: int | None) -> Array:
        kept, shape = self._outcome.kept, self._outcome.layout.shape
        entries = np.arange(columns.start, columns.stop) if kept is None else kept[columns]
        if len(shape) == 1:
            return self._slices(entries, threads)[None]
        places = list(np.unravel_index(entries, shape))
        along, places[self._axis] = np.unique(places[self._axis], return_inverse=True)
        block: Array = self._slices(along, threads)[None, :, *places]
        return block

    def subset(self, columns: Indices) -> Reader:
        kept = columns if self._outcome.kept is None else self._outcome.kept[columns]
        return SlicedReader(
            self._slices, replace(self._outcome, kept=kept), self._axis, self.n_draws
        )


class LogLikReader(Reader):
    """It decides how to read on first use, since slicing a model takes a compilation."""

    def __init__(
        self, model: Model, names: Sequence[str], density: Density, points: Floats
    ) -> None:
        super().__init__(len(points), density.n_obs, "log_lik")
        self._model, self._names, self._density, self._points = model, names, density, points
        self._chosen: Reader | None = None

    def read(self, columns: slice, threads: int | None) -> Array:
        if self._chosen is None:
            is_large = self.n_draws * self.n_columns >= LEAST_CELLS_TO_SLICE
            self._chosen = (self._sliced() if is_large else None) or self._in_slabs()
        return self._chosen.read(columns, threads)

    def subset(self, columns: Indices) -> Reader:
        return (self._sliced() or self._in_slabs()).subset(columns)

    def by_unit(self, unit_of: Indices) -> tuple[Reader, Indices]:
        if self._density.is_additive:
            return self, unit_of
        return LogLikReader(
            self._model, self._names, self._density.for_units(unit_of), self._points
        ), unit_of

    def _in_slabs(self) -> Reader:
        def compute(rows: slice) -> Array:
            return self._density.log_lik(self._points[rows])

        return SlabReader(compute, self._density, (self.n_draws, self.n_columns), self.name)

    def _sliced(self) -> Reader | None:
        if not self._density.is_additive:
            return None
        parts: list[Reader] = []
        for name in self._names:
            outcome = self._model.outcomes[name]
            if not outcome.layout.shape:
                return None
            axis = int(np.argmax(outcome.layout.shape))
            slices = self._model.slices(name, axis, self._points)
            if slices is None:
                return None
            parts.append(SlicedReader(slices, outcome, axis, self.n_draws))
        return Concatenated(parts)


def prediction_reader(density: Density, points: Floats, seed: int) -> Reader:
    def compute(rows: slice) -> Array:
        return density.predict(points[rows], (seed, rows.start))

    return SlabReader(compute, density, (len(points), density.n_obs), "x")
