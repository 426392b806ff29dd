"""Dask arrays, rechunked so that each chunk holds every draw of some observations."""

from typing import Any

from .._base.types import Array
from .array import split_shape
from .base import Source, require_real


class DaskSource(Source):
    def __init__(
        self, array: Any, draw_shape: tuple[int, ...], obs_shape: tuple[int, ...], name: str
    ) -> None:
        super().__init__(draw_shape, obs_shape, name)
        require_real(array.dtype, name)
        array = array if len(draw_shape) == 2 else array[None]
        array = array.reshape(*array.shape[:2], self.n_obs)
        self._array = array if array.numblocks[:2] == (1, 1) else array.rechunk((-1, -1, "auto"))

    @classmethod
    def of(cls, array: Any, name: str) -> "DaskSource":
        if any(length != length for length in array.shape):
            raise ValueError(f"{name} has chunks of unknown size; call compute_chunk_sizes() first")
        return cls(array, *split_shape(array.shape, name), name)

    def dask_array(self) -> Any:
        return self._array

    def block_width(self) -> int:
        return int(max(self._array.chunks[2]))

    def read(self, columns: slice, threads: int | None) -> Array:
        block: Array = self._array[:, :, columns].compute()
        return block
