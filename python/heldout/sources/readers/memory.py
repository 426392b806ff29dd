"""Arrays in memory or memory-mapped, of any strides and real dtype, with no full copy."""

import itertools
import math

import numpy as np

from ..._base.extras import is_masked_array
from ..._base.progress import is_visible
from ..._base.types import Array
from .blocks import is_native, rectangles, require_real, side_by_side
from .reader import BLOCK_CELLS, Reader

_CONVERTED_CELLS = BLOCK_CELLS // 4
"""A converted block is small, so that it is still in the cache when the core reads it."""
_PROGRESS_CELLS = 32 * BLOCK_CELLS
"""About a tenth of a second of work between two steps of a progress bar."""


class MemoryReader(Reader):
    def __init__(self, array: Array, n_draw_axes: int, name: str) -> None:
        require_real(array.dtype, name)
        array = array.view(np.ndarray) if isinstance(array, np.matrix) else array
        array = array if n_draw_axes == 2 else array[None]
        n_chains, chain_length, *columns = array.shape
        super().__init__(n_chains * chain_length, math.prod(columns), name)
        self._array = array if array.ndim == 3 else _flattened(array, self.n_columns)
        self.is_in_place = is_native(array) and not is_masked_array(array)

    def block_width(self) -> int:
        if not is_native(self._array):
            return max(_CONVERTED_CELLS // self.n_draws, 1)
        if is_visible() and self._array.ndim == 3:
            return max(_PROGRESS_CELLS // self.n_draws, 1)
        return self.n_columns

    def read(self, columns: slice, threads: int | None) -> Array:
        if self._array.ndim == 3:
            return self._array[:, :, columns]
        boxes = rectangles(self._array.shape[2:], columns.start, columns.stop)
        return side_by_side([self._array[:, :, *box] for box in boxes])


def _flattened(array: Array, n_columns: int) -> Array:
    """With one axis of columns, if that needs no copy."""
    long_axes = [axis for axis in range(2, array.ndim) if array.shape[axis] > 1]
    is_flat = all(
        array.strides[outer] == array.shape[inner] * array.strides[inner]
        for outer, inner in itertools.pairwise(long_axes)
    )
    return array.reshape(*array.shape[:2], n_columns) if is_flat else array
