"""The scores of a network's held-out units."""

from collections.abc import Sequence
from itertools import combinations, compress

import numpy as np

from .. import _core
from .._base.arguments import one_of
from .._base.core_networks import UnitScores
from .._base.types import Floats
from ..results.elpd import Elpd, exact_result
from ..results.estimates import NOT_ESTIMABLE
from ..results.units import Units
from .evidence import Part
from .labels import arm_labels, numbered, other_units, study_units
from .regression import Design
from .solver import Solver

_NO_TREATMENT_UNIT = (
    'there is no unit="treatment": without a treatment\'s arms nothing informs its effect, so any '
    'prediction for them would come from the prior alone. Use unit="study" to ask how well a new '
    "trial of these treatments is predicted"
)


def leave_out(solver: Solver, unit: str, threads: int | None) -> Elpd:
    if unit == "treatment":
        raise ValueError(_NO_TREATMENT_UNIT)
    unit = one_of("unit", unit, ("study", "arm", "pointwise", "comparison"))
    if unit == "study":
        return _studies(solver, threads)
    if unit == "comparison":
        return _comparisons(solver, threads)
    return _arms_or_rows(solver, unit, threads)


def whole_study(design: Design, study: int) -> Part:
    return Part(study, scored=list(range(len(design.arms_by_study[study]))), kept=[])


def direct_evidence(design: Design) -> dict[tuple[str, str], list[Part]]:
    """For each pair of treatments, in alphabetical order, their arms in the studies with both."""
    parts: dict[tuple[str, str], list[Part]] = {}
    for study in range(len(design.ends)):
        treatments = design.treatments_of(study)
        for pair in combinations(sorted(set(treatments)), 2):
            scored = [at for at, name in enumerate(treatments) if name in pair]
            parts.setdefault(pair, []).append(Part(study, scored, kept=[]))
    return dict(sorted(parts.items()))


def _studies(solver: Solver, threads: int | None) -> Elpd:
    fit, design = solver.core_fit(threads), solver.design
    if isinstance(fit, _core.ContinuousNetwork):
        densities = fit.leave_out(None, solver.priors.tau_sds_without_each(design), threads)
        return exact_result(study_units(solver), densities)
    units = [[whole_study(design, study)] for study in range(len(design.ends))]
    # The split of no events is certain, whatever predicts it.
    is_scored = [
        not solver.evidence.fixes_level(arms) or solver.evidence.predicts(unit)
        for arms, unit in zip(design.arms_by_study, units, strict=True)
    ]
    return _sampled(study_units(solver), fit, [_score(fit, units, is_scored, threads)])


def _comparisons(solver: Solver, threads: int | None) -> Elpd:
    if not solver.design.terms.is_consistent:
        raise ValueError(
            "with consistency=False no other comparison says anything of a held-out one; use the "
            "consistent model"
        )
    fit, parts = solver.core_fit(threads), direct_evidence(solver.design)
    units = other_units(solver, "comparison", np.array([f"{b} vs {a}" for a, b in parts]))
    is_scored = [solver.evidence.predicts(unit) for unit in parts.values()]
    if isinstance(fit, _core.CountNetwork):
        return _sampled(units, fit, [_score(fit, list(parts.values()), is_scored, threads)])
    chosen = [
        at
        for at, unit in enumerate(parts.values())
        if is_scored[at] and _leaves_sigma_informed(solver, unit)
    ]
    held_out, densities = list(parts.values()), np.full(len(units), np.nan)
    studies = [[part.study for part in held_out[at]] for at in chosen]
    densities[chosen] = fit.leave_comparisons_out(
        [held_out[at] for at in chosen],
        solver.priors.tau_sds_without(solver.design, studies),
        threads,
    )
    return exact_result(units, densities)


def _leaves_sigma_informed(solver: Solver, unit: Sequence[Part]) -> bool:
    """Whether sigma is known, or the patients of other studies say what it is."""
    design = solver.design
    lost = {arm for part in unit for arm in design.arms_by_study[part.study]}
    return solver.priors.sigma.known is not None or any(
        own.arm not in lost and own.outcome.any() for own in design.patients
    )


def _arms_or_rows(solver: Solver, unit: str, threads: int | None) -> Elpd:
    """A row is a patient where there are patients, and otherwise an arm."""
    fit, design = solver.core_fit(threads), solver.design
    patients = design.patients if unit == "pointwise" else []
    # A study of contrasts reports nothing for its baseline arm. The arms with patients come first.
    places = [
        (study, position)
        for study, arms in enumerate(design.arms_by_study)
        for position in range(0 if design.has_levels[study] else 1, len(arms))
    ]
    by_patient, by_arm = places[: len(patients)], places[len(patients) :]
    arms = [design.arms_by_study[study][position] for study, position in by_arm]
    names = arm_labels(design.arms)
    labels = [*(numbered(names[own.arm], len(own.outcome)) for own in patients), names[arms]]
    units = other_units(solver, unit, np.concatenate(labels))

    if isinstance(fit, _core.ContinuousNetwork):
        densities = [fit.leave_patients_out(threads)] if patients else []
        if arms:
            densities.append(
                fit.leave_out(arms, solver.priors.tau_sds_without_each(design), threads)
            )
        return exact_result(units, np.concatenate(densities))
    parts = [[_one_arm(design, *place)] for place in by_arm]
    scores = [fit.leave_patients_out(*place, threads) for place in by_patient]
    scores.append(_score(fit, parts, list(map(solver.evidence.predicts, parts)), threads))
    return _sampled(units, fit, scores)


def _one_arm(design: Design, study: int, position: int) -> Part:
    others = [at for at in range(len(design.arms_by_study[study])) if at != position]
    return Part(study, scored=[position], kept=others)


def _score(
    fit: _core.CountNetwork, units: Sequence[list[Part]], is_scored: list[bool], threads: int | None
) -> UnitScores:
    """With NaN for the units that are not scored."""
    found = fit.leave_out(list(compress(units, is_scored)), threads)

    def spread(values: Floats) -> Floats:
        filled = np.full(len(units), np.nan)
        filled[np.array(is_scored, bool)] = values
        return filled

    return UnitScores(
        elpd=spread(found["elpd"]),
        mcse=spread(found["mcse"]),
        pareto_k=spread(found["pareto_k"]),
        n_eff=spread(found["n_eff"]),
        refitted=spread(found["refitted"].astype(float)) == 1,
        total_mcse=found["total_mcse"],
    )


def _sampled(units: Units, fit: _core.CountNetwork, scores: Sequence[UnitScores]) -> Elpd:
    elpd = np.concatenate([own["elpd"] for own in scores])
    refitted = np.concatenate([own["refitted"] for own in scores])
    return Elpd(
        units,
        "integrated",
        elpd,
        mcse_i=np.concatenate([own["mcse"] for own in scores]),
        # The parts share their draws, so their errors may add up.
        joint_mcse=sum(own["total_mcse"] for own in scores),
        pareto_k=np.concatenate([own["pareto_k"] for own in scores]),
        n_eff=np.concatenate([own["n_eff"] for own in scores]),
        n_draws=fit.diagnostics()["n_draws"],
        status_codes=np.where(np.isnan(elpd), NOT_ESTIMABLE, 0).astype(np.uint8),
        unit_methods=np.where(refitted, "refit", "integrated"),
    )
