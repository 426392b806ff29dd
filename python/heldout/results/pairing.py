"""`pair`: which item of one layout goes with each item of another.

Items pair by label if both sides have labels, by shape if not, and by flat position only where a
side is flat. Equal size is not equal shape. Whatever could be paired in two ways is refused.
"""

import itertools
import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._base.text import listing
from .._base.types import Array, Indices
from .labels import Mismatch, match, spellings, zipped
from .layout import Axis, Layout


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


def pair(first: Layout, second: Layout, rules: Rules) -> Pairing:
    """Raises `Mismatch` if the two cannot be paired, or could be in more ways than one."""
    if first is second:
        return Pairing(None, by_label=first.is_labelled)
    if first.parts and second.parts:
        return _pair_variables(first, second, rules)
    first, second = _squeezed(first, second), _squeezed(second, first)
    first, second = _beside_some_elements(first, second), _beside_some_elements(second, first)
    if len(first.axes) == len(second.axes) and not (first.parts or second.parts):
        return _pair_grids(first, second, _corresponding_axes(first, second), rules)
    names = [axis.name for axis in first.axes]
    if rules.broadcast and all(axis.name and axis.name in names for axis in second.axes):
        return _pair_grids(first, second, [names.index(axis.name) for axis in second.axes], rules)
    if min(len(first.axes), len(second.axes)) > 1:
        raise _different_shapes(first, second)
    if first.is_bare or second.is_bare:
        return _pair_axis(Axis(first.size), Axis(second.size), rules)
    return _pair_axis(_flattened(first), _flattened(second), rules)


def is_flat(layout: Layout) -> bool:
    return sum(length > 1 for length in layout.shape) <= 1


def _different_shapes(first: Layout, second: Layout) -> Mismatch:
    return Mismatch(f"their shapes differ, {first.shape} and {second.shape}")


def _squeezed(layout: Layout, other: Layout) -> Layout:
    """Without axes of length 1, unless the other layout has them too."""
    shared = {axis.name for axis in other.axes} - {None}
    axes = tuple(axis for axis in layout.axes if axis.size != 1 or axis.name in shared)
    if len(axes) == len(layout.axes):
        return layout
    return replace(layout, axes=axes or layout.axes[:1]) if layout.axes else layout


def _beside_some_elements(layout: Layout, other: Layout) -> Layout:
    """Columns x[1] to x[n] take their numbers as labels beside a selection such as y[4], y[7]."""
    if layout.names is None or other.names is None or not len(layout.axes) == len(other.axes) == 1:
        return layout
    [whole], [selection] = layout.axes, other.axes
    is_selection = selection.name is None and selection.has_own_labels and _are_numbers(selection)
    if not (is_selection and whole.counts) or _are_numbers(whole):
        return layout
    return replace(layout, axes=(Axis(whole.size, labels=whole.counted_numbers),))


def _flattened(layout: Layout) -> Axis:
    """One axis over all items, which has the labels of each of the layout's as a coordinate."""
    if layout.parts:
        return Axis(layout.size, labels=layout.labels)
    if len(layout.axes) == 1 and layout.cells is None:
        return layout.axes[0]
    coordinates = {}
    for at, axis in enumerate(layout.axes):
        own = {axis.name: axis.labels_or_positions} if axis.name else {}
        for name, labels in {**own, **axis.coordinates}.items():
            coordinates[name] = layout.spread(at, labels)
    counts = not any(axis.has_own_labels for axis in layout.axes)
    return Axis(layout.size, None, layout.labels, counts, counts, coordinates)


def _pair_variables(first: Layout, second: Layout, rules: Rules) -> Pairing:
    names = list(second.parts)
    if set(names) == set(first.parts):
        names = list(first.parts)
    elif len(names) != len(first.parts) or not set(names).isdisjoint(first.parts):
        raise Mismatch(
            f"their variables differ, ({listing(list(first.parts))}) and ({listing(names)})"
        )
    sizes = (part.size for part in second.parts.values())
    starts = dict(zip(second.parts, itertools.accumulate(sizes, initial=0), strict=False))
    orders, by_label = [], names == list(first.parts)
    for own, name in zip(first.parts.values(), names, strict=True):
        order = pair(own, second.parts[name], rules).order
        orders.append(starts[name] + (np.arange(own.size) if order is None else order))
    return Pairing(_unless_identity(np.concatenate(orders), second.size), by_label)


