"""Arrays on disk, read in blocks that follow their storage chunks."""

import itertools
import math
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._base.progress import progress
from .._base.types import Array
from .array import split_shape
from .base import Source, for_core, rectangles, side_by_side

MAX_BLOCK_CELLS = 2**24
"""128 MB."""
MAX_REREADS = 4
"""A chunk is decoded at most this often. Wider chunks are regrouped in a temporary file."""


class StoredSource(Source):
    def __init__(
        self,
        reader: Callable[[tuple[slice, ...]], Array],
        draw_shape: tuple[int, ...],
        obs_shape: tuple[int, ...],
        chunks: tuple[int, ...] | None,
        name: str,
    ) -> None:
        """`reader` takes a slice per axis.

        `chunks` has a length per axis, if storage is chunked.
        """
        super().__init__(draw_shape, obs_shape, name)
        self._reader = reader
        self._chunks = tuple(map(min, chunks, self.shape)) if chunks else (1,) * len(self.shape)
        # A run of this many observations, in C order, is made of whole chunks.
        own = self._chunks[len(draw_shape) :]
        lead = next((axis for axis, length in enumerate(own) if length > 1), len(own))
        self._chunk_width = math.prod(own[lead : lead + 1]) * math.prod(obs_shape[lead + 1 :])

    @classmethod
    def of(cls, array: Any, name: str) -> "StoredSource":
        """From a zarr or h5py array."""
        return cls(array.__getitem__, *split_shape(array.shape, name), array.chunks, name)

    def block_width(self) -> int:
        widest = max(MAX_BLOCK_CELLS // self.n_draws, 1)
        if self._chunk_width <= widest:
            return max(widest // 2 // self._chunk_width, 1) * self._chunk_width
        return math.ceil(self._chunk_width / math.ceil(self._chunk_width / widest))

    def _stripes(self) -> Iterator[slice]:
        return super().spans(max(self._chunk_width, self.block_width()))

    def spans(self, chunk_size: int | None = None, within: slice | None = None) -> Iterator[slice]:
        if chunk_size is not None or within is not None:
            return super().spans(chunk_size, within)
        return (span for stripe in self._stripes() for span in Source.spans(self, None, stripe))

    def _read(self, draws: tuple[slice, ...], columns: slice) -> Array:
        boxes = [
            np.asanyarray(self._reader((*draws, *box)))
            for box in rectangles(self.obs_shape, columns.start, columns.stop)
        ]
        return side_by_side([box if len(draws) == 2 else box[None] for box in boxes])

    def read(self, columns: slice, threads: int | None) -> Array:
        return self._read((slice(None),) * len(self.draw_shape), columns)

    def blocks(self, chunk_size: int | None, threads: int | None) -> Iterator[tuple[slice, Array]]:
        if chunk_size is not None or self._chunk_width <= MAX_REREADS * self.block_width():
            return super().blocks(chunk_size, threads)
        return self._regrouped()

    def _regrouped(self) -> Iterator[tuple[slice, Array]]:
        """For chunks of a few draws of very many observations, as samplers write them."""
        *_, chain_length = self.draw_shape
        step = self._chunks[len(self.draw_shape) - 1]
        step *= max(MAX_BLOCK_CELLS // 4 // (step * self._chunk_width), 1)
        bands = list(itertools.product(range(self.n_chains or 1), range(0, chain_length, step)))
        with (
            tempfile.TemporaryFile() as file,
            progress(self.n_obs * len(bands), "values") as advance,
        ):
            for stripe in self._stripes():
                spans = list(Source.spans(self, None, stripe))
                for chain, first in bands:
                    draws = (slice(chain, chain + 1), slice(first, first + step))[
                        -len(self.draw_shape) :
                    ]
                    band = for_core(self._read(draws, stripe), self.name, stripe.start).reshape(
                        -1, stripe.stop - stripe.start
                    )
                    for span in spans:
                        start, width = span.start - stripe.start, span.stop - span.start
                        file.seek(
                            8 * (start * self.n_draws + (chain * chain_length + first) * width)
                        )
                        file.write(
                            np.ascontiguousarray(band[:, start : start + width], np.float64).data
                        )
                    advance(band.shape[1])
                del band
                file.seek(0)
                for span in spans:
                    yield (
                        span,
                        np.fromfile(file, count=self.n_draws * (span.stop - span.start)).reshape(
                            1, self.n_draws, -1
                        ),
                    )
