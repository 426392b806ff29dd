"""`Source`: anything that yields a log-likelihood in blocks of observations."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .. import _core
from .._arguments import whole_number
from .._extras import is_instance
from .._progress import progress
from .._text import count, listing
from .._types import Array
from ..units import Units, grouped

BLOCK_CELLS = 2**21
"""A block that has to be computed or converted holds about this many values (16 MB)."""


class Source:
    """Draws x observations, read in blocks. A subclass provides `read`."""

    method = "psis"
    """What `loo` on this source is called in its result."""

    def __init__(
        self, draw_shape: tuple[int, ...], obs_shape: tuple[int, ...], name: str = "log_lik"
    ) -> None:
        """`draw_shape` is (draws,), or (chains, draws per chain). `name` appears in errors."""
        self.name = name
        self.draw_shape, self.obs_shape = draw_shape, obs_shape
        self.n_chains = draw_shape[0] if len(draw_shape) == 2 else None
        self.n_draws, self.n_obs = math.prod(draw_shape), math.prod(obs_shape)
        self.labels: Array | None = None
        self.obs_coords: Mapping[str, Array] | None = None
        if self.n_obs == 0:
            raise ValueError(f"{name} has no observations: its shape is {self.shape}")
        if self.n_draws < 2:
            raise ValueError(
                f"{name} needs at least 2 draws, got {self.n_draws}; its shape is {self.shape}, with draws first"
            )
        for amount, limit, noun in (
            (self.n_draws, _core.MAX_DRAWS, "draws"),
            (self.n_obs, _core.MAX_OBSERVATIONS, "observations"),
        ):
            if amount > limit:
                raise ValueError(
                    f"{name} has {amount:,} {noun}, over the limit of {limit:,}; its shape is {self.shape}"
                )

    @property
    def shape(self) -> tuple[int, ...]:
        return self.draw_shape + self.obs_shape

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.n_draws:,} draws x {count(self.n_obs, 'column')}>"

    def read(self, columns: slice) -> Array:
        """Chains x draws x these observations, of any real dtype. Unknown chains count as one."""
        raise NotImplementedError

    def block_width(self) -> int:
        """The number of observations per block that suits this source."""
        return max(BLOCK_CELLS // self.n_draws, 1)

    def spans(self, chunk_size: int | None = None) -> Iterator[slice]:
        width = (
            self.block_width() if chunk_size is None else whole_number("chunk_size", chunk_size, 1)
        )
        return (
            slice(first, min(first + width, self.n_obs)) for first in range(0, self.n_obs, width)
        )

    def block(self, columns: slice) -> Array:
        return for_core(self.read(columns), self.name, columns.start)

    def blocks(self, chunk_size: int | None = None) -> Iterator[tuple[slice, Array]]:
        """Each block once, in order, in a form that the core reads in place."""
        with progress(self.n_obs, "observations") as advance:
            for columns in self.spans(chunk_size):
                yield columns, self.block(columns)
                advance(columns.stop - columns.start)

    def coordinates(self) -> Mapping[str, Any]:
        """What `group` can name: labels per observation, by name."""
        return {}

    def units(self, group: Any) -> Units:
        if group is None:
            return Units("observation", self.n_obs, self.labels)
        if not isinstance(group, str):
            return grouped(group, self.n_obs, self.labels)
        known = self.coordinates()
        if group not in known:
            choices = f"choose from {listing(list(known), 20)}, or " if known else ""
            raise ValueError(
                f"group={group!r} names no dimension or coordinate of {self.name}; {choices}pass a label per observation"
            )
        return replace(grouped(known[group], self.n_obs, self.labels), name=group)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """All of it in memory, as draws x observations."""
        if copy is False:
            raise ValueError("a source cannot become an array without a copy")
        whole = np.empty((self.n_draws, self.n_obs), dtype or np.float64)
        for columns, block in self.blocks():
            whole[:, columns] = block.reshape(self.n_draws, -1)
        return whole


def is_native(array: Array) -> bool:
    """Whether the core can read the array where it lies."""
    return array.dtype in (np.float64, np.float32) and array.flags.aligned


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
