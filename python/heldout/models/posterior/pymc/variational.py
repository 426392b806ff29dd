"""The density of PyMC's mean-field and full-rank approximations at their own draws."""

from collections.abc import Mapping

import numpy as np
from pymc.variational.approximations import FullRankGroup, MeanFieldGroup
from scipy.linalg import solve_triangular

from ...._base.types import Array, Floats, Foreign

N_DRAWS = 4000
"""As many as PyMC's samplers give on four cores."""


def log_proposal(approximation: Foreign, unconstrained: Mapping[str, Array]) -> Floats | None:
    """Up to a constant, from each value variable's draws. None if it is of another kind."""
    log_density = np.zeros(N_DRAWS)
    for group in approximation.groups:
        if not isinstance(group, MeanFieldGroup | FullRankGroup):
            return None
        values = np.hstack([unconstrained[name].reshape(N_DRAWS, -1) for name in group.ordering])
        deviations = values - group.mean.eval()
        if isinstance(group, MeanFieldGroup):
            whitened = deviations / group.std.eval()
        else:
            whitened = solve_triangular(group.L.eval(), deviations.T, lower=True).T
        log_density -= 0.5 * (whitened**2).sum(1)
    return log_density
