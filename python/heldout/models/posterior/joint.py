"""An outcome that is one multivariate normal or Student t vector, split into its points.

A unit's term is its density given all the other points. Those terms do not add up to the
likelihood, so what is left of that joins the prior. Dropping a unit's term then leaves just the
others' density.

For folds and forecasts the units come in stages, and a unit's term is given the earlier stages.
"""

import threading
from collections.abc import Sequence
from typing import cast

import numpy as np

from ... import _core
from ..._base.types import Array, Floats, Indices
from .model import Density, OfPoints, Vector


class ConditionalDensity(Density):
    """`whole` has one term for each vector. Here each has a term for each of its points."""

    is_additive = False

    def __init__(
        self,
        whole: Density,
        parts: Sequence[Vector | int],
        n_parameters: int,
        unit_of: Indices | None = None,
        stage_of: Indices | None = None,
    ) -> None:
        """`parts` has, for each outcome, its vector or else its number of ordinary terms."""
        self._whole, self._parts, self._n_parameters = whole, parts, n_parameters
        sizes = [own if isinstance(own, int) else len(own.y) for own in parts]
        super().__init__(n_parameters, sum(sizes), whole.n_prior_terms + 1)
        self.batch, self._last = whole.batch, threading.local()
        self._unit_of = np.arange(self.n_obs) if unit_of is None else unit_of
        self._stage_of = stage_of

    def for_units(self, unit_of: Indices, stage_of: Indices | None = None) -> Density:
        return ConditionalDensity(self._whole, self._parts, self._n_parameters, unit_of, stage_of)

    def gradient(self, weights: Floats) -> OfPoints | None:
        """One unit may have a weight between 0 and 1, which blends the density with it and that
        without."""
        share = float(weights[weights < 1].max(initial=0))
        without = self._whole.gradient(np.floor(weights))
        with_unit = self._whole.gradient(np.ceil(weights)) if share else None
        if without is None or with_unit is None:
            return without
        return lambda points: (1 - share) * without(points) + share * with_unit(points)

    def log_lik(self, points: Floats) -> Array:
        needs_whole = any(isinstance(own, int) for own in self._parts)
        return self._terms(points, self._whole.log_lik(points) if needs_whole else np.empty(0))

    def log_prior(self, points: Floats) -> Array:
        if self._stage_of is not None:
            return np.column_stack([self._whole.log_prior(points), np.zeros(len(points))])
        whole = self._whole.log_lik(points)
        with np.errstate(invalid="ignore"):
            rest = whole.sum(1, dtype=float) - self._terms(points, whole).sum(1)
        return np.column_stack([self._whole.log_prior(points), rest])

    def _terms(self, points: Floats, whole: Array) -> Floats:
        # The likelihood and the prior of the same points are asked for in turn, and both need
        # these.
        asked, terms = getattr(self._last, "terms", (None, None))
        if asked is None or not np.array_equal(asked, points):
            self._last.terms = _, terms = points.copy(), self._computed(points, whole)
        return cast(Floats, terms)

    def _computed(self, points: Floats, whole: Array) -> Floats:
        terms, n_read, n_written = np.empty((len(points), self.n_obs)), 0, 0
        for part in self._parts:
            own = slice(n_written, n_written + (part if isinstance(part, int) else len(part.y)))
            if isinstance(part, int):
                terms[:, own] = whole[:, n_read : n_read + part]
            else:
                stage_of = None if self._stage_of is None else self._stage_of[own]
                terms[:, own] = _shares(part, points, self._unit_of[own], stage_of)
            n_read, n_written = n_read + (part if isinstance(part, int) else 1), own.stop
        return terms

    def predict(self, points: Floats, seed: Sequence[int]) -> Array:
        raise ValueError("predictions of one point of a multivariate outcome are not supported")


def _shares(vector: Vector, points: Floats, unit_of: Indices, stage_of: Indices | None) -> Floats:
    """Each unit's log density, spread evenly over its points."""
    means, roots, *df = (np.asarray(own, float) for own in vector.moments(points))
    residuals, degrees = vector.y - means.reshape(len(points), -1), np.ravel(df).astype(float)
    if stage_of is None:
        _, block_of, sizes = np.unique(unit_of, return_inverse=True, return_counts=True)
        log_lik = _core.conditional_log_lik(
            residuals, roots, kind="root", degrees=degrees, block_of=block_of, threads=1
        )["log_lik"]
    else:
        blocks, block_of, sizes = np.unique(
            np.column_stack([stage_of, unit_of]), axis=0, return_inverse=True, return_counts=True
        )
        block_of, stages = block_of.ravel(), blocks[:, 0].copy()
        log_lik = _core.staged_log_lik(
            residuals, roots, degrees=degrees, block_of=block_of, stage_of=stages
        )
    shares: Floats = (log_lik.reshape(len(points), -1) / sizes)[:, block_of]
    return shares
