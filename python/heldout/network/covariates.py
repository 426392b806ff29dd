"""A covariate's values in every arm, from whichever columns each table has for it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._base.text import listing
from .._base.types import Flags, Floats, Indices
from ..sources.files.names import canonical, key
from .regression import Variable
from .tables.rows import Rows
from .tables.slips import missing_codes
from .tables.study import Study, mean

type _Words = tuple[list[str], Indices] | None

MAX_LEVELS = 30
"""A column with more is a name or a note, and not a category."""
SHARE_ROUNDING = 0.025
"""Shares that were rounded to whole percentages may add up to this much more or less than 1."""


@dataclass(frozen=True, eq=False)
class Covariate:
    """Arms run study by study, and those with patients come first."""

    variable: Variable
    means: Floats
    """Arms x the variable's columns. NaN where it cancels, and was not given."""
    deviations: list[Floats]
    """For each arm with patients, columns x patients: their values minus its mean."""
    centres: Floats
    """For each column, the mean of the study means. A category's columns are not centred."""
    varies_within_arms: bool
    varies_within_studies: bool

    @property
    def spreads(self) -> Floats:
        """Each column's SD between and within arms, or 1 for a constant."""
        within = [own.var(axis=1) for own in self.deviations] or [np.zeros(len(self.centres))]
        between = np.mean(np.nan_to_num(self.means - self.centres) ** 2, axis=0)
        sds: Floats = np.sqrt(between + np.mean(within, axis=0))
        return np.where(sds > 0, sds, 1.0)

    def of_patients(self) -> Floats:
        """Columns x all patients."""
        return np.hstack(
            [own + self.means[arm, :, None] for arm, own in enumerate(self.deviations)]
        )


def read_covariate(
    studies: Sequence[Study], name: str, *, is_modifier: bool, is_categorical: bool
) -> tuple[Covariate, list[str]]:
    """With cautions about its units."""
    tables = list(dict.fromkeys(study.table for study in studies))
    worded = {table: _words(table, name, is_categorical) for table in tables}
    variable = Variable(name, _levels(name, worded))
    values = {
        table: _values(table, variable, worded[table], is_modifier=is_modifier) for table in tables
    }
    cautions = [] if variable.levels else _check_units(name, values)
    for table in tables if not variable.levels else ():
        cautions += missing_codes(table, name, values[table][:, 0])
    means, deviations = [], []
    for study in studies:
        arms = [values[study.table][rows].T for rows in study.rows]
        _require_one_value_for_contrasts(study, name, arms)
        for arm in arms:
            means.append(np.array([mean(column) for column in arm]))
            if study.has_patients:
                deviations.append(np.ascontiguousarray(arm - means[-1][:, None]))
    return _covariate(studies, variable, np.array(means), deviations), cautions


def _covariate(
    studies: Sequence[Study], variable: Variable, means: Floats, deviations: list[Floats]
) -> Covariate:
    n_arms = np.array([study.n_arms for study in studies])
    baseline_arms = n_arms.cumsum() - n_arms
    centres = np.zeros(means.shape[1])
    study_means = np.add.reduceat(means[:, 0], baseline_arms) / n_arms
    if not variable.levels and len(given := study_means[~np.isnan(study_means)]):
        centres[0] = mean(given)
    known = np.nan_to_num(means)
    within_arms = any(own.any() for own in deviations)
    between_arms = bool((known != known[baseline_arms].repeat(n_arms, axis=0)).any())
    return Covariate(variable, means, deviations, centres, within_arms, within_arms or between_arms)


def column_for(table: Rows, name: str) -> str | None:
    """The one that holds a covariate's value or mean."""
    names = [name, f"covar.{name}"]
    if table.kind != "ipd":
        names = [f"{name}_percent", name, f"{name}_mean", f"covar.{name}"]
    return next(filter(table.has, names), None)


def _words(table: Rows, name: str, is_categorical: bool) -> _Words:
    """A column of categories, as `Rows.labels` gives it. One of numbers is loaded instead."""
    column = column_for(table, name)
    if column is None:
        return None
    return table.labels(column) if is_categorical else table.load_or_levels(column)


def _levels(name: str, worded: dict[Rows, _Words]) -> tuple[str, ...]:
    levels = {level for words in worded.values() if words for level in words[0]}
    if len(levels) == 1 or len(levels) > MAX_LEVELS:
        raise ValueError(
            f"the covariate {name} must be numbers, or from 2 to {MAX_LEVELS} categories; it has "
            f"{listing(sorted(levels))}"
        )
    return tuple(canonical(sorted(levels), f"levels of {name}"))


