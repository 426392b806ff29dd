"""A table with a row per arm, of means or of counts."""

import numpy as np

from ..._base.types import Floats
from .rows import Rows, split_by
from .study import Study, independent


def family_of(table: Rows) -> str:
    """Which of "normal", "binomial" and "poisson" the table's columns show."""
    has_means = table.has("y", "se") or table.has("y", "sd", "n")
    has_counts = table.has("r", "exposure") or table.has("r", "n")
    if has_means and has_counts:
        raise ValueError(
            f"{table.sheet.name} has both a continuous outcome (y) and counts (r); keep one"
        )
    if has_means:
        return "normal"
    if has_counts:
        return "poisson" if table.has("exposure") else "binomial"
    raise table.needs("y and se; or y, sd and n; or r and n; or r and exposure")


def from_arms(table: Rows) -> list[Study]:
    family = family_of(table)
    if family == "normal":
        y, variances = _means_and_variances(table)
        sizes = None
    else:
        y, sizes = _binomial_counts(table) if family == "binomial" else _poisson_counts(table)
        variances = np.zeros(len(table))
    return [
        Study(
            name,
            table,
            treatments=[table.treatment(row) for row in rows],
            rows=list(rows[:, None]),
            y=y[rows],
            covariance=independent(variances[rows]),
            sizes=None if sizes is None else sizes[rows],
        )
        for name, rows in zip(table.studies, split_by(table.study_of), strict=True)
    ]


def _means_and_variances(table: Rows) -> tuple[Floats, Floats]:
    """A row's `se` is used if it has one, and otherwise its `sd` and `n`."""
    has_sd = table.has("sd", "n")
    table.load(["y", "se", "sd", "n"] if has_sd else ["y", "se"])
    y = table.checked("y")
    uses_sd = np.isnan(table.optional("se")) & has_sd
    sd, n = table.positive("sd", where=uses_sd), table.positive("n", where=uses_sd)
    variances = table.positive("se", where=~uses_sd) ** 2
    variances[uses_sd] = sd[uses_sd] ** 2 / n[uses_sd]
    return y, variances


def _binomial_counts(table: Rows) -> tuple[Floats, Floats]:
    table.load(["r", "n"])
    events, trials = table.whole("r", 0), table.whole("n", 1)
    too_many = events > trials
    if too_many.any():
        row = int(too_many.argmax())
        raise table.error(row, f"r ({events[row]:g}) is greater than n ({trials[row]:g})")
    return events, trials


def _poisson_counts(table: Rows) -> tuple[Floats, Floats]:
    table.load(["r", "exposure"])
    return table.whole("r", 0), table.positive("exposure")
