"""`Job`: what one pass of the criteria kernel computes."""

from typing import NamedTuple

from .. import _core
from .._base.types import Indices
from .tails import Tails


class Job(NamedTuple):
    tails: Tails
    loo: bool = False
    waic: bool = False
    mean: bool = False

    def of_units(self, units: slice | Indices) -> Job:
        return self._replace(tails=self.tails.of_units(units))

    def scorer(
        self, n_draws: int, n_columns: int, group_of: Indices | None = None, first: int = 0
    ) -> _core.Scorer:
        """Errors number the columns from `first`."""
        n_units = n_columns if group_of is None else int(group_of.max()) + 1
        return _core.Scorer(
            n_draws,
            n_columns,
            group_of=group_of,
            tail=self.tails.rule(n_draws, n_units),
            loo=self.loo,
            waic=self.waic,
            mean=self.mean,
            first=first,
        )
