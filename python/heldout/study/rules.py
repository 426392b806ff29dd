"""The protocol's decision rules. Their thresholds were registered before any run: do not tune them.

An error is a network's |estimated elpd - exact elpd|, in nats. An agreement is the share of
networks in which two ways of scoring choose the same model.
"""

from typing import NamedTuple

VERDICTS = ("adequate", "intermediate", "refit_required")
"""From best to worst."""


class Thresholds(NamedTuple):
    adequate_error: float = 0.5
    adequate_agreement: float = 0.95
    refit_error: float = 1.0
    refit_agreement: float = 0.90
    null_error: float = 0.25
    null_share_high_k: float = 0.01
    positive_share_high_k: float = 0.25
    falsifier_agreement: float = 0.95


THRESHOLDS = Thresholds()


def verdict(error: float, agreement: float) -> str:
    """Whether a method can stand in for the exact leave-study-out elpd."""
    if error <= THRESHOLDS.adequate_error and agreement >= THRESHOLDS.adequate_agreement:
        return "adequate"
    if error >= THRESHOLDS.refit_error or agreement < THRESHOLDS.refit_agreement:
        return "refit_required"
    return "intermediate"


def null_control_passes(error: float, share_units_high_k: float) -> bool:
    """PSIS must work where it is meant to, or the fault is in the code."""
    return error < THRESHOLDS.null_error and share_units_high_k < THRESHOLDS.null_share_high_k


def positive_control_passes(share_networks_high_k: float) -> bool:
    """The primary cell must strain PSIS, or there is nothing to repair."""
    return share_networks_high_k >= THRESHOLDS.positive_share_high_k


def falsifier_holds(lowest_agreement: float) -> bool:
    """If the pointwise and study units agree in every cell, the unit matters for reporting only."""
    return lowest_agreement >= THRESHOLDS.falsifier_agreement
