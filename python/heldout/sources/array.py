"""Arrays in memory or memory-mapped, of any strides and real dtype, with no full copy."""

import itertools
from typing import Any

import numpy as np

from .._base.extras import is_instance
from .._base.progress import is_visible
from .._base.types import Array
from .base import BLOCK_CELLS, Source, is_native, rectangles, require_real, side_by_side


def split_shape(
    shape: tuple[int, ...], name: str, allow_vector: bool = False
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The shapes of the draws and of the observations, by the convention on axes."""
    if len(shape) < (1 if allow_vector else 2):
        raise ValueError(
            f"{name} must be draws x observations or chains x draws x observations, got shape "
            f"{shape}; for the draws of a single observation, pass {name}[:, None]"
        )
    split = 2 if len(shape) > 2 else 1
    return shape[:split], shape[split:]


def _flattened(array: Array) -> Array:
    """With one axis of observations, if that needs no copy."""
    axes = [axis for axis in zip(array.shape[2:], array.strides[2:], strict=True) if axis[0] > 1]
    is_flat = all(outer[1] == inner[0] * inner[1] for outer, inner in itertools.pairwise(axes))
    return array.reshape(*array.shape[:2], -1) if is_flat else array


class ArraySource(Source):
    def __init__(
        self, array: Array, draw_shape: tuple[int, ...], obs_shape: tuple[int, ...], name: str
    ) -> None:
        super().__init__(draw_shape, obs_shape, name)
        require_real(array.dtype, name)
        array = array.view(np.ndarray) if isinstance(array, np.matrix) else array
        array = array if len(draw_shape) == 2 else array[None]
        self._array = array if array.ndim == 3 else _flattened(array)

    @classmethod
    def of(cls, values: Any, name: str, allow_vector: bool = False) -> "ArraySource":
        if is_instance(values, "torch", "Tensor"):
            values = values.detach()
            # NumPy has no bfloat16.
            values = values.float() if str(values.dtype) == "torch.bfloat16" else values
        try:
            array = np.asanyarray(values)
        except ValueError as error:
            raise ValueError(
                f"{name} is not rectangular; are its chains equally long? ({error})"
            ) from None
        if array.dtype == object and array.ndim == 0:
            raise TypeError(
                f"{name} must be an array or another source of draws, got {type(values).__name__}"
            )
        return cls(array, *split_shape(array.shape, name, allow_vector), name)

    def block_width(self) -> int:
        if not is_native(self._array):
            return max(BLOCK_CELLS // 4 // self.n_draws, 1)
        if is_visible() and self._array.ndim == 3:
            return max(32 * BLOCK_CELLS // self.n_draws, 1)
        return self.n_obs

    def read(self, columns: slice, threads: int | None) -> Array:
        if self._array.ndim == 3:
            return self._array[:, :, columns]
        boxes = rectangles(self._array.shape[2:], columns.start, columns.stop)
        return side_by_side([self._array[:, :, *box] for box in boxes])

    def is_in_place(self) -> bool:
        return is_native(self._array) and not is_instance(self._array, "numpy.ma", "MaskedArray")
