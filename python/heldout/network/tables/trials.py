"""The tables together: their family of outcome, their studies, and what to say of them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..._base.text import count, listing
from ..._base.types import Floats
from ...sources.files.names import canonical, exact_key, key
from .arms import family_of, from_arms, without_outcome
from .contrasts import from_contrasts
from .names import ColumnNames
from .patients import from_patients, patient_outcomes
from .rows import Rows
from .slips import check_repeats, missing_codes, misspelt_treatments
from .study import Study
from .view import TrialSheet

KINDS = ("ipd", "arms", "contrasts")
"""In the order of the studies. The design needs those with patients first."""
FAMILIES = ("normal", "binomial", "poisson")
_NEARLY_ALL = 0.85
"""Whole numbers that are 0 or 1 this often are a binary outcome with a code for missing."""


class Trials(NamedTuple):
    family: str
    studies: list[Study]
    cautions: list[str]


def read_trials(
    sheets: Mapping[str, TrialSheet],
    columns: ColumnNames,
    family: str | None,
    complete_cases: Sequence[str],
) -> Trials:
    if not sheets:
        raise ValueError("a network needs at least one table: ipd, arms or contrasts")
    _require_found(columns, list(sheets.values()))
    tables = {kind: Rows(sheet) for kind, sheet in sheets.items()}
    cautions = _drop_unreported(tables) if "arms" in tables else []
    if complete_cases:
        cautions += _drop_incomplete(tables, complete_cases)
    if "ipd" in tables:
        cautions += missing_codes(tables["ipd"], "y", patient_outcomes(tables["ipd"]))
    if "ipd" in tables and family is None:
        cautions += _check_continuous(tables["ipd"])
    family = _family(tables, family)
    if "contrasts" in tables and not tables["contrasts"].has("diff") and family == "normal":
        cautions += _logs_of_ratios(tables)
    studies = from_patients(tables["ipd"], family) if "ipd" in tables else []
    for kind, table in tables.items():
        if kind != "ipd":
            own = from_arms(table, family) if kind == "arms" else from_contrasts(table)
            cautions += check_repeats(table, own)
            studies += own
    _require_one_table_each(studies)
    return Trials(family, studies, cautions + misspelt_treatments(studies))


def _require_found(columns: ColumnNames, sheets: Sequence[TrialSheet]) -> None:
    found = {name for sheet in sheets for name in sheet.found}
    for role, names in columns.items():
        for name in [names] if isinstance(names, str) else names:
            if not found & {key(name), exact_key(name)}:
                raise ValueError(
                    f"columns gives {name!r} as the {role}, but no table has that column; they "
                    f"have {listing(sorted(found), 40)}"
                )


def _drop_unreported(tables: dict[str, Rows]) -> list[str]:
    """A sheet of several outcomes has studies that lack this one."""
    table = tables["arms"]
    is_unreported = without_outcome(table)
    if not is_unreported.any() or is_unreported.all():
        return []
    names = [table.studies[study] for study in np.unique(table.study_of[is_unreported])]
    table.sheet.keep(~is_unreported)
    tables["arms"] = Rows(table.sheet)
    return [
        f"Left out, since no arm has the outcome: {listing(names, 30)} "
        f"({count(len(names), 'study')})."
    ]


def _drop_incomplete(tables: dict[str, Rows], columns: Sequence[str]) -> list[str]:
    if "ipd" not in tables:
        raise ValueError("complete_cases is for patient rows, and this network has none")
    table = tables["ipd"]
    is_incomplete = np.any([table.is_missing(key(name)) for name in columns], axis=0)
    if not is_incomplete.any():
        return []
    n_rows = np.bincount(table.study_of[is_incomplete])
    by_study = [f"{n_rows[study]} in {table.studies[study]}" for study in np.flatnonzero(n_rows)]
    table.sheet.keep(~is_incomplete)
    tables["ipd"] = Rows(table.sheet)
    return [f"Patients left out for a missing {listing(columns, 30)}: {listing(by_study, 30)}."]


def _logs_of_ratios(tables: Mapping[str, Rows]) -> list[str]:
    if not tables["contrasts"].has("ratio"):
        return []
    return [
        'The ratios are fitted as their logs. To see results as ratios, pass family="binomial", '
        'and for hazard ratios link="cloglog".'
    ]


def _is_binary(table: Rows) -> bool:
    y = patient_outcomes(table)
    return bool(((y == 0) | (y == 1)).all())


def _check_continuous(table: Rows) -> list[str]:
    """Whether an outcome that is not all 0 and 1 was meant as a measurement."""
    y = patient_outcomes(table)
    is_binary = (y == 0) | (y == 1)
    if is_binary.all():
        return []
    if (y != np.floor(y)).any():
        return _two_valued(y)
    remedy = 'to fit y as continuous, pass family="normal"'
    if table.has("exposure"):
        raise ValueError(
            f"{table.sheet.name} has counts and an exposure; sum both in each arm and give them as "
            f"arms, or {remedy}"
        )
    if is_binary.mean() > _NEARLY_ALL and len(np.unique(y[is_binary])) == 2:
        stray = f"y is {y[~is_binary][0]:g}, and nearly always 0 or 1"
        table.refuse(
            ~is_binary, f"{stray}. If that is a code for missing, empty the cell; {remedy}"
        )
    return _two_valued(y)


def _two_valued(y: Floats) -> list[str]:
    low, high = y.min(), y.max()
    if low == high or not ((y == low) | (y == high)).all():
        return []
    return [
        f"The patients' y is only ever {low:g} or {high:g}, and is fitted as normal. Code a binary "
        'outcome as 0 and 1, or pass family="normal".'
    ]


def _family(tables: Mapping[str, Rows], given: str | None) -> str:
    of_arms = family_of(tables["arms"]) if "arms" in tables else None
    if given is not None and of_arms not in (None, given):
        raise ValueError(f'family="{given}" was given, but the columns of arms are {of_arms}')
    if "ipd" not in tables:
        return of_arms or given or "normal"
    patients = tables["ipd"]
    is_binary = _is_binary(patients)
    family = given or of_arms or ("binomial" if is_binary else "normal")
    if family == "poisson":
        raise ValueError(
            "poisson arms cannot be combined with patient rows; sum each arm's events and "
            "exposure, and give every study as arms"
        )
    if family == "binomial":
        patients.checked("y", "0 or 1 for a binomial outcome", lambda y: (y == 0) | (y == 1))
    elif is_binary and given is None:
        raise ValueError(
            "the patients' y is 0 or 1, but arms has means. Give the arms as r and n, or pass "
            'family="normal" to fit differences in risk'
        )
    return family


def _require_one_table_each(studies: Sequence[Study]) -> None:
    canonical([study.name for study in studies], "studies")
    kind_of: dict[str, str] = {}
    for study in studies:
        if study.name in kind_of:
            raise study.error(
                f"it is in both {kind_of[study.name]} and {study.table.kind}; keep it in one table"
            )
        kind_of[study.name] = study.table.kind
