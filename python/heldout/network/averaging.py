"""Points that stand for the patients of an aggregate arm, as in ML-NMR.

Under a curved link an arm's probability is not that of its mean patient. It is averaged over
quasi-random points, from each covariate's distribution and a Gaussian copula.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .. import _core
from .._base.types import Floats
from .covariates import Covariate
from .regression import Variable
from .tables.rows import Rows
from .tables.study import Study

DISTRIBUTIONS = ("normal", "gamma", "logit-normal", "bernoulli", "categorical")
_SKEWED = 0.5
"""With less skewness than this, a gamma hardly differs from a normal."""
_PERCENT = 100.0


class Summary(NamedTuple):
    """One variable in one arm or population."""

    means: Floats
    """Of its columns."""
    sd: float = 0.0
    """Of a continuous one."""


class _Marginal(NamedTuple):
    """One column, as the core takes it."""

    kind: str
    first: float
    second: float
    latent: int


def with_distribution(covariate: Covariate, given: str | None) -> Variable:
    """By default, one that suits the patient rows. Without those, arms enter at their values."""
    variable = covariate.variable
    if variable.levels:
        if given not in (None, "categorical", "bernoulli"):
            raise ValueError(f"{variable.name} has categories, so it cannot be {given}")
        return variable._replace(distribution="categorical")
    if not covariate.varies_within_arms and given is None:
        return variable
    values = covariate.of_patients()[0] if covariate.deviations else covariate.means[:, 0]
    chosen = given or _default_distribution(values)
    is_percent = chosen == "logit-normal" and np.nanmax(covariate.means) > 1
    return variable._replace(distribution=chosen, upper=_PERCENT if is_percent else 1.0)


def _default_distribution(values: Floats) -> str:
    # Adding an arm's mean back leaves a rounding error.
    values = values.round(12)
    if np.isin(values, (0, 1)).all():
        return "bernoulli"
    if values.min() >= 0 and values.max() <= 1:
        return "logit-normal"
    standardised = (values - values.mean()) / values.std()
    return "gamma" if values.min() >= 0 and np.mean(standardised**3) > _SKEWED else "normal"


def needs_sd(variable: Variable) -> bool:
    return variable.distribution in ("normal", "gamma", "logit-normal")


def impossibility(variable: Variable, summary: Summary) -> str | None:
    """Why its distribution cannot have this mean and SD."""
    name, kind = variable.name, variable.distribution
    mean, sd = summary.means[0], summary.sd
    is_possible = {
        "bernoulli": 0 <= mean <= 1,
        "gamma": mean > 0 or sd == 0,
        "logit-normal": sd**2 < mean * (variable.upper - mean) or sd == 0,
    }.get(kind or "", True)
    if is_possible:
        return None
    spread = "" if kind == "bernoulli" else f" and SD {sd:g}"
    return (
        f"{name} cannot be {kind} with mean {mean:g}{spread}; check its unit, or choose another "
        "of the distributions"
    )


def arm_summaries(
    studies: Sequence[Study], covariates: Sequence[Covariate]
) -> dict[int, list[Summary]]:
    """By its number, each aggregate arm whose patients differ."""
    if not any(own.variable.distribution for own in covariates):
        return {}
    summaries, arms = {}, [(study, int(rows[0])) for study in studies for rows in study.rows]
    reported = [
        (arm, study, row) for arm, (study, row) in enumerate(arms) if study.table.kind == "arms"
    ]
    if not reported:
        return {}
    table = reported[0][1].table
    sds = [_sds(table, own.variable) for own in covariates]
    for arm, _, row in reported:
        summaries[arm] = [
            Summary(own.means[arm], sd[row]) for own, sd in zip(covariates, sds, strict=True)
        ]
        for covariate, summary in zip(covariates, summaries[arm], strict=True):
            if problem := impossibility(covariate.variable, summary):
                raise table.error(row, problem)
    return summaries


def _sds(table: Rows, variable: Variable) -> Floats:
    if not needs_sd(variable):
        return np.zeros(len(table))
    column = f"{variable.name}_sd"
    if not table.has(column):
        raise ValueError(
            f"{table.sheet.name} needs a column {column}: an arm's probability is averaged over "
            f"its patients' {variable.name}, which is taken to be {variable.distribution}. Where a "
            "trial gives no SD, use that of similar trials"
        )
    table.load([column])
    sds = table.checked(column, "zero or positive", lambda sd: sd >= 0)
    return sds / _PERCENT if table.has(f"{variable.name}_percent") else sds


def copula_correlation(studies: Sequence[Study], covariates: Sequence[Covariate]) -> Floats:
    """Variables x variables, pooled within the studies that have patients."""
    n_patients = [
        int(own.sizes.sum()) for own in studies if own.has_patients and own.sizes is not None
    ]
    if len(covariates) < 2 or not n_patients:
        return np.eye(len(covariates))
    # A category counts by its position among the levels, which is how the points are cut.
    values = [
        np.arange(1, len(own.centres) + 1) @ own.of_patients().round(12) for own in covariates
    ]
    by_study = np.split(np.array(values), np.cumsum(n_patients)[:-1], axis=1)
    return _core.latent_correlation([np.ascontiguousarray(own) for own in by_study])


def deviations(
    variables: Sequence[Variable],
    correlation: Floats,
    populations: Sequence[Sequence[Summary]],
    n_points: int,
    threads: int | None,
) -> list[Floats]:
    """For each population, columns x points, minus their mean.

    The caller adds the true mean, which rids the average of its first-order error.
    """
    marginals = [
        [
            marginal
            for latent, (variable, summary) in enumerate(zip(variables, population, strict=True))
            for marginal in _marginals(variable, summary, latent)
        ]
        for population in populations
    ]
    scales = np.array([[own.upper] for own in variables for _ in own.columns])
    drawn = map(np.array, _core.integration_points(marginals, correlation, n_points, threads))
    return [scales * (points - points.mean(axis=1, keepdims=True)) for points in drawn]


def _marginals(variable: Variable, summary: Summary, latent: int) -> list[_Marginal]:
    if variable.distribution in ("bernoulli", "categorical"):
        edges = 1 - summary.means.sum() + np.cumsum([0, *summary.means])
        return [_Marginal("indicator", low, high, latent) for low, high in pairwise(edges)]
    if summary.sd == 0:
        return [_Marginal("normal", 0.0, 0.0, latent)]
    mean, sd = summary.means[0] / variable.upper, summary.sd / variable.upper
    return [_Marginal(variable.distribution or "normal", mean, sd, latent)]
