"""What a fit's numbers do not show: data that were not used, and answers that the prior gave."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from .._base.text import listing
from .._base.types import Floats
from .regression import Design
from .solver import Solver
from .summaries import Parameter
from .tables.slips import doubled_patients
from .tables.study import Study

_FOLLOW_UP = ("time", "e", "pyears", "person_years")
_PRIOR_DECIDES = 0.25
"""A posterior SD over this share of a vague prior's. A one-sided bound leaves about 0.6 of it."""
_PRIOR_MATTERS = 0.1
"""Over this share, the prior shrinks an effect by more than 1%."""


def ignored_follow_up(studies: Sequence[Study], link: str, used: Collection[str]) -> list[str]:
    """For a binomial outcome. `used` are the covariates."""
    for table in dict.fromkeys(study.table for study in studies if study.has_arms):
        if link == "cloglog" and table.has("time"):
            continue
        for role in filter(table.has, _FOLLOW_UP):
            column = table.sheet.origins[role]
            if not {role, column} & set(used) and len(table.sheet.texts(role)[0]) > 1:
                return [
                    f"The column {column} is not used, so the model ignores how long patients were "
                    'followed. For hazard ratios, pass link="cloglog" with a time column; for rate '
                    "ratios, name the person-years as exposure in columns; or to keep odds ratios, "
                    'pass link="logit".'
                ]
    return []


def pasted_patients(design: Design) -> list[str]:
    doubled = []
    for name, arms in zip(design.studies, design.arms_by_study, strict=True):
        own = design.patients[arms.start : arms.stop]
        if any(doubled_patients([arm.outcome, *arm.covariates]) for arm in own):
            doubled.append(name)
    if not doubled:
        return []
    return [f"Each patient of an arm of {listing(doubled)} is there twice. Were rows pasted again?"]


def decided_by_prior(
    solver: Solver, parameters: Mapping[str, Parameter], *, is_vague: bool
) -> list[str]:
    coefficients, cautions = solver.design.terms.coefficients, []
    is_decided = _shares_of_prior(solver, parameters) > _PRIOR_DECIDES if is_vague else False
    is_unbounded = np.isin(range(len(coefficients)), solver.evidence.unbounded())
    if names := [coefficients[at].name for at in np.flatnonzero(is_decided | is_unbounded)]:
        remedy = " Give a realistic prior_sd, or leave those trials out." if is_vague else ""
        cautions.append(
            f"Only the prior decides the size of {listing(names, 20)}: the data bound that from "
            f"one side at most, as when a treatment has no events.{remedy}"
        )
    if solver.priors.tau.known is None and solver.evidence.n_spare_contrasts() <= 0:
        cautions.append(
            "No comparison is repeated, directly or by a loop, so only the prior decides tau, and "
            "with it the width of every interval. Use fixed effects, or an informative prior."
        )
    return cautions


def prior_hangs_on_reference(solver: Solver, parameters: Mapping[str, Parameter]) -> list[str]:
    """For a prior_sd that was given, and a reference that was not."""
    terms = solver.design.terms
    is_symmetric = len(terms.coefficients) == 1 or not terms.is_consistent
    if is_symmetric or _shares_of_prior(solver, parameters).max() < _PRIOR_MATTERS:
        return []
    return [
        f"The prior shrinks every treatment towards {terms.reference}, which is the reference only "
        "because it came first. Pass reference."
    ]


def splits_hang_on_reference(design: Design) -> list[str]:
    """For unrelated mean effects, and a reference that was not given."""
    if all(len(set(design.treatments_of(study))) < 3 for study in range(len(design.ends))):
        return []
    return [
        "Unrelated mean effects depend on the reference, through the multi-arm trials, and "
        f"{design.terms.reference} is the reference only because it came first. Pass reference."
    ]


def _shares_of_prior(solver: Solver, parameters: Mapping[str, Parameter]) -> Floats:
    sds = np.array([parameters[own.name].sd for own in solver.design.terms.coefficients])
    shares: Floats = sds / solver.priors.coefficient_sds
    return shares
