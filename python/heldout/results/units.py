"""What was held out: the kind of unit, the observations in each, and what it was predicted from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._base.formats import FORMAT_VERSION, Versioned, public
from .._base.text import count, listing
from .._base.types import Array, Indices, Labels
from .alignment import aligned
from .fingerprint import Fingerprint
from .labels import encode, label_array, plain_values, spellings
from .layout import Layout, restored_indices, restored_labels

ALL_OTHERS = "all other data"
NETWORK_KINDS = ("study", "comparison", "arm", "pointwise")
_SCORED_BY = {
    "mean": ", each scored by its mean",
    "split": ", each scored by the split of its events given their total",
}


@public
@dataclass(frozen=True, eq=False)
class Units(Versioned):
    """The held-out units of a result. Two results compare only if these agree.

    Attributes
    ----------
    kind
        Such as "observation", "group" or "study".
    observations
        Their shape and labels.
    group_labels
        A label per unit, where units are sets of observations. Otherwise None.
    unit_of
        With `group_labels`, the unit of each observation, or of each entry of `rows`.
    rows
        Where units overlap or leave gaps, the observation of each entry of `unit_of`.
    given
        What each unit is predicted from: "all other data", or for a forecast, the past.
    target
        What is scored: the unit's "joint" density, its "mean", or the "split" of a trial's events.
    name
        What the user calls a group, such as "county".
    fingerprint
        Of the observed values, if they are known.
    overlap
        For windows in time, how many of the next ones share data with each.
    """

    kind: str
    observations: Layout
    group_labels: Array | None = None
    unit_of: Indices | None = None
    rows: Indices | None = None
    given: str = ALL_OTHERS
    target: str = "joint"
    name: str | None = None
    fingerprint: Fingerprint | None = None
    overlap: int = 0

    def __len__(self) -> int:
        return self.n_obs if self.group_labels is None else len(self.group_labels)

    @property
    def n_obs(self) -> int:
        """The number of observations."""
        return self.observations.size

    @cached_property
    def layout(self) -> Layout:
        """The shape and labels of the units themselves."""
        if self.group_labels is None:
            return self.observations
        return Layout.of_labels(self.group_labels, self.name)

    @property
    def sizes(self) -> Indices:
        """The number of observations in each unit."""
        return np.ones(len(self), np.intp) if self.unit_of is None else np.bincount(self.unit_of)

    @property
    def noun(self) -> str:
        """What summaries call one unit."""
        return "row" if self.kind == "pointwise" else self.kind

    def describe(self) -> str:
        """Such as "group (85 groups by county)"."""
        named = f" by {self.name}" if self.name else ""
        scored = _SCORED_BY.get(self.target, "")
        given = "" if self.given == ALL_OTHERS else f", given {self.given}"
        return f"{self.kind} ({count(len(self), self.noun)}{named}{scored}{given})"

    def to_record(self, store: Callable[[Array], Any] = np.asarray) -> dict[str, Any]:
        """Built-in values and arrays. Each array of labels goes through `store`."""
        return {
            "kind": self.kind,
            "observations": self.observations.to_record(store),
            "group_labels": None if self.group_labels is None else store(self.group_labels),
            "unit_of": self.unit_of,
            "rows": self.rows,
            "given": self.given,
            "target": self.target,
            "name": self.name,
            "overlap": self.overlap,
            "fingerprint": None if self.fingerprint is None else self.fingerprint._asdict(),
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Units:
        """The units that `to_record` gave."""
        fingerprint = record.get("fingerprint")
        return cls(
            record["kind"],
            Layout.from_record(record["observations"]),
            restored_labels(record["group_labels"]),
            restored_indices(record["unit_of"]),
            restored_indices(record["rows"]),
            record.get("given", ALL_OTHERS),
            record["target"],
            record["name"],
            None if fingerprint is None else Fingerprint(**fingerprint),
            record.get("overlap", 0),
        )

    def __getstate__(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, "fields": self.to_record()}

    def _restore(self, fields: dict[str, Any]) -> None:
        self.__dict__.update(vars(self.from_record(fields)))


def grouped(units: Units, group: object, argument: str = "group") -> Units:
    """The observations of `units`, in groups that `group` gives a label per observation."""
    members = aligned(argument, group, units.observations, what="label")
    labels, unit_of = encode(members, f"{argument} label", "observation")
    name = getattr(group, "name", None)
    return Units(
        "group",
        units.observations,
        labels,
        unit_of,
        given=units.given,
        name=name if isinstance(name, str) else None,
        fingerprint=units.fingerprint,
    )


def shuffled_ranks(units: Units, seed: int) -> Indices:
    """A random order that goes by label, so that it is the same however the rows lie."""
    shuffled = np.random.default_rng(seed).permutation(len(units))
    if units.layout.labels is None:
        return shuffled
    rank = encode(units.layout.labels, "label", units.noun)[1]
    by_label: Indices = shuffled[np.argsort(np.argsort(rank, kind="stable"))]
    return by_label


def positions_of(name: str, given: Labels, units: Units) -> Indices:
    """Of the units that the argument `name` chooses, by label or by a flag for each."""
    is_one_label = isinstance(given, str) or not np.iterable(given)
    wanted, labels = (
        label_array([given] if is_one_label else given),
        units.layout.labels_or_positions,
    )
    if wanted.dtype == bool and len(wanted) == len(units):
        return np.flatnonzero(aligned(name, given, units.layout, "held-out unit"))
    known, asked = spellings(labels), spellings(wanted)
    present = set(known)
    if wanted.dtype == bool or not present.issuperset(asked):
        unknown = wanted[[label not in present for label in asked]]
        raise ValueError(
            f"{name} must be labels of the units ({listing(labels, 4)}), or a flag for "
            f"each of the {len(units)}; got {listing(plain_values(unknown) or wanted, 4)}"
        )
    chosen = set(asked)
    return np.flatnonzero([label in chosen for label in known])


def last_members(group_of: Indices) -> Indices:
    """The position of each group's last observation."""
    last = np.zeros(group_of.max() + 1, np.intp)
    np.maximum.at(last, group_of, np.arange(len(group_of)))
    return last
