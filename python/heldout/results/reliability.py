"""The one warning, and the wording of the concerns that every kind of result can have."""

import sys
import warnings

import numpy as np

from .._base.formats import public
from .._base.text import count, listing
from .._base.types import Array, Flags

_PACKAGE = __name__.partition(".")[0]


@public
class ReliabilityWarning(UserWarning):
    """An estimate was computed, but its diagnostics say not to trust it."""


def warn_unreliable(*concerns: str) -> None:
    """One warning for all concerns, attributed to the first caller outside this package."""
    if not concerns:
        return
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == _PACKAGE:
        level, frame = level + 1, frame.f_back
    warnings.warn(" ".join(concerns), ReliabilityWarning, stacklevel=level)


def share_of(chosen: Flags, noun: str) -> str:
    """Such as "3 of 85 groups"."""
    return f"{chosen.sum():,} of {count(chosen.size, noun)}"


def unmixed_concerns(unmixed: Flags | None, labels: Array, noun: str) -> list[str]:
    if unmixed is None:
        return []
    return [
        f"The chains disagree or have barely moved for {share_of(unmixed, noun)}: "
        f"{listing(labels[unmixed])}. These draws do not represent the posterior, so check the "
        "sampler's convergence."
    ]


def weight_concerns(
    subject: str, high_k: Flags, threshold: float, unmixed: Flags | None, labels: Array | None
) -> list[str]:
    """For a result with one set of importance weights per column."""
    labels = np.arange(len(high_k)) if labels is None else labels
    concerns = unmixed_concerns(unmixed, labels, "column")
    if high_k.any():
        concerns.append(
            f"{subject} unreliable for {share_of(high_k, 'column')} (Pareto k above "
            f"{threshold:.2f}): {listing(labels[high_k])}."
        )
    return concerns


def unless_none(flags: Flags) -> Flags | None:
    return flags if np.count_nonzero(flags) else None
