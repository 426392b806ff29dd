"""Which fold each held-out unit is in."""

import numbers
from typing import NamedTuple, cast

import numpy as np

from .._base.arguments import whole_number
from .._base.types import Array, Group, Indices
from ..results.units import Units, shuffled_ranks
from ..sources.description import Description


class Folds(NamedTuple):
    labels: Array
    fold_of: Indices
    """For each unit."""


def folds_of(
    folds: int | Group, stratify: Group, units: Units, about: Description, seed: int
) -> Folds:
    if isinstance(folds, numbers.Number):
        n_folds = whole_number("folds", folds, 2)
        if n_folds > len(units):
            raise ValueError(
                f"folds is {n_folds}, but there are only {len(units)} {units.noun}s to hold out"
            )
        strata = (
            np.zeros(len(units), np.intp)
            if stratify is None
            else _by_unit("stratify", stratify, units, about).fold_of
        )
        if 2 * strata.max() >= len(units):
            raise ValueError(
                f"stratify has {strata.max() + 1} labels for {len(units)} {units.noun}s, too many "
                "to spread over folds; cut a measurement into bands first"
            )
        return Folds(np.arange(n_folds), _dealt(units, strata, n_folds, seed))
    if stratify is not None:
        raise ValueError("stratify is for random folds, but folds already gives each observation's")
    if folds is None:
        raise TypeError("folds must be a number, or a label per observation; got None")
    given = _by_unit("folds", cast(Group, folds), units, about)
    if len(given.labels) < 2:
        raise ValueError(
            f"folds puts every observation in the one fold {given.labels[0]}, which leaves none to "
            "fit"
        )
    return given


def _by_unit(name: str, labels: Group, units: Units, about: Description) -> Folds:
    """From a label per observation, which all of a unit's must share."""
    sets = about.grouped(labels, name)
    assert sets.group_labels is not None
    assert sets.unit_of is not None
    if units.unit_of is None:
        return Folds(sets.group_labels, sets.unit_of)
    of_unit = np.empty(len(units), np.intp)
    of_unit[units.unit_of] = sets.unit_of
    if (is_split := of_unit[units.unit_of] != sets.unit_of).any():
        at = int(is_split.argmax())
        first, second = sets.group_labels[[sets.unit_of[at], of_unit[units.unit_of[at]]]]
        raise ValueError(
            f"{name} gives group {units.layout.labels_or_positions[units.unit_of[at]]} both "
            f"{first} and {second}; a group is held out whole, so it needs one label"
        )
    return Folds(sets.group_labels, of_unit)


def _dealt(units: Units, strata: Indices, n_folds: int, seed: int) -> Indices:
    """Shuffled, and dealt round stratum by stratum, so that folds differ by at most one in each."""
    shuffled = shuffled_ranks(units, seed)
    fold_of = np.empty(len(units), np.intp)
    fold_of[np.lexsort([shuffled, strata])] = np.arange(len(units)) % n_folds
    return fold_of
