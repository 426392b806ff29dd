"""Dask arrays, rechunked so that each chunk holds every draw of some columns."""

import math

from ..._base.types import Array, Foreign
from .blocks import require_real
from .reader import Reader


class DaskReader(Reader):
    def __init__(self, array: Foreign, n_draw_axes: int, name: str) -> None:
        if any(map(math.isnan, array.shape)):
            raise ValueError(f"{name} has chunks of unknown size; call compute_chunk_sizes() first")
        require_real(array.dtype, name)
        array = array if n_draw_axes == 2 else array[None]
        n_chains, chain_length, *columns = array.shape
        super().__init__(n_chains * chain_length, math.prod(columns), name)
        array = array.reshape(n_chains, chain_length, self.n_columns)
        splits_draws = array.numblocks[:2] != (1, 1)
        self.dask_array = array.rechunk((-1, -1, "auto")) if splits_draws else array

    def block_width(self) -> int:
        return int(max(self.dask_array.chunks[2]))

    def read(self, columns: slice, threads: int | None) -> Array:
        block: Array = self.dask_array[:, :, columns].compute()
        return block
