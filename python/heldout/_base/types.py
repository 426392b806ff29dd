"""Aliases used in annotations."""

import os
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Protocol, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Floats: TypeAlias = np.ndarray[Any, np.dtype[np.float64]]
Indices: TypeAlias = np.ndarray[Any, np.dtype[np.intp]]
Flags: TypeAlias = np.ndarray[Any, np.dtype[np.bool_]]


class SupportsArray(Protocol):
    """An array of any library, a pandas or polars Series or frame, or an xarray DataArray."""

    def __array__(self) -> Array: ...


Numbers: TypeAlias = float | SupportsArray | Iterable["Numbers"]
Labels: TypeAlias = SupportsArray | Iterable[Hashable] | Iterable[Iterable[Hashable]]
Group: TypeAlias = str | Labels | Mapping[str, Labels] | None
"""The name of a coordinate, a label per observation, or such labels for each variable."""
FilePath: TypeAlias = str | os.PathLike[str]
Json: TypeAlias = dict[str, Any]
"""A document that strict JSON can hold."""
Foreign: TypeAlias = Any
"""An object of an optional package, whose types cannot be relied on to be installed."""
