"""The core's kernels for arrays as ArviZ passes them, with the sample axes last."""

from dataclasses import replace

import numpy as np

from .. import _core
from .._base.arguments import finite
from .._base.types import Array, Floats
from ..engine.tails import Tails
from ..estimators.psis import Psis, smooth
from ..sources.arrays import unlabelled
from ..sources.readers.memory import MemoryReader
from ..sources.source import Source

MIN_CHAIN_LEN = 6
"""Each half of a split chain needs three draws for an autocorrelation."""


def _source(array: Array, n_sample_axes: int) -> Source:
    moved = np.moveaxis(array, range(-n_sample_axes, 0), range(n_sample_axes))
    return unlabelled(MemoryReader(moved, n_sample_axes, "log_lik"), moved.shape, n_sample_axes)


def smooth_last_axes(
    array: Array, n_sample_axes: int, tails: Tails, negate: bool, threads: int | None
) -> Psis:
    """With the weights in the array's shape, and k and the sums in that of its other axes."""
    result = smooth(_source(array, n_sample_axes), tails, negate=negate, threads=threads)
    return replace(
        result,
        log_weights=np.moveaxis(result.log_weights, range(n_sample_axes), range(-n_sample_axes, 0)),
        pareto_k=result.pareto_k.reshape(array.shape[:-n_sample_axes]),
        log_sum=result.log_sum.reshape(array.shape[:-n_sample_axes]),
    )


def elpd_and_p(
    log_lik: Array, weights: Array, n_sample_axes: int, threads: int | None
) -> tuple[Floats, Floats]:
    log_lik, weights = np.broadcast_arrays(log_lik, weights)
    left, right = (_source(array, n_sample_axes).reader for array in (log_lik, weights))
    parts = [
        _core.elpd_from_weights(left.block(span, threads), right.block(span, threads), threads)
        for span in left.spans(min(left.block_width(), right.block_width()))
    ]
    shape = log_lik.shape[:-n_sample_axes]
    elpd = np.concatenate([part["elpd"] for part in parts]).reshape(shape)
    lppd = np.concatenate([part["lppd"] for part in parts]).reshape(shape)
    return elpd, lppd - elpd


def summarise(
    kind: str,
    x: Array,
    log_ratios: Array,
    y: Array | None,
    n_sample_axes: int,
    tails: Tails,
    threads: int | None,
) -> tuple[Floats, Floats]:
    """The core's summary, with its values along a last axis, and the k of the weights."""
    x, log_ratios = np.broadcast_arrays(x, log_ratios)
    shape = x.shape[:-n_sample_axes]
    observed = None if y is None else finite("y", np.broadcast_to(y, shape)).ravel()
    left, right = (_source(array, n_sample_axes).reader for array in (x, log_ratios))
    parts = [
        _core.summarise(
            kind,
            left.block(span, threads),
            {"log_ratios": right.block(span, threads)},
            first=span.start,
            tail=tails.rule(left.n_draws, span.stop - span.start),
            probabilities=None,
            y=None if observed is None else observed[span],
            seed=0,
            threads=threads,
        )
        for span in left.spans(min(left.block_width(), right.block_width()))
    ]
    values = np.concatenate([part["values"] for part in parts]).reshape(*shape, -1)
    return values, np.concatenate([part["weights_k"] for part in parts]).reshape(shape)


def ess_of_mean(array: Array, n_sample_axes: int, threads: int | None) -> Floats:
    draws = _source(array, n_sample_axes)
    parts = [
        _core.relative_eff(block, n_chains=draws.n_chains or 1, arviz_mean=True, threads=threads)
        for _, block in draws.reader.blocks(None, threads)
    ]
    return np.concatenate(parts).reshape(array.shape[:-n_sample_axes]) * draws.n_draws


def has_ess(array: Array) -> bool:
    """Whether `ess_of_mean` takes it; the last axis must be the draws."""
    return array.size > 0 and array.shape[-1] >= MIN_CHAIN_LEN and array.dtype.kind in "fiub"
