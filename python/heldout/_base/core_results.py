"""What the Rust core returns. Each array has one entry per column, unless it says otherwise."""

from typing import TypedDict

from .types import Array, Flags, Floats


class Scores(TypedDict):
    """One pass over a log-likelihood. An array that was not asked for is empty."""

    elpd_loo: Floats
    p_loo: Floats
    pareto_k: Floats
    n_eff: Floats
    mcse: Floats
    status: Array
    r_eff: Floats
    lppd: Floats
    p_waic: Floats
    mean: Floats
    unmixed: Flags


class WeightDiagnostics(TypedDict):
    pareto_k: Floats
    n_eff: Floats
    log_sum: Floats
    tail_len: Array
    status: Array
    unmixed: Flags


class WeightedDensities(TypedDict):
    elpd: Floats
    lppd: Floats


class Summaries(TypedDict):
    values: Floats
    """Columns x the summary's values, flat."""
    pareto_k: Floats
    unmixed: Flags


class RefitScore(TypedDict):
    elpd: float
    mcse: float
    pareto_k: float
    n_eff: float
    status: int
    unmixed: bool


class Stacked(TypedDict):
    weights: Floats
    gap: float
