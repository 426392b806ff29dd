"""The design that some studies give for a model's terms."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from .._base.types import Floats
from . import averaging
from .covariates import Covariate
from .regression import NO_EFFECT, Design, Patients, Terms
from .tables.study import Study, mean
from .terms import Formula, choose_terms


def build_design(
    studies: Sequence[Study], covariates: Sequence[Covariate], formula: Formula, link: str
) -> Design:
    """The studies with patients must come first. No arm is averaged yet."""
    terms, effects = choose_terms(studies, covariates, formula)
    position = {own: at for at, own in enumerate(terms.coefficients)}
    effect_of = [NO_EFFECT if own is None else position[own] for own in effects]
    arms = [(study.name, name) for study in studies for name in study.treatments]
    x = np.hstack([np.empty((len(arms), 0)), *(own.means - own.centres for own in covariates)])
    n_arms = np.array([study.n_arms for study in studies])

    rows = terms.rows([name for _, name in arms], x)
    n_effects = max(effect_of) + 1
    treated = (np.array(effect_of)[:, None] == np.arange(n_effects)).astype(float)
    # A continuous study's baseline is its first arm's, and so holds that arm's treatment effect.
    rows[:, :n_effects] = treated - treated[np.repeat(n_arms.cumsum() - n_arms, n_arms)]
    log_times = _log_times(studies) if link == "cloglog" else []
    sizes = [np.zeros(own.n_arms) if own.sizes is None else own.sizes for own in studies]
    return Design(
        terms,
        arms,
        ends=n_arms.cumsum().tolist(),
        rows=rows,
        effect_of=effect_of,
        x=x,
        y=np.concatenate([study.y for study in studies]).tolist(),
        sizes=np.concatenate(sizes).tolist(),
        offsets=[mean(own) for own in log_times],
        covariances=[study.covariance.ravel().tolist() for study in studies],
        has_levels=[study.has_arms for study in studies],
        patients=_patients(studies, covariates, terms, log_times, is_binary=link != "identity"),
        averaged=[],
        correlation=np.eye(len(covariates)),
    )


def with_points(
    design: Design,
    summaries: Mapping[int, Sequence[averaging.Summary]],
    n_points: int,
    threads: int | None,
) -> Design:
    """The design in which these arms are averaged over that many points."""
    terms, arms = design.terms, list(summaries)
    points = averaging.deviations(
        terms.variables, design.correlation, list(summaries.values()), n_points, threads
    )
    slopes = _slopes(terms, [design.arms[arm][1] for arm in arms])
    averaged = [
        Patients(arm, np.empty(0), list(own), coefficients)
        for arm, own, coefficients in zip(arms, points, slopes, strict=True)
        if own.any()
    ]
    return replace(design, averaged=averaged)


def _slopes(terms: Terms, treatments: Sequence[str]) -> list[list[list[int]]]:
    """For each treatment and column, the coefficients that add up to its slope."""
    return [
        [np.flatnonzero(applies & of_column).tolist() for of_column in terms.multiplies]
        for applies in terms.applies(treatments)
    ]


def _log_times(studies: Sequence[Study]) -> list[Floats]:
    """For each arm, of each of its rows. One that a whole study shares is part of its baseline."""
    by_table = {}
    for table in dict.fromkeys(study.table for study in studies):
        by_table[table] = np.zeros(len(table))
        if table.has("time") and table.kind != "contrasts":
            table.load(["time"])
            by_table[table] = np.log(table.positive("time"))
    return [by_table[study.table][rows] for study in studies for rows in study.rows]


def _patients(
    studies: Sequence[Study],
    covariates: Sequence[Covariate],
    terms: Terms,
    log_times: Sequence[Floats],
    *,
    is_binary: bool,
) -> list[Patients]:
    arms = [(study, at) for study in studies if study.has_patients for at in range(study.n_arms)]
    slopes = _slopes(terms, [study.treatments[at] for study, at in arms])
    patients = []
    for arm, (study, at) in enumerate(arms):
        outcome = study.table.columns["y"][study.rows[at]] - (0 if is_binary else study.y[at])
        columns = [column for own in covariates for column in own.deviations[arm]]
        times_differ = bool(log_times) and np.ptp(log_times[arm]) > 0
        offsets = log_times[arm] - mean(log_times[arm]) if times_differ else None
        patients.append(Patients(arm, outcome, columns, slopes[arm], offsets))
    return patients
