"""Whatever holds a log-likelihood, turned into blocks of observations."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._base.extras import is_instance
from .array import ArraySource
from .base import Source
from .function import LogLik
from .variables import VarName, choose, combine

__all__ = ["LogLik", "Source", "VarName", "as_source", "companion", "observed"]


MAX_LIKELY_CHAINS = 64


def is_labelled(value: Any) -> bool:
    return is_instance(value, "xarray", "DataTree", "Dataset", "DataArray") or is_instance(
        value, "arviz.data.inference_data", "InferenceData"
    )


def as_source(
    value: Any, var_name: VarName = None, name: str = "log_lik", allow_vector: bool = False
) -> Source:
    """`name` is the argument that errors mention. With `allow_vector`, 1-D input is one column."""
    if isinstance(value, np.ndarray) and var_name is None:
        return ArraySource.of(value, name, allow_vector)
    if is_labelled(value):
        from .labelled import from_xarray

        return from_xarray(value, var_name, name)
    if isinstance(value, Mapping):
        return combine(
            {
                key: _site(value[key], key, name, allow_vector)
                for key in choose(list(value), var_name, name)
            }
        )
    if is_instance(value, "pandas", "DataFrame") or is_instance(value, "polars", "DataFrame"):
        from .frames import from_frame

        return from_frame(value, var_name, name)
    if is_instance(value, "cmdstanpy", "CmdStanMCMC", "CmdStanGQ"):
        # Before version 2, CmdStanPy keeps the paths in a run set.
        value = getattr(value, "runset", value).csv_files
    if isinstance(value, str | os.PathLike) or (
        isinstance(value, list | tuple) and value and isinstance(value[0], str | os.PathLike)
    ):
        from .files import read

        return read(value, var_name=var_name)
    if var_name is not None:
        raise ValueError(
            f"var_name={var_name!r} was given, but {name} is a single {type(value).__name__} with "
            "no named variables"
        )
    if isinstance(value, Source):
        return value
    if is_instance(value, "dask.array", "Array"):
        from .lazy import DaskSource

        return DaskSource.of(value, name)
    if is_instance(value, "zarr", "Array") or is_instance(value, "h5py", "Dataset"):
        from .stored import StoredSource

        return StoredSource.of(value, name)
    return ArraySource.of(value, name, allow_vector)


def _site(value: Any, key: Any, name: str, allow_vector: bool) -> Source:
    source = as_source(value, None, name, allow_vector)
    # NumPyro leaves out the chain axis by default, so a site with two axes looks like chains.
    if isinstance(source, ArraySource) and (source.n_chains or 1) > MAX_LIKELY_CHAINS:
        raise ValueError(
            f"{name}[{key!r}] has shape {source.shape}, which would mean {source.n_chains} "
            "chains. If that axis is draws, add a chain axis (batch_ndims=2 in NumPyro); if it "
            "is chains, pass the array itself"
        )
    return source


def companion(value: Any, log_lik: Source, name: str) -> Source:
    """Draws that go with a log-likelihood, such as its posterior predictions, in the same order."""
    if is_labelled(value):
        from .labelled import from_xarray

        return from_xarray(value, None, name, "posterior_predictive", like=log_lik)
    return as_source(value, log_lik.variables or None if isinstance(value, Mapping) else None, name)


def observed(value: Any, draws: Source) -> Any:
    """The observed values that go with some draws, in the same order."""
    if is_labelled(value) and not is_instance(value, "xarray", "DataArray"):
        from .labelled import observed_values

        return observed_values(value, draws)
    return draws.aligned(value)
