"""`Source`: anything that yields a log-likelihood in blocks of observations."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .. import _core
from .._base.arguments import whole_number
from .._base.extras import is_instance
from .._base.progress import progress
from .._base.text import count, listing
from .._base.types import Array, Indices
from ..units import Units, grouped

BLOCK_CELLS = 2**21
"""A block that has to be computed or converted holds about this many values (16 MB)."""


class Source:
    """Draws x observations, read in blocks. A subclass provides `read`."""

    method = "psis"
    """What `loo` on this source is called in its result."""
    read_through: float = math.inf
    """`take` reads columns that are at most this far apart in one request."""

    def __init__(
        self, draw_shape: tuple[int, ...], obs_shape: tuple[int, ...], name: str = "log_lik"
    ) -> None:
        """`draw_shape` is (draws,), or (chains, draws per chain). `name` appears in errors."""
        self.name = name
        self.draw_shape, self.obs_shape = draw_shape, obs_shape
        self.n_chains = draw_shape[0] if len(draw_shape) == 2 else None
        self.n_draws, self.n_obs = math.prod(draw_shape), math.prod(obs_shape)
        self.labels: Array | None = None
        self.positional = False
        self.variables: tuple[str, ...] = ()
        self.obs_coords: Mapping[str, Array] | None = None
        if self.n_obs == 0:
            raise ValueError(f"{name} has no observations: its shape is {self.shape}")
        if self.n_draws < 2:
            raise ValueError(
                f"{name} needs at least 2 draws, got {self.n_draws}; its shape is {self.shape}, "
                "with draws first"
            )
        for amount, limit, noun in (
            (self.n_draws, _core.MAX_DRAWS, "draws"),
            (self.n_obs, _core.MAX_OBSERVATIONS, "observations"),
        ):
            if amount > limit:
                raise ValueError(
                    f"{name} has {amount:,} {noun}, over the limit of {limit:,}; its shape is "
                    f"{self.shape}"
                )

    @property
    def shape(self) -> tuple[int, ...]:
        return self.draw_shape + self.obs_shape

    def require_chains(self, remedy: str) -> int:
        """The number of chains, for an estimate that depends on the order of the draws."""
        if self.n_chains is None:
            raise ValueError(
                f"estimating r_eff needs chains: pass chains x draws x observations, or {remedy}"
            )
        if self.n_chains > self.draw_shape[1]:
            raise ValueError(
                f"{self.name} has shape {self.shape}, with more chains than draws. R's draws x "
                f"chains must be swapped; if these are short chains, {remedy}"
            )
        return self.n_chains

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.n_draws:,} draws x {count(self.n_obs, 'column')}>"

    def read(self, columns: slice, threads: int | None) -> Array:
        """Chains x draws x these observations, of any real dtype. Unknown chains count as one."""
        raise NotImplementedError

    def block_width(self) -> int:
        """The number of observations per block that suits this source."""
        return max(BLOCK_CELLS // self.n_draws, 1)

    def spans(self, chunk_size: int | None = None, within: slice | None = None) -> Iterator[slice]:
        width = (
            self.block_width() if chunk_size is None else whole_number("chunk_size", chunk_size, 1)
        )
        start, stop = (0, self.n_obs) if within is None else (within.start, within.stop)
        return (slice(first, min(first + width, stop)) for first in range(start, stop, width))

    def block(self, columns: slice, threads: int | None) -> Array:
        return for_core(self.read(columns, threads), self.name, columns.start)

    def blocks(self, chunk_size: int | None, threads: int | None) -> Iterator[tuple[slice, Array]]:
        """Each block once, in order, in a form that the core reads in place."""
        with progress(self.n_obs, "observations") as advance:
            for columns in self.spans(chunk_size):
                yield columns, self.block(columns, threads)
                advance(columns.stop - columns.start)

    def take(self, columns: Indices, threads: int | None) -> tuple[Array, Indices]:
        """A block that holds these distinct columns, and where in it each one is."""
        if self.is_in_place():
            return self.block(slice(0, self.n_obs), threads), columns
        order = np.argsort(columns)
        ascending = columns[order]
        cuts = (
            np.flatnonzero(
                (np.diff(ascending) > self.read_through)
                | (np.diff(ascending // self.block_width()) > 0)
            )
            + 1
        )
        taken = np.empty((1, self.n_draws, len(columns)))
        for start, stop in itertools.pairwise([0, *cuts, len(columns)]):
            run = ascending[start:stop]
            block = self.block(slice(int(run[0]), int(run[-1]) + 1), threads).reshape(
                self.n_draws, -1
            )
            taken[0, :, start:stop] = (
                block if block.shape[1] == len(run) else block[:, run - run[0]]
            )
        return taken, np.argsort(order)

    def is_in_place(self) -> bool:
        """Whether one block of everything costs no copy."""
        return False

    def dask_array(self) -> Any:
        """Chains x draws x observations as a Dask array, if that is how the source is held."""
        return None

    def by_unit(self, units: Units) -> "Source | None":
        """A source with one column per group, if summing this one's columns would be wrong."""
        return None

    def aligned(self, values: Any) -> Any:
        """Labelled values, put in the order of the observations. Others pass through."""
        return values

    def coordinate_names(self) -> list[str]:
        """What `group` can name."""
        return []

    def coordinate(self, name: str) -> Any:
        """A label per observation."""
        raise NotImplementedError

    def units(self, group: Any) -> Units:
        if group is None:
            return Units("observation", self.n_obs, self.labels, positional=self.positional)
        obs_labels = None if self.positional else self.labels
        if not isinstance(group, str):
            return grouped(self.aligned(group), self.n_obs, obs_labels)
        known = self.coordinate_names()
        if group not in known:
            choices = f"choose from {listing(known, 20)}, or " if known else ""
            raise ValueError(
                f"group={group!r} names no dimension or coordinate of {self.name}; {choices}pass "
                "a label per observation"
            )
        return replace(grouped(self.coordinate(group), self.n_obs, obs_labels), name=group)

    def held_out(self, group: Any) -> "tuple[Source, Units, Indices | None]":
        """The source to read, the units, and the unit to sum each of its columns into, if any."""
        units = self.units(group)
        by_unit = self if group is None else self.by_unit(units)
        return (self, units, units.unit_of) if by_unit is None else (by_unit, units, None)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """All of it in memory, as draws x observations."""
        if copy is False:
            raise ValueError("a source cannot become an array without a copy")
        whole = np.empty((self.n_draws, self.n_obs), dtype or np.float64)
        for columns, block in self.blocks(None, None):
            whole[:, columns] = block.reshape(self.n_draws, -1)
        return whole


