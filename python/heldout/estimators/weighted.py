"""The results of leave-out predictions."""

from dataclasses import dataclass, field

import numpy as np

from .._base.arguments import one_of
from .._base.formats import Versioned, fields_as_json, public
from .._base.text import Part, Summarised, Table, count, number
from .._base.types import Array, Flags, Floats, Indices, Json
from ..results.labels import plain_values
from ..results.layout import Layout
from ..results.reliability import weight_concerns
from ..results.units import Units
from .measures import MEASURES, Predictions

_STORED_WITHOUT = "this result was stored without its observed values, so compute it again"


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
    n_draws: int | None = field(default=None, kw_only=True)

    @property
    def flagged(self) -> Flags:
        """The columns whose result is unreliable."""
        high_k = self.pareto_k > self.k_threshold
        return high_k if self.unmixed is None else high_k | self.unmixed

    def to_dict(self) -> Json:
        """The values and their diagnostics, as values that strict JSON can hold."""
        return fields_as_json(self, "units") | {"labels": plain_values(self.labels)}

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

    def __array__(
        self, dtype: np.typing.DTypeLike | None = None, copy: bool | None = None
    ) -> Array:
        return np.array(self.value, dtype)

    def summary_parts(self) -> list[Part]:
        span = f"from {self.value.min():.4g} to {self.value.max():.4g}"
        columns = count(len(self.labels), "column")
        return [f"Leave-{self.unit}-out {self.kind} of {columns}, {span}.", *self.concerns()]


@public
@dataclass(frozen=True, eq=False, repr=False)
class PredictiveError(Weighted):
    """Measures of leave-out predictions. Lower is better, except for `r2` and `accuracy`.

    One that the outcome does not allow is None.
    """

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
    scrps: float | None = None
    """The mean scaled CRPS, in which wide and narrow predictions count alike."""
    se_scrps: float | None = None
    r2: float | None = None
    """One minus the mean squared error over the variance of y."""
    se_r2: float | None = None
    accuracy: float | None = None
    """For an outcome of 0 and 1, the share whose likelier value was right."""
    se_accuracy: float | None = None
    brier: float | None = None
    """For such an outcome, the mean squared error of the probabilities."""
    se_brier: float | None = None
    y: Floats | None = None
    spread_i: Floats | None = None
    """The mean distance between two draws of each prediction."""
    units: Units | None = None
    """What was held out."""

    @property
    def held_out(self) -> Units:
        """`units`, which a result of format version 1 lacks."""
        if self.units is None:
            raise ValueError(_STORED_WITHOUT)
        return self.units

    @property
    def predictions(self) -> Predictions:
        """What every measure is computed from."""
        if self.y is None or self.spread_i is None:
            raise ValueError(_STORED_WITHOUT)
        return Predictions(self.y, self.prediction, self.crps_i, self.spread_i)

    @property
    def columns(self) -> Layout:
        """The shape and labels of what was predicted: observations, or whole groups."""
        units = self.held_out
        return units.observations if len(self.labels) == units.n_obs else units.layout

    def terms(self, measure: str) -> Floats:
        """A value per column, whose mean is that measure and whose spread gives its SE."""
        chosen = MEASURES[one_of("measure", measure, tuple(MEASURES))]
        if (terms := chosen.terms(self.predictions)) is None:
            raise ValueError(f"{measure} needs {chosen.needs}")
        return terms

    def summary_parts(self) -> list[Part]:
        rows = [
            [measure.title, number(value, 4), number(getattr(self, f"se_{name}"), 4)]
            for name, measure in MEASURES.items()
            if (value := getattr(self, name)) is not None
        ]
        heading = f"Leave-{self.unit}-out errors of {count(len(self.labels), 'prediction')}."
        return [heading, Table(["", "Estimate", "SE"], rows), *self.concerns()]
