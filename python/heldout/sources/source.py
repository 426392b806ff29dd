"""`Source`: a reader of blocks, and a description of what they mean."""

import copy
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._base.text import count
from .._base.types import Array, Group, Indices, Numbers
from ..results.labels import Mismatch
from ..results.units import Units
from .description import Description, combined
from .draws import numbers_per_draw, pair_draws
from .readers.concatenated import Concatenated
from .readers.reader import Reader, selected
from .roles import Request
from .weights import Weights, weights_of


class HeldOut(NamedTuple):
    """How to score some units of a source."""

    units: Units
    reader: Reader
    group_of: Indices | None
    """The unit to add each of the reader's columns to. None if the columns are the units."""
    method: str | Array
    """For all units, or for each."""
    columns: Indices | None = None
    """For a subsample, which columns of the whole the reader has."""


class Source:
    """Draws x observations that are read in blocks, with all that is known of their meaning.

    `read`, `LogLik`, `integrated_log_lik` and `GaussianModel.log_lik` give one. `np.asarray` of it
    holds every value in memory, as draws x observations.
    """

    reopen: Callable[[Request], Source] | None = None
    """If it was chosen from an input with other variables: chooses again, for another argument."""

    def __init__(self, reader: Reader, description: Description) -> None:
        self.reader, self.description = reader, description
        check_size(description.name, description.draws.shape, description.columns.shape)

    @property
    def n_draws(self) -> int:
        """In all chains together."""
        return self.reader.n_draws

    @property
    def n_obs(self) -> int:
        """The number of columns."""
        return self.reader.n_columns

    @property
    def n_chains(self) -> int | None:
        """None if the input does not say."""
        return self.description.draws.n_chains

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the draws, then that of the observations."""
        columns = self.description.columns
        # Named columns, such as Stan's, stay side by side whatever grid their names describe.
        is_flat = columns.names is not None
        return self.description.draws.shape + ((columns.size,) if is_flat else columns.shape)

    @property
    def labels(self) -> Array | None:
        """One per column, if they have any."""
        return self.description.columns.labels

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.n_draws:,} draws x {count(self.n_obs, 'column')}>"

    def __array__(
        self, dtype: np.typing.DTypeLike | None = None, copy: bool | None = None
    ) -> Array:
        if copy is False:
            raise ValueError("a source cannot become an array without a copy")
        whole = np.empty((self.n_draws, self.n_obs), dtype or np.float64)
        for columns, block in self.reader.blocks(None, None):
            whole[:, columns] = block.reshape(self.n_draws, -1)
        return whole


def check_size(name: str, draw_shape: tuple[int, ...], obs_shape: tuple[int, ...]) -> None:
    n_draws, n_obs = math.prod(draw_shape), math.prod(obs_shape)
    if n_obs == 0:
        problem = "has no observations"
    elif n_draws < 2:
        problem = f"needs at least 2 draws, got {n_draws}"
    elif n_draws > _core.MAX_DRAWS:
        problem = f"has {n_draws:,} draws, over the limit of {_core.MAX_DRAWS:,}"
    elif n_obs > _core.MAX_OBSERVATIONS:
        problem = f"has {n_obs:,} observations, over the limit of {_core.MAX_OBSERVATIONS:,}"
    else:
        return
    raise ValueError(f"{name} {problem}: its shape is {draw_shape + obs_shape}, with draws first")


def described(source: Source, **changes: Any) -> Source:
    """The same values, with more known about them."""
    return Source(source.reader, replace(source.description, **changes))


def with_weights(source: Source, weights: Weights | None) -> Source:
    """The same kind of source, whatever was known before of its draws' weights."""
    changed, about = copy.copy(source), source.description
    changed.description = replace(about, draws=replace(about.draws, weights=weights))
    return changed


def weighted(source: Source, log_weights: Numbers | None) -> Source:
    """With the weights that the user gave, if any."""
    if log_weights is None:
        return source
    values = numbers_per_draw("log_weights", log_weights, source.description.draws)
    is_normalised = np.isclose(values.sum(), (1, len(values)), rtol=1e-6, atol=0).any()
    if is_normalised and values.min() >= 0 and np.ptp(values):
        raise ValueError(
            "log_weights holds normalised weights, and not their logs; pass np.log of it"
        )
    return with_weights(source, weights_of(values))


def held_out(source: Source, group: Group) -> HeldOut:
    about = source.description
    if group is None:
        return HeldOut(about.units, source.reader, None, about.method)
    units = about.grouped(group)
    unit_of = about.unit_of_columns(units)
    method = about.method
    if not isinstance(method, str):
        # A unit takes the name of its columns that are more than plain PSIS, if it has any.
        is_special = method != "psis"
        method = np.full(len(units), "psis", method.dtype)
        method[unit_of[is_special]] = np.asarray(about.method)[is_special]
    reader, group_of = source.reader.by_unit(unit_of)
    is_by_unit = reader is not source.reader and np.array_equal(group_of, np.arange(len(units)))
    return HeldOut(units, reader, None if is_by_unit else group_of, method)


def combine(parts: Mapping[str, Source]) -> Source:
    """The columns of one or more variables, to be scored together."""
    (first_name, first), *others = parts.items()
    if not others:
        return described(first, variables=(first_name,))
    readers, descriptions = [first.reader], {first_name: first.description}
    for name, part in others:
        try:
            order = pair_draws(first.description.draws, part.description.draws)
        except Mismatch as mismatch:
            raise ValueError(
                f"{first_name} and {name} must come from one fit, but {mismatch}"
            ) from None
        readers.append(selected(part.reader, order))
        effects = tuple(own.with_draws(order) for own in part.description.effects)
        descriptions[name] = replace(part.description, effects=effects)
    return Source(Concatenated(readers), combined(descriptions))
