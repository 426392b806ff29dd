"""`Weights`: what is known of draws that are not simply from the posterior."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from .._base.types import Floats

WEIGHT_NAMES = frozenset({".log_weight", ".weight", "log_p__", "log_g__", "log_q__", "lp_approx__"})
"""As R's posterior package and CmdStan's approximations name them."""


class Weights(NamedTuple):
    log: Floats | None = None
    """For each draw, the log of the posterior's density over that of whatever it was drawn from."""
    doubt: str | None = None
    """For draws with no weights, why they only approximate the posterior."""
    refusal: str | None = None
    """Why the draws cannot be scored until the user gives their weights."""
    is_mixture: bool = False
    """Whether they are from the mixture of all the leave-out posteriors."""


def weights_of(log_weights: Floats) -> Weights | None:
    """Equal weights are none."""
    are_equal = np.isfinite(log_weights[0]) and (log_weights == log_weights[0]).all()
    return None if are_equal else Weights(log_weights)


def stated_weights(
    names: Collection[str], column: Callable[[str], Floats], where: str
) -> Weights | None:
    """From the variables of an input, where `column` gives one's value for each draw."""
    if ".log_weight" in names:
        return weights_of(column(".log_weight"))
    if ".weight" in names:
        with np.errstate(divide="ignore", invalid="ignore"):
            return weights_of(np.log(column(".weight")))
    if "lp_approx__" in names:
        return Weights(
            refusal=f"{where} has Pathfinder's lp_approx__, but does not say whether its draws "
            "were resampled, as they are by default. Pass the fit or its CSV file; or pass "
            "log_weights=0 if they were, and lp__ - lp_approx__ if not"
        )
    proposal = next((name for name in ("log_g__", "log_q__") if name in names), None)
    if proposal is None:
        return None
    if "log_p__" not in names:
        return uncorrectable(f"{where} has {proposal} without log_p__")
    log_p, log_q = column("log_p__"), column(proposal)
    # Stan's variational output starts with its mean, which is no draw, and has zeros here.
    log_p = np.where((log_p == 0) & (log_q == 0), -np.inf, log_p)
    return density_ratios(log_p, log_q, where)


def density_ratios(log_p: Floats, log_q: Floats, where: str) -> Weights | None:
    if np.isnan(log_p).any() or not np.isfinite(log_p).any():
        return uncorrectable(f"{where} lacks the posterior's log density (calculate_lp)")
    return weights_of(log_p - log_q)


def uncorrectable(cause: str) -> Weights:
    return Weights(
        refusal=f"{cause}, so its draws only approximate the posterior and have no weights to "
        "correct that. Fit again, or pass log_weights"
    )
