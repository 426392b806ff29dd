"""Pairing the units of two results, or saying how they differ."""

import numpy as np

from ._base.text import count, listing
from ._base.types import Array, Indices
from .elpd import Elpd
from .units import Units, label_array


class Mismatch(ValueError):
    """How the units of "the first" and "the second" differ; the caller names the models."""


def pair_units(first: Elpd, second: Elpd) -> Indices | None:
    """For each unit of `first`, its position in `second`. None if they are in the same order."""
    a, b = first.units, second.units
    if a.kind != b.kind:
        raise Mismatch(
            f"they hold out different units, {a.describe()} and {b.describe()}. An elpd answers "
            "a question about its own unit, so compute both with the same one"
        )
    if a.n_obs != b.n_obs:
        raise Mismatch(
            f"they have {a.n_obs} and {b.n_obs} observations, and must score the same data"
        )
    if len(a) != len(b):
        raise Mismatch(
            f"they group the observations differently, into {len(a)} and {count(len(b), b.noun)}"
        )
    if a.target != b.target:
        raise Mismatch(
            f"one scores each unit's {a.target} density and the other its {b.target} density"
        )
    if a.unit_of is None or b.unit_of is None:
        if is_positional(a) and is_positional(b):
            return None
        try:
            return _positions(first.labels, _in_same_dimension_order(first, second), a.noun)
        except Mismatch:
            if is_positional(a) or is_positional(b):
                return None
            raise
    order = _positions(first.labels, second.labels, a.noun)
    _require_same_members(a, b, order)
    return order


def is_positional(units: Units) -> bool:
    return units.labels is None or units.positional


def _in_same_dimension_order(first: Elpd, second: Elpd) -> Array:
    wanted, own = list(first.obs_coords or ()), list(second.obs_coords or ())
    if wanted == own or set(wanted) != set(own):
        return second.labels
    order = [own.index(dimension) for dimension in wanted]
    return label_array([tuple(label[at] for at in order) for label in second.labels])


def _positions(wanted: Array, present: Array, noun: str) -> Indices | None:
    if np.array_equal(wanted, present):
        return None
    position = dict(zip(present.tolist(), range(len(present)), strict=True))
    labels = wanted.tolist()
    if missing := [label for label in labels if label not in position]:
        extra = set(position).difference(labels)
        only_second = [repr(label) for label in position if label in extra]
        raise Mismatch(
            f"their {noun} labels differ: only the first has {listing(list(map(repr, missing)), 4)}"
            + (f", and only the second has {listing(only_second, 4)}" if only_second else "")
        )
    order = np.array([position[label] for label in labels], np.intp)
    if np.bincount(order).max() > 1:
        raise Mismatch(
            f"their {noun} labels repeat and are in different orders, so they cannot be paired"
        )
    return order


def _require_same_members(a: Units, b: Units, order: Indices | None) -> None:
    assert a.unit_of is not None
    assert b.unit_of is not None
    rows = [np.arange(units.n_obs) if units.rows is None else units.rows for units in (a, b)]
    if a.obs_labels is not None and b.obs_labels is not None:
        if (moved := _positions(a.obs_labels, b.obs_labels, "observation")) is not None:
            rows[0] = moved[rows[0]]
    elif len(rows[0]) == len(rows[1]) == len(a) == a.n_obs:
        # With groups of one, the group labels are what identifies the observations.
        return
    unit_of = a.unit_of if order is None else order[a.unit_of]
    differing = np.setxor1d(
        unit_of * a.n_obs + rows[0], b.unit_of * a.n_obs + rows[1], assume_unique=True
    )
    if len(differing):
        assert b.labels is not None
        raise Mismatch(
            f"they group the observations differently: {a.noun} "
            f"{b.labels[differing[0] // a.n_obs]} "
            "does not hold the same observations in both. If the data were only sorted "
            "differently, "
            "label the observations or use one order"
        )
