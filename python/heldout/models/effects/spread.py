"""How much each group varies over the draws independently of the others.

What depends only on a few shared parameters has low rank, so the other groups predict it exactly.
A group's own effect is the part that they cannot predict.
"""

import numpy as np

from ..._base.types import Floats, Indices

MAX_COMPARED = 64
"""Groups regressed on each other. Fewer shared parameters than this leave no variance at all."""
DRAWS_PER_GROUP = 4
"""With fewer draws than this for each group, the regression would be mostly noise."""
_RIDGE = 1e-10
"""Added to the correlations' eigenvalues. It is far above their rounding, and far below 1."""


def evenly_spaced(total: int, at_most: int) -> Indices:
    """Distinct positions, spread over `range(total)`."""
    count = min(total, at_most)
    return np.arange(count) * total // max(count, 1)


def own_variances(values: Floats) -> Floats:
    """For draws x groups, the residual variance of each group's regression on all the others."""
    n_draws, n_groups = values.shape
    centred = values - values.mean(axis=0)
    lengths = np.sqrt((centred**2).sum(axis=0))
    unit = centred / np.where(lengths > 0, lengths, 1)
    eigenvalues, vectors = np.linalg.eigh(unit.T @ unit)
    # The diagonal of the inverse correlation matrix is 1 / (1 - R^2).
    inflation = (vectors**2 / (np.maximum(eigenvalues, 0) + _RIDGE)).sum(axis=1)
    variances: Floats = lengths**2 / inflation / (n_draws - n_groups)
    return variances
