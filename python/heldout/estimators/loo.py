"""`loo` and `waic`: an elpd from a log-likelihood."""

from .._base.types import Group
from ..engine.job import Job
from ..engine.scan import scan
from ..engine.tails import REff, Tails
from ..results.elpd import Elpd, warned
from ..sources.inputs import DrawsLike, as_source
from ..sources.roles import LOG_LIK, Request, VarName
from ..sources.source import held_out


def loo(
    log_lik: DrawsLike,
    *,
    group: Group = None,
    r_eff: REff = 1.0,
    var_name: VarName = None,
    chunk_size: int | None = None,
    tail_len: int | None = None,
    threads: int | None = None,
) -> Elpd:
    """Leave-one-out, or leave-one-group-out, by Pareto smoothed importance sampling (PSIS).

    Parameters
    ----------
    log_lik
        The log density of each observation under each posterior draw: draws x observations, or
        chains x draws x observation axes; or a trace, fit, frame, dict, file or `Source`.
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
        By default `RAYON_NUM_THREADS`, `OMP_NUM_THREADS`, or else every core.

    Returns
    -------
    Elpd
        With one entry per observation, or per group in sorted order.

    References
    ----------
    Vehtari, Gelman and Gabry (2017). Practical Bayesian model evaluation using leave-one-out
    cross-validation and WAIC. Statistics and Computing 27.

    Examples
    --------
    >>> import numpy as np, heldout
    >>> mean = np.random.default_rng(0).normal(0, 0.2, size=(4000, 1))
    >>> result = heldout.loo(-0.5 * (np.array([-1.0, 0.0, 0.5]) - mean) ** 2)
    >>> result.unit, result.n_units, round(result.elpd, 1)
    ('observation', 3, -0.7)
    """
    source = as_source(log_lik, Request(LOG_LIK, var_name, threads=threads))
    plan = held_out(source, group)
    job = Job(Tails.of(source.description, plan.units.layout, r_eff, tail_len), loo=True)
    return warned(scan(source, plan, job, chunk_size, threads).loo())


def waic(
    log_lik: DrawsLike,
    *,
    group: Group = None,
    var_name: VarName = None,
    chunk_size: int | None = None,
    threads: int | None = None,
) -> Elpd:
    """The widely applicable information criterion (WAIC), on the elpd scale.

    Arguments are as for `loo`, whose diagnostics are better.

    Returns
    -------
    Elpd
        Its `p_i` is the variance of each unit's log-likelihood over the draws.

    References
    ----------
    Watanabe (2010). Asymptotic equivalence of Bayes cross validation and widely applicable
    information criterion in singular learning theory. Journal of Machine Learning Research 11.
    """
    source = as_source(log_lik, Request(LOG_LIK, var_name, threads=threads))
    plan = held_out(source, group)
    job = Job(Tails.of(source.description, plan.units.layout), waic=True)
    return warned(scan(source, plan, job, chunk_size, threads).waic())
