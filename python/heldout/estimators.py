"""`loo` and `waic`: an elpd from a log-likelihood."""

from typing import Any

from ._engine import Tails, score
from .elpd import Elpd
from .sources import VarName, as_source


def loo(
    log_lik: Any,
    *,
    group: Any = None,
    r_eff: Any = 1.0,
    var_name: VarName = None,
    chunk_size: int | None = None,
    tail_len: int | None = None,
    threads: int | None = None,
) -> Elpd:
    """Leave-one-out, or leave-one-group-out, by Pareto smoothed importance sampling.

    Parameters
    ----------
    log_lik
        Draws x observations, chains x draws x observation axes, or any other source.
    group
        A label per observation, or the name of a dimension or coordinate. Each draw's
        log-likelihood is summed within groups, and the groups are held out.
    r_eff
        The relative efficiency of the draws: a number, one per held-out unit, or "auto" to
        estimate it from the chains.
    var_name
        The variable, or the variables to score together, if the input holds several.
    chunk_size
        Observations per block. It changes memory use and never the result.
    tail_len
        The number of draws to smooth, in place of min(S / 5, 3 sqrt(S / r_eff)) rounded up.
    threads
        By default `RAYON_NUM_THREADS`, or else every core.

    Examples
    --------
    >>> import numpy as np, heldout
    >>> mean = np.random.default_rng(0).normal(0, 0.2, size=(4000, 1))
    >>> result = heldout.loo(-0.5 * (np.array([-1.0, 0.0, 0.5]) - mean) ** 2)
    >>> result.unit, result.n_units, round(result.elpd, 1)
    ('observation', 3, -0.7)
    """
    source = as_source(log_lik, var_name)
    tails = Tails.of(source, r_eff, tail_len)
    return score(source, group, tails, chunk_size=chunk_size, threads=threads).loo()._warned()


def waic(
    log_lik: Any,
    *,
    group: Any = None,
    var_name: VarName = None,
    chunk_size: int | None = None,
    threads: int | None = None,
) -> Elpd:
    """The widely applicable information criterion, on the elpd scale.

    Arguments are as for `loo`.
    """
    source = as_source(log_lik, var_name)
    return (
        score(source, group, None, waic=True, chunk_size=chunk_size, threads=threads)
        .waic()
        ._warned()
    )
