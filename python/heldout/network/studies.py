"""The three kinds of table, as studies with arms."""

import itertools
from collections import Counter
from dataclasses import dataclass

import numpy as np

from .._base.types import Floats, Indices
from .rows import Rows, by_first_appearance, split_by

MAX_ARMS = 50
PAIR_TOLERANCE = 0.25
"""How far, in standard errors, rounding may move one pair's difference from what the others imply.
"""


@dataclass(frozen=True)
class Study:
    """One trial. Its baseline arm comes first."""

    name: str
    table: Rows
    treatments: list[str]
    rows: list[Indices]
    """Each arm's rows of the table."""
    y: Floats
    """Each arm's mean, its difference from the baseline, or its events."""
    covariance: Floats
    """The known sampling covariance of `y`."""
    sizes: Floats | None = None
    """Trials or exposures, for counts."""

    def __post_init__(self) -> None:
        if len(self.treatments) < 2:
            raise self.error("it has only one arm, and so compares nothing")
        if len(self.treatments) > MAX_ARMS:
            raise self.error(
                f"it has {len(self.treatments)} arms, over the limit of {MAX_ARMS}; patient rows "
                "belong in ipd"
            )

    def error(self, problem: str) -> ValueError:
        return self.table.error(int(self.rows[0][0]), problem)


def mean(values: Floats) -> float:
    """Exact if the values are all equal."""
    return float(values[0] + (values - values[0]).mean())


def from_patients(table: Rows) -> list[Study]:
    if not table.has("y"):
        raise table.needs("study, treatment and y")
    table.load(["y"])
    y = table.checked("y")
    arm_key = table.study_of * len(table.treatments) + table.treatment_of
    if table.has("arm"):
        arm_names, own_arm = table.labels("arm")
        arm_key = arm_key * len(arm_names) + own_arm
    first_rows, arm_of = by_first_appearance(arm_key)
    patients = split_by(arm_of)
    studies = []
    for name, arms in zip(table.studies, split_by(table.study_of[first_rows]), strict=True):
        rows = [patients[arm] for arm in arms]
        treatments = [table.treatments[table.treatment_of[own[0]]] for own in rows]
        studies.append(
            Study(
                name,
                table,
                treatments,
                rows,
                np.array([mean(y[own]) for own in rows]),
                _diagonal(np.zeros(len(rows))),
            )
        )
    return studies


def _diagonal(variances: Floats) -> Floats:
    # A study with too many arms is refused before its covariance is used.
    return np.diag(variances[: MAX_ARMS + 1])


def family_of(table: Rows) -> str:
    is_normal = table.has("y", "se") or table.has("y", "sd", "n")
    counts = (
        "poisson" if table.has("r", "exposure") else "binomial" if table.has("r", "n") else None
    )
    if is_normal and counts:
        raise ValueError(
            f"{table.sheet.name} has both a continuous outcome (y) and counts (r); keep one"
        )
    if not (is_normal or counts):
        raise table.needs("y and se; or y, sd and n; or r and n; or r and exposure")
    return counts or "normal"


def from_arms(table: Rows) -> list[Study]:
    family, sizes, variances = family_of(table), None, np.zeros(len(table))
    if family == "normal":
        table.load(["y", "se", "sd", "n"] if table.has("sd", "n") else ["y", "se"])
        y = table.checked("y")
        from_sd = np.isnan(table.optional("se")) & table.has("sd", "n")
        by_sd = table.positive("sd", where=from_sd) ** 2 / np.where(
            from_sd, table.positive("n", where=from_sd), 1
        )
        variances = np.where(from_sd, by_sd, table.positive("se", where=~from_sd) ** 2)
    else:
        table.load(["r", "n" if family == "binomial" else "exposure"])
        y = table.whole("r", 0)
        sizes = table.whole("n", 1) if family == "binomial" else table.positive("exposure")
        if family == "binomial" and (over := y > sizes).any():
            raise table.error(
                row := int(over.argmax()), f"r ({y[row]:g}) is greater than n ({sizes[row]:g})"
            )
    return [
        Study(
            name,
            table,
            [table.treatments[at] for at in table.treatment_of[rows]],
            list(rows[:, None]),
            y[rows],
            _diagonal(variances[rows]),
            None if sizes is None else sizes[rows],
        )
        for name, rows in zip(table.studies, split_by(table.study_of), strict=True)
    ]


