"""Slips in typing a table: pasted rows, shared or misspelt names, and codes for missing values."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from difflib import get_close_matches

import numpy as np

from ..._base.text import listing
from ..._base.types import Floats
from .rows import Rows
from .study import Study

_MIN_EVENTS_OF_A_COPY = 20
"""With fewer, two small trials often have the same counts by chance."""
_MIN_DISTINCT_OF_A_COPY = 15
"""That so many values all occur an even number of times has a chance of 3 in 100,000."""
_MISSING_CODES = (-9999, -999, -99, -9, 99, 999, 9999)
_MISSPELT = 0.9
"""Of two names' similarity: one letter in ten. Citalopram and Escitalopram have 0.82."""


def missing_codes(table: Rows, name: str, values: Floats) -> list[str]:
    """A value such as -999 that lies further from the others than they do from each other."""
    for code in {values.min(), values.max()}.intersection(_MISSING_CODES):
        others = values[values != code]
        if len(others) and 0 < np.ptp(others) < np.abs(others - code).min():
            return [
                f"{name} is {code:g} at {table.sheet.place(int(np.argmax(values == code)))}, far "
                "from every other value. If that is a code for missing, leave the cell empty."
            ]
    return []


def misspelt_treatments(studies: Sequence[Study]) -> list[str]:
    """Those of a single study that are nearly another's name, and are not just another dose."""
    n_studies = Counter(name for study in studies for name in set(study.treatments))
    by_marks = defaultdict(list)
    for name in n_studies:
        # Numbers and short words, as in "Drug A 10 mg", tell treatments apart on purpose.
        by_marks[tuple(re.findall(r"\d+|\b\w{1,3}\b", name))].append(name)
    pairs = []
    for names in by_marks.values():
        common = [name for name in names if n_studies[name] > 1]
        for name in sorted(set(names) - set(common)):
            pairs += [f"{name} and {own}" for own in get_close_matches(name, common, 1, _MISSPELT)]
    if not pairs:
        return []
    return [f"These are fitted as different treatments, but may be misspelt: {listing(pairs)}."]


def check_repeats(table: Rows, studies: Sequence[Study]) -> list[str]:
    """For arms or contrasts. Refuses what can only be a slip, and cautions of what may be one."""
    cautions = _copied_studies(studies) + _merged_by_other_labels(table, studies)
    if table.sheet.is_wide:
        _require_one_row_each(table, studies)
        return cautions
    repeating = [own for own in studies if len(set(own.treatments)) < own.n_arms]
    if not repeating:
        return cautions
    _require_distinct_rows(table, repeating)
    if table.has("arm"):
        return cautions
    _require_rows_together(table, repeating)
    return [
        *cautions,
        f"A treatment has more than one arm in {listing([own.name for own in repeating])}. They "
        "are fitted as arms of one trial. If they are separate trials, name them apart; if not, "
        "add an arm column to say so.",
    ]


def _require_one_row_each(table: Rows, studies: Sequence[Study]) -> None:
    for study in studies:
        rows = sorted(int(own[0]) for own in study.rows)
        if table.sheet.source_row(rows[0]) != table.sheet.source_row(rows[-1]):
            raise table.error(
                rows[-1], f"{table.sheet.place(rows[0])} has that name too; name the trials apart"
            )


def _require_distinct_rows(table: Rows, studies: Sequence[Study]) -> None:
    source = table.sheet.source
    # A column with no name is an index, which differs even between copies.
    named = [name for name in source.columns if name and source.columns.count(name) == 1]
    cells = np.column_stack([source.texts(name)[1] for name in named])
    for study in studies:
        seen: dict[bytes, int] = {}
        for row in sorted({int(own[0]) for own in study.rows}):
            first = seen.setdefault(cells[table.sheet.source_row(row)].tobytes(), row)
            if first != row:
                raise table.error(
                    row,
                    f"it repeats {table.sheet.place(first)} in every column. Delete it if it was "
                    "pasted; if it is another arm, tell the two apart in an arm column",
                )


def _require_rows_together(table: Rows, studies: Sequence[Study]) -> None:
    """In a table that is laid out study by study, two blocks with one treatment are two trials."""
    starts = np.flatnonzero(np.diff(table.study_of, prepend=-1))
    n_blocks = np.bincount(table.study_of[starts])
    if np.median(n_blocks) > 1:
        return
    for study in studies:
        blocks_of = defaultdict(set)
        for treatment, rows in zip(study.treatments, study.rows, strict=True):
            blocks_of[treatment].add(int(starts[np.searchsorted(starts, rows[0], "right") - 1]))
        for treatment, blocks in blocks_of.items():
            if len(blocks) > 1:
                raise table.error(
                    max(blocks),
                    f"that name is also at {table.sheet.place(min(blocks))}, and both have a "
                    f"{treatment} arm. Name the two trials apart; if they are one, add an arm "
                    "column",
                )


def _merged_by_other_labels(table: Rows, studies: Sequence[Study]) -> list[str]:
    cautions = []
    for column in filter(table.has, ["year", *table.sheet.names.all_for("study")]):
        if column == table.sheet.origins["study"] or table.sheet.source.columns.count(column) != 1:
            continue
        codes, is_given = table.sheet.texts(column)[1], ~table.sheet.is_blank(column)
        pairs = set(zip(table.study_of[is_given].tolist(), codes[is_given].tolist(), strict=True))
        n_values = Counter(study for study, _ in pairs)
        if merged := [studies[study].name for study, n in sorted(n_values.items()) if n > 1]:
            cautions.append(
                f"The column {column} differs within {listing(merged)}. If those rows are "
                "separate trials, name them apart."
            )
    return cautions


def _copied_studies(studies: Sequence[Study]) -> list[str]:
    by_data = defaultdict(list)
    for study in studies:
        if study.sizes is None or study.y.sum() >= _MIN_EVENTS_OF_A_COPY:
            precision = study.covariance.diagonal() if study.sizes is None else study.sizes
            arms = zip(study.treatments, study.y.tolist(), precision.tolist(), strict=True)
            by_data[frozenset(arms)].append(study.name)
    copies = [" = ".join(names) for names in by_data.values() if len(names) > 1]
    if not copies:
        return []
    return [f"These studies have the same data, and may be one trial twice: {listing(copies, 4)}."]


def doubled_patients(columns: Sequence[Floats]) -> bool:
    """Whether each of many distinct patients is there an even number of times.

    `columns` are the outcome and covariates of a study's patients.
    """
    rows = np.column_stack(columns)
    if len(rows) % 2 or (rows == rows[0]).all(axis=1).sum() % 2:
        return False
    counts = np.unique(rows, axis=0, return_counts=True)[1]
    return len(counts) >= _MIN_DISTINCT_OF_A_COPY and not (counts % 2).any()
