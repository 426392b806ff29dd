"""Whom an effect is for: the people of a study, of a table, or of some summaries."""

import math
import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .. import _core
from .._base.arguments import finite, one_of, require_all
from .._base.text import listing
from .._base.types import FilePath, Floats, Foreign, SupportsArray
from ..results.reliability import warn_unreliable
from ..sources.files.heading import Expected
from ..sources.files.names import key
from ..sources.files.sheet import open_sheet
from . import averaging
from .covariates import SHARE_ROUNDING
from .regression import Design, Terms, Variable
from .solver import Solver

type Population = str | int | FilePath | Mapping[str, object] | SupportsArray
"""A study's name, a value or summary for each covariate, or a data frame or file of people."""

_N_POINTS = 1024
"""For a population that is known by its summaries. Its mean probability then errs by about 1e-4."""
_N_CHECK_DRAWS = 64
_ROUNDING = 1e-9


class Group(NamedTuple):
    """Some of a population's people."""

    share: float
    x: Floats
    """Columns x people, centred as the model's are."""


def study_number(design: Design, name: object) -> int:
    if str(name) not in design.studies:
        raise ValueError(
            f"{name} is no file, and none of the studies: {listing(design.studies, 20)}"
        )
    return design.studies.index(str(name))


def describe(at: Population | None) -> str:
    """For the end of a title."""
    if at is None:
        return ""
    if isinstance(at, str | int | np.integer):
        return f", in the population of {at}"
    if isinstance(at, Mapping) and all(map(np.isscalar, at.values())):
        return f", at {listing([f'{name} = {value}' for name, value in at.items()], 30)}"
    return ", in the given population"


def mean_covariates(design: Design, at: Population | None) -> Floats:
    """Centred. A covariate that is not given stays at its centre."""
    if at is None:
        return np.zeros(len(design.terms.centres))
    groups = people(design, at, is_mean_enough=True)
    means: Floats = np.sum([own.share * own.x.mean(axis=1) for own in groups], axis=0)
    return means


def people(design: Design, population: Population, *, is_mean_enough: bool) -> list[Group]:
    if is_file_of_people(design, population):
        population = _read_people(design.terms, population)
    if isinstance(population, str | int | np.integer):
        return _of_study(design, study_number(design, population))
    names = population if isinstance(population, Mapping) else getattr(population, "columns", None)
    if names is None:
        raise TypeError(
            "a population is a study's name, a dict of covariates or a data frame, got "
            f"{type(population).__name__}"
        )
    table: Foreign = population
    given = {key(name): table[name] for name in names}
    terms = design.terms
    known = [own.name for own in terms.variables]
    if isinstance(population, Mapping) and (unknown := given.keys() - set(known)):
        raise ValueError(
            f"{min(unknown)} is not a covariate of this model; it has {listing(known) or 'none'}"
        )
    is_table = not isinstance(population, Mapping) or any(map(_is_column, given.values()))
    if (is_table or not is_mean_enough) and (missing := [own for own in known if own not in given]):
        raise ValueError(f"the population needs every covariate, and lacks {listing(missing)}")
    if is_table:
        x = _of_table(terms, given)
    else:
        x = _of_summaries(design, given, 1 if is_mean_enough else _N_POINTS)
    _warn_of_extrapolation(design, x.mean(axis=1))
    return [Group(1.0, x)]


def is_file_of_people(design: Design, population: object) -> bool:
    is_text = isinstance(population, str) and population not in design.studies
    return isinstance(population, os.PathLike) or (is_text and os.path.isfile(str(population)))


def _read_people(terms: Terms, path: object) -> dict[str, object]:
    # One name finds the header, so that any other that is missing can be named.
    sheet = open_sheet(path, "population", Expected([own.name for own in terms.variables[:1]]))
    columns: dict[str, object] = {}
    for name, values in sheet.numbers(
        [own.name for own in terms.variables if not own.levels]
    ).items():
        if np.isnan(values).any():
            raise ValueError(f"{sheet.place(int(np.isnan(values).argmax()))}: {name} is missing")
        columns[name] = values
    for name in (own.name for own in terms.variables if own.levels):
        texts, codes = sheet.texts(name)
        columns[name] = np.array(texts)[codes]
    return columns


def _warn_of_extrapolation(design: Design, means: Floats) -> None:
    concerns = []
    for column, (name, centre) in enumerate(design.terms.centres.items()):
        seen = [design.x[:, column]]
        for own in design.patients:
            seen += [
                design.x[own.arm, column] + values for values in own.covariates[column : column + 1]
            ]
        values = np.concatenate(seen)
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        if abs(means[column] - (low + high) / 2) > (high - low) / 2 * (1 + _ROUNDING):
            concerns.append(
                f"The trials have {name} from {centre + low:.4g} to {centre + high:.4g}, so "
                f"{centre + means[column]:.4g} is an extrapolation. Is it in the same unit?"
            )
    warn_unreliable(*concerns)


def _is_column(value: object) -> bool:
    return not isinstance(value, tuple | Mapping) and np.ndim(np.asarray(value)) > 0


def _of_study(design: Design, study: int) -> list[Group]:
    arms = design.arms_by_study[study]
    if np.isnan(design.x[arms]).any():
        raise ValueError(f"the fit does not have every covariate for {design.studies[study]}")
    members = {own.arm: own.covariates for own in (*design.patients, *design.averaged)}
    sizes = np.array([design.sizes[arm] or 1.0 for arm in arms])
    return [
        Group(size / sizes.sum(), design.x[arm, :, None] + np.array(members.get(arm) or 0.0))
        for arm, size in zip(arms, sizes, strict=True)
    ]


