"""`loo` and `waic`: an elpd from a log-likelihood."""

from typing import TYPE_CHECKING, cast

from .._base.extras import is_posterior
from .._base.types import Group, Labels, Numbers
from ..engine.job import Job
from ..engine.scan import scan
from ..engine.tails import REff, Tails
from ..engine.unit_blocks import mixture_log_weights
from ..results.elpd import Elpd, warned
from ..sources.inputs import DrawsLike, as_source
from ..sources.roles import LOG_LIK, Request, VarName
from ..sources.source import HeldOut, Source, held_out, weighted, with_weights
from ..sources.weights import Weights
from .jacobian import Jacobian
from .subsample import Subsample

if TYPE_CHECKING:
    from ..models.posterior import Posterior


def loo(
    log_lik: DrawsLike,
    *,
    group: Group = None,
    log_jacobian: Numbers | None = None,
    log_weights: Numbers | None = None,
    mixture: bool = False,
    subsample: int | Labels | None = None,
    surrogate: Numbers | None = None,
    repair: bool = True,
    seed: int = 0,
    max_refits: int | None = None,
    progress: bool = True,
    r_eff: REff | None = None,
    var_name: VarName = None,
    chunk_size: int | None = None,
    tail_len: int | None = None,
    threads: int | None = None,
) -> Elpd:
    """Leave-one-out, or leave-one-group-out, by Pareto smoothed importance sampling (PSIS).

    Given a `Posterior`, it integrates out each unit's own parameters first, and mends the units
    where PSIS fails by moment matching or a refit. `method_i` says how each was scored.

    Parameters
    ----------
    log_lik
        The log density of each observation under each posterior draw: draws x observations, or
        chains x draws x observation axes; or a trace, fit, frame, dict, file, `Posterior` or other
        `Source`.
    group
        A label per observation, or the name of a dimension or coordinate. Each draw's
        log-likelihood is summed within groups, and the groups are held out.
    log_jacobian
        If the model is of a transform z of the outcome y, log |dz/dy| for each observation: -log y
        for a model of log y. The result is then for y, and compares with models of y.
    log_weights
        For weighted draws, or those of an approximation q, log p - log q of each, up to a constant.
        By default they are read from an input that holds them. 0 means equal weights.
    mixture
        Whether the draws are from the posterior times the sum over units of 1 / likelihood. The
        source is then read twice.
    subsample
        The number of units to score, chosen at random, or the labels of a random sample. The totals
        are then estimates, with a `subsampling_se`.
    surrogate
        For a subsample, a cheap stand-in for each observation's elpd, such as its log-likelihood at
        the posterior mean. That is the default for a `Posterior`, and WAIC for stored values.
    repair
        With False, a `Posterior` is scored by PSIS alone, as its log-likelihood would be.
    seed
        For a subsample, and for a `Posterior`'s integrals and refits.
    max_refits
        The most units to refit, worst first. The others stay flagged.
    progress
        Whether a repair that takes long shows a bar. If it is interrupted, the same call goes on
        from there, and the exception's `partial` is the result so far.
    r_eff
        The relative efficiency of the draws: a number, one per held-out unit, or "auto" to
        estimate it from the chains. By default 1, though the MCSEs of a repaired `Posterior`
        allow for its chains.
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
    source = weighted(source, log_weights)
    plan, jacobian = held_out(source, group), Jacobian.of(log_jacobian, source.description)
    if mixture:
        source = _as_mixture(source, plan, chunk_size, threads)
    sample = None if subsample is None else Subsample.of(subsample, plan, seed)
    if sample is None and surrogate is not None:
        raise ValueError("surrogate is for a subsample; pass subsample too")
    if sample is not None and sample.is_everything:
        sample = None

    if sample is not None:
        guesses = sample.surrogate(surrogate, source, chunk_size, threads)
    if repair and is_posterior(source):
        from .ladder.leave_out import repaired_loo
        from .ladder.repairs import Effort

        effort, posterior = Effort(seed, max_refits, progress, threads), cast("Posterior", source)
        result = repaired_loo(posterior, group, sample, r_eff, tail_len, effort, chunk_size)
    else:
        tails = Tails.of(
            source.description, plan.units.layout, 1.0 if r_eff is None else r_eff, tail_len
        )
        if sample is not None:
            plan, tails = sample.narrowed(plan, tails)
        result = scan(source, plan, Job(tails, loo=True), chunk_size, threads).loo()
    return warned(jacobian.applied(result if sample is None else sample.expanded(result, guesses)))


def _as_mixture(
    source: Source, plan: HeldOut, chunk_size: int | None, threads: int | None
) -> Source:
    if is_posterior(source) or source.description.draws.weights is not None:
        raise ValueError(
            "mixture=True is for the log-likelihood of unweighted draws from the mixture of the "
            "leave-out posteriors, and not for a Posterior or an approximation"
        )
    log_weights = mixture_log_weights(plan, chunk_size, threads)
    return with_weights(source, Weights(log_weights, is_mixture=True))


def waic(
    log_lik: DrawsLike,
    *,
    group: Group = None,
    log_jacobian: Numbers | None = None,
    log_weights: Numbers | None = None,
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
    source = weighted(source, log_weights)
    plan, jacobian = held_out(source, group), Jacobian.of(log_jacobian, source.description)
    job = Job(Tails.of(source.description, plan.units.layout), waic=True)
    return warned(jacobian.applied(scan(source, plan, job, chunk_size, threads).waic()))
