"""Each treatment's mean outcome in a population, and the marginal effects between those."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .. import _core
from .._base.arguments import finite, one_of, positive
from .._base.text import listing
from .._base.types import Floats
from .effects import known_treatment, require_consistency
from .listings import Effects
from .populations import (
    Group,
    Population,
    Predictor,
    describe,
    is_file_of_people,
    mean_covariates,
    people,
    study_number,
)
from .regression import Coefficient
from .solver import Solver
from .summaries import SCALES, Parameter

type Baseline = float | tuple[float, float] | str
"""The reference's mean outcome; a normal's mean and SD for it, on the link scale; or a study."""

_MAX_DRAWS = 4000
"""Each costs a pass over the population. A 2.5% quantile is then right within 0.05 SD."""
_MAX_BASELINE_STEPS = 200
_BASELINE_TOLERANCE = 1e-6
"""On the link scale."""
_PROBABILITIES = np.finfo(float).tiny, 1 - np.finfo(float).epsneg
"""An effect that only its prior bounds gives draws of 0 and 1, whose log odds are infinite."""


class Setting(NamedTuple):
    """As `NetworkFit.absolute` takes it."""

    population: Population | None
    baseline: Baseline | None
    time: float | None


class _Responses(NamedTuple):
    draws: dict[str, Floats]
    """Of each treatment's mean outcome."""
    n_eff: float
    """The number of independent draws that they are worth."""
    basis: str
    """Whom they are for and where the baseline is from, for the end of a title."""

    def effects(self, title: str, draws: dict[str, Floats], ratio: str | None) -> Effects:
        rows = {name: Parameter.of_draws(own, self.n_eff) for name, own in draws.items()}
        return Effects(f"{title}{self.basis}.", rows, ratio, draws)


def absolute(solver: Solver, setting: Setting, threads: int | None) -> Effects:
    found = _responses(solver, setting, threads)
    return found.effects(f"Each treatment's {SCALES[solver.link].response}", found.draws, None)


def marginal(
    solver: Solver, setting: Setting, versus: object, measure: str, threads: int | None
) -> Effects:
    measure = one_of("measure", measure, ("link", "difference", "ratio"))
    versus, scale = known_treatment(solver, versus), SCALES[solver.link]
    if measure == "ratio" and not solver.has_counts:
        raise ValueError('measure="ratio" is for probabilities and rates, and not for means')
    link, name, ratio = {
        "link": (solver.link, scale.difference, scale.ratio),
        "difference": ("identity", f"difference in {scale.response}", None),
        "ratio": ("log", f"log ratio of the {scale.response}", "ratio"),
    }[measure]
    found = _responses(solver, setting, threads)
    linked = {own: _linked(link, draws) for own, draws in found.draws.items()}
    against = linked.pop(versus)
    differences = {own: draws - against for own, draws in linked.items()}
    return found.effects(f"The marginal {name} against {versus}", differences, ratio)


def fullest_study(solver: Solver) -> str | None:
    design = solver.design
    candidates = [
        (len(arms), sum(design.sizes[arm] for arm in arms), design.studies[study])
        for study, arms in enumerate(design.arms_by_study)
        if _has_baseline(solver, study)
    ]
    return max(candidates)[2] if candidates else None


def _linked(link: str, responses: Floats) -> Floats:
    if link == "identity":
        return responses
    lowest, highest = _PROBABILITIES
    return _core.to_link(link, responses.clip(lowest, None if link == "log" else highest))


def _responses(solver: Solver, setting: Setting, threads: int | None) -> _Responses:
    require_consistency(solver)
    design, count = solver.design, min(solver.n_draws, _MAX_DRAWS)
    if setting.population is None:
        groups = [Group(1.0, mean_covariates(design, None)[:, None])]
    else:
        groups = people(design, setting.population, is_mean_enough=not solver.has_counts)
    study = _study_of_baseline(solver, setting)
    if setting.time is not None and (study is None or solver.link != "cloglog"):
        raise ValueError("time is for the cloglog link, with a baseline that comes from a study")
    drawn = solver.draws(count, threads, study)
    predictor = Predictor(solver, drawn["coefficients"], threads)
    if study is None:
        wanted, source = _given_baseline(solver, setting.baseline, count)
        intercepts = _matching_intercepts(solver, predictor, groups, wanted)
    else:
        # The level is the mean of the study's arms, and the intercept is the reference's.
        arms = design.arms_by_study[study]
        mean_row = design.terms.rows(design.treatments_of(study), design.x[arms]).mean(axis=0)
        log_time, source = _follow_up(solver, study, setting.time)
        intercepts = drawn["level"] - drawn["coefficients"] @ mean_row + log_time
    draws = {name: predictor.response(name, intercepts, groups) for name in design.treatments}
    if study is None and np.size(finite("baseline", setting.baseline)) == 1:
        draws[design.terms.reference][:] = setting.baseline  # Without the solver's rounding.

    fit, order = solver.core_fit(threads), solver.shuffled(count)
    n_eff = fit.diagnostics()["n_eff"] if isinstance(fit, _core.CountNetwork) else np.inf
    return _Responses(
        {name: own[order] for name, own in draws.items()},
        n_eff=1 / (1 / count + 1 / n_eff),
        basis=f"{describe(setting.population)}, {source}",
    )


