"""Whatever users pass, as a source or as observed values."""

import json
import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np

from .._base import extras
from .._base.types import FilePath, Foreign, Numbers
from .arrays import from_array
from .axes import require_plausible_chains
from .containers.container import Container
from .containers.mappings import Sites
from .containers.traces import Trace
from .roles import FLAT, LOG_LIK, LOG_RATIOS, UNDECIDED, Request, VarName, choose
from .source import Source


class StanFit(Protocol):
    """A CmdStanPy fit."""

    @property
    def column_names(self) -> tuple[str, ...]: ...


type DrawsLike = Source | Numbers | Mapping[str, object] | StanFit | FilePath | Sequence[FilePath]
"""An array, a frame, a dict, a Dataset or trace, a CmdStanPy fit, paths, or a `Source`."""
type ObservedLike = Numbers | Mapping[str, object] | FilePath
"""The values, or a trace, dict, frame or file that holds them."""


def read(
    path_or_paths: DrawsLike,
    *,
    var_name: VarName = None,
    fit: FilePath | None = None,
    threads: int | None = None,
) -> Source:
    """A source from files, or from one variable of any other input.

    Large .npy, netCDF, zarr and Parquet files are read a block at a time, when the source is used.

    Parameters
    ----------
    path_or_paths
        CmdStan CSV files, one per chain; one .npy, .npz, netCDF, zarr, Parquet, Feather or text
        file; or a trace, fit, frame or dict.
    var_name
        The variable, or several to score together. By default the log-likelihood, or whichever the
        argument that the source is passed as needs.
    fit
        For the output of generate_quantities, a CSV file of the fit that it was made from, if that
        has moved.

    Returns
    -------
    Source
    """
    container = _container(path_or_paths, "the input", None if fit is None else Path(fit))
    if container is None:
        return as_source(path_or_paths, Request(UNDECIDED, var_name))
    source = container.select(Request(UNDECIDED, var_name, threads=threads))
    source.reopen = partial(_select_again, container, var_name)
    return source


def _select_again(container: Container, var_name: VarName, request: Request) -> Source:
    return container.select(request._replace(var_name=request.var_name or var_name))


def as_source(value: object, request: Request) -> Source:
    """The draws that `value` holds for the argument that `request` describes."""
    role = request.role
    if isinstance(value, Source) and value.reopen is not None:
        source = value.reopen(request)
    elif not isinstance(value, np.ndarray) and (container := _container(value, role.argument)):
        source = container.select(request)
    else:
        _require_no_choice(value, request)
        if isinstance(value, Source):
            return value
        source = from_array(value, role.argument, allow_vector=role is LOG_RATIOS)
    if role is LOG_LIK and source.description.may_be_transposed:
        require_plausible_chains(source)
    return source


def _require_no_choice(value: Foreign, request: Request) -> None:
    if request.var_name is None:
        return
    if not extras.is_data_array(value):
        raise ValueError(
            f"var_name={request.var_name!r} was given, but {request.role.argument} is a single "
            f"{type(value).__name__} with no named variables"
        )
    choose({FLAT: [value.name]}, request, request.role.argument)


def holds_variables(value: object) -> bool:
    """Whether it is an input from which each argument takes its own variable."""
    return bool(_paths(value)) or isinstance(value, Mapping) or _is_trace(value) or _is_fit(value)


def _is_trace(value: object) -> bool:
    return extras.is_data_tree(value) or extras.is_dataset(value) or extras.is_inference_data(value)


def _is_fit(value: object) -> bool:
    kinds = (extras.is_stan_sample, extras.is_stan_generated, extras.is_stan_approximation)
    return any(is_kind(value) for is_kind in kinds)


def _paths(value: Foreign) -> list[Path]:
    given = value if isinstance(value, list | tuple) else [value]
    return [Path(own) for own in given] if given and isinstance(given[0], str | os.PathLike) else []


def is_same_input(first: object, second: object) -> bool:
    """Whether two arguments are one object, or name the same files."""
    paths = [path.resolve() for path in _paths(first)]
    return first is second or (bool(paths) and paths == [p.resolve() for p in _paths(second)])


def _container(
    value: Foreign, where: str, fit: Path | None = None, n_obs: int | None = None
) -> Container | None:
    """None for a single array. Readers of files and tables load only when they are needed."""
    if paths := _paths(value):
        from .files.opening import open_files

        return open_files(paths, fit, n_obs)
    if _is_trace(value):
        return Trace(value, where)
    if isinstance(value, Mapping):
        return Sites(list(value), value.__getitem__, as_source, where)
    if _is_fit(value):
        from .files.stan import open_stan_fit

        return open_stan_fit(value)
    if _is_frame(value):
        from .containers.draw_table import open_frame
        from .containers.frames import frame_of

        return open_frame(frame_of(value), where, n_obs)
    return None


def _is_frame(value: object) -> bool:
    kinds = (extras.is_pandas_frame, extras.is_polars_frame, extras.is_arrow_table)
    return any(is_kind(value) for is_kind in kinds)


def observed_in(
    value: Foreign, like: tuple[str, ...], n_obs: int, unlike: tuple[str, ...] = ()
) -> object:
    """The argument y, from the values themselves or from an input that holds them."""
    paths = _paths(value)
    if len(paths) == 1 and paths[0].suffix.lower() == ".json":
        value = json.loads(paths[0].read_bytes())  # Stan's data file.
    if extras.is_pandas_frame(value) and value.size == n_obs:
        return value  # The frame is itself the grid of values.
    if isinstance(value, Source):
        raise TypeError("y must be the observed values, and not a source of draws")
    container = _container(value, "y", n_obs=n_obs)
    return value if container is None else container.observed(like, unlike)
