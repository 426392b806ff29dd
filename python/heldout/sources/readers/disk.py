"""Arrays on disk, read in blocks that follow their storage chunks."""

import math
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import IO, NamedTuple

import numpy as np

from ..._base.progress import Advance, progress
from ..._base.types import Array
from .blocks import for_core, rectangles, side_by_side
from .reader import Reader
from .recycler import Recycler

MAX_BLOCK_CELLS = 2**24
"""128 MB."""
MAX_REREADS = 4
"""A chunk is decoded at most this often. Wider chunks are regrouped in a temporary file."""
_BYTES_PER_VALUE = 8


class _Band(NamedTuple):
    """Some consecutive draws of one chain."""

    first_draw: int
    """Counted over all chains."""
    box: tuple[slice, ...]


class DiskReader(Reader):
    """A stripe is a run of columns made of whole chunks, and is read as one or more blocks."""

    def __init__(
        self,
        read_box: Callable[[tuple[slice, ...]], Array],
        shape: tuple[int, ...],
        n_draw_axes: int,
        chunks: tuple[int, ...] | None,
        name: str,
    ) -> None:
        """`read_box` takes a slice per axis. `chunks` has a length per axis, if there are any."""
        self._draw_shape, self._column_shape = shape[:n_draw_axes], shape[n_draw_axes:]
        super().__init__(math.prod(self._draw_shape), math.prod(self._column_shape), name)
        self._read_box = read_box
        lengths = tuple(map(min, chunks, shape, strict=True)) if chunks else (1,) * len(shape)
        self._draws_per_chunk = lengths[n_draw_axes - 1]
        self._chunk_width = _run_of_whole_chunks(self._column_shape, lengths[n_draw_axes:])

    def block_width(self) -> int:
        widest = max(MAX_BLOCK_CELLS // self.n_draws, 1)
        if self._chunk_width <= widest:
            # Half the limit leaves room for the library's own copy.
            return max(widest // 2 // self._chunk_width, 1) * self._chunk_width
        blocks_per_stripe = math.ceil(self._chunk_width / widest)
        return math.ceil(self._chunk_width / blocks_per_stripe)

    def _stripes(self) -> Iterator[slice]:
        return super().spans(max(self._chunk_width, self.block_width()))

    def spans(self, chunk_size: int | None = None, within: slice | None = None) -> Iterator[slice]:
        if chunk_size is not None or within is not None:
            return super().spans(chunk_size, within)
        return (span for stripe in self._stripes() for span in self.spans(None, stripe))

    def _read(self, draws: tuple[slice, ...], columns: slice) -> Array:
        try:
            boxes = [
                np.asanyarray(self._read_box((*draws, *box)))
                for box in rectangles(self._column_shape, columns.start, columns.stop)
            ]
        except (OSError, RuntimeError) as error:  # As h5py's and zarr's decoders raise.
            raise ValueError(
                f"{self.name} could not be read at observations {columns.start} to "
                f"{columns.stop - 1}, and its store may be damaged: {error}"
            ) from error
        return side_by_side([box if len(draws) == 2 else box[None] for box in boxes])

    def read(self, columns: slice, threads: int | None) -> Array:
        return self._read((slice(None),) * len(self._draw_shape), columns)

    def blocks(self, chunk_size: int | None, threads: int | None) -> Iterator[tuple[slice, Array]]:
        if chunk_size is not None or self._chunk_width <= MAX_REREADS * self.block_width():
            spans = list(self.spans(chunk_size))
            with progress(self.n_columns, "observations") as advance:
                read = (partial(self.block, span, threads) for span in spans)
                for span, block in zip(spans, _ahead(read, threads), strict=True):
                    yield span, block
                    advance(span.stop - span.start)
        else:
            yield from self._regrouped(threads)

    def _regrouped(self, threads: int | None) -> Iterator[tuple[slice, Array]]:
        """For chunks of a few draws of very many columns, as samplers write them."""
        with (
            tempfile.TemporaryFile() as file,
            progress(self.n_columns * self.n_draws, "values") as advance,
        ):
            recycler = Recycler()

            def read_next(width: int) -> Array:
                block = recycler.empty((1, self.n_draws, width), np.dtype(np.float64))
                if file.readinto(block.data) < block.nbytes:
                    raise ValueError(f"the temporary copy of {self.name} was cut short")
                return block

            for stripe in self._stripes():
                self._write_by_block(file, stripe, advance, threads)
                file.seek(0)
                spans = list(self.spans(None, stripe))
                read = (partial(read_next, span.stop - span.start) for span in spans)
                yield from zip(spans, _ahead(read, threads), strict=True)

    def _bands(self) -> Iterator[_Band]:
        *chains, chain_length = self._draw_shape
        chunk_cells = self._draws_per_chunk * self._chunk_width
        step = self._draws_per_chunk * max(MAX_BLOCK_CELLS // 4 // chunk_cells, 1)
        for chain in range(math.prod(chains)):
            of_chain = [slice(chain, chain + 1)] if chains else []
            for first in range(0, chain_length, step):
                yield _Band(chain * chain_length + first, (*of_chain, slice(first, first + step)))

    def _write_by_block(
        self, file: IO[bytes], stripe: slice, advance: Advance, threads: int | None
    ) -> None:
        """Writes the stripe's blocks one after another, each as draws x its columns."""
        bands = list(self._bands())
        read = (partial(self._read, band.box, stripe) for band in bands)
        for band, stored in zip(bands, _ahead(read, threads), strict=True):
            values = for_core(stored, self.name, stripe.start)
            values = values.reshape(-1, stripe.stop - stripe.start)
            for span in self.spans(None, stripe):
                start, width = span.start - stripe.start, span.stop - span.start
                file.seek(_BYTES_PER_VALUE * (start * self.n_draws + band.first_draw * width))
                file.write(np.ascontiguousarray(values[:, start : start + width], np.float64).data)
            advance(values.size)


def _ahead(reads: Iterable[Callable[[], Array]], threads: int | None) -> Iterator[Array]:
    """The result of each in turn. Another thread does the next while the caller works on this."""
    if threads == 1:
        yield from (read() for read in reads)
        return
    with ThreadPoolExecutor(1, "heldout-read") as reader:
        pending = None
        for read in reads:
            done, pending = None if pending is None else pending.result(), reader.submit(read)
            if done is not None:
                yield done
        if pending is not None:
            yield pending.result()


def _run_of_whole_chunks(shape: tuple[int, ...], chunk_lengths: tuple[int, ...]) -> int:
    """The shortest run of columns, in C order, that cuts no chunk."""
    for axis, length in enumerate(chunk_lengths):
        if length > 1:
            return length * math.prod(shape[axis + 1 :])
    return 1
