"""`Spooled`: a reader that is read once, for a caller who needs its columns out of order."""

import tempfile
import weakref
from functools import cached_property
from typing import IO

import numpy as np

from ..._base.types import Array, Indices
from .reader import Reader


class Spooled(Reader):
    """On first use it asks for each block in order, and keeps the columns in a temporary file."""

    def __init__(self, inner: Reader) -> None:
        super().__init__(inner.n_draws, inner.n_columns, inner.name)
        self._inner = inner

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115 (it lasts as long as this reader)
        weakref.finalize(self, file.close)
        for _, block in self._inner.blocks(None, None):
            file.write(np.ascontiguousarray(block.reshape(self.n_draws, -1).T, np.float64).data)
        file.flush()
        return file

    def _columns(self, chosen: slice | Indices) -> Array:
        # Pages count against the process while they are mapped, so the map is not kept.
        mapped = np.memmap(self._file, np.float64, "r", shape=(self.n_columns, self.n_draws))
        return np.array(mapped[chosen]).T[None]

    def read(self, columns: slice, threads: int | None) -> Array:
        return self._columns(columns)

    def take(self, columns: Indices, threads: int | None) -> tuple[Array, Indices]:
        return self._columns(columns), np.arange(len(columns))


def for_groups(reader: Reader, group_of: Indices) -> Reader:
    """A reader from which whole groups are cheap to take."""
    n_stretches = 1 + np.count_nonzero(np.diff(group_of))
    # Where most groups lie in one stretch, reading them where they are beats a copy of everything.
    are_interleaved = 2 * n_stretches >= 3 * (group_of.max() + 1)
    is_one_block = reader.is_in_place or reader.n_columns <= reader.block_width()
    return Spooled(reader) if are_interleaved and not is_one_block else reader
