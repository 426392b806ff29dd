"""Priors, with defaults that follow the outcome's own scale."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._base.types import Floats
from .covariates import Covariate
from .regression import Design

COEFFICIENT_SCALES = 100.0
"""The default SD of coefficients, in outcome scales: too wide to move an estimate."""
SPREAD_SCALES = 5.0
"""The same for tau and sigma. It is narrower, since a few studies leave tau's tail to the prior."""
FLAT_SCALES = 1e6
"""The same for continuous baselines. Which arm comes first then moves no result in ten digits."""


class Spread(NamedTuple):
    """A standard deviation that is known, or else log-normal, or else half-normal."""

    known: float | None
    prior_sd: float
    log_normal: tuple[float, float] | None = None
    """The mean and SD of its log."""

    def describe(self, name: str) -> str:
        if self.known is not None:
            return f"{name} = {self.known:.4g}, known"
        if self.log_normal is not None:
            mean, sd = self.log_normal
            return f"log {name}^2 N({2 * mean:.4g}, {2 * sd:.4g}^2)"
        return f"{name} half-normal({self.prior_sd:.4g})"


@dataclass(frozen=True)
class Priors:
    """Baselines and coefficients are normal, and the coefficients' mean is zero."""

    baseline_mean: float
    baseline_sd: float
    coefficient_sds: list[float]
    tau: Spread
    sigma: Spread
    has_flat_baselines: bool = False
    is_tau_scaled: bool = False
    """Whether the studies set the scale of tau's prior."""

    def tau_sds_without(self, design: Design, sets: Sequence[Sequence[int]]) -> list[float]:
        """The SD of tau's prior without each set of studies. Empty if they do not set it."""
        if not self.is_tau_scaled:
            return []
        squares = _contrast_squares(design)
        return [
            SPREAD_SCALES * _root_mean(np.delete(squares, own, axis=0).sum(axis=0)) for own in sets
        ]

    def tau_sds_without_each(self, design: Design) -> list[float]:
        """The same for each study in turn, in linear time."""
        if not self.is_tau_scaled:
            return []
        squares = _contrast_squares(design)
        # Not the total less each, in which an outlier would cancel every digit of the rest.
        before, after = np.zeros_like(squares), np.zeros_like(squares)
        before[1:], after[:-1] = squares[:-1].cumsum(axis=0), squares[:0:-1].cumsum(axis=0)[::-1]
        return [SPREAD_SCALES * _root_mean(sums) for sums in before + after]

    def describe(self, design: Design, *, is_random: bool, has_sigma: bool) -> str:
        # Coefficients of one covariate share a prior, and so do the treatment effects.
        sd_by_name = {
            own.covariate or "effects": sd
            for own, sd in zip(design.terms.coefficients, self.coefficient_sds, strict=True)
        }
        baselines = f"N({self.baseline_mean:.4g}, {self.baseline_sd:.4g}^2)"
        parts = [f"baselines {'flat' if self.has_flat_baselines else baselines}"]
        parts += [f"{name} N(0, {sd:.4g}^2)" for name, sd in sd_by_name.items()]
        if is_random:
            parts.append(self.tau.describe("tau"))
        if has_sigma:
            parts.append(self.sigma.describe("sigma"))
        return f"Priors: {'; '.join(parts)}."

    def to_record(self) -> dict[str, Any]:
        """Built-in values."""
        return vars(self) | {"tau": self.tau._asdict(), "sigma": self.sigma._asdict()}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Priors:
        fields = dict(record)
        fields["tau"], fields["sigma"] = Spread(**record["tau"]), Spread(**record["sigma"])
        return cls(**fields)


class Given(NamedTuple):
    """What the user set, as `Network.fit` names it. None leaves it unknown, or to its default."""

    tau: float | None
    sigma: float | None
    prior_sd: float | None
    tau_prior_sd: float | None
    tau2_log_normal: tuple[float, float] | None
    baseline_prior: tuple[float, float] | None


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


def choose_priors(
    design: Design, covariates: Sequence[Covariate], given: Given, *, has_counts: bool
) -> Priors:
    """What was given, and defaults for the rest."""
    scales = _LINK_SCALES if has_counts else _outcome_scales(design)
    sd = COEFFICIENT_SCALES * scales.level if given.prior_sd is None else given.prior_sd
    spreads: dict[str | None, float] = {}
    if given.prior_sd is None and not has_counts:
        for own in covariates:
            spreads |= zip(own.variable.columns, own.spreads.tolist(), strict=True)
    flat = scales.centre, math.inf if has_counts else FLAT_SCALES * scales.level
    tau = Spread(given.tau, given.tau_prior_sd or SPREAD_SCALES * scales.effect)
    if given.tau2_log_normal is not None:
        mean, spread = given.tau2_log_normal
        tau = tau._replace(log_normal=(mean / 2, spread / 2))
    sigma = given.sigma if design.patients and not has_counts else _UNUSED_SIGMA
    is_tau_default = given.tau is None and given.tau_prior_sd is None and tau.log_normal is None
    return Priors(
        *(given.baseline_prior or flat),
        coefficient_sds=[sd / spreads.get(own.covariate, 1.0) for own in design.terms.coefficients],
        tau=tau,
        sigma=Spread(sigma, SPREAD_SCALES * scales.patient),
        has_flat_baselines=given.baseline_prior is None,
        is_tau_scaled=is_tau_default and not has_counts,
    )


def _outcome_scales(design: Design) -> _Scales:
    patient_sd = math.sqrt(_pooled_variance(design, range(len(design.patients))))
    effect = _root_mean(_contrast_squares(design).sum(axis=0))
    has_level = np.repeat(design.has_levels, np.diff([0, *design.ends]))
    levels = np.array(design.y)[has_level] if has_level.any() else np.zeros(1)
    return _Scales(
        centre=float(levels.mean()),
        level=max(effect, float(levels.std()), patient_sd),
        effect=effect,
        patient=patient_sd or effect,
    )


def _pooled_variance(design: Design, arms: range) -> float:
    outcomes = [design.patients[arm].outcome for arm in arms]
    return sum(float(own @ own) for own in outcomes) / max(sum(len(own) - 1 for own in outcomes), 1)


def _contrast_squares(design: Design) -> Floats:
    """Studies x 2: the sum of its contrasts' squares and variances, and their number.

    A multi-arm study gives the mean over all its pairs for each contrast, so no arm is special.
    """
    sums = np.empty((len(design.ends), 2))
    for study, arms in enumerate(design.arms_by_study):
        y, entries, count = design.y[arms.start : arms.stop], design.covariances[study], len(arms)
        centre = sum(y) / count
        # Over all pairs, the mean square of a difference is twice the variance about the mean.
        squares = sum((own - centre) ** 2 for own in y)
        squares += sum(entries[:: count + 1]) - sum(entries) / count
        if arms.start < len(design.patients):
            inverse_sizes = sum(1 / design.sizes[arm] for arm in arms)
            squares += _pooled_variance(design, arms) * inverse_sizes * (count - 1) / count
        sums[study] = 2 * squares, count - 1
    return sums


def _root_mean(sums: Floats) -> float:
    """1 if there is no contrast, or every contrast and SE is zero."""
    return math.sqrt(sums[0] / sums[1]) if sums[0] > 0 else 1.0
