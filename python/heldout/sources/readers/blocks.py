"""Blocks of chains x draws x columns: cut out, joined, and made ready for the core."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._base.extras import is_masked_array
from ..._base.types import Array


def rectangles(shape: tuple[int, ...], start: int, stop: int) -> Iterator[tuple[slice, ...]]:
    """Boxes that together hold the positions from `start` to `stop` in C order."""
    if not shape:
        yield ()
        return
    row_length = math.prod(shape[1:])
    while start < stop:
        row, offset = divmod(start, row_length)
        n_whole_rows = 0 if offset else (stop - start) // row_length
        if n_whole_rows:
            yield (slice(row, row + n_whole_rows), *[slice(None)] * (len(shape) - 1))
        else:
            for box in rectangles(shape[1:], offset, min(row_length, offset + stop - start)):
                yield (slice(row, row + 1), *box)
        start = (row + max(n_whole_rows, 1)) * row_length


def side_by_side(blocks: list[Array]) -> Array:
    if len(blocks) == 1:
        return blocks[0]
    n_draws = blocks[0].shape[0] * blocks[0].shape[1]
    matrices = [block.reshape(1, n_draws, -1) for block in blocks]
    if is_masked_array(blocks[0]):
        masked: Array = np.ma.concatenate(matrices, axis=2)
        return masked
    return np.concatenate(matrices, axis=2)


def consecutive(positions: list[int]) -> slice | list[int]:
    """A slice if that selects the same, since slicing makes no copy."""
    span = range(positions[0], positions[0] + len(positions))
    return slice(span.start, span.stop) if positions == list(span) else positions


def is_native(array: Array) -> bool:
    """Whether the core can read the array where it lies."""
    return array.dtype.char in "df" and array.dtype.isnative and array.flags.aligned


def require_real(dtype: np.dtype[Any], name: str) -> None:
    # Half-precision types from ml_dtypes, such as JAX's bfloat16, have their own kind.
    if dtype.kind not in "fiub" and "float" not in dtype.name:
        raise TypeError(f"{name} must hold real numbers, got dtype {dtype}")


def for_core(block: Array, name: str, first: int) -> Array:
    """A block with no mask and a dtype that the core reads; `first` is its first observation."""
    if type(block) is np.ndarray and is_native(block):
        return block
    require_real(block.dtype, name)
    if is_masked_array(block) and np.ma.is_masked(block):
        mask = np.ma.getmaskarray(block).reshape(block.shape[0] * block.shape[1], -1)
        column = np.argmax(mask.any(axis=0))
        raise ValueError(
            f"{name} has masked values at observation {first + column} (first at draw "
            f"{np.argmax(mask[:, column])}); drop the observations that are missing"
        )
    block = np.asarray(block)
    return block if is_native(block) else block.astype(np.float64)
