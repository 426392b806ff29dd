"""`read`: a source from files."""

import os
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from .._base.extras import import_extra
from .._base.types import Array
from ..tables.plain import read_draws
from .array import ArraySource, split_shape
from .base import Source
from .frames import FrameSource
from .labelled import from_xarray
from .stan import Header, read_stan
from .stored import MAX_BLOCK_CELLS, StoredSource
from .variables import VarName, choose, combine

_TEXT = (".csv", ".tsv", ".txt")


def read(
    path_or_paths: "str | os.PathLike[str] | Sequence[str | os.PathLike[str]]",
    *,
    var_name: VarName = None,
    threads: int | None = None,
) -> Source:
    """A log-likelihood from CmdStan CSV files (one per chain), or from one file of another kind.

    The others are .npy, .npz, netCDF (.nc), zarr, Parquet and plain CSV. Large .npy, netCDF, zarr
    and Parquet files are read a block at a time, when the source is used.

    `var_name` picks the variable; the default is the only one, or `log_lik`.
    """
    paths = [
        Path(path)
        for path in (
            [path_or_paths] if isinstance(path_or_paths, str | os.PathLike) else path_or_paths
        )
    ]
    if not paths:
        raise ValueError("no files were given")
    for number, path in enumerate(paths):
        path.stat()
        if any(path.samefile(earlier) for earlier in paths[:number]):
            raise ValueError(f"{path} is given twice")
    path, suffix = paths[0], paths[0].suffix.lower()
    if suffix in _TEXT and Header.read(path).is_stan():
        return read_stan(paths, var_name, threads)
    if len(paths) > 1:
        raise ValueError(
            f"several files are read only as the chains of a CmdStan run, and {path} is not "
            "CmdStan's output"
        )
    if suffix in _TEXT:
        columns, n_rows, fetch = read_draws(path)
        return FrameSource(columns, n_rows, fetch, var_name, str(path))
    if suffix == ".npy":
        return _read_npy(path, var_name)
    if suffix == ".npz":
        return _read_npz(path, var_name)
    if suffix in (".parquet", ".pq"):
        return _read_parquet(path, var_name)
    if suffix in (".nc", ".nc4", ".netcdf", ".h5", ".hdf5", ".zarr") or path.is_dir():
        return _read_tree(path, var_name)
    raise ValueError(
        f"{path} is of an unknown kind; expected .csv, .npy, .npz, .nc, .zarr or .parquet"
    )


@contextmanager
def opening(path: Path, kind: str) -> Iterator[None]:
    """Names the file when a library cannot read it."""
    try:
        yield
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(
            f"{path} could not be read as {kind}, and may be truncated: {error}"
        ) from error


def _read_npy(path: Path, var_name: VarName) -> Source:
    if var_name is not None:
        raise ValueError(f"{path} holds one unnamed array, so it takes no var_name")
    with opening(path, ".npy"):
        mapped = np.lib.format.open_memmap(path, "r")
    if mapped.size <= 2 * MAX_BLOCK_CELLS:
        return ArraySource.of(mapped, "log_lik")
    draw_shape, obs_shape = split_shape(mapped.shape, "log_lik")
    axis = len(draw_shape) - 1
    # Pages count against the process while they are mapped, so map a bounded stretch at a time.
    step = (
        draw_shape[axis]
        if mapped.flags.f_contiguous
        else max(MAX_BLOCK_CELLS // (mapped.size // draw_shape[axis]), 1)
    )

    def read_box(box: tuple[slice, ...]) -> Array:
        block = np.empty_like(mapped[box], subok=False)
        for first in range(0, draw_shape[axis], step):
            band = (*[slice(None)] * axis, slice(first, first + step))
            block[band] = np.memmap(
                path,
                mapped.dtype,
                "r",
                mapped.offset,
                mapped.shape,
                "F" if mapped.flags.f_contiguous else "C",
            )[box][band]
        return block

    return StoredSource(read_box, draw_shape, obs_shape, None, "log_lik")


def _read_npz(path: Path, var_name: VarName) -> Source:
    with opening(path, ".npz"), zipfile.ZipFile(path) as archive:
        names = [name.removesuffix(".npy") for name in archive.namelist()]
    chosen = choose(names, var_name, str(path))
    others = [name for name in names if name not in chosen]
    return combine({name: _Archived(path, name, others) for name in chosen})


def _member(path: Path, name: str) -> Array:
    with opening(path, ".npz"), np.load(path) as archive:
        return np.asarray(archive[name])


class _Archived(ArraySource):
    """An array whose .npz file may also hold group labels."""

    def __init__(self, path: Path, name: str, others: list[str]) -> None:
        array = _member(path, name)
        super().__init__(array, *split_shape(array.shape, name), "log_lik")
        self._path, self._others = path, others

    def coordinate_names(self) -> list[str]:
        return self._others

    def coordinate(self, name: str) -> Any:
        return _member(self._path, name)


def _read_parquet(path: Path, var_name: VarName) -> Source:
    parquet = import_extra("pyarrow.parquet", "io")
    with opening(path, "Parquet"):
        file = parquet.ParquetFile(path)
    names = file.schema_arrow.names

    def fetch(positions: list[int]) -> Array:
        with opening(path, "Parquet"):
            return np.array(
                [column.to_numpy() for column in file.read([names[at] for at in positions]).columns]
            ).T

    return FrameSource(names, file.metadata.num_rows, fetch, var_name, str(path))


def _read_tree(path: Path, var_name: VarName) -> Source:
    xarray, is_zarr = import_extra("xarray", "io"), path.is_dir()
    import_extra("zarr" if is_zarr else "h5netcdf", "io")
    options = {"engine": "zarr", "consolidated": False} if is_zarr else {}
    with opening(path, "zarr" if is_zarr else "netCDF"):
        tree = xarray.open_datatree(path, chunks=None, cache=False, **options)
    return from_xarray(tree, var_name, str(path))
