"""Measures of predictions, each as a term per column whose mean is the measure.

A measure that is no plain mean, such as the RMSE, gets the terms of its first-order expansion. The
standard error of every measure, and of any paired difference, is then that of a mean.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .. import _core
from .._base.types import Floats, Indices

_DIGITS = 9
"""A weighted mean of zeros and ones is right to more than these."""


class Predictions(NamedTuple):
    y: Floats
    mean: Floats
    crps: Floats
    spread: Floats
    """The mean distance between two draws of each prediction."""

    @property
    def are_binary(self) -> bool:
        """Whether y is 0 or 1, and its predictions are probabilities, but for rounding."""
        return bool(
            np.isin(self.y, (0, 1)).all() and (np.abs(self.mean - 0.5).round(_DIGITS) <= 0.5).all()
        )


def _rmse(found: Predictions) -> Floats:
    squares = (found.mean - found.y) ** 2
    rmse = np.sqrt(squares.mean())
    return (rmse + squares / rmse) / 2 if rmse else squares


def _r2(found: Predictions) -> Floats | None:
    if not np.ptp(found.y):
        return None
    squares, total = (found.mean - found.y) ** 2, (found.y - found.y.mean()) ** 2
    unexplained = squares.mean() / total.mean()
    terms: Floats = 1 - unexplained - (squares - unexplained * total) / total.mean()
    return terms


def _scaled_crps(found: Predictions) -> Floats | None:
    """E|X - y| / spread + log(spread) / 2, where the CRPS is E|X - y| - spread / 2."""
    if not found.spread.all():
        return None
    return found.crps / found.spread + 0.5 + 0.5 * np.log(found.spread)


def _accuracy(found: Predictions) -> Floats | None:
    """A probability of one half is right half the time."""
    side = np.sign(np.round(found.mean - 0.5, _DIGITS))
    return (1 + side * (2 * found.y - 1)) / 2 if found.are_binary else None


def _brier(found: Predictions) -> Floats | None:
    return (found.mean - found.y) ** 2 if found.are_binary else None


class Measure(NamedTuple):
    title: str
    terms: Callable[[Predictions], Floats | None]
    is_higher_better: bool = False
    needs: str = ""
    """What the predictions lack if it has no terms."""


_BINARY = "an outcome of 0 and 1"
MEASURES = {
    "rmse": Measure("RMSE", _rmse),
    "mae": Measure("MAE", lambda found: np.abs(found.mean - found.y)),
    "crps": Measure("CRPS", lambda found: found.crps),
    "scrps": Measure("Scaled CRPS", _scaled_crps, needs="draws that vary for every prediction"),
    "r2": Measure("R2", _r2, True, "an outcome that varies"),
    "accuracy": Measure("Accuracy", _accuracy, True, _BINARY),
    "brier": Measure("Brier score", _brier, needs=_BINARY),
}


def mean_and_se(terms: Floats, unit_of: Indices | None) -> tuple[float, float]:
    """With `unit_of`, the groups are what is independent."""
    mean = float(terms.mean())
    by_unit = terms if unit_of is None else np.bincount(unit_of, terms - mean).astype(float)
    _, se_of_sum = _core.sum_and_se(by_unit)
    return mean, se_of_sum / len(terms)
