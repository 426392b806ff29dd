"""The core's kernels for arrays as ArviZ passes them, with the sample axes last."""

import numpy as np

from .. import _core
from .._base.types import Array, Floats
from .._engine import Tails
from ..importance import Psis, smooth
from ..sources.array import ArraySource

MIN_CHAIN_LEN = 6


def source(array: Array, n_sample_axes: int) -> ArraySource:
    split = array.ndim - n_sample_axes
    moved = np.moveaxis(array, range(split, array.ndim), range(n_sample_axes))
    return ArraySource(moved, array.shape[split:], array.shape[:split], "log_lik")


def log_weights(
    array: Array, n_sample_axes: int, tails: Tails, negate: bool, threads: int | None
) -> tuple[Floats, Floats, Psis]:
    """The weights in the array's shape, k in the shape of its other axes, and the whole result."""
    result = smooth(source(array, n_sample_axes), tails, negate=negate, threads=threads)
    weights = np.moveaxis(result.log_weights, range(n_sample_axes), range(-n_sample_axes, 0))
    return weights, result.pareto_k.reshape(array.shape[:-n_sample_axes]), result


def elpd_and_p(
    log_lik: Array, weights: Array, n_sample_axes: int, threads: int | None
) -> tuple[Floats, Floats]:
    log_lik, weights = np.broadcast_arrays(log_lik, weights)
    left, right = source(log_lik, n_sample_axes), source(weights, n_sample_axes)
    spans = left.spans(min(left.block_width(), right.block_width()))
    flat = np.concatenate(
        [
            _core.elpd_from_weights(left.block(span, threads), right.block(span, threads), threads)
            for span in spans
        ]
    )
    elpd, lppd = flat.reshape(-1, 2).T.reshape(2, *left.obs_shape)
    return elpd, lppd - elpd


def ess_of_mean(array: Array, n_sample_axes: int, threads: int | None) -> Floats:
    draws = source(array, n_sample_axes)
    parts = [
        _core.relative_eff(block, 0, draws.n_chains or 1, None, True, threads)
        for _, block in draws.blocks(None, threads)
    ]
    return np.concatenate(parts).reshape(draws.obs_shape) * draws.n_draws


def has_ess(array: Array) -> bool:
    """Whether `ess_of_mean` takes it; the last axis must be the draws."""
    return array.size > 0 and array.shape[-1] >= MIN_CHAIN_LEN and array.dtype.kind in "fiub"
