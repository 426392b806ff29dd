"""Priors, with defaults that follow the outcome's own scale."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .regression import Design
from .tables.study import Study

COEFFICIENT_SCALES = 100.0
"""The default SD of baselines and coefficients, in outcome scales: too wide to move an estimate."""
SPREAD_SCALES = 5.0
"""The same for tau and sigma. It is narrower, since a few studies leave tau's tail to the prior."""


class Spread(NamedTuple):
    """A standard deviation that is known, or else has a half-normal prior."""

    known: float | None
    prior_sd: float

    def describe(self, name: str) -> str:
        if self.known is None:
            return f"{name} half-normal({self.prior_sd:.4g})"
        return f"{name} = {self.known:.4g}, known"


@dataclass(frozen=True)
class Priors:
    """Baselines and coefficients are normal, and the coefficients' mean is zero."""

    baseline_mean: float
    baseline_sd: float
    coefficient_sds: list[float]
    tau: Spread
    sigma: Spread

    def describe(self, design: Design, *, is_random: bool) -> str:
        # Coefficients of one covariate share a prior, and so do the treatment effects.
        sd_by_name = {
            own.covariate or "effects": sd
            for own, sd in zip(design.coefficients, self.coefficient_sds, strict=True)
        }
        parts = [f"baselines N({self.baseline_mean:.4g}, {self.baseline_sd:.4g}^2)"]
        parts += [f"{name} N(0, {sd:.4g}^2)" for name, sd in sd_by_name.items()]
        if is_random:
            parts.append(self.tau.describe("tau"))
        if design.patients:
            parts.append(self.sigma.describe("sigma"))
        return f"Priors: {'; '.join(parts)}."

    def to_record(self) -> dict[str, Any]:
        """Built-in values."""
        return vars(self) | {"tau": self.tau._asdict(), "sigma": self.sigma._asdict()}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Priors":
        fields = dict(record)
        fields["tau"], fields["sigma"] = Spread(**record["tau"]), Spread(**record["sigma"])
        return cls(**fields)


class Given(NamedTuple):
    """What the user set, as `Network.fit` names it. None leaves it unknown, or to its default."""

    tau: float | None
    sigma: float | None
    prior_sd: float | None
    tau_prior_sd: float | None


class _Scales(NamedTuple):
    """Typical sizes in the outcome's own unit."""

    centre: float
    """The mean of the arms' means."""
    level: float
    """The largest of the SD of the arms' means and the next two."""
    effect: float
    """The root mean square of the contrasts and their SEs."""
    patient: float
    """The SD within arms."""


_LINK_SCALES = _Scales(centre=0.0, level=1.0, effect=1.0, patient=1.0)
"""Log odds and log rates have no unit."""
_UNUSED_SIGMA = 1.0
"""Without patients any known value does, and leaves nothing to integrate."""


def choose_priors(studies: Sequence[Study], design: Design, given: Given) -> Priors:
    """What was given, and defaults for the rest."""
    has_counts = studies[0].has_counts
    scales = _LINK_SCALES if has_counts else _outcome_scales(studies, design)
    if given.prior_sd is None:
        baseline_mean, sd = scales.centre, COEFFICIENT_SCALES * scales.level
    else:
        baseline_mean, sd = 0.0, given.prior_sd
    is_per_covariate_sd = given.prior_sd is None and not has_counts
    coefficient_sds = [
        sd / design.spreads[own.covariate] if is_per_covariate_sd and own.covariate else sd
        for own in design.coefficients
    ]
    tau_sd = SPREAD_SCALES * scales.effect if given.tau_prior_sd is None else given.tau_prior_sd
    sigma = given.sigma if design.patients else _UNUSED_SIGMA
    return Priors(
        baseline_mean,
        baseline_sd=sd,
        coefficient_sds=coefficient_sds,
        tau=Spread(given.tau, tau_sd),
        sigma=Spread(sigma, SPREAD_SCALES * scales.patient),
    )


def _outcome_scales(studies: Sequence[Study], design: Design) -> _Scales:
    squares = sum(float(own.outcome @ own.outcome) for own in design.patients)
    freedom = sum(len(own.outcome) - 1 for own in design.patients)
    patient_variance = squares / max(freedom, 1)
    patient_sd = math.sqrt(patient_variance)
    effect = _contrast_scale(studies, patient_variance)
    arm_means = [study.y for study in studies if study.has_level]
    levels = np.concatenate(arm_means) if arm_means else np.zeros(1)
    return _Scales(
        centre=float(levels.mean()),
        level=max(effect, float(levels.std()), patient_sd),
        effect=effect,
        patient=patient_sd or effect,
    )


def _contrast_scale(studies: Sequence[Study], patient_variance: float) -> float:
    """1 if every contrast and SE is zero."""
    squares = []
    for study in studies:
        if study.has_patients:
            variances = patient_variance / np.array([len(rows) for rows in study.rows])
        else:
            variances = study.covariance.diagonal()
        squares.append((study.y[1:] - study.y[0]) ** 2 + variances[1:] + variances[0])
    return math.sqrt(np.concatenate(squares).mean()) or 1.0
