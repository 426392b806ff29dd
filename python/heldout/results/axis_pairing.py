"""Pairing along one axis, by the surest evidence that its two sides share."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._base.types import Array, Indices
from .labels import Mismatch, match, spellings, zipped
from .layout import Axis


class Pairing(NamedTuple):
    order: Indices | None
    """For each item of the first layout, its position in the second. None if that is its own."""
    by_label: bool


@dataclass(frozen=True)
class Rules:
    noun: str = "observation"
    surplus: bool = False
    """The second may have more labels than the first."""
    broadcast: bool = False
    """The second may lack some of the first's named axes."""
    strict: bool = False
    """Row numbers that differ are refused, where they would otherwise be taken for no labels."""


class SizeMismatch(Mismatch):
    """They have different numbers of items, and no labels that could choose among them."""


class Ambiguous(Mismatch):
    """Their labels give one pairing, but may be mere row numbers."""


_BY_POSITION = Pairing(None, by_label=False)


def pair_axis(first: Axis, second: Axis, rules: Rules) -> Pairing:
    # From the surest evidence to the weakest.
    attempts = (_by_labels, _by_shared_coordinates, _by_any_coordinate, _by_count, _by_row_numbers)
    for attempt in attempts:
        if (pairing := attempt(first, second, rules)) is not None:
            return pairing
    if first.size != second.size:
        raise SizeMismatch(f"their lengths differ, {first.size} and {second.size}")
    if not (first.is_ordered and second.is_ordered):
        raise Mismatch(
            "the table has its observations in no one order, so only labels can pair with them. "
            "Give labels, or sort the table"
        )
    return _BY_POSITION


def _by_labels(first: Axis, second: Axis, rules: Rules) -> Pairing | None:
    """Where both sets of labels were chosen, or are of one dimension or one library's rows."""
    if first.labels is None or second.labels is None or (first.counts and second.counts):
        return None
    if first.has_levels and len(first.coordinates.keys() & second.coordinates) > 1:
        return None  # The levels of a MultiIndex go by name, since their order may differ.
    are_both_own = first.has_own_labels and second.has_own_labels
    are_both_rows = first.automatic and second.automatic and first.name is second.name is None
    if not (are_both_own or are_both_rows or have_one_name(first, second)):
        return None
    try:
        return Pairing(_match(first.labels, second.labels, first, rules), by_label=True)
    except Mismatch:
        # 0, 1, 2 beside a, b, c says nothing; beside 1, 2, 3 it says that they are other items.
        if are_both_own or rules.strict or first.labels.dtype.kind == second.labels.dtype.kind:
            raise
        return None


def _match(first: Array, second: Array, axis: Axis, rules: Rules) -> Indices | None:
    return match(first, second, axis.name or rules.noun, surplus=rules.surplus)


def _named_labels(axis: Axis) -> dict[str, Array]:
    if axis.name and axis.has_own_labels and not axis.has_levels:
        return {axis.name: axis.labels_or_positions, **axis.coordinates}
    return dict(axis.coordinates)


def _by_shared_coordinates(first: Axis, second: Axis, rules: Rules) -> Pairing | None:
    ours, theirs = _named_labels(first), _named_labels(second)
    shared = [name for name in ours if name in theirs]
    if not shared:
        return None
    wanted, present = (zipped([side[name] for name in shared]) for side in (ours, theirs))
    order = match(wanted, present, " and ".join(shared), surplus=rules.surplus)
    if order is None and len(set(spellings(wanted))) < len(wanted):
        return None  # They agree, but do not tell the items apart.
    return Pairing(order, by_label=True)


def _by_any_coordinate(first: Axis, second: Axis, rules: Rules) -> Pairing | None:
    """Where one side's labels are a coordinate of the other, under whatever name."""
    candidates = []
    if _could_be_identifiers(first):
        candidates += [(first.labels_or_positions, own) for own in second.coordinates.values()]
    if _could_be_identifiers(second):
        candidates += [(own, second.labels_or_positions) for own in first.coordinates.values()]
    for wanted, present in candidates:
        try:
            return Pairing(_match(wanted, present, first, rules), by_label=True)
        except Mismatch:
            continue
    return None


def _could_be_identifiers(axis: Axis) -> bool:
    """Such as S1, S2, S3, but not 0, 1, 2, which any ranking or row number would match."""
    return (
        axis.labels is not None and not axis.automatic and not (axis.counts and axis.labels[0] == 0)
    )


def are_numbers(*axes: Axis) -> bool:
    return all(axis.labels_or_positions.dtype.kind in "iu" for axis in axes)


def _by_count(first: Axis, second: Axis, rules: Rules) -> Pairing | None:
    """Where a library counted one side's items, and the other has such a count out of order."""
    for counted, other in ((first, second), (second, first)):
        if not (counted.counts and counted.automatic and counted.size == other.size):
            continue
        if (ranks := _shuffled_count(other)) is None:
            continue
        if not have_one_name(counted, other):
            raise _may_be_positions()
        # It is one dimension, which Stan counts from 1 and ArviZ from 0.
        return Pairing(np.argsort(ranks) if counted is first else ranks, by_label=True)
    return None


def _shuffled_count(axis: Axis) -> Indices | None:
    """The labels, counted from 0, if they are 0, 1, 2... or 1, 2, 3... in another order."""
    if axis.labels is None or axis.counts or axis.size < 2 or not are_numbers(axis):
        return None
    if (lowest := axis.labels.min()) not in (0, 1):
        return None
    ranks, in_order = (axis.labels - lowest).astype(np.intp), np.arange(axis.size)
    is_shuffled = np.array_equal(np.sort(ranks), in_order) and not np.array_equal(ranks, in_order)
    return ranks if is_shuffled else None


def _by_row_numbers(first: Axis, second: Axis, rules: Rules) -> Pairing | None:
    """Where at least one side's labels may be mere row numbers."""
    if first.labels is None or second.labels is None:
        return None
    counting = [axis for axis in (first, second) if axis.counts]
    try:
        order = _match(first.labels, second.labels, first, rules)
    except Mismatch:
        if rules.strict and first.automatic and second.automatic and are_numbers(first, second):
            raise
        if counting or set(spellings(first.labels)).isdisjoint(spellings(second.labels)):
            return None
        raise
    # Only 0, 1, 2 could be anybody's row numbers.
    if order is None or not any(axis.labels_or_positions[0] in (0, "0") for axis in counting):
        return Pairing(order, by_label=True)
    if first.size != second.size:
        # Row numbers can look up a chosen subset, but mere positions cannot choose one.
        return None if first.counts else Pairing(order, by_label=True)
    raise _may_be_positions()


def _may_be_positions() -> Ambiguous:
    return Ambiguous(
        "one is numbered in order, and its numbers may be mere positions, while the other has such "
        "numbers in another order. Sort that one to pair by label (.sort_index() for a Series), or "
        "drop its labels (.to_numpy()) if it is already in the order that was fitted"
    )


def have_one_name(first: Axis, second: Axis) -> bool:
    return first.name is not None and first.name == second.name
