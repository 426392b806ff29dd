"""Performance measures, each with its Monte Carlo standard error (MCSE)."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from .. import _core
from .._base.types import Flags, Floats
from .grid import Cell
from .replicates import (
    ESTIMATORS,
    MODELS,
    REGISTERED_METHOD,
    TRUE_MODEL,
    Estimator,
    Replicates,
    Totals,
)

type Value = str | float
type Row = dict[str, Value]
"""A row of summary.csv or networks.csv, by column."""

INTERVAL_MCSES = 2  # To each side of an estimate, which makes about a 95% interval.
NETWORK_COLUMNS = (*Cell._fields, "replicate", "model", "unit", "method", *Totals._fields)


class Estimate(NamedTuple):
    value: float
    mcse: float


UNKNOWN = Estimate(math.nan, math.nan)


class Summary:
    """Looks up the true model's rows of summary.csv, on which the rules and the report rest."""

    def __init__(self, rows: Iterable[Row]) -> None:
        self._rows: dict[tuple[Value, ...], Row] = {}
        for row in rows:
            if row["model"] == TRUE_MODEL:
                key = tuple(row[name] for name in (*Cell._fields, "unit", "method"))
                self._rows[key] = row

    def estimate(
        self, cell: Cell, unit: str, measure: str, method: str = REGISTERED_METHOD
    ) -> Estimate:
        """NaN if the cell has no results."""
        if not self.has_results(cell):
            return UNKNOWN
        row = self._rows[*cell, unit, method]
        return Estimate(float(row[measure]), float(row[f"{measure}_mcse"]))

    def count(self, cell: Cell, name: str, unit: str = "study") -> int:
        """Of "networks", "failed" or "terms". Zero if the cell was not run."""
        row = self._rows.get((*cell, unit, REGISTERED_METHOD))
        return 0 if row is None else int(row[name])

    def has_results(self, cell: Cell) -> bool:
        return self.count(cell, "networks") > 0


def summary_rows(cell: Cell, replicates: Replicates) -> Iterator[Row]:
    for estimator in ESTIMATORS:
        choices = _choice_measures(replicates, estimator)
        for model in MODELS:
            totals = replicates.totals_of(model, *estimator)
            n_networks = len(replicates.indices)
            measures = _accuracy_measures(totals) | choices | _flag_measures(totals)
            yield {
                **cell._asdict(),
                "unit": estimator.unit,
                "model": model,
                "method": estimator.method,
                "registered": estimator.method == REGISTERED_METHOD,
                "networks": n_networks,
                "failed": len(replicates.failures),
                "terms": int(totals.terms[0]) if n_networks else 0,
                **{name: estimate.value for name, estimate in measures.items()},
                "elpd_exact_sd": measures["elpd_exact"].mcse * math.sqrt(n_networks),
                "abs_error_sd": measures["mean_abs_error"].mcse * math.sqrt(n_networks),
                **{f"{name}_mcse": estimate.mcse for name, estimate in measures.items()},
            }


def _accuracy_measures(totals: Totals) -> dict[str, Estimate]:
    error = totals.elpd - totals.elpd_exact
    return {
        "elpd_exact": _mean(totals.elpd_exact),
        "bias": _mean(error),
        "mean_abs_error": _mean(np.abs(error)),
        "share_units_high_k": _mean(totals.n_high_k / totals.terms),
        "share_networks_high_k": _mean(totals.n_high_k > 0),
    }


def _choice_measures(replicates: Replicates, estimator: Estimator) -> dict[str, Estimate]:
    """These compare the two models, so both models' rows have the same values."""
    m0, m1 = (replicates.totals_of(model, *estimator) for model in MODELS)
    pointwise_m0, pointwise_m1 = (replicates.totals_of(model, "pointwise") for model in MODELS)
    exact_picks_m1 = m1.elpd_exact > m0.elpd_exact
    estimate_picks_m1 = m1.elpd > m0.elpd
    pointwise_picks_m1 = pointwise_m1.elpd_exact > pointwise_m0.elpd_exact
    return {
        "sign_agreement": _mean(estimate_picks_m1 == exact_picks_m1),
        "exact_picks_m1": _mean(exact_picks_m1),
        "same_choice_as_pointwise": _mean(exact_picks_m1 == pointwise_picks_m1),
    }


def _flag_measures(totals: Totals) -> dict[str, Estimate]:
    n_unflagged = totals.terms - totals.n_high_k
    return {
        "error_per_flagged_unit": _mean_per_unit(totals.error_flagged, totals.n_high_k),
        "error_per_other_unit": _mean_per_unit(totals.error_unflagged, n_unflagged),
    }


def _mean(values: Floats | Flags) -> Estimate:
    n_networks = len(values)
    if n_networks == 0:
        return UNKNOWN
    total, se = _core.sum_and_se(values.astype(np.float64))
    return Estimate(total / n_networks, se / n_networks)


def _mean_per_unit(sums: Floats, counts: Floats) -> Estimate:
    """A ratio estimate, whose standard error treats networks as the independent draws."""
    if counts.sum() == 0:
        return UNKNOWN
    ratio = float(sums.sum() / counts.sum())
    residuals = sums - ratio * counts
    return Estimate(ratio, _mean(residuals).mcse / float(counts.mean()))


def network_rows(cell: Cell, replicates: Replicates) -> Iterator[tuple[Value, ...]]:
    """The values of `NETWORK_COLUMNS`."""
    by_network = np.stack(replicates.totals, axis=-1)
    for index, by_model in zip(replicates.indices.tolist(), by_network, strict=True):
        for model, by_estimator in zip(MODELS, by_model.tolist(), strict=True):
            for estimator, totals in zip(ESTIMATORS, by_estimator, strict=True):
                terms, exact, elpd, n_high_k, flagged, unflagged = totals
                sums = (int(terms), exact, elpd, int(n_high_k), flagged, unflagged)
                yield (*cell, index, model, *estimator, *sums)
