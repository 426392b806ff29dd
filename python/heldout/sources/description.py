"""`Description`: all that is known of a source apart from its values."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from .._base.text import listing
from .._base.types import Array, Floats, Foreign, Group, Indices
from ..results.alignment import aligned
from ..results.fingerprint import Fingerprint
from ..results.labels import concatenate
from ..results.layout import Layout
from ..results.units import Units, grouped
from .draws import Draws
from .readers.reader import Reader, selected


@dataclass(frozen=True, eq=False)
class GroupEffects:
    """A run of observations whose groups' own effects are integrated out.

    Each array has an entry for each of these observations.
    """

    predictor: Callable[[int, int], Reader]
    """From a seed and `first`, draws x these observations of the responses of new groups."""
    observed: Floats
    slopes: Floats
    """What the effect is multiplied by."""
    group_of: Indices
    first: int = 0
    """Where the run starts among the source's observations."""
    draws: Indices | None = None
    """The predictor's draw for each of the source's. None if they are in the same order."""

    @property
    def observations(self) -> slice:
        return slice(self.first, self.first + len(self.observed))

    def predictions(self, seed: int) -> Reader:
        """For new groups, in the order of the source's draws."""
        return selected(self.predictor(seed, self.first), self.draws)

    def with_draws(self, order: Indices | None) -> GroupEffects:
        """For a source that takes these of the draws."""
        if order is None:
            return self
        return replace(self, draws=order if self.draws is None else self.draws[order])


class Gaps(NamedTuple):
    """Where the observations lie among the entries of data that has missing or masked ones."""

    whole: Layout
    kept: Indices

    def closed(self, name: str, given: Foreign, what: str = "value") -> object:
        """An argument for the observations alone, if it was given for every entry."""
        parts = given.values() if isinstance(given, Mapping) else [given]
        if sum(np.size(part) for part in parts) != self.whole.size:
            return given
        return aligned(name, given, self.whole, what=what)[self.kept]


@dataclass(frozen=True, eq=False)
class Description:
    name: str
    """What errors call the source."""
    draws: Draws
    observations: Layout
    groups: Units | None = None
    """If each column is a group of observations and not one of them: those groups."""
    method: str | Array = "psis"
    """What `loo` on this source is called, for all columns or for each."""
    variables: tuple[str, ...] = ()
    other_outcomes: tuple[str, ...] = ()
    """The variables of the same trace's log-likelihood that were not chosen."""
    groupings: Mapping[str, Callable[[], object]] = field(default_factory=dict)
    """What `group` can name. Each gives labels that pair with the observations."""
    observed: Floats | None = None
    """The observed values, where they are known."""
    effects: tuple[GroupEffects, ...] = ()
    """Where group effects are integrated out, in the order of the observations."""
    cautions: tuple[str, ...] = ()
    may_be_transposed: bool = False
    """Whether only a convention says which axes are draws."""
    gaps: Gaps | None = None

    @cached_property
    def units(self) -> Units:
        """One for each column."""
        fingerprint = None if self.observed is None else Fingerprint.of(self.observed)
        if self.groups is not None:
            return replace(self.groups, fingerprint=fingerprint)
        return Units("observation", self.observations, fingerprint=fingerprint)

    @property
    def columns(self) -> Layout:
        return self.observations if self.groups is None else self.groups.layout

    @property
    def column_of(self) -> Indices:
        """The column of each observation."""
        if self.groups is None or self.groups.unit_of is None:
            return np.arange(self.observations.size)
        return self.groups.unit_of

    def without_gaps(self, name: str, given: object, what: str = "value") -> object:
        """An argument for the observations alone, though it may cover missing entries too."""
        return given if self.gaps is None else self.gaps.closed(name, given, what)

    def grouped(self, group: Group, argument: str = "group") -> Units:
        """The units that `group` asks for. Errors call it `argument`."""
        if not isinstance(group, str):
            return grouped(self.units, self._per_observation(group), argument)
        if group not in self.groupings:
            choices = f"choose from {listing(list(self.groupings), 20)}, or " * bool(self.groupings)
            raise ValueError(
                f"{argument}={group!r} names no dimension or coordinate of {self.name}; {choices}"
                "pass a label per observation"
            )
        return replace(grouped(self.units, self.groupings[group](), argument), name=group)

    def _per_observation(self, group: object) -> object:
        """Labels for the observations, from labels for them, by variable, or for whole columns."""
        if isinstance(group, Mapping) and len(self.variables) == 1 and self.variables[0] in group:
            group = group[self.variables[0]]
        if self.groups is None:
            return self.without_gaps("group", group, "label")
        if isinstance(group, Mapping):
            return {
                name: self._part_per_observation(name, labels) for name, labels in group.items()
            }
        if np.size(group) != self.columns.size or self.columns.size == self.observations.size:  # type: ignore[arg-type]
            return group
        return aligned("group", group, self.columns, "column", "label")[self.column_of]

    def _part_per_observation(self, variable: str, labels: object) -> object:
        if variable not in self.observations.parts:
            return labels
        columns = self.column_of[self.groupings["variable"]() == variable]
        columns = columns - columns.min()
        if np.size(labels) == len(columns):  # type: ignore[arg-type]
            return labels
        own = Layout.of_shape((columns.max() + 1,))
        return aligned(f"group[{variable!r}]", labels, own, "column", "label")[columns]

    def unit_of_columns(self, units: Units) -> Indices:
        """The unit that each column belongs to."""
        assert units.unit_of is not None
        if self.groups is None:
            return units.unit_of
        unit_of = np.empty(self.columns.size, np.intp)
        unit_of[self.column_of] = units.unit_of
        if (is_split := unit_of[self.column_of] != units.unit_of).any():
            label = self.columns.labels_or_positions[self.column_of[is_split.argmax()]]
            raise ValueError(
                f"{self.name} already has one column per group, and group would split {label}; "
                "leave group out, or make each new group of whole ones"
            )
        return unit_of


