"""The results of leave-out predictions."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from .._base.formats import Versioned, public
from .._base.text import Part, Summarised, Table, count, number
from .._base.types import Array, Flags, Floats, Indices
from ..results.reliability import weight_concerns

if TYPE_CHECKING:
    from numpy.typing import DTypeLike


@dataclass(frozen=True, eq=False, repr=False)
class Weighted(Versioned, Summarised):
    """What every PSIS-weighted result has, with one entry per column of x."""

    labels: Array
    """Those of the log-likelihood's observations or groups, whose order the columns follow."""
    pareto_k: Floats
    k_threshold: float
    unit: str
    """What was held out for each column."""
    unmixed: Flags | None = field(default=None, kw_only=True)
    """The columns whose chains disagree or have barely moved. None if there are none."""
    cautions: tuple[str, ...] = field(default=(), kw_only=True)
    """Doubts about the input as a whole."""
    unit_of: Indices | None = field(default=None, kw_only=True)
    """The group that was held out for each column. None if each column is its own unit."""

    @property
    def flagged(self) -> Flags:
        """The columns whose result is unreliable."""
        high_k = self.pareto_k > self.k_threshold
        return high_k if self.unmixed is None else high_k | self.unmixed

    def concerns(self) -> list[str]:
        """What the warning says."""
        high_k = self.pareto_k > self.k_threshold
        own = weight_concerns("The result is", high_k, self.k_threshold, self.unmixed, self.labels)
        return [*self.cautions, *own]


@public
@dataclass(frozen=True, eq=False, repr=False)
class Expectation(Weighted):
    """A summary of each column of x under its leave-out posterior."""

    kind: str
    value: Floats
    """One per column; for a sequence of `probs`, probabilities x columns."""

    def __array__(self, dtype: "DTypeLike | None" = None, copy: bool | None = None) -> Array:
        return np.array(self.value, dtype)

    def summary_parts(self) -> list[Part]:
        span = f"from {self.value.min():.4g} to {self.value.max():.4g}"
        columns = count(len(self.labels), "column")
        return [f"Leave-{self.unit}-out {self.kind} of {columns}, {span}.", *self.concerns()]


@public
@dataclass(frozen=True, eq=False, repr=False)
class PredictiveError(Weighted):
    """Mean errors of leave-out predictions, on the outcome's scale. Lower is better."""

    rmse: float
    """The root mean squared error of the leave-out mean."""
    se_rmse: float
    mae: float
    """Its mean absolute error."""
    se_mae: float
    crps: float
    """The mean continuous ranked probability score, which judges the whole distribution."""
    se_crps: float
    prediction: Floats
    """The leave-out mean of each column."""
    crps_i: Floats

    def summary_parts(self) -> list[Part]:
        rows = [
            [name.upper(), number(getattr(self, name), 4), number(getattr(self, f"se_{name}"), 4)]
            for name in ("rmse", "mae", "crps")
        ]
        heading = f"Leave-{self.unit}-out errors of {count(len(self.labels), 'prediction')}."
        return [heading, Table(["", "Estimate", "SE"], rows), *self.concerns()]
