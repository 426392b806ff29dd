"""What the Rust core returns. Each array has one entry per column, unless it says otherwise."""

from typing import TypedDict

from .types import Array, Flags, Floats, Indices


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
    weights_k: Floats
    """Of the weights alone."""
    unmixed: Flags


class Uniformity(TypedDict):
    """Each array has an entry for each point of `grid`."""

    p_value: float
    grid: Floats
    below: Floats
    lower: Floats
    upper: Floats


class RefitScore(TypedDict):
    elpd: float
    mcse: float
    pareto_k: float
    n_eff: float
    status: int
    unmixed: bool


class OwnParameters(TypedDict):
    count: Indices
    are_improper: Flags
    """Whether one of them has no prior."""


class Integration(TypedDict):
    log_lik: Floats
    """Units x draws, flat."""
    is_sound: Flags
    redrawn: Floats | None


class Total(TypedDict):
    mcse: float
    corrections: Floats | None


class Cloud(TypedDict):
    """Weighted draws."""

    points: Floats
    log_weights: Floats


class Unseen(TypedDict):
    """Units that the fit does not have."""

    elpd: Floats
    mcse: Floats
    pareto_k: Floats
    n_eff: Floats
    status: Array
    unmixed: Flags
    is_trusted: Flags
    total_mcse: float
    """Of the sum of those that are trusted."""


class Sampled(TypedDict):
    draws: Floats
    n_chains: int
    has_diverged: bool


class Repair(TypedDict):
    score: RefitScore
    is_trusted: bool
    n_draws: int
    points: Floats
    """With `log_weights`, they stand for the posterior that the repair led to."""
    log_weights: Floats


class Conditionals(TypedDict):
    log_lik: Floats
    """Draws x blocks, flat. NaN where the matrix is at fault."""
    faulty_draw: int | None
    fault: str


class Stacked(TypedDict):
    weights: Floats
    gap: float