def _values(table: Rows, variable: Variable, words: _Words, *, is_modifier: bool) -> Floats:
    """Rows x the variable's columns."""
    name, column = variable.name, column_for(table, variable.name)
    if words is not None:
        level_of = np.array([variable.levels.index(word) for word in words[0]])[words[1]]
        return np.eye(len(variable.levels))[level_of, 1:]
    if column is None and table.kind == "contrasts" and not is_modifier:
        # A prognostic effect cancels from a contrast.
        return np.full((len(table), len(variable.columns)), np.nan)
    if variable.levels:
        return _shares(table, variable)
    if column is None:
        raise ValueError(
            f"{table.sheet.name} has no column {name}; it has {listing(table.sheet.columns, 30)}"
        )
    if column == f"{name}_percent":
        return _proportions(table, column)[:, None]
    return table.checked(column)[:, None]


def _proportions(table: Rows, column: str) -> Floats:
    whole = 100 if column.endswith("_percent") else 1
    table.load([column])
    return table.checked(column, f"from 0 to {whole}", lambda own: _is_share(own / whole)) / whole


def _shares(table: Rows, variable: Variable) -> Floats:
    """Aggregate arms have a column of proportions for each level, or for all but one."""
    name, columns = variable.name, [key(f"{variable.name}_{own}") for own in variable.levels]
    found = [next(filter(table.has, (f"{own}_percent", own)), None) for own in columns]
    if table.kind == "ipd" or found.count(None) > 1:
        raise ValueError(
            f"{name} has the categories {listing(variable.levels)}, so {table.sheet.name} needs "
            f"one of them in a column {name}, or shares in all but one of {listing(columns)}"
        )
    for column in table.sheet.columns:
        if column.startswith(f"{name}_") and column.removesuffix("_percent") not in columns:
            raise ValueError(
                f"{table.sheet.name} has a column {column}, but {name} has only the categories "
                f"{listing(variable.levels)}, so nothing tells that one's effect; merge it with "
                "another, or rename the column"
            )
    shares = np.column_stack(
        [_proportions(table, own) if own else np.zeros(len(table)) for own in found]
    )
    if None in found:
        shares[:, found.index(None)] = np.maximum(1 - shares.sum(axis=1), 0)
    totals = shares.sum(axis=1, keepdims=True)
    table.refuse(abs(totals[:, 0] - 1) > SHARE_ROUNDING, f"the shares of {name} do not add up to 1")
    within_one: Floats = shares[:, 1:] / totals
    return within_one


def _is_share(values: Floats) -> Flags:
    return (values >= 0) & (values <= 1)


def _require_one_value_for_contrasts(study: Study, name: str, values: Sequence[Floats]) -> None:
    if not study.has_arms and np.ptp(values, axis=0).max() > 0:
        raise study.error(
            f"{name} differs between its rows, but for contrasts a covariate must have one value "
            "per study"
        )


def _check_units(name: str, values: dict[Rows, Floats]) -> list[str]:
    """The first table sets the unit. A mean outside its range is usually in another."""
    given = {table: own[:, 0] for table, own in values.items() if not np.isnan(own).any()}
    if len(given) < 2:
        return []
    (first, known), *others = given.items()
    low, high, cautions = known.min(), known.max(), []
    for table, own in others:
        if first.kind == "ipd" and np.isin(known, (0, 1)).all() and not _is_share(own).all():
            raise table.error(
                int(_is_share(own).argmin()),
                f"{name} is 0 or 1 for patients, so an arm's value must be a proportion, but it is "
                f"{own[~_is_share(own)][0]:g}. If those are percentages, divide them by 100, or "
                f'pass columns={{"{name}_percent": "{column_for(table, name)}"}}',
            )
        is_outside = (own < low) | (own > high)
        # Other trials may well lie outside a few studies' means, but hardly outside their patients.
        is_other_unit = _is_share(known).all() != _is_share(own).all() and is_outside.all()
        if is_other_unit or (first.kind == "ipd" and is_outside.any()):
            cautions.append(
                f"{name} runs from {low:.4g} to {high:.4g} in {first.kind}, but is "
                f"{own[is_outside][0]:.4g} at {table.sheet.place(int(is_outside.argmax()))}. "
                "Check that the tables have it in one unit; if so, the model extrapolates."
            )
    return cautions
