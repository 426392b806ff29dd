"""NumPy's .npy and .npz files."""

import zipfile
from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Literal

import numpy as np

from ..._base.types import Array
from ..arrays import count_draw_axes, from_array, unlabelled
from ..containers.container import Container
from ..containers.mappings import NamedArrays
from ..readers import disk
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
        read_box = partial(self._read_box, n_draw_axes - 1)
        reader = disk.DiskReader(read_box, mapped.shape, n_draw_axes, None, name)
        return unlabelled(reader, mapped.shape, n_draw_axes)

    def _read_box(self, draw_axis: int, box: tuple[slice, ...]) -> Array:
        """Pages count against the process while they are mapped, so map a stretch at a time."""
        mapped = self._mapped()
        order: Literal["C", "F"] = "F" if mapped.flags.f_contiguous else "C"
        chain_length = mapped.shape[draw_axis]
        step = max(disk.MAX_BLOCK_CELLS // (mapped.size // chain_length), 1)
        step = chain_length if order == "F" else step
        block: Array = np.empty_like(mapped[box], subok=False)
        for first in range(0, chain_length, step):
            band = (*[slice(None)] * draw_axis, slice(first, first + step))
            anew = np.memmap(self._path, mapped.dtype, "r", mapped.offset, mapped.shape, order)
            block[band] = anew[box][band]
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
