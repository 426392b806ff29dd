"""`relative_eff`: how many independent draws each observation's draws are worth."""

from functools import partial

import numpy as np

from .. import _core
from .._base.types import Array, Floats, Indices, Labels
from ..results.labels import encode
from ..sources.draws import Draws, per_draw
from ..sources.inputs import DrawsLike, as_source
from ..sources.roles import LOG_LIK, Request, VarName


def relative_eff(
    log_lik: DrawsLike,
    chain_id: Labels | None = None,
    *,
    var_name: VarName = None,
    chunk_size: int | None = None,
    threads: int | None = None,
) -> Floats:
    """The effective sample size of each observation's likelihood, divided by the number of draws.

    Arguments that are not listed are as for `loo`.

    Parameters
    ----------
    log_lik
        The log-likelihood itself, not its exp, so that nothing underflows.
    chain_id
        A chain label per draw, if `log_lik` has no chains of its own. Chains may be interleaved.

    Returns
    -------
    ndarray
        One value per observation, for `r_eff`.

    References
    ----------
    Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021). Rank-normalization, folding, and
    localization: an improved R-hat for assessing convergence of MCMC. Bayesian Analysis 16.
    """
    source = as_source(log_lik, Request(LOG_LIK, var_name, threads=threads))
    about, reader = source.description, source.reader
    if chain_id is None:
        remedy = "give chain_id, a label per draw"
        n_chains, order = about.draws.require_chains(about.name, remedy), None
    else:
        n_chains, order = _chains(chain_id, about.draws)
    efficiency = partial(_block_efficiency, n_chains, order)
    if reader.dask_array is not None:
        from ..engine.distributed import map_in_place

        return np.concatenate(map_in_place(reader.dask_array, efficiency, threads))
    blocks = reader.blocks(chunk_size, threads)
    return np.concatenate([efficiency(block, columns, threads) for columns, block in blocks])


def _chains(chain_id: Labels, draws: Draws) -> tuple[int, Indices | None]:
    """Their number, and the order that puts the draws chain by chain, if they are not so."""
    labels, chain_of = encode(per_draw("chain_id", chain_id, draws), "chain_id", "draw")
    lengths = np.bincount(chain_of)
    if other := int(np.argmax(lengths != lengths[0])):
        raise ValueError(
            f"chains must be equally long, got chain lengths {lengths[0]} and {lengths[other]} "
            f"(chains {labels[0]} and {labels[other]})"
        )
    is_interleaved = (np.diff(chain_of) < 0).any()
    return len(labels), np.argsort(chain_of, kind="stable") if is_interleaved else None


def _block_efficiency(
    n_chains: int, order: Indices | None, block: Array, columns: slice, threads: int | None
) -> Floats:
    return _core.relative_eff(
        block, first=columns.start, n_chains=n_chains, order=order, threads=threads
    )