def rectangles(shape: tuple[int, ...], start: int, stop: int) -> Iterator[tuple[slice, ...]]:
    """Boxes that together hold the positions from `start` to `stop` in C order."""
    inner = math.prod(shape[1:])
    while start < stop:
        outer, offset = divmod(start, inner)
        whole = 0 if offset else (stop - start) // inner
        if whole:
            yield (slice(outer, outer + whole), *[slice(None)] * (len(shape) - 1))[: len(shape)]
        else:
            for box in rectangles(shape[1:], offset, min(inner, offset + stop - start)):
                yield (slice(outer, outer + 1), *box)
        start = (outer + max(whole, 1)) * inner


def side_by_side(blocks: list[Array]) -> Array:
    if len(blocks) == 1:
        return blocks[0]
    join: Any = (
        np.ma.concatenate if is_instance(blocks[0], "numpy.ma", "MaskedArray") else np.concatenate
    )
    joined: Array = join([block.reshape(*block.shape[:2], -1) for block in blocks], axis=2)
    return joined


def is_native(array: Array) -> bool:
    """Whether the core can read the array where it lies."""
    return array.dtype.char in "df" and array.dtype.isnative and array.flags.aligned


def require_real(dtype: np.dtype[Any], name: str) -> None:
    # Half-precision types from ml_dtypes, such as JAX's bfloat16, have their own kind.
    if dtype.kind not in "fiub" and "float" not in dtype.name:
        raise TypeError(f"{name} must hold real numbers, got dtype {dtype}")


def for_core(block: Array, name: str, first: int) -> Array:
    """A block with no mask and a dtype that the core reads; `first` is its first observation."""
    require_real(block.dtype, name)
    if is_instance(block, "numpy.ma", "MaskedArray") and np.ma.is_masked(block):
        mask = np.ma.getmaskarray(block).reshape(block.shape[0] * block.shape[1], -1)
        column = np.argmax(mask.any(axis=0))
        raise ValueError(
            f"{name} has masked values at observation {first + column} (first at draw "
            f"{np.argmax(mask[:, column])}); drop the observations that are missing"
        )
    block = np.asarray(block)
    return block if is_native(block) else block.astype(np.float64)
