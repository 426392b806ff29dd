"""Whether draws that were carried through a series agree with a fit that was made at its end.

A second mode can arise far from every draw, as after a change of level under a robust likelihood.
No weight shows that, but a fit that starts from the full posterior finds it.
"""

from typing import NamedTuple

import numpy as np

from ..._base.types import Floats, Indices
from ...models.posterior.model import Density

DISAGREEMENT = (
    "Two fits to the same past disagree, so its posterior may have several modes, as after a "
    "change of level. The forecasts that rest on them are flagged."
)
_N_COMPARED = 16
"""The latest steps, which a new mode explains."""
_MOST_SHIFT = 0.4
"""In the share of the draws below a median. That is 1.3 SDs, and many Monte Carlo errors."""


class Carried(NamedTuple):
    """Weighted draws, and the forecasts that were scored from them."""

    points: Floats
    log_weights: Floats
    n_steps: int
    """The number of first steps that the weights allow for."""
    units: slice

    def disagrees_with(
        self, points: Floats, n_steps: int, density: Density, step_of: Indices, threads: int | None
    ) -> bool:
        """`points` are draws given the first `n_steps`, which may be a few more than the weights'.

        Log-likelihoods are compared, since parameters may differ in a sign or an order that
        changes no forecast.
        """
        latest = range(max(n_steps - _N_COMPARED, 0), n_steps)
        compared = [np.flatnonzero(step_of == step) for step in latest]
        unweighted = np.flatnonzero((self.n_steps <= step_of) & (step_of < n_steps))
        theirs = _log_lik(density, points, compared, threads)
        own = _log_lik(density, self.points, [*compared, unweighted], threads)
        own, log_weights = own[:, :-1], own[:, -1] + self.log_weights
        weights, medians = np.exp(log_weights - log_weights.max()), np.median(theirs, axis=0)
        shift = _share_below(own, medians, weights) - _share_below(theirs, medians, None)
        return bool((np.abs(shift) > _MOST_SHIFT).any())


def _log_lik(density: Density, points: Floats, sets: list[Indices], threads: int | None) -> Floats:
    """Points x sets of observations."""
    values = np.empty((len(points), len(sets)))

    def fill(rows: slice) -> None:
        terms = density.log_lik(points[rows])
        values[rows] = np.column_stack([terms[:, own].sum(axis=1, dtype=float) for own in sets])

    density.in_batches(fill, len(points), threads)
    return np.where(np.isnan(values), -np.inf, values)


def _share_below(values: Floats, limits: Floats, weights: Floats | None) -> Floats:
    """Of each column. A tie counts for half, and so does a difference that may be rounding."""
    is_below = np.where(np.isclose(values, limits, rtol=1e-5, atol=1e-5), 0.5, values < limits)
    shares: Floats = np.average(is_below, axis=0, weights=weights)
    return shares
