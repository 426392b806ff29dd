"""`pair`: which item of one layout goes with each item of another.

Items pair by label if both sides have labels, by shape if not, and by flat position only where a
side is flat. Equal size is not equal shape. Whatever could be paired in two ways is refused.
"""

import itertools
import math
from dataclasses import replace

import numpy as np

from .._base.text import listing
from .._base.types import Indices
from .axis_pairing import Pairing, Rules, SizeMismatch, are_numbers, have_one_name, pair_axis
from .labels import Mismatch, spellings
from .layout import Axis, Layout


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
        return pair_axis(Axis(first.size), Axis(second.size), rules)
    return pair_axis(_flattened(first), _flattened(second), rules)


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
    is_selection = selection.name is None and selection.has_own_labels and are_numbers(selection)
    if not (is_selection and whole.counts) or are_numbers(whole):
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
    for are_alike in (have_one_name, _have_one_set_of_labels, lambda a, b: True):
        for at, axis in enumerate(second.axes):
            alike = [own for own in free if at not in found and are_alike(first.axes[own], axis)]
            if alike:
                found[at] = alike[0]
                free.remove(alike[0])
    return [found[at] for at in range(len(second.axes))]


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
            pair_axis(first.axes[own], axis, rules)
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
