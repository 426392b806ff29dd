"""`Layout`: the shape and labels of some observations or draws, which is all that pairing needs."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from .._base.types import Array, Indices
from .labels import as_list, label_array, zipped


@dataclass(frozen=True, eq=False)
class Axis:
    size: int
    name: str | None = None
    labels: Array | None = None
    counts: bool = False
    """Whether the labels only count positions, as 0, 1, 2 or log_lik.1, log_lik.2 do."""
    automatic: bool = False
    """Whether a library supplied the labels, as pandas does its row numbers."""
    coordinates: Mapping[str, Array] = field(default_factory=dict)
    """Other named labels along the axis, such as the levels of a MultiIndex."""
    is_ordered: bool = True
    """False if the input has the items in no one order, so that only labels can pair with them."""

    @property
    def has_own_labels(self) -> bool:
        """Whether someone chose the labels, to say which item is which."""
        return self.labels is not None and not self.counts and not self.automatic

    @property
    def has_levels(self) -> bool:
        """Whether each label is just its coordinates together, as in a MultiIndex."""
        if self.labels is None or not self.size:
            return False
        return isinstance(self.labels[0], tuple) and len(self.coordinates) >= len(self.labels[0])

    @property
    def labels_or_positions(self) -> Array:
        return np.arange(self.size) if self.labels is None else self.labels

    @property
    def counted_numbers(self) -> Array:
        """Of labels that count: 1, 2 for log_lik.1, log_lik.2."""
        first = int(re.findall(r"\d+", str(self.labels_or_positions[0]))[-1])
        return first + np.arange(self.size)


@dataclass(frozen=True, eq=False)
class Layout:
    """Items on a grid. They run in C order unless `cells` says otherwise."""

    axes: tuple[Axis, ...]
    cells: Indices | None = None
    """Each item's position on the grid, counted in C order. Stan's matrices need this."""
    names: Array | None = None
    """What to call each item, if not by the labels of its axes."""
    parts: Mapping[str, Layout] = field(default_factory=dict)
    """If the items are those of several variables, one after another: each variable's own."""

    @classmethod
    def of_shape(cls, shape: tuple[int, ...]) -> Layout:
        return cls(tuple(map(Axis, shape)))

    @classmethod
    def of_labels(cls, labels: Array, name: str | None = None) -> Layout:
        return cls((Axis(len(labels), name, labels),))

    @classmethod
    def of_parts(cls, parts: Mapping[str, Layout]) -> Layout:
        return cls((Axis(sum(part.size for part in parts.values())),), parts=parts)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple([axis.size for axis in self.axes])

    @cached_property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_bare(self) -> bool:
        """Whether nothing but its shape is known."""
        return not self.parts and not any(
            axis.name or axis.labels is not None or axis.coordinates for axis in self.axes
        )

    @property
    def is_labelled(self) -> bool:
        """Whether anything may say which item is which, beyond its position."""
        return any(part.is_labelled for part in self.parts.values()) or any(
            axis.coordinates or (axis.labels is not None and not (axis.counts and axis.automatic))
            for axis in self.axes
        )

    @cached_property
    def labels(self) -> Array | None:
        """A label per item. None if they are known only by position."""
        if self.names is not None:
            return self.names
        if self.parts:
            return qualified_labels(
                {name: part.labels_or_positions for name, part in self.parts.items()}
            )
        if self.is_bare:
            return None
        return zipped(
            [self.spread(at, axis.labels_or_positions) for at, axis in enumerate(self.axes)]
        )

    @property
    def labels_or_positions(self) -> Array:
        return np.arange(self.size) if self.labels is None else self.labels

    def spread(self, axis: int, values: Array) -> Array:
        """Values along one axis, as one per item."""
        along_axis = [-1 if at == axis else 1 for at in range(len(self.axes))]
        on_grid = np.broadcast_to(values.reshape(along_axis), self.shape).ravel()
        return on_grid if self.cells is None else on_grid[self.cells]

    def to_record(self, store: Callable[[Array], Any]) -> dict[str, Any]:
        """Built-in values and arrays. Each array of labels goes through `store`."""
        axes = [
            vars(axis)
            | {
                "labels": None if axis.labels is None else store(axis.labels),
                "coordinates": {name: store(own) for name, own in axis.coordinates.items()},
            }
            for axis in self.axes
        ]
        return {
            "axes": axes,
            "cells": self.cells,
            "names": None if self.names is None else store(self.names),
            # A list, since their order matters and JSON's objects need not keep it.
            "parts": [[name, part.to_record(store)] for name, part in self.parts.items()],
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Layout:
        axes = []
        for axis in record["axes"]:
            stored = axis.get("coordinates", {})
            coordinates = {name: restored_labels(own) for name, own in stored.items()}
            labels = restored_labels(axis.get("labels"))
            axes.append(Axis(**axis | {"labels": labels, "coordinates": coordinates}))
        return cls(
            tuple(axes),
            restored_indices(record.get("cells")),
            restored_labels(record.get("names")),
            {name: cls.from_record(part) for name, part in record.get("parts", ())},
        )


def qualified_labels(by_variable: Mapping[str, Array]) -> Array:
    """Such as "arms[3]", for the labels of several variables in turn."""
    return np.array(
        [f"{name}[{label}]" for name, labels in by_variable.items() for label in as_list(labels)]
    )


def restored_labels(stored: Array | list[Any] | None) -> Array | None:
    if not isinstance(stored, list):
        return stored
    return label_array([_with_tuples(label) for label in stored])


def _with_tuples(label: Any) -> Any:
    """JSON holds a label of several parts as a list."""
    return tuple(map(_with_tuples, label)) if isinstance(label, list) else label


def restored_indices(stored: Array | list[int] | None) -> Indices | None:
    return None if stored is None else np.asarray(stored, np.intp)
