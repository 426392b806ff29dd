"""The layout of what users pass: xarray and pandas objects, arrays and lists."""

import re
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from .._base.extras import is_data_array, is_pandas_frame, is_series, is_torch_tensor
from .._base.text import listing
from .._base.types import Array, Foreign
from .labels import counts_from, label_array, shaped_labels
from .layout import Axis, Layout

_GENERATED_DIMENSION = re.compile(r"(.*_)?dim_\d+|__obs__")
"""The names that xarray, ArviZ and Bambi give a dimension for which the user gave no labels."""
_DRAW_DIMENSIONS = ("draw", "sample", "__sample__", "iteration")


class Labelled(NamedTuple):
    """Values, one per item of a layout."""

    values: Array
    layout: Layout

    def __array__(
        self, dtype: np.typing.DTypeLike | None = None, copy: bool | None = None
    ) -> Array:
        return np.array(self.values, dtype)


def values_and_layout(given: Foreign) -> Labelled:
    if isinstance(given, Labelled):
        return given
    if is_data_array(given) or is_series(given) or is_pandas_frame(given):
        return Labelled(np.asarray(given).reshape(-1), layout_of(given))
    if is_torch_tensor(given):
        given = given.detach()
    values = shaped_labels(given) if np.iterable(given) else np.asarray(given)
    return Labelled(values.reshape(-1), Layout.of_shape(values.shape))


def layout_of(labelled: Foreign) -> Layout:
    """Of a DataArray, a Series or a DataFrame."""
    if is_data_array(labelled):
        return xarray_layout(labelled, labelled.dims)
    return Layout(tuple(map(pandas_axis, labelled.axes)))


def are_positions(labels: Array, *firsts: int) -> bool:
    """Whether they are integers that count from any of `firsts`."""
    return labels.dtype.kind in "iu" and counts_from(labels, *firsts)


def pandas_axis(index: Foreign) -> Axis:
    labels = label_array(index)
    if index.nlevels > 1:
        levels = {
            str(name): label_array(index.get_level_values(at))
            for at, name in enumerate(index.names)
            if name is not None
        }
        return Axis(len(labels), labels=labels, coordinates=levels)
    name = None if index.name is None else str(index.name)
    are_row_numbers = name is None and labels.dtype.kind in "iu"
    return Axis(len(labels), name, labels, are_positions(labels, 0), are_row_numbers)


def xarray_layout(array: Foreign, dims: Sequence[Hashable]) -> Layout:
    return Layout(tuple(_xarray_axis(array, dim) for dim in dims))


def _xarray_axis(array: Foreign, dim: Hashable) -> Axis:
    along = {
        str(name): label_array(variable.values)
        for name, variable in array.coords.variables.items()
        if variable.dims == (dim,)
    }
    labels = along.pop(str(dim), None)
    is_generated = _GENERATED_DIMENSION.fullmatch(str(dim)) is not None
    firsts = (0, 1) if is_generated else (0,)  # Stan's own tools count such a dimension from 1.
    counts = labels is not None and are_positions(labels, *firsts)
    return Axis(array.sizes[dim], str(dim), labels, counts, counts and is_generated, along)


def draw_dimensions(array: Foreign, name: str) -> tuple[Hashable, ...]:
    """The dimensions of a DataArray that run over draws, with any chains first. Empty if none."""
    stated = array.attrs.get("sample_dims", ())
    stated = [stated] if isinstance(stated, str) else list(stated)
    if stated and set(stated) <= set(array.dims):
        dims = ["chain", *(dim for dim in stated if dim != "chain")]
    else:
        # An observation may well be called a sample, so the first of these names wins.
        dims = ["chain", *[dim for dim in _DRAW_DIMENSIONS if dim in array.dims][:1]]
        if len(dims) == 1 and "draw" in array.coords:
            dims += array.coords.variables["draw"].dims  # They were stacked under another name.
    found = [dim for dim in dims if dim in array.dims]
    if len(found) > 2:
        raise ValueError(f"{name} has draws along {listing(found)}; stack them into one or two")
    if found == ["chain"]:
        return ()
    return tuple(sorted(found, key=lambda dim: dim in _DRAW_DIMENSIONS))