def _has_baseline(solver: Solver, study: int) -> bool:
    design = solver.design
    return design.has_levels[study] and solver.evidence.fixes_level(design.arms_by_study[study])


def _study_of_baseline(solver: Solver, setting: Setting) -> int | None:
    """None if the baseline is given in numbers."""
    design, name = (
        solver.design,
        setting.population if setting.baseline is None else setting.baseline,
    )
    if setting.baseline is not None and not isinstance(name, str):
        return None
    remedy = f"pass baseline, the {SCALES[solver.link].response} on {design.terms.reference}"
    is_file = setting.baseline is None and is_file_of_people(design, name)
    if is_file or not isinstance(name, str | int | np.integer):
        raise ValueError(
            f"absolute effects need a baseline: name a study as the population, or {remedy}"
        )
    study = study_number(design, name)
    if not _has_baseline(solver, study):
        raise ValueError(
            f"{name} has only contrasts, no events or only events, so its data give no baseline; "
            f"{remedy}"
        )
    terms = design.terms
    absorbed = [
        own for own in terms.centres if Coefficient(covariate=own) not in terms.coefficients
    ]
    if absorbed and str(setting.population) != str(name):
        raise ValueError(
            f"the baselines absorb the main effect of {listing(absorbed)}, so that of {name} holds "
            f"for its own population alone; {remedy}"
        )
    return study


def _follow_up(solver: Solver, study: int, time: float | None) -> tuple[float, str]:
    """Its log, and the words for a baseline from this study."""
    design = solver.design
    source = f"with the baseline of {design.studies[study]}"
    if not design.offsets:
        return 0.0, source
    if time is None and not any(design.offsets):
        return 0.0, f"{source}, at its follow-up"
    own = float(np.mean([design.offsets[arm] for arm in design.arms_by_study[study]]))
    log_time = own if time is None else math.log(positive("time", time))
    return log_time, f"{source}, at time {math.exp(log_time):.4g}"


def _given_baseline(solver: Solver, baseline: Baseline | None, count: int) -> tuple[Floats, str]:
    """Draws of the reference's mean outcome on the link scale, and the words for them."""
    given, response = finite("baseline", baseline).ravel(), SCALES[solver.link].response
    subject = f"if the {response} on {solver.design.terms.reference} is"
    if len(given) == 2 and given[1] >= 0:
        draws = np.random.default_rng(solver.seed).normal(*given, size=count)
        scale = f" on the {solver.link} scale" if solver.has_counts else ""
        return draws, f"{subject} N({given[0]:g}, {given[1]:g}^2){scale}"
    known = _core.to_link(solver.link, given) if solver.has_counts else given
    if len(given) != 1 or not np.isfinite(known).all():
        raise ValueError(
            f"baseline must be a possible {response}, a mean and SD on the scale of the link, or a "
            f"study's name; got {baseline}"
        )
    return np.repeat(known, count), f"{subject} {given[0]:g}"


def _matching_intercepts(
    solver: Solver, predictor: Predictor, groups: Sequence[Group], wanted: Floats
) -> Floats:
    """Those at which the population's mean outcome on the reference is the baseline."""
    intercepts, reference = wanted, solver.design.terms.reference
    for _ in range(_MAX_BASELINE_STEPS):
        # Averaging only flattens the curve, so these steps never overshoot.
        gap = wanted - _linked(solver.link, predictor.response(reference, intercepts, groups))
        intercepts = intercepts + gap
        if np.abs(gap).max() < _BASELINE_TOLERANCE:
            return intercepts
    raise ValueError(
        "no intercept gives that baseline; check the units of the population's covariates"
    )
