"""Which coefficients a model has: treatment effects, slopes and interactions."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .._base.text import listing
from ..sources.files.names import canonical, key
from .covariates import Covariate
from .regression import Coefficient, Terms
from .tables.study import Study

MAX_COEFFICIENTS = 1000
"""The fit factorises a dense matrix of this order at every node of its lattice."""


class Formula(NamedTuple):
    """What the user asked for."""

    reference: str
    modifiers: Sequence[str]
    shared: bool
    """Whether a modifier has one interaction for all treatments but the reference."""
    classes: Mapping[str, str]
    """The class of each treatment that has one."""
    consistency: bool


def choose_terms(
    studies: Sequence[Study], covariates: Sequence[Covariate], formula: Formula
) -> tuple[Terms, list[Coefficient | None]]:
    """With each arm's own effect, or None for an arm that effects are measured from."""
    treatments = sorted({name for study in studies for name in study.treatments})
    effects = (
        _consistent(studies, formula.reference)
        if formula.consistency
        else _unrelated(studies, formula.reference)
    )
    coefficients = sorted({own for own in effects if own is not None}, key=lambda own: own.name)
    interactions = _interactions(treatments, formula)
    centres: dict[str, float] = {}
    for covariate in covariates:
        variable = covariate.variable
        # Otherwise the baselines absorb its main effect.
        slopes = [Coefficient()] if covariate.varies_within_studies else []
        slopes += interactions if variable.name in formula.modifiers else []
        coefficients += [
            own._replace(covariate=name) for name in variable.columns for own in slopes
        ]
        centres |= dict(zip(variable.columns, covariate.centres.tolist(), strict=True))
    if len(coefficients) > MAX_COEFFICIENTS:
        raise ValueError(
            f"{len(treatments)} treatments and {len(covariates)} covariates give more than the "
            f"limit of {MAX_COEFFICIENTS} coefficients"
        )
    variables = [own.variable for own in covariates]
    return Terms(formula.reference, coefficients, variables, centres), effects


def _consistent(studies: Sequence[Study], reference: str) -> list[Coefficient | None]:
    names = (name for study in studies for name in study.treatments)
    return [None if name == reference else Coefficient(name) for name in names]


def _unrelated(studies: Sequence[Study], reference: str) -> list[Coefficient | None]:
    """A study's effects are against the reference, or else its most studied treatment."""
    n_studies = Counter(name for study in studies for name in set(study.treatments))
    effects: list[Coefficient | None] = []
    for study in studies:
        versus = min(study.treatments, key=lambda name: (name != reference, -n_studies[name], name))
        effects += [
            None if name == versus else Coefficient(name, versus=versus)
            for name in study.treatments
        ]
    return effects


def _interactions(treatments: Sequence[str], formula: Formula) -> list[Coefficient]:
    """Those of any one modifier. The reference and its class have none."""
    if formula.shared:
        return [Coefficient(shared=True)]
    members = defaultdict(list)
    for name in treatments:
        members[formula.classes.get(name, name)].append(name)
    return [
        Coefficient(label, members=tuple(names))
        for label, names in sorted(members.items())
        if formula.reference not in names
    ]


def read_classes(
    classes: Mapping[str, str] | str, studies: Sequence[Study], treatments: Sequence[str]
) -> dict[str, str]:
    """From a mapping, or from the column of that name."""
    if isinstance(classes, str):
        found = _classes_in_column(key(classes), studies)
    else:
        names = canonical([str(name) for name in classes], "treatments in classes")
        labels = canonical([str(label) for label in classes.values()], "classes")
        found = dict(zip(names, labels, strict=True))
    unknown = [name for name in found if name not in treatments]
    classless = [name for name in treatments if name not in found]
    # A mapping may cover more than this network, but then it must not lack a misspelt treatment.
    if unknown and set(classless) - {treatments[0]}:
        raise ValueError(
            f"classes names {listing(unknown)}, which the network lacks, and gives no class for "
            f"{listing(classless)}"
        )
    if clashing := set(classless) & set(found.values()):
        raise ValueError(
            f"{min(clashing)} is both a class and a treatment with no class; give it a class"
        )
    return found


def _classes_in_column(column: str, studies: Sequence[Study]) -> dict[str, str]:
    found: dict[str, str] = {}
    for table in dict.fromkeys(study.table for study in studies):
        labels, label_of = table.labels(column)
        pairs = table.treatment_of * len(labels) + label_of
        for row in np.unique(pairs, return_index=True)[1].tolist():
            treatment, label = table.treatment(row), labels[label_of[row]]
            if (other := found.setdefault(treatment, label)) != label:
                raise table.error(
                    row, f"{treatment} is in class {label} here, and {other} elsewhere"
                )
    return found