def combined(parts: Mapping[str, Description]) -> Description:
    """Of the columns of several variables, one after another. The draws are the first one's."""
    first, each = next(iter(parts.values())), list(parts.values())
    observations = Layout.of_parts({name: part.observations for name, part in parts.items()})
    methods = np.concatenate([np.broadcast_to(part.method, part.columns.size) for part in each])
    observed = [part.observed for part in each if part.observed is not None]
    sizes = [part.observations.size for part in each]
    groupings: dict[str, Callable[[], object]] = {
        "variable": partial(np.repeat, list(parts), sizes)
    }
    for name in first.groupings:
        if all(name in part.groupings for part in each):
            groupings[name] = partial(_combined_grouping, name, each)
    return Description(
        first.name,
        first.draws,
        observations,
        groups=_combined_groups(parts, observations),
        method=str(methods[0]) if (methods == methods[0]).all() else methods,
        variables=tuple(parts),
        groupings=groupings,
        observed=np.concatenate(observed) if len(observed) == len(each) else None,
        effects=_combined_effects(each),
        cautions=tuple(dict.fromkeys(text for part in each for text in part.cautions)),
    )


def _combined_effects(parts: list[Description]) -> tuple[GroupEffects, ...]:
    effects, n_before = [], 0
    for part in parts:
        effects += [replace(own, first=n_before + own.first) for own in part.effects]
        n_before += part.observations.size
    return tuple(effects)


def _combined_grouping(name: str, parts: list[Description]) -> Array:
    return concatenate(
        [aligned(name, part.groupings[name](), part.observations, what="label") for part in parts]
    )


def _combined_groups(parts: Mapping[str, Description], observations: Layout) -> Units | None:
    if all(part.groups is None for part in parts.values()):
        return None
    column_of, n_columns = [], 0
    for part in parts.values():
        column_of.append(n_columns + part.column_of)
        n_columns += part.columns.size
    labels = Layout.of_parts({name: part.columns for name, part in parts.items()}).labels
    return Units("group", observations, labels, np.concatenate(column_of))
