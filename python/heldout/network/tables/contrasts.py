"""A table with a row per comparison, reduced to each study's contrasts against one baseline."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ..._base.types import Floats
from .intervals import load_differences
from .rows import Rows, split_by
from .study import MAX_ARMS, Study

PAIR_TOLERANCE = 0.25
"""How many standard errors rounding may put between a pair's difference and what others imply."""
_MAX_PAIRS = MAX_ARMS * (MAX_ARMS - 1) // 2
_SINGULAR_SHARE = 1e-10
"""An eigenvalue under this share of the largest variance leaves too few digits to solve with."""


class _Contrast(NamedTuple):
    """One row: `treatment` minus `baseline`."""

    row: int
    treatment: str
    baseline: str
    difference: float
    se: float

    def reversed(self) -> _Contrast:
        return _Contrast(self.row, self.baseline, self.treatment, -self.difference, self.se)


type _Pairs = Mapping[tuple[str, str], _Contrast]
"""By treatment and baseline, in both directions."""


def from_contrasts(table: Rows) -> list[Study]:
    load_differences(table)
    if not table.has("baseline"):
        return _with_baseline_rows(table)
    differences, se = table.checked("diff"), table.positive("se")
    baselines, baseline_of = table.labels("baseline")

    def contrast(row: int) -> _Contrast:
        baseline = baselines[baseline_of[row]]
        return _Contrast(row, table.treatment(row), baseline, differences[row], se[row])

    studies = []
    for name, rows in _rows_by_study(table):
        given = [contrast(row) for row in rows]
        n_rows = Counter(own.baseline for own in given)
        baseline = max(sorted(n_rows), key=n_rows.__getitem__)
        if n_rows[baseline] == len(given):
            kept, covariance = given, _shared_baseline_covariance(table, given, rows, "baseline_se")
        else:
            kept, covariance = _reduce_all_pairs(table, given, baseline)
        # The baseline arm has no row of its own, and borrows the first.
        studies.append(_study(table, name, kept, covariance, baseline_row=kept[0].row))
    return studies


def _with_baseline_rows(table: Rows) -> list[Study]:
    """Each study's baseline arm has a row with no difference, which holds that arm's own SE."""
    is_contrast = ~np.isnan(table.optional("diff"))
    differences = table.checked("diff", where=is_contrast)
    se = table.positive("se", where=is_contrast)
    studies = []
    for name, rows in _rows_by_study(table):
        blank = [row for row in rows if not is_contrast[row]]
        if len(blank) != 1 or len(rows) == 1:
            raise table.error(
                rows[0],
                "with no baseline column, a study needs one row with an empty diff for its "
                f"baseline arm, and a row for each other arm; it has {len(blank)} and "
                f"{len(rows) - len(blank)}",
            )
        baseline = table.treatment(blank[0])
        given = [
            _Contrast(row, table.treatment(row), baseline, differences[row], se[row])
            for row in rows
            if is_contrast[row]
        ]
        covariance = _shared_baseline_covariance(table, given, blank, "se")
        studies.append(_study(table, name, given, covariance, baseline_row=blank[0]))
    return studies


def _rows_by_study(table: Rows) -> Iterator[tuple[str, list[int]]]:
    for name, rows in zip(table.studies, split_by(table.study_of), strict=True):
        if len(rows) > _MAX_PAIRS:
            raise table.error(
                int(rows[0]),
                f"it has {len(rows)} contrasts, more than the limit of {MAX_ARMS} arms allows",
            )
        yield name, rows.tolist()


def _study(
    table: Rows, name: str, kept: Sequence[_Contrast], covariance: Floats, baseline_row: int
) -> Study:
    if np.linalg.eigvalsh(covariance)[0] <= _SINGULAR_SHARE * covariance.max():
        raise table.error(
            kept[0].row,
            "its standard errors cannot all be right: the covariance of its contrasts is not "
            "positive definite",
        )
    rows = np.array([baseline_row, *(own.row for own in kept)])
    return Study(
        name,
        table,
        treatments=[kept[0].baseline, *(own.treatment for own in kept)],
        rows=list(rows[:, None]),
        y=np.array([0.0, *(own.difference for own in kept)]),
        covariance=np.pad(covariance, (1, 0)),
    )