def from_contrasts(table: Rows) -> list[Study]:
    if not table.has("baseline", "diff", "se"):
        raise table.needs("study, treatment, baseline, diff and se")
    table.load(["diff", "se", "baseline_se"])
    table.checked("diff")
    table.positive("se")
    baselines, baseline_of = table.labels("baseline")
    studies = []
    for name, rows in zip(table.studies, split_by(table.study_of), strict=True):
        if len(rows) > MAX_ARMS * (MAX_ARMS - 1) // 2:
            raise table.error(
                int(rows[0]),
                f"it has {len(rows)} contrasts, more than the limit of {MAX_ARMS} arms allows",
            )
        pairs = [
            (table.treatments[table.treatment_of[row]], baselines[baseline_of[row]]) for row in rows
        ]
        [(baseline, n_against)] = Counter(pair[1] for pair in pairs).most_common(1)
        reduce = _shared_baseline if n_against == len(rows) else _all_pairs
        treatments, used, differences, covariance = reduce(table, rows, pairs, baseline)
        if np.linalg.eigvalsh(covariance)[0] <= 1e-10 * covariance.max():
            raise table.error(
                int(rows[0]),
                "its standard errors cannot all be right: the covariance of its contrasts is not "
                "positive definite",
            )
        arm_rows = list(np.array([used[0], *used])[:, None])
        studies.append(
            Study(
                name,
                table,
                [baseline, *treatments],
                arm_rows,
                np.array([0.0, *differences]),
                np.pad(covariance, (1, 0)),
            )
        )
    return studies


_Contrasts = tuple[list[str], list[int], list[float], Floats]


def _shared_baseline(
    table: Rows, rows: Indices, pairs: list[tuple[str, str]], baseline: str
) -> _Contrasts:
    differences, se, shared = table.columns["diff"][rows], table.columns["se"][rows], 0.0
    for row, pair, difference in zip(rows, pairs, differences, strict=True):
        if pair[0] == baseline and difference == 0:
            raise table.error(
                row,
                "it compares the baseline with itself; drop the row, and put its SE in baseline_se",
            )
    if len(rows) > 1:
        given = table.columns["baseline_se"][rows] if table.has("baseline_se") else np.empty(0)
        given = np.unique(given[~np.isnan(given)])
        if len(given) != 1:
            problem = "is missing" if not len(given) else "differs between its rows"
            raise table.error(
                rows[0],
                "a multi-arm trial needs one baseline_se, or a row for every pair of arms, but "
                f"baseline_se {problem}",
            )
        if not 0 < (shared := given[0]) < se.min():
            raise table.error(
                rows[se.argmin()],
                f"baseline_se ({shared:g}) must be positive and less than each se ({se.min():g})",
            )
    return (
        [pair[0] for pair in pairs],
        rows.tolist(),
        differences.tolist(),
        np.diag(se**2 - shared**2) + shared**2,
    )


def _all_pairs(
    table: Rows, rows: Indices, pairs: list[tuple[str, str]], baseline: str
) -> _Contrasts:
    others = [name for name in dict.fromkeys(itertools.chain(*pairs)) if name != baseline]
    found: dict[tuple[str, str], tuple[int, float, float]] = {}
    for row, (treatment, against) in zip(rows.tolist(), pairs, strict=True):
        if (treatment, against) in found or treatment == against:
            raise table.error(
                row,
                f"{treatment} against {against} repeats an arm or a pair; give such a trial with "
                "one baseline and baseline_se",
            )
        difference, variance = table.columns["diff"][row], table.columns["se"][row] ** 2
        found[treatment, against], found[against, treatment] = (
            (row, difference, variance),
            (row, -difference, variance),
        )
    for a, b in itertools.combinations([baseline, *others], 2):
        if (a, b) not in found:
            raise table.error(
                rows[0],
                f"its rows have different baselines, so every pair of arms is needed, but {b} "
                f"against {a} is missing",
            )
    for a, b in itertools.combinations(others, 2):
        (row, difference, variance), implied = (
            found[a, b],
            found[a, baseline][1] - found[b, baseline][1],
        )
        if abs(difference - implied) > PAIR_TOLERANCE * variance**0.5:
            raise table.error(
                row,
                f"{a} minus {b} is {difference:g}, but the trial's other rows imply {implied:g}",
            )
    own = [found[name, baseline] for name in others]
    covariance = [
        [
            (found[a, baseline][2] + found[b, baseline][2] - (found[a, b][2] if a != b else 0)) / 2
            for b in others
        ]
        for a in others
    ]
    return others, [entry[0] for entry in own], [entry[1] for entry in own], np.array(covariance)
