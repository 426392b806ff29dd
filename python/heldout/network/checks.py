"""How well a model fits: each study against the others, the deviance, and split nodes."""

import math
from dataclasses import replace

import numpy as np

from .. import _core
from .._base.core_networks import Check
from .._base.text import listing
from .._base.types import Floats
from ..results.reliability import warn_unreliable
from . import scores
from .evidence import Part
from .listings import Deviance, NodeSplits, Studies
from .regression import Coefficient
from .solver import Solver
from .summaries import SCALES, Forecast, NodeSplit, StudyCheck


def _checks(solver: Solver, threads: int | None) -> list[Check]:
    """Of the studies that the others can predict."""
    if solver.checks is None:
        solver.checks = _run_checks(solver, threads)
    if isinstance(solver.core_fit(threads), _core.CountNetwork):
        names = solver.design.studies
        _warn_of_high_k(solver, {names[own["study"]]: own["pareto_k"] for own in solver.checks})
    return solver.checks


def _run_checks(solver: Solver, threads: int | None) -> list[Check]:
    fit, design = solver.core_fit(threads), solver.design
    if isinstance(fit, _core.ContinuousNetwork):
        return fit.checks(solver.priors.tau_sds_without_each(design), threads)
    studies = range(len(design.ends))
    predicted = [
        own for own in studies if solver.evidence.predicts([scores.whole_study(design, own)])
    ]
    return fit.checks(predicted, threads)


def _warn_of_high_k(solver: Solver, pareto_k: dict[str, float]) -> None:
    limit = _core.k_threshold(solver.n_draws)
    if names := [name for name, k in pareto_k.items() if k > limit]:
        warn_unreliable(
            f"The checks of {listing(names)} are unreliable (Pareto k above {limit:.2f}); fit "
            "again with more draws or a smaller prior_sd."
        )


def forecasts(solver: Solver, threads: int | None) -> list[Forecast]:
    design, found = solver.design, []
    for check in _checks(solver, threads):
        (study, baseline), *others = (
            design.arms[arm] for arm in design.arms_by_study[check["study"]]
        )
        for (_, treatment), values in zip(others, check["forecasts"], strict=True):
            found.append(Forecast(study, treatment, baseline, *values))
    return found


def studies(solver: Solver, threads: int | None) -> Studies:
    fit, names = solver.core_fit(threads), solver.design.studies
    covariance = fit.posterior(threads)["covariance"].reshape(solver.design.rows.shape[1], -1)
    p_values, influence = np.full((2, len(names)), np.nan)
    if checks := _checks(solver, threads):
        checked = [own["study"] for own in checks]
        p_values[checked] = [_p_value(own["below"]) for own in checks]
        influence[checked] = _lengths(np.array([own["shifts"] for own in checks]), covariance)
    elpd = scores.leave_out(solver, "study", threads).elpd_i
    rows = {
        name: StudyCheck(
            float(p_values[at]), float(elpd[at]), float(influence[at]), own["mean"], own["n_data"]
        )
        for at, (name, own) in enumerate(zip(names, fit.deviance(threads), strict=True))
    }
    return Studies("Each study against what the others predict of it.", rows)


def _p_value(below: list[float]) -> float:
    """Two arms make one test. More make one each, with Bonferroni's correction."""
    n_tests = len(below) if len(below) > 2 else 1
    return min(1.0, 2 * n_tests * max(0.0, min(*below, 1 - max(below))))


def _lengths(shifts: Floats, covariance: Floats) -> Floats:
    """Mahalanobis's, of each row."""
    sds = np.sqrt(covariance.diagonal())
    precision = np.linalg.pinv(covariance / np.outer(sds, sds), hermitian=True)
    lengths: Floats = np.sqrt(np.sum((shifts / sds) @ precision * (shifts / sds), axis=1))
    return lengths


def deviance(solver: Solver, threads: int | None) -> Deviance:
    by_study = solver.core_fit(threads).deviance(threads)
    residual = math.fsum(own["mean"] for own in by_study)
    at_mean = math.fsum(own["at_mean"] for own in by_study)
    return Deviance(residual, residual - at_mean, sum(own["n_data"] for own in by_study))


def node_splits(solver: Solver, threads: int | None) -> NodeSplits:
    if not solver.design.terms.is_consistent:
        raise ValueError("with consistency=False every node is split already")
    rows, pareto_k = {}, {}
    for pair, parts in scores.direct_evidence(solver.design).items():
        versus, treatment = sorted(pair, key=solver.design.treatments.index)
        by_study = solver.design.arms_by_study
        arms = [[by_study[part.study][at] for at in part.scored] for part in parts]
        if any(map(solver.evidence.fixes_level, arms)) and solver.evidence.predicts(parts):
            split = _with_split(solver, treatment, parts)
            fit = split.core_fit(threads, similar=solver.core_fit(threads))
            rows[treatment, versus] = _node_split(split, treatment, versus, threads)
            if isinstance(fit, _core.CountNetwork):
                pareto_k[f"{treatment} vs {versus}"] = fit.diagnostics()["pareto_k"]
    _warn_of_high_k(solver, pareto_k)
    title = f"Direct against indirect evidence on each {SCALES[solver.link].difference}: mean (SD)."
    return NodeSplits(title, rows)


def _with_split(solver: Solver, treatment: str, parts: list[Part]) -> Solver:
    """With one more coefficient: the direct effect minus the indirect.

    A multi-arm trial's other arms become a trial of their own, or go if there is only one. No
    patient then counts on both sides, and neither of the two treatments is special.
    """
    whole, groups = solver.design, {}
    for study, scored, _ in parts:
        others = [at for at in range(len(whole.arms_by_study[study])) if at not in scored]
        groups[study] = [scored, others] if len(others) > 1 else [scored]
    design, direct = whole.regrouped(groups), {whole.studies[study] for study in groups}
    column = [float(study in direct and own == treatment) for study, own in design.arms]
    terms = replace(design.terms, coefficients=[*design.terms.coefficients, Coefficient()])
    sds = solver.priors.coefficient_sds
    return replace(
        solver,
        design=replace(design, terms=terms, rows=np.column_stack([design.rows, column])),
        priors=replace(solver.priors, coefficient_sds=[*sds, sds[0]]),
    )


def _node_split(split: Solver, treatment: str, versus: str, threads: int | None) -> NodeSplit:
    terms = split.design.terms
    own, other = terms.rows([treatment, versus], np.zeros(len(terms.centres)))
    indirect, difference = own - other, np.eye(len(own))[-1]
    found = split.combinations(np.array([indirect + difference, indirect, difference]), threads)
    below = float(np.mean(split.draws(split.n_draws, threads)["coefficients"][:, -1] < 0))
    return NodeSplit(found[0], found[1], found[2], p_value=2 * min(below, 1 - below))
