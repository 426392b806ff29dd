"""A network's held-out units, their labels and their scores."""

from collections import Counter
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from .. import _core
from .._base.arguments import one_of
from .._base.types import Array
from ..results.elpd import Elpd, exact_result, warned
from ..results.estimates import NOT_ESTIMABLE
from ..results.layout import Layout
from ..results.units import Units
from .regression import Design
from .solver import Solver

Arms: TypeAlias = Sequence[tuple[str, str]]
"""Each arm's study and treatment."""

_NO_TREATMENT_UNIT = (
    'there is no unit="treatment": without a treatment\'s arms nothing informs its effect, so any '
    'prediction for them would come from the prior alone. Use unit="study" to ask how well a new '
    "trial of these treatments is predicted"
)


def leave_out(solver: Solver, arms: Arms, unit: str, threads: int | None) -> Elpd:
    if unit == "treatment":
        raise ValueError(_NO_TREATMENT_UNIT)
    unit = one_of("unit", unit, ("study", "arm", "pointwise"))
    fit, design = solver.core_fit(threads), solver.design
    if isinstance(fit, _core.CountNetwork):
        if unit != "study":
            raise ValueError(f'a {solver.family} network supports unit="study" only, not {unit!r}')
        return _count_studies(fit, _study_units(design, arms), threads)
    if unit == "study":
        densities = fit.leave_out(_non_baseline_arms(design), threads)
        return exact_result(_study_units(design, arms), densities)
    return _arms_or_rows(fit, design, _arm_labels(arms), unit, threads)


def _count_studies(fit: _core.CountNetwork, units: Units, threads: int | None) -> Elpd:
    scores = fit.leave_out(threads)
    result = Elpd(
        units,
        "integrated",
        scores["elpd"],
        mcse_i=scores["mcse"],
        joint_mcse=scores["total_mcse"],
        pareto_k=scores["pareto_k"],
        n_eff=scores["n_eff"],
        n_draws=fit.diagnostics()["n_draws"],
        status_codes=np.where(scores["estimable"], 0, NOT_ESTIMABLE).astype(np.uint8),
        unit_methods=np.where(scores["refitted"], "refit", "integrated"),
    )
    return warned(result)


def _arms_or_rows(
    fit: _core.ContinuousNetwork, design: Design, arm_labels: Array, unit: str, threads: int | None
) -> Elpd:
    """A row is a patient where there are patients, and otherwise an arm."""
    whole_arms = _reported_arms(design)
    labels, densities = [], []
    if unit == "pointwise" and design.patients:
        labels += [_numbered(arm_labels[own.arm], len(own.outcome)) for own in design.patients]
        densities.append(fit.leave_patients_out(threads))
        # The arms with patients come first.
        whole_arms = whole_arms[len(design.patients) :]
    if whole_arms:
        labels.append(arm_labels[whole_arms])
        densities.append(fit.leave_out([range(arm, arm + 1) for arm in whole_arms], threads))
    units = Units(unit, Layout.of_labels(np.concatenate(labels)))
    return exact_result(units, np.concatenate(densities))


def _non_baseline_arms(design: Design) -> list[range]:
    return [arms[1:] for arms in design.arms_by_study()]


def _reported_arms(design: Design) -> list[int]:
    """A study of contrasts reports no mean for its baseline arm."""
    reported: list[int] = []
    for arms, has_level in zip(design.arms_by_study(), design.has_levels, strict=True):
        reported += arms if has_level else arms[1:]
    return reported


def _study_units(design: Design, arms: Arms) -> Units:
    """The observations of this unit are the arms, however each study reports them."""
    held_out = _non_baseline_arms(design)
    return Units(
        "study",
        Layout.of_labels(_arm_labels(arms)),
        group_labels=np.array(list(dict.fromkeys(study for study, _ in arms))),
        unit_of=np.repeat(np.arange(len(held_out)), [len(own) for own in held_out]),
        rows=np.array([arm for own in held_out for arm in own]),
    )


def _arm_labels(arms: Arms) -> Array:
    """Such as "Trial 1: Drug", and "Trial 1: Drug (2)" for a second arm of that treatment."""
    seen: Counter[tuple[str, str]] = Counter()
    labels = []
    for study, treatment in arms:
        seen[study, treatment] += 1
        number = seen[study, treatment]
        labels.append(f"{study}: {treatment}" + (f" ({number})" if number > 1 else ""))
    return np.array(labels)


def _numbered(label: str, count: int) -> Array:
    """From "label #1" onwards."""
    # NumPy would otherwise keep room for 21 digits in each of a million labels.
    n_digits = len(str(count))
    labels: Array = np.char.add(f"{label} #", np.arange(1, count + 1).astype(f"U{n_digits}"))
    return labels
