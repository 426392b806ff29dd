"""When a ranking, or its normal approximation, should not be taken as it stands."""

import math
from collections.abc import Hashable
from statistics import NormalDist

import numpy as np

from .._base.text import count, listing
from .._base.types import Array, Floats
from ..results.elpd import Elpd
from ..results.methods import method_named

FEW_UNITS = 100
SMALL_DIFFERENCE = 4
"""Below either of these, the normal approximation is poor (Sivula and others, 2025)."""
MANY_MODELS = 10
"""With fewer, the models' spread says too little of what chance alone would give."""
_LEVEL = 0.05


def probability_worse(shortfall: Floats, se_diff: Floats) -> Floats:
    """`shortfall` is from the best, and so never positive."""
    with np.errstate(invalid="ignore", divide="ignore"):
        z = np.where(np.isneginf(shortfall), -np.inf, shortfall / se_diff)
    return np.array([0.5 * math.erfc(score / math.sqrt(2)) for score in z])


def few_units(n_units: int) -> list[str]:
    if n_units >= FEW_UNITS:
        return []
    return [
        f"Caution: with few units ({n_units}, under {FEW_UNITS}), se_diff tends to be too small "
        "and p_worse too sure."
    ]


def small_differences(names: Array, elpd_diff: Floats) -> list[str]:
    if not len(close := names[1:][elpd_diff[1:] > -SMALL_DIFFERENCE]):
        return []
    return [
        f"Caution: a small difference (under {SMALL_DIFFERENCE}) from {names[0]} means similar "
        f"predictions, whatever p_worse says: {listing(close)}."
    ]


def lead_by_chance(names: Array, shortfall: Floats, se_diff: Floats) -> list[str]:
    """Whether the best's lead over the median model is what the best of so many equal ones gets.

    That is judged by the spread of the better half (McLatchie and Vehtari, 2024), and by the
    lead's own standard error, allowing for the number of models.
    """
    n_models, middle = int(np.isfinite(shortfall).sum()), int(np.isfinite(shortfall).sum()) // 2
    if n_models < MANY_MODELS:
        return []
    leads, normal = shortfall[:middle] - shortfall[middle], NormalDist()
    by_chance = max(
        math.sqrt((leads**2).mean()) * normal.inv_cdf(1 - 0.5 / (n_models - 1)),
        se_diff[middle] * normal.inv_cdf(1 - _LEVEL / (n_models - 1)),
    )
    if leads[0] > by_chance:
        return []
    return [
        f"Caution: {names[0]} may lead by chance. It is {leads[0]:.3g} ahead of the median model, "
        f"and the best of {n_models} equally good ones could be {by_chance:.3g} ahead. Its score "
        "is then too hopeful; average the models, or check it on new data."
    ]


def model_concerns(name: Hashable, model: Elpd) -> list[str]:
    concerns = [f"Caution for {name}: {text}" for text in model.cautions]
    for method_name, failed in model.failures.items():
        method, units = method_named(method_name), count(int(failed.sum()), model.units.noun)
        assert method.rule is not None
        after = " after a refit" if method_name == "refit" else ""
        concerns.append(
            f"Caution: {name} has {units} flagged for a high {method.rule.shown_as}{after}, so its "
            f"elpd {method.effect}."
        )
    if model.unmixed is not None:
        units = count(int(model.unmixed.sum()), model.units.noun)
        concerns.append(f"Caution: {name} has {units} flagged for chains that have not mixed.")
    if model.unsettled is not None:
        units = count(int(model.unsettled.sum()), model.units.noun)
        concerns.append(f"Caution: {name} has {units} that no method could be trusted for.")
    return concerns
