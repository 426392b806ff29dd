"""Which kind of file a path is, and so how it is opened."""

from collections.abc import Sequence
from pathlib import Path

from ..._base.extras import import_extra
from ..containers.container import Container
from ..containers.draw_table import open_frame
from ..containers.frames import ArrowFrame, Frame, ParquetFrame
from ..containers.traces import Trace
from .compression import content_suffix, naming_damage
from .numpy_files import NpyFile, open_npz
from .stan import StanRun
from .stan_header import Header
from .text_frame import TextFrame

_TEXT = (".csv", ".tsv", ".txt", ".dat", ".tab")
_TREE = (".nc", ".nc4", ".netcdf", ".h5", ".hdf5", ".zarr")


def open_files(
    paths: Sequence[Path], fit: Path | None = None, n_obs: int | None = None
) -> Container:
    """`fit` is for the output of generate_quantities, and `n_obs` as for `open_frame`."""
    _require_distinct_files(paths)
    path = paths[0]
    if content_suffix(path) in _TEXT and Header.read(path).is_stan:
        return StanRun(paths, None if fit is None else Header.read(fit))
    if len(paths) > 1 or fit is not None:
        raise ValueError(
            f"{'several files are' if fit is None else 'fit is'} only for a CmdStan run, and "
            f"{path} is not CmdStan's output"
        )
    if (frame := frame_in(path)) is not None:
        return open_frame(frame, str(path), n_obs)
    suffix = path.suffix.lower()
    if suffix == ".npy":
        return NpyFile(path)
    if suffix == ".npz":
        return open_npz(path)
    if suffix in _TREE or path.is_dir():
        return _open_tree(path)
    raise ValueError(
        f"{path} is of an unknown kind; expected .csv, .txt, .npy, .npz, .nc, .zarr, .parquet or "
        ".feather"
    )


def _require_distinct_files(paths: Sequence[Path]) -> None:
    if not paths:
        raise ValueError("no files were given")
    for number, path in enumerate(paths):
        path.stat()  # Raises if there is no such file.
        if any(path.samefile(earlier) for earlier in paths[:number]):
            raise ValueError(f"{path} is given twice")


def frame_in(path: Path) -> Frame | None:
    """None if the file is not a table."""
    suffix = path.suffix.lower()
    if content_suffix(path) in _TEXT:
        return TextFrame(path)
    if suffix in (".parquet", ".pq"):
        with naming_damage(path, "Parquet"):
            return ParquetFrame(path)
    if suffix in (".feather", ".arrow", ".ipc"):
        feather = import_extra("pyarrow.feather", "io")
        with naming_damage(path, "Feather"):
            return ArrowFrame(feather.read_table(path, memory_map=False))
    return None


def _open_tree(path: Path) -> Container:
    xarray, is_zarr = import_extra("xarray", "io"), path.is_dir()
    import_extra("zarr" if is_zarr else "h5netcdf", "io")
    options = {"engine": "zarr", "consolidated": False} if is_zarr else {}
    with naming_damage(path, "zarr" if is_zarr else "netCDF"):
        tree = xarray.open_datatree(path, chunks=None, cache=False, **options)
    if is_zarr:
        return Trace(tree, str(path))
    saved_at = path.stat().st_mtime_ns
    # A read opens the file again, but the tree's own `close` works only once.
    closers = [node._close for node in tree.subtree if node._close]

    def release() -> None:
        for close in closers:
            close()
        if path.stat().st_mtime_ns != saved_at:
            raise ValueError(f"{path} has changed since it was opened; read it again")

    with tree:
        return Trace(tree, str(path), release)
