"""A table with a row per patient."""

import numpy as np

from ..._base.text import listing
from ..._base.types import Floats, Indices
from .rows import Rows, by_first_appearance, split_by
from .study import Study, independent, mean


def patient_outcomes(table: Rows) -> Floats:
    if not table.has("y"):
        raise table.needs("study, treatment and y")
    if (levels := table.load_or_levels("y")) is not None:
        raise table.error(0, f"y must be numbers, or yes and no, but has {listing(levels[0])}")
    return table.checked("y")


def from_patients(table: Rows, family: str) -> list[Study]:
    y = table.columns["y"]
    first_rows, arm_of = by_first_appearance(_arm_codes(table))
    rows_by_arm, arms_by_study = split_by(arm_of), split_by(table.study_of[first_rows])
    studies = []
    for name, arms in zip(table.studies, arms_by_study, strict=True):
        rows = [rows_by_arm[arm] for arm in arms]
        treatments = [table.treatment(own[0]) for own in rows]
        outcomes = np.array(
            [y[own].sum() if family == "binomial" else mean(y[own]) for own in rows]
        )
        sizes = np.array([len(own) for own in rows], float)
        # Their sampling error follows from sigma, so none of it is known.
        covariance = independent(np.zeros(len(rows)))
        studies.append(Study(name, table, treatments, rows, outcomes, covariance, sizes))
    return studies


def _arm_codes(table: Rows) -> Indices:
    """A number for each row, which the patients of one arm share."""
    codes = table.study_of * len(table.treatments) + table.treatment_of
    if table.has("arm"):
        names, arm_of = table.labels("arm")
        codes = codes * len(names) + arm_of
    return codes
