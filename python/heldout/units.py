"""What was held out: the kind of unit, its labels, and the observations in each."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ._base.extras import is_instance
from ._base.formats import Versioned
from ._base.text import count
from ._base.types import Array, Indices


@dataclass(frozen=True, eq=False)
class Units(Versioned):
    """The held-out units of a result. Two results compare only if these agree."""

    kind: str
    """Such as "observation", "group" or "study"."""
    n_obs: int
    labels: Array | None = None
    """None if the units are known only by position."""
    unit_of: Indices | None = None
    """The unit of each observation, or of each entry of `rows`. None if they are the same thing."""
    rows: Indices | None = None
    """Where units overlap or leave gaps, the observation of each entry of `unit_of`."""
    obs_labels: Array | None = None
    """The observations' own labels, where units are sets of labelled observations."""
    target: str = "joint"
    """What is scored: the unit's "joint" density or its "mean"."""
    name: str | None = None
    """What the user calls a group, such as "county". It is only shown, never compared."""
    positional: bool = False
    """Whether the labels only spell out positions, as Stan's "log_lik.1" does."""

    def __len__(self) -> int:
        return self.n_obs if self.labels is None else len(self.labels)

    @property
    def noun(self) -> str:
        return "row" if self.kind == "pointwise" else self.kind

    def describe(self) -> str:
        named = f" by {self.name}" if self.name else ""
        scored = ", each scored by its mean" if self.target == "mean" else ""
        return f"{self.kind} ({count(len(self), self.noun)}{named}{scored})"


def grouped(
    group: Any, n_obs: int, obs_labels: Array | None = None, argument: str = "group"
) -> Units:
    """Units from one label per observation."""
    labels, unit_of = encode(group, f"{argument} label", "observation")
    if len(unit_of) != n_obs:
        raise ValueError(
            f"{argument} has {len(unit_of)} labels for {n_obs} observations; give one per "
            "observation"
        )
    name = getattr(group, "name", None)
    return Units(
        "group",
        n_obs,
        labels,
        unit_of,
        obs_labels=obs_labels,
        name=name if isinstance(name, str) else None,
    )


def last_members(group_of: Indices) -> Indices:
    """The position of each group's last observation."""
    last = np.zeros(group_of.max() + 1, np.intp)
    np.maximum.at(last, group_of, np.arange(len(group_of)))
    return last


def label_array(values: Any) -> Array:
    """Labels as a flat array. Unlike `np.asarray`, this never turns NaN or a number into text."""
    if isinstance(values, str | bytes | set | dict) or not np.iterable(values):
        raise TypeError(f"expected a sequence of labels, got {values!r:.60}")
    if hasattr(values, "__array__"):
        return np.asarray(values).reshape(-1)
    items = list(values)
    types = set(map(type, items))
    if types == {list}:
        return label_array([item for row in items for item in row])
    if len(types) == 1 and issubclass(types.pop(), str | int | float | np.generic):
        return np.array(items)
    return np.fromiter(items, object, len(items))


def encode(values: Any, what: str, item: str) -> tuple[Array, Indices]:
    """The distinct labels in sorted order, and each item's position among them."""
    flat = label_array(values)
    if flat.dtype.kind in "OUT":
        # Hashing is several times quicker than sorting text, and copes with mixed types.
        items = flat.tolist()
        distinct = list(dict.fromkeys(items))
        absent = {id(label) for label in distinct if is_missing(label)}
        missing = np.array([id(label) in absent for label in items] if absent else [], bool)
    else:
        missing = flat != flat
    if is_instance(values, "numpy.ma", "MaskedArray") and not missing.any():
        missing = np.ma.getmaskarray(values).reshape(-1)
    if missing.any():
        raise ValueError(
            f"missing {what} at {item} {np.argmax(missing)}; label it, or drop that {item}"
        )
    if flat.dtype.kind not in "OUT":
        return _encode_numbers(flat)
    try:
        distinct.sort()
    except TypeError:
        distinct.sort(key=lambda label: (type(label).__name__, str(label)))
    position = dict(zip(distinct, range(len(distinct)), strict=True))
    return label_array(distinct), np.fromiter(map(position.__getitem__, items), np.intp, len(items))


def _encode_numbers(flat: Array) -> tuple[Array, Indices]:
    if flat.dtype.kind == "i" and len(flat) and flat.min() >= 0 and flat.max() <= 2 * len(flat):
        # Small whole numbers are counted, which is several times quicker than sorting them.
        is_used = np.bincount(flat) > 0
        return np.flatnonzero(is_used).astype(flat.dtype), (is_used.cumsum() - 1)[flat]
    return np.unique(flat, return_inverse=True)


def is_missing(label: Any) -> bool:
    # pandas' NA answers a comparison with itself.
    return (
        label is None
        or (unequal := label != label) is True
        or unequal is np.True_
        or (unequal is label and label is not False)
    )
