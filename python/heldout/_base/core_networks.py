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


class ArmForecast(TypedDict):
    arm: int
    observed: float
    mean: float
    sd: float


class Diagnostics(TypedDict):
    n_draws: int
    pareto_k: float
    n_eff: float


class StudyScores(TypedDict):
    """Each array has an entry per study, which is NaN or False where it is not estimable."""

    elpd: Floats
    mcse: Floats
    pareto_k: Floats
    n_eff: Floats
    estimable: Flags
    refitted: Flags
    total_mcse: float
