"""The terms of a model, and the design that they give for some studies."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._base.types import Floats, Indices
from .covariates import Covariate, read_covariate
from .regression import Coefficient, Design, Patients
from .tables.study import Study

MAX_COEFFICIENTS = 1000
"""The fit factorises a dense matrix of this order at every node of its lattice."""


class Terms(NamedTuple):
    """What the linear predictor holds, besides the baselines and random effects."""

    treatments: Sequence[str]
    """With the reference first."""
    covariates: Sequence[str]
    modifiers: Sequence[str]
    shared: bool
    """Whether a modifier has one interaction for all treatments but the reference."""

    @property
    def columns(self) -> list[str]:
        """Each covariate and modifier, once."""
        return list(dict.fromkeys([*self.covariates, *self.modifiers]))


class _Slopes(NamedTuple):
    """The coefficients of one covariate."""

    covariate: Covariate
    coefficients: list[Coefficient]
    applies: Floats
    """Arms x those coefficients: 1 where one applies to an arm, and otherwise 0."""


def build_design(studies: Sequence[Study], terms: Terms) -> Design:
    """The studies with patients must come first."""
    _require_few_coefficients(terms)
    covariates = [
        read_covariate(studies, name, is_modifier=name in terms.modifiers) for name in terms.columns
    ]
    treated, baseline_of = _treated(studies, terms.treatments), _baseline_of(studies)
    effects = [Coefficient(treatment) for treatment in terms.treatments[1:]]
    candidates = (_slopes(covariate, terms, treated) for covariate in covariates)
    slopes = [own for own in candidates if own.coefficients]

    blocks = [own.applies * own.covariate.x[:, None] for own in slopes]
    rows = np.hstack([treated - treated[baseline_of], *blocks])
    if studies[0].has_counts:
        rows -= rows[baseline_of]
    sizes = [study.sizes for study in studies if study.sizes is not None]
    return Design(
        ends=np.cumsum([study.n_arms for study in studies]).tolist(),
        rows=rows,
        y=np.concatenate([study.y for study in studies]).tolist(),
        sizes=np.concatenate(sizes).tolist() if sizes else [],
        covariances=[study.covariance.ravel().tolist() for study in studies],
        has_levels=[study.has_level for study in studies],
        patients=_patients(studies, slopes, len(effects)),
        coefficients=effects + [coefficient for own in slopes for coefficient in own.coefficients],
        centres={own.name: own.centre for own in covariates},
        spreads={own.name: own.spread for own in covariates},
        absorbed=[own.name for own in covariates if not own.varies_within_studies],
    )


def _require_few_coefficients(terms: Terms) -> None:
    n_effects, n_slopes = len(terms.treatments) - 1, len(terms.columns)
    n_interactions = len(terms.modifiers) * (1 if terms.shared else n_effects)
    if n_effects + n_slopes + n_interactions > MAX_COEFFICIENTS:
        raise ValueError(
            f"{len(terms.treatments)} treatments and {n_slopes} covariates give more than the "
            f"limit of {MAX_COEFFICIENTS} coefficients"
        )


def _treated(studies: Sequence[Study], treatments: Sequence[str]) -> Floats:
    """Arms x the treatments but the reference: 1 where an arm has the treatment."""
    position = {name: at for at, name in enumerate(treatments)}
    treatment_of = np.array([position[name] for study in studies for name in study.treatments])
    treated: Floats = (treatment_of[:, None] == np.arange(1, len(treatments))).astype(float)
    return treated


def _baseline_of(studies: Sequence[Study]) -> Indices:
    """For each arm, the number of its study's baseline arm."""
    n_arms = np.array([study.n_arms for study in studies], np.intp)
    return np.repeat(n_arms.cumsum() - n_arms, n_arms)


def _slopes(covariate: Covariate, terms: Terms, treated: Floats) -> _Slopes:
    """Its main effect, unless the baselines absorb that, and then any interactions."""
    name, n_arms = covariate.name, len(treated)
    coefficients, columns = [], [np.empty((n_arms, 0))]
    if covariate.varies_within_studies:
        coefficients.append(Coefficient(covariate=name))
        columns.append(np.ones((n_arms, 1)))
    if covariate.is_modifier and terms.shared:
        coefficients.append(Coefficient(covariate=name, shared=True))
        columns.append(treated.sum(axis=1, keepdims=True))
    elif covariate.is_modifier:
        coefficients += [Coefficient(treatment, name) for treatment in terms.treatments[1:]]
        columns.append(treated)
    return _Slopes(covariate, coefficients, np.hstack(columns))


def _patients(
    studies: Sequence[Study], slopes: Sequence[_Slopes], n_effects: int
) -> list[Patients]:
    outcomes = [
        study.table.columns["y"][rows] - arm_mean
        for study in studies
        if study.has_patients
        for rows, arm_mean in zip(study.rows, study.y, strict=True)
    ]
    patients = [Patients(arm, outcome, [], []) for arm, outcome in enumerate(outcomes)]
    first_coefficient = n_effects
    for covariate, coefficients, applies in slopes:
        for own in patients:
            own.covariates.append(covariate.deviations[own.arm])
            own.coefficients.append((first_coefficient + np.flatnonzero(applies[own.arm])).tolist())
        first_coefficient += len(coefficients)
    return patients
