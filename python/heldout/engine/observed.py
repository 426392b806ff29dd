"""The argument y of an expectation, in the order of the columns that predict it."""

from typing import NamedTuple

import numpy as np

from .._base.arguments import finite
from .._base.extras import is_series
from .._base.types import Floats, Group
from ..results.alignment import aligned_numbers, labelled_layouts, require_one_order
from ..results.layout import Layout
from ..sources.inputs import observed_in


class Outcome(NamedTuple):
    """What the other arguments say about y."""

    layout: Layout
    variables: tuple[str, ...]
    other_outcomes: tuple[str, ...]
    fitted: Floats | None
    """The values that the model was fitted to, if the log-likelihood came with them."""
    group: Group

    def values(self, y: object) -> Floats:
        """One for each column of x."""
        given = observed_in(y, self.variables, self.layout.size, self.other_outcomes)
        fitted = self.fitted
        if fitted is not None and is_series(given) and np.array_equal(np.asarray(given), fitted):
            given = fitted  # Whatever its index may mean, it is in the right order.
        require_one_order(self.layout, labelled_layouts(y=given, group=self.group))
        values = aligned_numbers("y", given, self.layout, "column of x")
        finite("y", values, "observation")
        if fitted is not None and _is_reordering(values, fitted):
            raise ValueError(
                "y holds the observed values of log_lik in another order. Pass them in the order "
                "that was fitted, or pass the trace as y"
            )
        return values


def _is_reordering(first: Floats, second: Floats) -> bool:
    return not np.array_equal(first, second) and np.array_equal(np.sort(first), np.sort(second))
