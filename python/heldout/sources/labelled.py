"""xarray and ArviZ objects. Dimensions go by name, and coordinates become labels."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._base.extras import is_instance
from .._base.text import listing
from .._base.types import Array
from ..units import label_array
from .array import ArraySource
from .base import Source
from .lazy import DaskSource
from .stored import StoredSource
from .variables import Combined, VarName, choose, combine

_DRAW_DIMS = (("chain", "draw"), ("draw",), ("sample",), ("__sample__",))


def _groups(tree: Any) -> dict[str, Any]:
    """The Datasets of a DataTree or InferenceData, by name."""
    if is_instance(tree, "xarray", "DataTree"):
        return {name: child.to_dataset() for name, child in tree.children.items()}
    return (
        {}
        if is_instance(tree, "xarray", "Dataset")
        else {name: tree[name] for name in tree.groups()}
    )


def _dataset(value: Any, group: str, name: str) -> Any:
    groups = _groups(value)
    if not groups:
        return value.to_dataset() if is_instance(value, "xarray", "DataTree") else value
    if group not in groups:
        remedy = (
            " In PyMC, call pm.compute_log_likelihood first." if group == "log_likelihood" else ""
        )
        raise ValueError(
            f"{name} has no {group} group; it has {listing(list(groups), 20)}.{remedy}"
        )
    return groups[group]


def from_xarray(
    value: Any,
    var_name: VarName,
    name: str,
    group: str = "log_likelihood",
    like: Source | None = None,
) -> Source:
    """With `like`, the same variables as that source, and the observations in its order."""
    if is_instance(value, "xarray", "DataArray"):
        if var_name is not None:
            choose([value.name], var_name, name)
        variables, constants = {value.name: value}, None
    else:
        dataset, constants = _dataset(value, group, name), _groups(value).get("constant_data")
        if like is not None and like.variables and set(like.variables) <= set(dataset.data_vars):
            var_name = like.variables
        variables = {key: dataset[key] for key in choose(list(dataset.data_vars), var_name, name)}
    leads = like.parts if isinstance(like, Combined) else dict.fromkeys(variables, like)
    ordered = {
        key: lead.reordered(array) if isinstance(lead := leads.get(key), Labelled) else array
        for key, array in variables.items()
    }
    return combine({key: Labelled(array, constants, name) for key, array in ordered.items()})


def observed_values(value: Any, draws: Source) -> Any:
    dataset = _dataset(value, "observed_data", "y")
    names = choose(list(dataset.data_vars), [name for name in draws.variables if name] or None, "y")
    return draws.aligned(dataset[names[0]] if len(names) == 1 else dataset)


class Labelled(Source):
    """A DataArray, whether in memory, on disk or in Dask."""

    def __init__(self, array: Any, constants: Any, name: str) -> None:
        draw_dims = next((dims for dims in _DRAW_DIMS if set(dims) <= set(array.dims)), None)
        if draw_dims is None:
            raise ValueError(
                f"{name} needs dimensions named chain and draw (or draw, or sample); it has "
                f"{listing(array.dims)}"
            )
        self._dims = [dim for dim in array.dims if dim not in draw_dims]
        order = (*draw_dims, *self._dims)
        shapes = (
            tuple(array.sizes[dim] for dim in draw_dims),
            tuple(array.sizes[dim] for dim in self._dims),
        )
        super().__init__(*shapes, name)
        self._array, self._constants = array, constants
        variable = array.variable
        self._inner: Source
        if variable.chunks is not None:
            self._inner = DaskSource(variable.transpose(*order).data, *shapes, name)
        elif variable._in_memory:
            self._inner = ArraySource(np.asarray(variable.transpose(*order).data), *shapes, name)
        else:
            chunks = array.encoding.get("preferred_chunks", {})

            def read(box: tuple[slice, ...]) -> Any:
                return (
                    variable.isel(dict(zip(order, box, strict=True)))
                    .load()
                    .transpose(*order)
                    .values
                )

            self._inner = StoredSource(
                read, *shapes, tuple(chunks.get(dim, 1) for dim in order), name
            )
        self.obs_coords = {str(dim): label_array(array[dim].values) for dim in self._dims}
        axes = list(self.obs_coords.values())
        if len(axes) == 1:
            self.labels = axes[0]
            self.positional = axes[0].dtype.kind in "iu" and np.array_equal(
                axes[0], np.arange(self.n_obs)
            )
        elif axes:
            self.labels = np.fromiter(
                itertools.product(*(axis.tolist() for axis in axes)), object, self.n_obs
            )

    def read(self, columns: slice, threads: int | None) -> Array:
        return self._inner.read(columns, threads)

    def block_width(self) -> int:
        return self._inner.block_width()

    def blocks(self, chunk_size: int | None, threads: int | None) -> Iterator[tuple[slice, Array]]:
        return self._inner.blocks(chunk_size, threads)

    def is_in_place(self) -> bool:
        return self._inner.is_in_place()

    def dask_array(self) -> Any:
        return self._inner.dask_array()

    def _coordinates(self) -> dict[str, Any]:
        named = {name: self._array[name] for name in (*self._dims, *self._array.coords)}
        if self._constants is not None:
            named = {**self._constants.coords, **self._constants.data_vars, **named}
        return {
            name: values
            for name, values in named.items()
            if values.dims and set(values.dims) <= set(self._dims)
        }

    def coordinate_names(self) -> list[str]:
        return list(self._coordinates())

    def coordinate(self, name: str) -> Any:
        return self.aligned(self._coordinates()[name])

    def reordered(self, values: Any) -> Any:
        """A DataArray with the dimensions that it shares with this one in the same order, inside
        too.
        """
        for dim in self._dims:
            if (
                dim in values.indexes
                and dim in self._array.indexes
                and not values.indexes[dim].equals(self._array.indexes[dim])
            ):
                try:
                    values = values.sel({dim: self._array.indexes[dim].values})
                except (KeyError, ValueError):
                    raise ValueError(
                        f"{values.name or 'an argument'} does not have the same {dim} labels as "
                        f"{self.name}"
                    ) from None
        return values.transpose(..., *(dim for dim in self._dims if dim in values.dims))

    def aligned(self, values: Any) -> Any:
        if not (
            is_instance(values, "xarray", "DataArray")
            and values.dims
            and set(values.dims) <= set(self._dims)
        ):
            return values
        sizes = {dim: self._array.sizes[dim] for dim in self._dims}
        return self.reordered(values).variable.set_dims(sizes).values.ravel()
