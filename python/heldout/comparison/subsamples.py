"""The totals of several models' paired values, where some scored only a subsample of the units."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np

from .. import _core
from .._base.text import listing
from .._base.types import Flags, Floats


class Scores(NamedTuple):
    """One model's, in the order that all share."""

    elpd_i: Floats
    surrogate_i: Floats | None
    """None if every unit was scored."""


class Difference(NamedTuple):
    total: float
    se: float
    subsampling_se: float = 0.0


class Paired:
    def __init__(self, scores: Mapping[Hashable, Scores], overlap: int) -> None:
        self._scores, self._overlap = scores, overlap
        samples = {
            name: ~np.isnan(own.elpd_i)
            for name, own in scores.items()
            if own.surrogate_i is not None
        }
        self.shared: Flags | None = _smallest(samples) if samples else None
        """The units that every model scored. None if that is all of them."""
        # Beside a model with no surrogate, another's would only add noise to their difference.
        self._has_surrogates = all(
            own.surrogate_i is None or own.surrogate_i.any() for own in scores.values()
        )

    def _surrogate(self, name: Hashable) -> Floats:
        own = self._scores[name]
        if not self._has_surrogates:
            return np.zeros(len(own.elpd_i))
        return own.elpd_i if own.surrogate_i is None else own.surrogate_i

    def _subsampled(self, values: Floats, surrogate: Floats) -> Difference:
        assert self.shared is not None
        return Difference(*_core.subsampled_total(np.where(self.shared, values, np.nan), surrogate))

    def total(self, name: Hashable) -> float:
        """From the shared units, so that the totals differ as `difference` says."""
        values = self._scores[name].elpd_i
        if self.shared is None:
            return _core.sum_and_se(values)[0]
        return self._subsampled(values, self._surrogate(name)).total

    def difference(self, name: Hashable, other: Hashable) -> Difference:
        if name is other:
            return Difference(0.0, 0.0)
        with np.errstate(invalid="ignore"):
            values = self._scores[name].elpd_i - self._scores[other].elpd_i
        if self.shared is None:
            return Difference(*_core.sum_and_se(values, self._overlap))
        return self._subsampled(values, self._surrogate(name) - self._surrogate(other))

    def values(self, name: Hashable) -> Floats:
        """Of the shared units."""
        values = self._scores[name].elpd_i
        return values if self.shared is None else values[self.shared]

    def standing_for_all(self, name: Hashable) -> Floats:
        """Those values, moved to have the total of all the units, and its standard error."""
        values = self.values(name)
        if self.shared is None:
            return values
        stretch = np.sqrt(len(self.shared) / len(values))
        moved: Floats = self.total(name) / len(values) + stretch * (values - values.mean())
        return moved


def _smallest(samples: Mapping[Hashable, Flags]) -> Flags:
    smallest = min(samples, key=lambda name: samples[name].sum())
    if others := [name for name, own in samples.items() if (samples[smallest] & ~own).any()]:
        raise ValueError(
            f"cannot compare {smallest!r} with {listing(others)}: their subsamples have different "
            "units, so no difference is paired. Give loo one seed, or pass one result's "
            "labels[sampled] as the others' subsample"
        )
    return samples[smallest]
