"""`Recycler`: memory for one block after another."""

import math
import weakref
from collections import deque
from typing import Any

import numpy as np

from ..._base.types import Array


class Recycler:
    """The system clears fresh memory before handing it over, which takes as long as filling it."""

    def __init__(self) -> None:
        self._spare: deque[Array] = deque(maxlen=1)

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        """As `np.empty`. Its memory is used again once no view of it is left."""
        n_bytes = math.prod(shape) * dtype.itemsize
        try:
            memory = self._spare.pop()
        except IndexError:
            memory = np.empty(0, np.uint8)
        if len(memory) < n_bytes:
            memory = np.empty(n_bytes, np.uint8)
        # Views refer to the last array before a memoryview, so this one lives as long as any.
        lent = np.frombuffer(memory[:n_bytes].data, dtype)
        weakref.finalize(lent, self._spare.append, memory)
        return lent.reshape(shape)