def _of_table(terms: Terms, columns: Mapping[str, object]) -> Floats:
    values = [np.atleast_1d(np.asarray(columns[own.name])) for own in terms.variables]
    if not values:
        return np.empty((0, 1))
    if len({len(own) for own in values} - {1}) > 1 or not len(values[0]):
        raise ValueError("the population's columns are empty, or differ in length")
    blocks = map(_columns_of, terms.variables, np.broadcast_arrays(*values), strict=True)
    centred: Floats = np.vstack(list(blocks)) - np.array(list(terms.centres.values()))[:, None]
    return centred


def _columns_of(variable: Variable, values: Foreign) -> Floats:
    """The variable's columns x people."""
    if not variable.levels:
        name = f"{variable.name} of the population"
        numbers = finite(name, values, "row")
        if variable.distribution == "bernoulli":
            require_all(name, numbers, (numbers >= 0) & (numbers <= 1), "0 or 1", "row")
        return numbers[None]
    texts = np.asarray(values).astype(str)
    for text in np.unique(texts).tolist():
        one_of(variable.name, text, variable.levels)
    return np.array([texts == level for level in variable.levels[1:]], float)


def _of_summaries(design: Design, given: Mapping[str, object], n_points: int) -> Floats:
    terms = design.terms
    summaries = [_summary(terms, own, given.get(own.name)) for own in terms.variables]
    means = np.concatenate([np.empty(0), *(own.means for own in summaries)])
    centred: Floats = (means - list(terms.centres.values()))[:, None]
    if n_points == 1 or not summaries:
        return centred
    [spread] = averaging.deviations(
        terms.variables, design.correlation, [summaries], n_points, None
    )
    return centred + spread


def _summary(terms: Terms, variable: Variable, value: object) -> averaging.Summary:
    name = variable.name
    if value is None:
        return averaging.Summary(np.array([terms.centres[own] for own in variable.columns]))
    if variable.levels:
        shares = value if isinstance(value, Mapping) else {value: 1.0}
        weights = finite(f"the shares of {name}", list(shares.values()))
        if (weights < 0).any() or not math.isclose(weights.sum(), 1, abs_tol=SHARE_ROUNDING):
            raise ValueError(f"the shares of {name} must add up to 1, got {listing(weights)}")
        return averaging.Summary(_columns_of(variable, list(shares)) @ weights / weights.sum())
    numbers = finite(name, value).ravel()
    if len(numbers) > 2 or (len(numbers) == 2 and numbers[1] < 0):
        raise ValueError(f"{name} must be a number, or its mean and SD, got {value}")
    summary = averaging.Summary(numbers[:1], float(numbers[1:].sum()))
    if problem := averaging.impossibility(variable, summary):
        raise ValueError(problem)
    return summary


class Predictor:
    """The linear predictor under some draws, without a baseline."""

    def __init__(self, solver: Solver, coefficients: Floats, threads: int | None) -> None:
        self._link, self._terms = solver.link, solver.design.terms
        self._coefficients, self._threads = coefficients, threads

    def response(self, treatment: str, intercepts: Floats, groups: Sequence[Group]) -> Floats:
        """For each draw, the mean outcome of these people on this treatment."""
        terms, slopes = self._terms, self.slopes(treatment)
        [at_centre] = terms.rows([treatment], np.zeros(len(terms.centres)))
        centre = intercepts + self._coefficients @ at_centre
        return np.sum([own.share * self.mean(centre, slopes, own.x) for own in groups], axis=0)

    def slopes(self, treatment: str) -> Floats:
        """Draws x covariates."""
        [applies] = self._terms.applies([treatment])
        slopes: Floats = self._coefficients @ (self._terms.multiplies & applies).T
        return slopes

    def mean(self, centre: Floats, slopes: Floats, x: Floats) -> Floats:
        if self._link == "identity":
            return centre + slopes @ x.mean(axis=1)
        return _core.mean_response(self._link, centre, slopes, x, self._threads)


def integration_error(solver: Solver, finer: Design, threads: int | None) -> float:
    """The largest change in an arm's probability under more points, in SEs of its proportion.

    It is the root mean square over some posterior draws.
    """
    design, largest = solver.design, 0.0
    coarse = {own.arm: np.array(own.covariates) for own in design.averaged}
    fine = {own.arm: np.array(own.covariates) for own in finer.averaged}
    for study, arms in enumerate(design.arms_by_study):
        if not (fine.keys() & set(arms) and solver.evidence.fixes_level(arms)):
            continue
        draws = solver.draws(_N_CHECK_DRAWS, threads, study)
        coefficients, rows = draws["coefficients"], design.rows[arms]
        predictor = Predictor(solver, coefficients, threads)
        for arm in fine.keys() & set(arms):
            centre = draws["level"] + coefficients @ (design.rows[arm] - rows.mean(axis=0))
            slopes = predictor.slopes(design.arms[arm][1])
            rough = predictor.mean(centre, slopes, coarse.get(arm, 0 * fine[arm]))
            close = predictor.mean(centre, slopes, fine[arm])
            # Half an event keeps the SE of an arm with none from vanishing.
            variance = (close * (1 - close) + 0.5 / design.sizes[arm]) / design.sizes[arm]
            largest = max(largest, math.sqrt(np.mean((rough - close) ** 2 / variance)))
    return largest
