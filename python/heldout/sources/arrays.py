"""A source from one array: NumPy, JAX, torch, Dask, zarr, HDF5 or xarray."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from .._base.extras import (
    is_dask_array,
    is_data_array,
    is_hdf5_array,
    is_torch_tensor,
    is_zarr_array,
)
from .._base.text import listing
from .._base.types import Array, Foreign
from ..results.labelled import draw_dimensions, xarray_layout
from ..results.layout import Layout
from .description import Description
from .draws import Draws, draws_of, numbers_per_draw
from .readers.disk import DiskReader
from .readers.lazy import DaskReader
from .readers.memory import MemoryReader
from .readers.reader import Reader, selected
from .source import Source, check_size
from .weights import WEIGHT_NAMES, Weights, stated_weights


def count_draw_axes(shape: tuple[int, ...], name: str, allow_vector: bool = False) -> int:
    """By the convention: draws x observations, or chains x draws x observation axes."""
    if len(shape) < (1 if allow_vector else 2):
        raise ValueError(
            f"{name} must be draws x observations or chains x draws x observations, got shape "
            f"{shape}; for the draws of a single observation, pass {name}[:, None]"
        )
    return 2 if len(shape) > 2 else 1


def unlabelled(reader: Reader, shape: tuple[int, ...], n_draw_axes: int) -> Source:
    return Source(reader, _described(reader.name, shape, n_draw_axes))


def _describe(name: str, shape: tuple[int, ...], n_draw_axes: int) -> Description:
    draws, observations = Draws(shape[:n_draw_axes]), Layout.of_shape(shape[n_draw_axes:])
    return Description(name, draws, observations, may_be_transposed=True)


_described = lru_cache(maxsize=16)(_describe)
"""Building a description takes as long as scoring a small matrix does."""


def from_array(values: Foreign, name: str, allow_vector: bool = False) -> Source:
    reader: Reader
    if type(values) is not np.ndarray:
        if is_data_array(values):
            return from_data_array(values, name)
        if is_dask_array(values):
            reader = DaskReader(values, n_axes := count_draw_axes(values.shape, name), name)
            return unlabelled(reader, values.shape, n_axes)
        if is_zarr_array(values) or is_hdf5_array(values):
            n_axes = count_draw_axes(values.shape, name)
            reader = DiskReader(values.__getitem__, values.shape, n_axes, values.chunks, name)
            return unlabelled(reader, values.shape, n_axes)
        values = _as_numpy(values, name)
    n_axes = count_draw_axes(values.shape, name, allow_vector)
    return unlabelled(MemoryReader(values, n_axes, name), values.shape, n_axes)


def _as_numpy(values: Foreign, name: str) -> Array:
    if is_torch_tensor(values):
        values = values.detach()
        # NumPy has no bfloat16.
        values = values.float() if str(values.dtype) == "torch.bfloat16" else values
    try:
        array: Array = np.asanyarray(values)
    except ValueError as error:
        raise ValueError(
            f"{name} is not rectangular; are its chains equally long? ({error})"
        ) from None
    if array.dtype == object and array.ndim == 0:
        raise TypeError(
            f"{name} must be an array or another source of draws, got {type(values).__name__}. For "
            "a model and its fit, use heldout.from_pymc or from_numpyro"
        )
    return array


def from_data_array(
    array: Foreign, name: str, release: Callable[[], None] = lambda: None
) -> Source:
    """Dimensions go by name, and coordinates become labels. `release` closes its file, if any."""
    draw_dims = draw_dimensions(array, name)
    if not draw_dims:
        raise ValueError(
            f"{name} needs dimensions named chain and draw (or draw, or sample); it has "
            f"{listing(array.dims)}"
        )
    dims = [dim for dim in array.dims if dim not in draw_dims]
    check_size(name, *(tuple(array.sizes[dim] for dim in own) for own in (draw_dims, dims)))
    draws = draws_of(xarray_layout(array, draw_dims))
    if "chain" in array.coords and not array.coords.variables["chain"].dims:
        draws = replace(draws, only_chain=array.coords.variables["chain"].item())
    draws = replace(draws, weights=_coordinate_weights(array, draws, draw_dims, name))
    reader = _data_array_reader(array, (*draw_dims, *dims), len(draw_dims), name, release)
    along_observations = [
        label
        for label, values in array.coords.variables.items()
        if values.dims and set(values.dims) <= set(dims)
    ]
    groupings = {
        str(label): partial(loaded_member, array, label, release)
        for label in (*dims, *along_observations)
    }
    variables = (array.name,) if isinstance(array.name, str) else ()
    layout = xarray_layout(array, dims)
    description = Description(name, draws, layout, variables=variables, groupings=groupings)
    return Source(selected(reader, draws.rows), description)


def _coordinate_weights(
    array: Foreign, draws: Draws, draw_dims: tuple[Hashable, ...], name: str
) -> Weights | None:
    per_draw = {
        str(label): values
        for label, values in array.coords.variables.items()
        if values.dims and set(values.dims) <= set(draw_dims)
    }
    for label, values in per_draw.items():
        if "weight" in label.lower() and label not in WEIGHT_NAMES and np.ptp(values.values):
            return Weights(
                refusal=f"{name} has weighted draws ({label}); pass their logs as log_weights"
            )
    return stated_weights(per_draw, lambda own: numbers_per_draw(own, array[own], draws), name)


def loaded(array: Foreign, release: Callable[[], None]) -> Foreign:
    """A DataArray in memory."""
    try:
        return array.compute()
    finally:
        release()


def loaded_member(holder: Foreign, name: Hashable, release: Callable[[], None]) -> Foreign:
    """A variable or coordinate of a Dataset or DataArray, in memory."""
    return loaded(holder[name], release)


def _data_array_reader(
    array: Foreign,
    order: tuple[Hashable, ...],
    n_draw_axes: int,
    name: str,
    release: Callable[[], None],
) -> Reader:
    variable = array.variable
    if variable.chunks is not None:
        return DaskReader(variable.transpose(*order).data, n_draw_axes, name)
    if variable._in_memory:  # xarray has no public way to ask this.
        return MemoryReader(np.asarray(variable.transpose(*order).data), n_draw_axes, name)

    def read_box(box: tuple[slice, ...]) -> Array:
        part = variable.isel(dict(zip(order, box, strict=True)))
        return np.asarray(loaded(part, release).transpose(*order).values)

    stored_chunks = array.encoding.get("preferred_chunks", {})
    chunks = tuple(stored_chunks.get(dim, 1) for dim in order)
    return DiskReader(read_box, tuple(array.sizes[dim] for dim in order), n_draw_axes, chunks, name)
