"""Conditional treatment effects: between two, against one, of all pairs, and ranked."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from .._base.arguments import one_of
from .._base.types import Floats
from .listings import Effects, League, Ranks, negated
from .populations import (
    Population,
    describe,
    mean_covariates,
)
from .solver import Solver
from .summaries import QUANTILES, SCALES, Parameter, Rank


def differences(
    solver: Solver,
    pairs: Sequence[tuple[str, str]],
    at: Population | None,
    new_study: bool,
    threads: int | None,
) -> list[Parameter]:
    """Of each pair's first treatment minus its second."""
    design = solver.design
    firsts, seconds = ([known_treatment(solver, pair[side]) for pair in pairs] for side in (0, 1))
    x = mean_covariates(design, at)
    rows = design.terms.rows(firsts, x) - design.terms.rows(seconds, x)
    if not design.terms.is_consistent:
        rows[:, : max(design.effect_of) + 1] = 0
        for row, first, second in zip(rows, firsts, seconds, strict=True):
            position, sign = _unrelated_effect(solver, first, second)
            row[position] = sign
    found = solver.combinations(rows, threads, in_new_study=new_study)
    return [
        Parameter.known(0.0) if a == b else own
        for a, b, own in zip(firsts, seconds, found, strict=True)
    ]


def known_treatment(solver: Solver, name: object) -> str:
    return one_of("treatment", str(name), solver.design.treatments)


def _unrelated_effect(solver: Solver, first: str, second: str) -> tuple[int, int]:
    for position, own in enumerate(solver.design.terms.coefficients):
        if {own.treatment, own.versus} == {first, second}:
            return position, 1 if own.treatment == first else -1
    raise ValueError(f"with consistency=False there is no effect of {first} against {second}")


def require_consistency(solver: Solver) -> None:
    if not solver.design.terms.is_consistent:
        raise ValueError(
            "with consistency=False the treatments are on no common scale; read parameters, or "
            "use the consistent model"
        )


def relative(
    solver: Solver, versus: object, at: Population | None, new_study: bool, threads: int | None
) -> Effects:
    require_consistency(solver)
    versus, scale = known_treatment(solver, versus), SCALES[solver.link]
    others = [name for name in solver.design.treatments if name != versus]
    found = differences(solver, [(name, versus) for name in others], at, new_study, threads)
    predicted = ", as predicted for a new study" if new_study else ""
    title = f"Each treatment's {scale.difference} against {versus}{describe(at)}{predicted}."
    return Effects(title, dict(zip(others, found, strict=True)), scale.ratio)


def league(solver: Solver, at: Population | None, new_study: bool, threads: int | None) -> League:
    require_consistency(solver)
    treatments, scale = solver.design.treatments, SCALES[solver.link]
    pairs = list(combinations(treatments, 2))
    rows = dict(zip(pairs, differences(solver, pairs, at, new_study, threads), strict=True))
    rows |= {(b, a): negated(own) for (a, b), own in rows.items()}
    title = (
        f"The {scale.ratio or scale.difference} of each row against each column{describe(at)}: "
        f"median and 95% {'prediction ' * new_study}interval."
    )
    return League(title, rows, treatments, scale.ratio)


def ranks(solver: Solver, better: str, at: Population | None, threads: int | None) -> Ranks:
    require_consistency(solver)
    sign = 1 if one_of("better", better, ("lower", "higher")) == "lower" else -1
    design, count = solver.design, len(solver.design.treatments)
    rows = design.terms.rows(design.treatments, mean_covariates(design, at))
    values = sign * solver.draws(solver.n_draws, threads)["coefficients"] @ rows.T
    places = values.argsort(axis=1).argsort(axis=1).T
    probabilities = np.array([np.bincount(own, minlength=count) for own in places]) / len(values)
    found = [_rank(own) for own in probabilities]
    order = sorted(range(count), key=lambda at: found[at].mean)
    title = f"Ranks, where a {better} {SCALES[solver.link].response} is better{describe(at)}."
    return Ranks(title, {design.treatments[at]: found[at] for at in order}, probabilities[order])


def _rank(probabilities: Floats) -> Rank:
    count = len(probabilities)
    mean = float(probabilities @ np.arange(1, count + 1))
    lower, median, upper = (np.searchsorted(probabilities.cumsum(), QUANTILES) + 1).tolist()
    beaten = [(count - rank) / (count - 1) for rank in (mean, upper, lower)]
    return Rank(mean, lower, median, upper, float(probabilities[0]), *beaten)
