"""The importance-sampling layer on its own: smoothed weights and relative efficiencies."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from . import _core
from ._base.formats import Versioned
from ._base.text import Part, Summarised, count, listing, number
from ._base.types import Array, Flags, Floats, Indices
from ._engine import Tails
from .elpd import STATUS_NAMES, k_threshold, warn_unreliable
from .sources import Source, VarName, as_source
from .units import encode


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

    @property
    def flagged(self) -> Flags:
        return self.pareto_k > self.k_threshold

    def summary_parts(self) -> list[Part]:
        largest = float(np.fmax.reduce(self.pareto_k))
        size = (
            f"{self.log_weights.size // len(self.pareto_k)} draws x "
            f"{count(len(self.pareto_k), 'column')}"
        )
        return [
            f"PSIS weights for {size}. Largest Pareto k: {number(largest)}.",
            *high_k_concerns(self.flagged, self.k_threshold, "The weights are", "column"),
        ]


def high_k_concerns(flagged: Flags, threshold: float, subject: str, noun: str) -> list[str]:
    if not flagged.any():
        return []
    return [
        f"{subject} unreliable for {flagged.sum():,} of {count(flagged.size, noun)} (Pareto k "
        f"above {threshold:.2f}): {listing(np.flatnonzero(flagged))}."
    ]


def psis(
    log_ratios: Any,
    *,
    r_eff: Any = 1.0,
    tail_len: int | None = None,
    var_name: VarName = None,
    threads: int | None = None,
) -> Psis:
    """Pareto smoothed importance weights.

    `log_ratios` is a vector of draws, draws x columns, or chains x draws x column axes; -inf is a
    zero weight. For leave-one-out weights, pass minus the log-likelihood. The other arguments are
    as for `loo`.

    Examples
    --------
    >>> import numpy as np, heldout
    >>> weights = heldout.psis(np.random.default_rng(0).normal(0, 0.5, size=(1000, 2)))
    >>> np.exp(weights.log_weights).sum(axis=0).round(12)
    array([1., 1.])
    """
    source = as_source(log_ratios, var_name, "log_ratios", allow_vector=True)
    result = smooth(source, Tails.of(source, r_eff, tail_len), negate=False, threads=threads)
    warn_unreliable(
        *high_k_concerns(result.flagged, result.k_threshold, "The weights are", "column")
    )
    return result


def smooth(source: Source, tails: Tails, *, negate: bool, threads: int | None) -> Psis:
    """With `negate`, the source holds log-likelihoods and not log ratios."""
    rule = tails.rule(source.n_draws, source.n_obs)
    by_column = np.empty((source.n_obs, source.n_draws))
    blocks = [
        _core.log_weights(block, columns.start, negate, rule, by_column[columns], threads)
        for columns, block in source.blocks(None, threads)
    ]
    joined = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    joined["status"] = np.array(STATUS_NAMES)[joined["status"]]
    return Psis(
        by_column.T.reshape(source.shape), k_threshold=k_threshold(source.n_draws), **joined
    )


def relative_eff(
    log_lik: Any,
    chain_id: Any = None,
    *,
    var_name: VarName = None,
    chunk_size: int | None = None,
    threads: int | None = None,
) -> Floats:
    """The effective sample size of each observation's likelihood, divided by the number of draws.

    Pass the log-likelihood itself, not its exp, so that nothing underflows. Draws x observations
    needs `chain_id`, a chain label per draw; chains may be interleaved.
    """
    source = as_source(log_lik, var_name)
    order = None
    if chain_id is None:
        n_chains = source.require_chains("give chain_id, a label per draw")
    else:
        labels, chain_of = encode(chain_id, "chain_id", "draw")
        if len(chain_of) != source.n_draws:
            raise ValueError(f"chain_id has {len(chain_of)} labels for {source.n_draws} draws")
        lengths = np.bincount(chain_of)
        if other := int(np.argmax(lengths != lengths[0])):
            raise ValueError(
                f"chains must be equally long, got chain lengths {lengths[0]} and {lengths[other]} "
                f"(chains {labels[0]} and {labels[other]})"
            )
        n_chains = len(labels)
        if (np.diff(chain_of) < 0).any():
            order = np.argsort(chain_of, kind="stable")
    efficiency = partial(_block_efficiency, n_chains, order)
    if (lazy := source.dask_array()) is not None:
        from ._distributed import map_in_place

        return np.concatenate(map_in_place(lazy, efficiency, threads))
    return np.concatenate(
        [
            efficiency(block, columns, threads)
            for columns, block in source.blocks(chunk_size, threads)
        ]
    )


def _block_efficiency(
    n_chains: int, order: Indices | None, block: Array, columns: slice, threads: int | None
) -> Floats:
    return _core.relative_eff(block, columns.start, n_chains, order, False, threads)
