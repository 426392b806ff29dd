"""A table with a row per arm, of means or of counts."""

import numpy as np

from ..._base.types import Flags, Floats
from .rows import Rows, split_by
from .study import Study, independent


def family_of(table: Rows) -> str:
    """Which of "normal", "binomial" and "poisson" the table's columns show."""
    has_means = table.has("y", "se") or table.has("y", "sd", "n")
    has_counts = table.has("r", "exposure") or table.has("r", "n")
    if has_means and has_counts:
        raise ValueError(
            f"{table.sheet.name} has both a continuous outcome (y) and counts (r); keep one, or "
            'choose with columns={"r": "r"}'
        )
    if has_means:
        return "normal"
    if has_counts:
        return "poisson" if table.has("exposure") else "binomial"
    raise table.needs("y and se; or y, sd and n; or r and n; or r and exposure")


def without_outcome(table: Rows) -> Flags:
    """The rows of the studies in which no arm has the outcome."""
    columns = _columns(table, family_of(table))
    table.load(columns)
    outcome = columns[0]
    n_reported = np.bincount(table.study_of, ~np.isnan(table.columns[outcome]))
    is_unreported: Flags = n_reported[table.study_of] == 0
    return is_unreported


def from_arms(table: Rows, family: str) -> list[Study]:
    table.load(_columns(table, family))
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


def _columns(table: Rows, family: str) -> list[str]:
    """The outcome, and those that go with it."""
    if family == "normal":
        return ["y", "se", "sd", "n"] if table.has("sd", "n") else ["y", "se"]
    return ["r", "n" if family == "binomial" else "exposure"]


def _means_and_variances(table: Rows) -> tuple[Floats, Floats]:
    """A row's `se` is used if it has one, and otherwise its `sd` and `n`."""
    has_sd = table.has("sd", "n")
    y = table.checked("y")
    uses_sd = np.isnan(table.optional("se")) & has_sd
    sd, n = table.positive("sd", where=uses_sd), table.positive("n", where=uses_sd)
    variances = table.positive("se", where=~uses_sd) ** 2
    variances[uses_sd] = sd[uses_sd] ** 2 / n[uses_sd]
    return y, variances


def _binomial_counts(table: Rows) -> tuple[Floats, Floats]:
    events, trials = table.whole("r", 0), table.whole("n", 1)
    too_many = events > trials
    if too_many.any():
        row = int(too_many.argmax())
        raise table.error(row, f"r ({events[row]:g}) is greater than n ({trials[row]:g})")
    return events, trials


def _poisson_counts(table: Rows) -> tuple[Floats, Floats]:
    return table.whole("r", 0), table.positive("exposure")
