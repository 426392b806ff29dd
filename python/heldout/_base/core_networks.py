"""What the Rust core returns for a network of trials."""

from typing import TypedDict

from .types import Flags, Floats


class Summary(TypedDict):
    mean: float
    sd: float
    lower: float
    median: float
    upper: float
    mcse: float


class Posterior(TypedDict):
    coefficients: list[Summary]
    covariance: Floats
    """Coefficients x coefficients, flat."""
    tau: Summary | None
    """None if it is known, as is `sigma`."""
    sigma: Summary | None


class Draws(TypedDict):
    coefficients: Floats
    """Draws x coefficients, flat."""
    tau: Floats
    sigma: Floats
    level: Floats
    """One study's mean linear predictor over its arms, without their random effects."""


class Check(TypedDict):
    study: int
    forecasts: list[tuple[float, float, float]]
    """For each arm but the first: the observed difference, and the predictive mean and SD."""
    below: list[float]
    """For each arm, the predictive probability of a lower outcome beside the other arms."""
    shifts: list[float]
    """Each coefficient's mean without the study, minus that with it."""
    pareto_k: float


class StudyDeviance(TypedDict):
    mean: float
    at_mean: float
    n_data: int


class Diagnostics(TypedDict):
    n_draws: int
    pareto_k: float
    n_eff: float


class UnitScores(TypedDict):
    """Each array has an entry per unit, which is NaN or False where it is not estimable."""

    elpd: Floats
    mcse: Floats
    pareto_k: Floats
    n_eff: Floats
    refitted: Flags
    total_mcse: float
