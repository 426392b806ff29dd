"""The density of some points of a multivariate outcome, in a form that a library differentiates."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..._base.types import Foreign


class Algebra(NamedTuple):
    """A library's own operations."""

    cholesky: Callable[[Foreign], Foreign]
    solve_lower: Callable[[Foreign, Foreign], Foreign]
    diag: Callable[[Foreign], Foreign]
    log: Callable[[Foreign], Foreign]
    log_gamma: Callable[[Foreign], Foreign]

    def marginal_log_density(
        self, residuals: Foreign, matrix: Foreign, degrees: Sequence[Foreign], is_kept: Foreign
    ) -> Foreign:
        """`matrix` is the covariance, or the scale if `degrees` has those of a Student t.

        A point with 0 in `is_kept` becomes a standard normal at its mode and is not counted, so one
        compilation serves every set of points.
        """
        root = self.cholesky(is_kept[:, None] * matrix * is_kept + self.diag(1 - is_kept))
        squares = (self.solve_lower(root, is_kept * residuals) ** 2).sum()
        half_size, log_det = is_kept.sum() / 2, self.log(self.diag(root)).sum()
        if not degrees:
            return -log_det - half_size * math.log(2 * math.pi) - squares / 2
        [df] = degrees
        return (
            self.log_gamma(df / 2 + half_size)
            - self.log_gamma(df / 2)
            - half_size * self.log(math.pi * df)
            - log_det
            - (df / 2 + half_size) * self.log(1 + squares / df)
        )
