"""`psis`: smoothed importance weights on their own."""

from dataclasses import dataclass, replace

import numpy as np

from .. import _core
from .._base.formats import Versioned, public
from .._base.text import Part, Summarised, count, number
from .._base.types import Array, Flags, Floats
from ..engine.tails import REff, Tails
from ..results.estimates import STATUS_NAMES
from ..results.reliability import unless_none, warn_unreliable, weight_concerns
from ..sources.inputs import DrawsLike, as_source
from ..sources.roles import LOG_RATIOS, Request, VarName
from ..sources.source import Source


@public
@dataclass(frozen=True, eq=False, repr=False)
class Psis(Versioned, Summarised):
    """Smoothed importance weights, with one diagnostic per column."""

    log_weights: Floats
    """In the input's shape, and normalised so that each column's weights sum to 1."""
    pareto_k: Floats
    n_eff: Floats
    tail_len: Array
    status: Array
    log_sum: Floats
    """The log of each column's sum of smoothed ratios, which normalising divided out."""
    k_threshold: float
    unmixed: Flags | None = None
    """The columns whose chains disagree or have barely moved. None if there are none."""

    @property
    def flagged(self) -> Flags:
        """The columns whose weights are unreliable."""
        high_k = self.pareto_k > self.k_threshold
        return high_k if self.unmixed is None else high_k | self.unmixed

    def summary_parts(self) -> list[Part]:
        n_columns, largest = len(self.pareto_k), float(np.fmax.reduce(self.pareto_k))
        size = f"{self.log_weights.size // n_columns} draws x {count(n_columns, 'column')}"
        return [f"PSIS weights for {size}. Largest Pareto k: {number(largest)}.", *_concerns(self)]


def _concerns(weights: Psis) -> list[str]:
    high_k = weights.pareto_k > weights.k_threshold
    return weight_concerns("The weights are", high_k, weights.k_threshold, weights.unmixed, None)


def psis(
    log_ratios: DrawsLike,
    *,
    r_eff: REff = 1.0,
    tail_len: int | None = None,
    var_name: VarName = None,
    threads: int | None = None,
) -> Psis:
    """Pareto smoothed importance weights.

    Arguments that are not listed are as for `loo`.

    Parameters
    ----------
    log_ratios
        A vector of draws, draws x columns, or chains x draws x column axes; -inf is a zero weight.
        For leave-one-out weights, pass minus the log-likelihood.

    Returns
    -------
    Psis

    References
    ----------
    Vehtari, Simpson, Gelman, Yao and Gabry (2024). Pareto smoothed importance sampling. Journal of
    Machine Learning Research 25.

    Examples
    --------
    >>> import numpy as np, heldout
    >>> weights = heldout.psis(np.random.default_rng(0).normal(0, 0.5, size=(1000, 2)))
    >>> np.exp(weights.log_weights).sum(axis=0).round(12)
    array([1., 1.])
    """
    source = as_source(log_ratios, Request(LOG_RATIOS, var_name, threads=threads))
    about = source.description
    if about.draws.weights is not None:
        raise ValueError(
            f"{about.name} has draws with weights of their own, which may or may not be in the log "
            "ratios already; pass the ratios alone, as an array"
        )
    tails = Tails.of(about, about.columns, r_eff, tail_len)
    result = smooth(source, tails, negate=False, threads=threads)
    warn_unreliable(*about.cautions, *tails.cautions(source.n_draws), *_concerns(result))
    return replace(result, log_weights=_as_given(result.log_weights, source))


def _as_given(weights: Floats, source: Source) -> Floats:
    """Rows that were sorted into chains go back to where they were."""
    draws = source.description.draws
    if not draws.given_as_rows:
        return weights
    by_row = weights.reshape(draws.size, *weights.shape[len(draws.shape) :])
    return by_row if draws.rows is None else by_row[np.argsort(draws.rows)]


def smooth(source: Source, tails: Tails, *, negate: bool, threads: int | None) -> Psis:
    """With `negate`, the source holds log-likelihoods and not log ratios."""
    rule = tails.rule(source.n_draws, source.n_obs)
    by_column = np.empty((source.n_obs, source.n_draws))
    blocks = [
        _core.log_weights(
            block,
            first=columns.start,
            negate=negate,
            tail=rule,
            out=by_column[columns],
            threads=threads,
        )
        for columns, block in source.reader.blocks(None, threads)
    ]
    return Psis(
        log_weights=by_column.T.reshape(source.shape),
        pareto_k=np.concatenate([block["pareto_k"] for block in blocks]),
        n_eff=np.concatenate([block["n_eff"] for block in blocks]),
        tail_len=np.concatenate([block["tail_len"] for block in blocks]),
        status=np.array(STATUS_NAMES)[np.concatenate([block["status"] for block in blocks])],
        log_sum=np.concatenate([block["log_sum"] for block in blocks]),
        k_threshold=_core.k_threshold(source.n_draws),
        unmixed=unless_none(np.concatenate([block["unmixed"] for block in blocks])),
    )
