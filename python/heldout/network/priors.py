"""Priors, with defaults that follow the outcome's own scale."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .design import Design
from .studies import Study

COEFFICIENT_SCALES = 100.0
SPREAD_SCALES = 5.0


@dataclass(frozen=True)
class Priors:
    """Read by the core. `tau` and `sigma` are None where unknown, and then half-normal."""

    baseline: tuple[float, float]
    """The mean and SD of each study's baseline."""
    coefficients: list[float]
    tau: float | None
    tau_sd: float
    sigma: float | None
    sigma_sd: float

    def describe(self, design: Design, random: bool) -> str:
        # Coefficients of one covariate share a prior, and so do the treatment effects.
        by_name = {
            own.covariate or "effects": sd
            for own, sd in zip(design.coefficients, self.coefficients, strict=True)
        }
        parts = [f"baselines N({self.baseline[0]:.4g}, {self.baseline[1]:.4g}^2)"]
        parts += [f"{name} N(0, {sd:.4g}^2)" for name, sd in by_name.items()]
        for name, known, sd, used in (
            ("tau", self.tau, self.tau_sd, random),
            ("sigma", self.sigma, self.sigma_sd, bool(design.patients)),
        ):
            if used:
                parts.append(
                    f"{name} half-normal({sd:.4g})"
                    if known is None
                    else f"{name} = {known:.4g}, known"
                )
        return f"Priors: {'; '.join(parts)}."


def choose(
    studies: Sequence[Study],
    design: Design,
    tau: float | None,
    sigma: float | None,
    prior_sd: float | None,
    tau_prior_sd: float | None,
) -> Priors:
    centre, level_scale, effect_scale, patient_sd = (
        (0.0, 1.0, 1.0, 1.0) if studies[0].sizes is not None else _scales(studies, design)
    )
    if prior_sd is None:
        sd = COEFFICIENT_SCALES * level_scale
        spreads = design.spreads if studies[0].sizes is None else {}
        baseline, coefficients = (
            (centre, sd),
            [sd / spreads.get(own.covariate or "", 1.0) for own in design.coefficients],
        )
    else:
        baseline, coefficients = (0.0, prior_sd), [prior_sd] * len(design.coefficients)
    tau_sd = SPREAD_SCALES * effect_scale if tau_prior_sd is None else tau_prior_sd
    return Priors(
        baseline,
        coefficients,
        tau,
        tau_sd,
        sigma if design.patients else 1.0,
        SPREAD_SCALES * patient_sd,
    )


def _scales(studies: Sequence[Study], design: Design) -> tuple[float, float, float, float]:
    """The centre and scale of the arms' means, the scale of their differences, and the patients'
    SD.
    """
    squares = sum(float(columns[-1] @ columns[-1]) for _, columns, _ in design.patients)
    freedom = sum(len(columns[-1]) - 1 for _, columns, _ in design.patients)
    patient_variance = squares / max(freedom, 1)
    sizes = []
    for study in studies:
        variances = study.covariance.diagonal()
        if study.table.kind == "ipd":
            variances = patient_variance / np.array([len(rows) for rows in study.rows])
        sizes.append((study.y[1:] - study.y[0]) ** 2 + variances[1:] + variances[0])
    effect_scale = math.sqrt(np.concatenate(sizes).mean()) or 1.0
    levels = np.concatenate(
        [study.y for study in studies if study.table.kind != "contrasts"] or [np.zeros(1)]
    )
    patient_sd = math.sqrt(patient_variance)
    return (
        float(levels.mean()),
        max(effect_scale, float(levels.std()), patient_sd),
        effect_scale,
        patient_sd or effect_scale,
    )
