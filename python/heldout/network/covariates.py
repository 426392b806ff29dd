"""A covariate's values in every arm, with its centre and spread."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._base.types import Floats
from .tables.rows import Rows
from .tables.study import Study, mean


@dataclass(frozen=True, eq=False)
class Covariate:
    """Arms run study by study."""

    name: str
    is_modifier: bool
    centre: float
    """The mean of the study means."""
    x: Floats
    """Each arm's mean, minus the centre. Zero where it cancels, and was not given."""
    deviations: list[Floats]
    """For each arm with patients, their values minus its mean."""
    spread: float
    """The SD between and within arms, or 1 for a constant."""
    varies_within_studies: bool


def read_covariate(studies: Sequence[Study], name: str, *, is_modifier: bool) -> Covariate:
    """The studies with patients must come first."""
    values = _values_by_arm(studies, name, is_modifier)
    means = np.array([mean(own) for own in values])
    n_arms = np.array([study.n_arms for study in studies])
    baseline_arms = n_arms.cumsum() - n_arms
    study_means = np.add.reduceat(means, baseline_arms) / n_arms
    given = study_means[~np.isnan(study_means)]
    centre = mean(given) if len(given) else 0.0
    x = np.nan_to_num(means - centre)

    of_patients = values[: sum(study.n_arms for study in studies if study.has_patients)]
    # The variance of equal values is not always zero after rounding.
    within = [float(own.var()) if np.ptp(own) else 0.0 for own in of_patients]
    variance = np.mean(x**2) + (np.mean(within) if within else 0)
    differs_between_arms = bool((x != x[baseline_arms].repeat(n_arms)).any())
    return Covariate(
        name,
        is_modifier,
        centre,
        x,
        deviations=[own - means[arm] for arm, own in enumerate(of_patients)],
        spread=float(np.sqrt(variance)) or 1.0,
        varies_within_studies=any(within) or differs_between_arms,
    )


def _values_by_arm(studies: Sequence[Study], name: str, is_modifier: bool) -> list[Floats]:
    """For each arm, the value of each patient, or the arm's one mean."""
    tables = dict.fromkeys(study.table for study in studies)
    columns = {table: _column(table, name, is_modifier) for table in tables}
    values = []
    for study in studies:
        own = [columns[study.table][rows] for rows in study.rows]
        if not study.has_level and np.ptp(own) > 0:
            raise study.error(
                f"{name} differs between its rows, but for counts and contrasts a covariate must "
                "have one value per study"
            )
        values += own
    return values


def _column(table: Rows, name: str, is_modifier: bool) -> Floats:
    column = name
    if table.kind != "ipd" and not table.has(name) and table.has(f"{name}_mean"):
        column = f"{name}_mean"
    if table.kind == "contrasts" and not is_modifier and not table.has(column):
        # A prognostic effect cancels from a contrast.
        return np.full(len(table), np.nan)
    # This refuses a column that is missing or repeated.
    table.sheet.position(column)
    table.load([column])
    return table.checked(column)
