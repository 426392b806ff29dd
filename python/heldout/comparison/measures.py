"""Models ranked by a measure of their predictions, such as the RMSE."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass

import numpy as np

from .._base.extras import import_extra
from .._base.formats import Versioned, fields_as_json, public
from .._base.text import Part, Summarised, Table, count, number
from .._base.types import Array, Floats, Foreign, Indices, Json
from ..estimators.measures import MEASURES, mean_and_se
from ..estimators.new_groups import are_same_values
from ..estimators.weighted import PredictiveError
from ..results.axis_pairing import Rules
from ..results.labels import Mismatch
from ..results.pairing import pair
from . import cautions
from .inputs import holds_draws, name_array, naming_the_model, quietly
from .units import pair_units

_NUMBERS = ("estimate", "se", "diff", "se_diff", "p_worse")


@public
@dataclass(frozen=True, eq=False, repr=False)
class MeasureComparison(Versioned, Summarised):
    """Models in order of a measure, best first. Each array has one entry per model."""

    measure: str
    names: Array
    estimate: Floats
    se: Floats
    diff: Floats
    """The estimate minus that of the best."""
    se_diff: Floats
    """From the paired differences, with held-out groups as the independent units."""
    p_worse: Floats
    """The normal approximation to the probability of being worse than the best; NaN for that."""
    n_flagged: Array
    unit: str
    n_units: int
    cautions: tuple[str, ...]

    def to_frame(self) -> Foreign:
        """A pandas DataFrame with one row per model."""
        columns = {name: getattr(self, name) for name in (*_NUMBERS, "n_flagged")}
        return import_extra("pandas", None).DataFrame(columns, index=self.names)

    def to_dict(self) -> Json:
        """The table and its cautions, as values that strict JSON can hold."""
        return fields_as_json(self)

    def summary_parts(self) -> list[Part]:
        measure = MEASURES[self.measure]
        rows = [
            [
                str(name),
                *(number(getattr(self, own)[at], 2 if own == "p_worse" else 4) for own in _NUMBERS),
            ]
            for at, name in enumerate(self.names)
        ]
        heading = (
            f"Comparison by {measure.title} on {count(self.n_units, 'unit')}; "
            f"{'higher' if measure.is_higher_better else 'lower'} is better. Held-out unit: "
            f"{self.unit}."
        )
        return [heading, Table(["model", self.measure, *_NUMBERS[1:]], rows), *self.cautions]


def compare_measure(
    given: Mapping[Hashable, Foreign], measure: str, predict: Callable[[Foreign], PredictiveError]
) -> MeasureComparison:
    models = {name: _as_errors(name, value, measure, predict) for name, value in given.items()}
    lead_name = max(models, key=lambda name: models[name].columns.is_labelled)
    lead, terms = models[lead_name], {}
    for name, model in models.items():
        try:
            terms[name] = model.terms(measure)[_order(lead, model)]
        except Mismatch as mismatch:
            raise ValueError(f"cannot compare {lead_name!r} with {name!r}: {mismatch}") from None

    sign = 1 if MEASURES[measure].is_higher_better else -1
    ranked = sorted(models, key=lambda name: -sign * terms[name].mean())
    estimate, se = np.array([mean_and_se(terms[name], lead.unit_of) for name in ranked]).T
    differences = (terms[name] - terms[ranked[0]] for name in ranked)
    diff, se_diff = np.array([mean_and_se(own, lead.unit_of) for own in differences]).T
    names, n_units = name_array(ranked), len(lead.held_out)
    return MeasureComparison(
        measure,
        names,
        estimate,
        se,
        diff,
        se_diff,
        cautions.probability_worse(sign * diff, se_diff),
        np.array([models[name].flagged.sum() for name in ranked]),
        lead.unit,
        n_units,
        cautions=(
            *cautions.few_units(n_units),
            *cautions.lead_by_chance(names, sign * diff, se_diff),
            *(f"Caution for {name}: {text}" for name in ranked for text in models[name].concerns()),
        ),
    )


def _as_errors(
    name: Hashable, value: Foreign, measure: str, predict: Callable[[Foreign], PredictiveError]
) -> PredictiveError:
    with naming_the_model(
        name, f"a result of predictive_error, a trace or a Posterior, for {measure}"
    ):
        if not isinstance(value, PredictiveError):
            if not holds_draws(value):
                raise TypeError(f"got {type(value).__name__}, which has no predictions")
            with quietly():
                value = predict(value)
        errors: PredictiveError = value
        errors.terms(measure)
    return errors


def _order(lead: PredictiveError, other: PredictiveError) -> Indices | slice:
    """For each of the lead's predictions, its position among the other's."""
    pair_units(lead.held_out, other.held_out, check_data=False)
    found = pair(lead.columns, other.columns, Rules("prediction")).order
    order = slice(None) if found is None else found
    if not are_same_values(lead.predictions.y, other.predictions.y[order]):
        raise Mismatch(
            "they predict different observed values, or the same in another order. Put both on "
            "one scale, and label the observations or use one order"
        )
    return order