def _corresponding_axes(first: Layout, second: Layout) -> list[int]:
    """For each axis of the second, the first's: of the same name or labels, or else the next."""
    if len(first.axes) == 1:
        return [0]
    free, found = list(range(len(first.axes))), {}
    for are_alike in (_have_one_name, _have_one_set_of_labels, lambda a, b: True):
        for at, axis in enumerate(second.axes):
            alike = [own for own in free if at not in found and are_alike(first.axes[own], axis)]
            if alike:
                found[at] = alike[0]
                free.remove(alike[0])
    return [found[at] for at in range(len(second.axes))]


def _have_one_name(first: Axis, second: Axis) -> bool:
    return first.name is not None and first.name == second.name


def _have_one_set_of_labels(first: Axis, second: Axis) -> bool:
    return (
        first.has_own_labels
        and second.has_own_labels
        and set(spellings(first.labels_or_positions)) == set(spellings(second.labels_or_positions))
    )


def _pair_grids(first: Layout, second: Layout, partners: list[int], rules: Rules) -> Pairing:
    """`partners` holds, for each axis of the second, the number of the first's."""
    try:
        by_axis = [
            _pair_axis(first.axes[own], axis, rules)
            for own, axis in zip(partners, second.axes, strict=True)
        ]
    except SizeMismatch:
        if len(first.axes) == 1:
            raise
        raise _different_shapes(first, second) from None
    by_label = all(pairing.by_label for pairing in by_axis)
    if len(first.axes) == 1 and not by_label:
        _require_one_reading(first, second)
    is_in_order = partners == list(range(len(first.axes))) and first.cells is second.cells is None
    if is_in_order and all(pairing.order is None for pairing in by_axis):
        return Pairing(None, by_label)

    cells = np.zeros(first.size, np.intp)
    for at, (own, pairing) in enumerate(zip(partners, by_axis, strict=True)):
        along = np.arange(first.shape[own]) if pairing.order is None else pairing.order
        cells += math.prod(second.shape[at + 1 :]) * first.spread(own, along.astype(np.intp))
    order = cells if second.cells is None else np.argsort(second.cells)[cells]
    return Pairing(_unless_identity(order, second.size), by_label)


def _require_one_reading(first: Layout, second: Layout) -> None:
    """Beside columns x[1], x[10], x[2], plain values might follow the columns or the numbers."""
    for shuffled, other in ((first, second), (second, first)):
        if shuffled.cells is not None and other.names is None:
            raise Mismatch(
                f"the columns {listing(shuffled.labels_or_positions, 4)} are not in the order of "
                "their numbers, and the other side might follow either. Sort those columns"
            )


def _unless_identity(order: Indices, size: int) -> Indices | None:
    return None if np.array_equal(order, np.arange(size)) else order


def _pair_axis(first: Axis, second: Axis, rules: Rules) -> Pairing:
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
    if not (are_both_own or are_both_rows or _have_one_name(first, second)):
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


def _are_numbers(*axes: Axis) -> bool:
    return all(axis.labels_or_positions.dtype.kind in "iu" for axis in axes)


def _by_count(first: Axis, second: Axis, rules: Rules) -> Pairing | None:
    """Where a library counted one side's items, and the other has such a count out of order."""
    for counted, other in ((first, second), (second, first)):
        if not (counted.counts and counted.automatic and counted.size == other.size):
            continue
        if (ranks := _shuffled_count(other)) is None:
            continue
        if not _have_one_name(counted, other):
            raise _may_be_positions()
        # It is one dimension, which Stan counts from 1 and ArviZ from 0.
        return Pairing(np.argsort(ranks) if counted is first else ranks, by_label=True)
    return None


def _shuffled_count(axis: Axis) -> Indices | None:
    """The labels, counted from 0, if they are 0, 1, 2... or 1, 2, 3... in another order."""
    if axis.labels is None or axis.counts or axis.size < 2 or not _are_numbers(axis):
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
        if rules.strict and first.automatic and second.automatic and _are_numbers(first, second):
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