def _shared_baseline_covariance(
    table: Rows, contrasts: Sequence[_Contrast], rows: list[int], column: str
) -> Floats:
    """Contrasts against one arm share that arm's SE, which is in these rows of this column."""
    for own in contrasts:
        if own.treatment == own.baseline and own.difference == 0:
            raise table.error(
                own.row,
                "it compares the baseline with itself; drop the row, and put its SE in baseline_se",
            )
    shared = _baseline_se(table, contrasts, rows, column) if len(contrasts) > 1 else 0.0
    se = np.array([own.se for own in contrasts])
    covariance: Floats = np.diag(se**2 - shared**2) + shared**2
    return covariance


def _baseline_se(
    table: Rows, contrasts: Sequence[_Contrast], rows: list[int], column: str
) -> float:
    cells = table.optional(column)[rows]
    distinct = np.unique(cells[~np.isnan(cells)])
    if len(distinct) != 1:
        problem = "differs between its rows" if len(distinct) else "is missing"
        needed = "its baseline arm's own SE in this row"
        if column == "baseline_se":
            needed = "one baseline_se, or a row for every pair of arms"
        raise table.error(rows[0], f"a multi-arm trial needs {needed}, but {column} {problem}")
    shared: float = distinct[0]
    tightest = min(contrasts, key=lambda own: own.se)
    if not 0 < shared < tightest.se:
        raise table.error(
            tightest.row,
            f"the baseline arm's SE ({shared:g}) must be positive and less than each contrast's "
            f"({tightest.se:g})",
        )
    return shared


def _reduce_all_pairs(
    table: Rows, given: Sequence[_Contrast], baseline: str
) -> tuple[list[_Contrast], Floats]:
    """The contrasts against `baseline`, and the covariance that the other pairs' SEs imply."""
    named = dict.fromkeys(name for own in given for name in (own.treatment, own.baseline))
    others = [name for name in named if name != baseline]
    pairs = _index_pairs(table, given)
    for a, b in combinations([baseline, *others], 2):
        if (a, b) not in pairs:
            raise table.error(
                given[0].row,
                f"its rows have different baselines, so every pair of arms is needed, but {b} "
                f"against {a} is missing",
            )
    kept = [pairs[name, baseline] for name in others]
    _require_agreement(table, pairs, kept)

    def covariance(a: _Contrast, b: _Contrast) -> float:
        of_difference = 0 if a is b else pairs[a.treatment, b.treatment].se ** 2
        return (a.se**2 + b.se**2 - of_difference) / 2

    return kept, np.array([[covariance(a, b) for b in kept] for a in kept])


def _index_pairs(table: Rows, given: Sequence[_Contrast]) -> _Pairs:
    pairs: dict[tuple[str, str], _Contrast] = {}
    for own in given:
        if (own.treatment, own.baseline) in pairs or own.treatment == own.baseline:
            raise table.error(
                own.row,
                f"{own.treatment} against {own.baseline} repeats an arm or a pair; give such a "
                "trial with one baseline and baseline_se",
            )
        pairs[own.treatment, own.baseline] = own
        pairs[own.baseline, own.treatment] = own.reversed()
    return pairs


def _require_agreement(table: Rows, pairs: _Pairs, kept: Sequence[_Contrast]) -> None:
    """The rows that are dropped must say what the kept ones imply."""
    for a, b in combinations(kept, 2):
        stated, implied = pairs[a.treatment, b.treatment], a.difference - b.difference
        if abs(stated.difference - implied) > PAIR_TOLERANCE * stated.se:
            raise table.error(
                stated.row,
                f"{a.treatment} minus {b.treatment} is {stated.difference:g}, but the trial's "
                f"other rows imply {implied:g}",
            )
