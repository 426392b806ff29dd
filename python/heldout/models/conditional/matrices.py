"""A covariance or a precision, however it is given, a few draws at a time."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from ... import _core
from ..._base.arguments import floats
from ..._base.extras import is_data_array, is_sparse
from ..._base.types import Array, Floats, Foreign, Numbers
from ...results.labelled import draw_dimensions
from ...sources.draws import Draws

BATCH_CELLS = 2**23
"""The matrices of one batch have about this many entries (64 MB)."""
LEAST_BATCH = 8
"""So that even the largest matrices keep several threads at work."""


class SparseMatrix(Protocol):
    """One of SciPy's."""

    def tocsr(self) -> object: ...


type Matrix = Numbers | SparseMatrix
type MatrixLike = Matrix | Callable[[int], Matrix]


class Rows(NamedTuple):
    """A sparse matrix as the core reads it."""

    starts: Array
    columns: Array
    values: Floats


class Matrices:
    def __init__(self, name: str, given: Foreign, size: int) -> None:
        self.name, self._size = name, size
        self._of_draw: Callable[[int], Foreign] | None = None
        self._shared: Foreign = None
        self.draw_shape: tuple[int, ...] | None = None
        """If there is a matrix per draw, and their number is known."""
        if is_data_array(given):
            given = given.transpose(*draw_dimensions(given, name), ...)
        if callable(given):
            self._of_draw = given
        elif isinstance(given, list | tuple) and given and is_sparse(given[0]):
            self._of_draw, self.draw_shape = given.__getitem__, (len(given),)
        elif is_sparse(given) or np.ndim(given) <= 2:
            self._shared = self._converted(given, name)
        else:
            stack = np.asarray(given)
            shape = self.draw_shape = stack.shape[:-2]
            self._of_draw = lambda draw: stack[np.unravel_index(draw, shape)]

    def _converted(self, matrix: Foreign, name: str) -> Floats | Rows:
        shape, wanted = np.shape(matrix), (self._size, self._size)
        if shape != wanted:
            raise ValueError(
                f"{name} must have shape {wanted}, for those observations; got {shape}"
            )
        if is_sparse(matrix) and self.name == "precision":
            rows = matrix.tocsr()
            if not rows.has_canonical_format:
                (rows := rows.copy()).sum_duplicates()
            return Rows(
                rows.indptr.astype(np.int64), rows.indices.astype(np.int64), floats(name, rows.data)
            )
        if self._size > _core.MAX_DENSE:
            raise ValueError(
                f"{name} has {self._size:,} rows, over the limit of {_core.MAX_DENSE:,} for all "
                "but a sparse precision"
            )
        # The inverse of a sparse covariance is dense, so nothing is gained by keeping it sparse.
        return floats(name, matrix.toarray() if is_sparse(matrix) else matrix)

    def batches(self, draws: Draws) -> Iterator[tuple[slice, Floats | list[Rows]]]:
        """The draws of each batch, and a matrix for each of them or one for all."""
        first = self._shared if self._of_draw is None else self._of(0)
        n_entries = (
            self._size
            if self._of_draw is None
            else np.size(first.values if isinstance(first, Rows) else first)
        )
        length = max(BATCH_CELLS // n_entries, LEAST_BATCH)
        for start in range(0, draws.size, length):
            rows = range(start, min(start + length, draws.size))
            each = (
                [first]
                if self._of_draw is None
                else [self._of(draw) if draw else first for draw in rows]
            )
            if len({type(own) for own in each}) > 1:
                raise TypeError(f"{self.name} must be sparse for every draw, or for none")
            yield (
                slice(rows.start, rows.stop),
                each if isinstance(each[0], Rows) else np.array(each),
            )

    def _of(self, draw: int) -> Foreign:
        assert self._of_draw is not None
        converted = self._converted(self._of_draw(draw), f"{self.name} of draw {draw}")
        if self.draw_shape is not None:
            return converted
        # A function may fill one array again and again.
        return (
            converted._replace(values=converted.values.copy())
            if isinstance(converted, Rows)
            else converted.copy()
        )
