"""A few numbers that tell whether two results score the same observed values.

They are moments and not a hash, so that values that went through float32 or a CSV file still agree.
"""

from typing import NamedTuple

import numpy as np

from .._base.types import Floats

TOLERANCE = 2e-6
"""Relative to the values' size. Rounding each to six digits moves a moment by less than this."""
_GOLDEN_RATIO = (1 + 5**0.5) / 2


class Fingerprint(NamedTuple):
    mean: float
    sd: float
    mean_deviation: float
    trend: float
    """A mean with irregular weights: the only one of the four that depends on the order."""

    @classmethod
    def of(cls, observed: Floats) -> Fingerprint:
        values = np.where(np.isfinite(observed), observed, 0)
        size = np.abs(values).max() or 1.0  # Squares of huge values would overflow.
        scaled, n = values / size, len(values)
        mean = scaled.sum() / n
        centred = scaled - mean
        multiples = np.arange(n) * _GOLDEN_RATIO
        weights = multiples - np.floor(multiples) - 0.5
        sd = np.sqrt((centred * centred).sum() / n)
        moments = (mean, sd, np.abs(centred).sum() / n, (weights * centred).sum() / n)
        return cls(*(float(size * moment) for moment in moments))

    def _is_close(self, first: float, second: float) -> bool:
        return abs(first - second) <= TOLERANCE * (abs(self.mean) + self.sd)

    def has_same_values(self, other: Fingerprint) -> bool:
        return (
            self._is_close(self.mean, other.mean)
            and self._is_close(self.sd, other.sd)
            and self._is_close(self.mean_deviation, other.mean_deviation)
        )

    def has_same_order(self, other: Fingerprint) -> bool:
        return self._is_close(self.trend, other.trend)
