"""`Comparison`: the table that `compare` returns."""

from dataclasses import dataclass

import numpy as np

from .._base.extras import import_extra
from .._base.formats import FORMAT_VERSION, Versioned, jsonable, public
from .._base.text import Part, Summarised, Table, count, number
from .._base.types import Array, Floats, Foreign, Json

_NUMBERS = ("elpd", "se", "elpd_diff", "se_diff", "subsampling_se_diff", "p_worse", "weight")
_DESCRIPTION = ("weights_method", "stacking_gap", "methods", "n_flagged", "unit", "cautions")


@public
@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Versioned, Summarised):
    """Models in order of elpd, best first. Each array has one entry per model."""

    names: Array
    elpd: Floats
    se: Floats
    elpd_diff: Floats
    """From the best, so never positive."""
    se_diff: Floats
    """From the paired per-unit differences."""
    p_worse: Floats
    """The normal approximation to the probability of being worse than the best; NaN for that."""
    weight: Floats | None
    weights_method: str | None
    stacking_gap: float | None
    """No other weights score higher than the stacking weights by more than this."""
    methods: Array
    n_flagged: Array
    unit: str
    labels: Array
    """One per unit."""
    elpd_i: Floats
    """Units x models, aligned by label."""
    cautions: tuple[str, ...]
    n_refitted: Array | None = None
    """How many of each model's units were scored by a refit. None if that was not stored."""
    subsampling_se_diff: Floats | None = None
    """With subsamples, how far `elpd_diff` may be from its value for all the units. `labels` and
    `elpd_i` then have the units that every model scored."""

    def _numbers(self) -> dict[str, Array]:
        return {name: values for name in _NUMBERS if (values := getattr(self, name)) is not None}

    def to_frame(self) -> Foreign:
        """A pandas DataFrame with one row per model."""
        refitted = np.nan if self.n_refitted is None else self.n_refitted
        extra = {"method": self.methods, "n_flagged": self.n_flagged, "n_refitted": refitted}
        return import_extra("pandas", None).DataFrame(self._numbers() | extra, index=self.names)

    def to_dict(self) -> Json:
        """The table and its cautions, as values that strict JSON can hold."""
        names = ("names", *_NUMBERS, *_DESCRIPTION, "n_refitted")
        record = {name: getattr(self, name) for name in names} | {"n_units": len(self.labels)}
        return {"format_version": FORMAT_VERSION, **jsonable(record)}

    def _method(self, model: int) -> str:
        n_refitted = 0 if self.n_refitted is None else int(self.n_refitted[model])
        return f"{self.methods[model]}" + f" + {count(n_refitted, 'refit')}" * bool(n_refitted)

    def summary_parts(self) -> list[Part]:
        columns = self._numbers()
        rows = [
            [str(name), self._method(at), *(number(values[at]) for values in columns.values())]
            for at, name in enumerate(self.names)
        ]
        sample = "" if self.subsampling_se_diff is None else "a shared subsample of "
        heading = (
            f"Comparison on {sample}{count(len(self.labels), 'unit')}. Held-out unit: {self.unit}."
        )
        weights = f" Weights: {self.weights_method}." if self.weights_method else ""
        table = Table(["model", "method", *columns], rows, text_columns=2)
        return [heading + weights, table, *self.cautions]
