"""NumPy's .npy and .npz files."""

import math
import zipfile
from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np

from ... import _core
from ..._base.types import Array
from ..arrays import count_draw_axes, from_array, unlabelled
from ..containers.container import Container
from ..containers.mappings import NamedArrays
from ..readers import disk
from ..readers.recycler import Recycler
from ..roles import FLAT, Request
from ..source import Source
from .compression import naming_damage


class NpyFile(Container):
    def __init__(self, path: Path) -> None:
        super().__init__(str(path))
        self._path = path

    def sections(self) -> Mapping[str, Sequence[str]]:
        return {FLAT: []}

    def _mapped(self) -> np.memmap[tuple[int, ...], np.dtype[np.generic]]:
        with naming_damage(self._path, ".npy"):
            return np.lib.format.open_memmap(self._path, "r")  # type: ignore[no-any-return,no-untyped-call,unused-ignore]

    def observed(self, like: tuple[str, ...], unlike: tuple[str, ...] = ()) -> object:
        return np.array(self._mapped())

    def select(self, request: Request) -> Source:
        if request.var_name is not None:
            raise ValueError(f"{self._path} holds one unnamed array, so it takes no var_name")
        mapped, name = self._mapped(), request.role.argument
        if mapped.size <= 2 * disk.MAX_BLOCK_CELLS:
            return from_array(mapped, name, allow_vector=name == "log_ratios")
        n_draw_axes = count_draw_axes(mapped.shape, name)
        read_box = partial(self._read_box, Recycler(), n_draw_axes)
        reader = disk.DiskReader(read_box, mapped.shape, n_draw_axes, None, name)
        return unlabelled(reader, mapped.shape, n_draw_axes)

    def _read_box(self, recycler: Recycler, n_draw_axes: int, box: tuple[slice, ...]) -> Array:
        """Every draw of a run of columns. No map is kept: its pages count against the process."""
        mapped = self._mapped()
        wanted: Array = np.asarray(mapped[box])
        if mapped.flags.f_contiguous:
            return wanted  # Its columns lie side by side, and its map ends with it.
        block = recycler.empty(wanted.shape, wanted.dtype)
        first = sum((own.start or 0) * step for own, step in zip(box, mapped.strides, strict=False))
        rows = block.reshape(math.prod(block.shape[:n_draw_axes]), -1).view(np.uint8)
        with naming_damage(self._path, ".npy"):
            _core.read_rows(
                self._path, mapped.offset + first, mapped.strides[n_draw_axes - 1], rows
            )
        return block


def open_npz(path: Path) -> Container:
    with naming_damage(path, ".npz"), zipfile.ZipFile(path) as archive:
        names = [name.removesuffix(".npy") for name in archive.namelist()]

    @cache
    def member(name: str) -> Array:
        with naming_damage(path, ".npz"), np.load(path) as saved:
            return np.asarray(saved[name])

    def as_source(values: object, request: Request) -> Source:
        return from_array(values, request.role.argument)

    return NamedArrays(names, member, as_source, str(path))
