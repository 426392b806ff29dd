"""Aliases used in annotations."""

import os
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Protocol

import numpy as np

type Array = np.ndarray[Any, np.dtype[Any]]
type Floats = np.ndarray[Any, np.dtype[np.float64]]
type Indices = np.ndarray[Any, np.dtype[np.intp]]
type Flags = np.ndarray[Any, np.dtype[np.bool_]]


class SupportsArray(Protocol):
    """An array of any library, a pandas or polars Series or frame, or an xarray DataArray."""

    def __array__(self) -> Array: ...


type Numbers = float | SupportsArray | Iterable["Numbers"]
type Labels = SupportsArray | Iterable[Hashable] | Iterable[Iterable[Hashable]]
type Group = str | Labels | Mapping[str, Labels] | None
"""The name of a coordinate, a label per observation, or such labels for each variable."""
type FilePath = str | os.PathLike[str]
type Json = dict[str, Any]
"""A document that strict JSON can hold."""
type Foreign = Any
"""An object of an optional package, whose types cannot be relied on to be installed."""
