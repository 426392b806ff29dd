"""A table with a row per patient."""

import numpy as np

from ..._base.types import Indices
from .rows import Rows, by_first_appearance, split_by
from .study import Study, independent, mean


def from_patients(table: Rows) -> list[Study]:
    if not table.has("y"):
        raise table.needs("study, treatment and y")
    table.load(["y"])
    y = table.checked("y")
    first_rows, arm_of = by_first_appearance(_arm_codes(table))
    rows_by_arm, arms_by_study = split_by(arm_of), split_by(table.study_of[first_rows])
    studies = []
    for name, arms in zip(table.studies, arms_by_study, strict=True):
        rows = [rows_by_arm[arm] for arm in arms]
        treatments = [table.treatment(own[0]) for own in rows]
        means = np.array([mean(y[own]) for own in rows])
        # Their sampling error follows from sigma, so none of it is known.
        covariance = independent(np.zeros(len(rows)))
        studies.append(Study(name, table, treatments, rows, means, covariance))
    return studies


def _arm_codes(table: Rows) -> Indices:
    """A number for each row, which the patients of one arm share."""
    codes = table.study_of * len(table.treatments) + table.treatment_of
    if table.has("arm"):
        names, arm_of = table.labels("arm")
        codes = codes * len(names) + arm_of
    return codes
