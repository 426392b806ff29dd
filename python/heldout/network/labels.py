"""What identifies a network's held-out units: their labels, and a fingerprint of their data."""

import zlib
from collections import Counter
from collections.abc import Sequence

import numpy as np

from .._base.types import Array
from ..results.fingerprint import Fingerprint
from ..results.layout import Layout
from ..results.units import Units
from .solver import Solver


def arm_labels(arms: Sequence[tuple[str, str]]) -> Array:
    """Such as "Trial 1: Drug", and "Trial 1: Drug (2)" for a second arm of that treatment."""
    seen: Counter[tuple[str, str]] = Counter()
    labels = []
    for study, treatment in arms:
        seen[study, treatment] += 1
        number = seen[study, treatment]
        labels.append(f"{study}: {treatment}" + (f" ({number})" if number > 1 else ""))
    return np.array(labels)


def numbered(label: str, count: int) -> Array:
    """From "label #1" onwards."""
    # NumPy would otherwise keep room for 21 digits in each of a million labels.
    n_digits = len(str(count))
    labels: Array = np.char.add(f"{label} #", np.arange(1, count + 1).astype(f"U{n_digits}"))
    return labels


def study_units(solver: Solver) -> Units:
    """The observations of this unit are the arms, however each study reports them."""
    design = solver.design
    return Units(
        "study",
        Layout.of_labels(arm_labels(design.arms)),
        group_labels=np.array(design.studies),
        unit_of=np.repeat(np.arange(len(design.ends)), np.diff([0, *design.ends])),
        target=_target(solver),
        fingerprint=_fingerprint(solver, "study"),
    )


def other_units(solver: Solver, kind: str, labels: Array) -> Units:
    target = _target(solver) if kind == "comparison" else "joint"
    layout = Layout.of_labels(labels)
    return Units(kind, layout, target=target, fingerprint=_fingerprint(solver, kind))


def _target(solver: Solver) -> str:
    return "split" if solver.has_counts and any(solver.design.has_levels) else "joint"


def _fingerprint(solver: Solver, kind: str) -> Fingerprint:
    """It is the same in any order of the rows, and for patients, arms or contrasts of one trial.

    Where a label counts rows, as "#2" does, the order that it counts in matters.
    """
    design, values = solver.design, np.array(solver.design.y)
    for arms, has_level in zip(design.arms_by_study, design.has_levels, strict=True):
        if not (solver.has_counts and has_level):
            values[arms.start : arms.stop] -= values[arms.start : arms.stop].mean()
    if kind == "pointwise":
        for own in design.patients:
            values[own.arm] += Fingerprint.of(own.outcome).trend * len(own.outcome)
    names = [f"{study}: {treatment}" for study, treatment in design.arms]
    labels = arm_labels(design.arms).tolist() if kind in ("arm", "pointwise") else names
    # Each value is tied to its label, so that two arms that were swapped show.
    weights = np.array([1 + zlib.crc32(label.encode()) / 2**32 for label in labels])
    return Fingerprint.of(np.sort(values * weights))
