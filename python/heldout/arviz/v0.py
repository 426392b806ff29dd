"""`loo`, `waic` and `psislw` with the signatures, conventions and result type of ArviZ 0.x."""

import math
from typing import NamedTuple

import numpy as np

from .._base.extras import import_extra, is_data_array
from .._base.text import listing
from .._base.types import Array, Foreign
from ..engine.job import Job
from ..engine.scan import Scan, scan
from ..engine.tails import Tails
from ..results.elpd import warned
from ..results.to_arviz import SCALES, arviz_0_result, is_arviz_0
from ..sources.arrays import from_array
from ..sources.source import Source, held_out
from . import kernels


class _Call(NamedTuple):
    """The arguments of a stand-in, with ArviZ's defaults filled in."""

    data: Foreign
    source: Source
    pointwise: bool
    scale: str

    def scan(self, job: Job) -> Scan:
        return scan(self.source, held_out(self.source, None), job, None, None)


def _prepare(
    data: Foreign, pointwise: bool | None, var_name: str | None, scale: str | None
) -> _Call:
    arviz = import_extra("arviz", "arviz")
    if not is_arviz_0():
        raise ImportError(
            f"this stands in for ArviZ 0.x; with ArviZ {arviz.__version__}, call "
            "heldout.arviz.enable() and use ArviZ's own functions"
        )
    data = arviz.convert_to_inference_data(data)
    source = from_array(arviz.stats.stats_utils.get_log_likelihood(data, var_name), "log_lik")
    scale = arviz.rcParams["stats.ic_scale"] if scale is None else scale.lower()
    if scale not in SCALES:
        raise TypeError(f"scale must be one of {listing(list(SCALES))}; got {scale!r}")
    pointwise = arviz.rcParams["stats.ic_pointwise"] if pointwise is None else pointwise
    return _Call(data, source, pointwise, scale)


def _ess_of_mean(variable: Foreign) -> Array:
    values = variable.transpose(..., "chain", "draw").values
    if kernels.has_ess(values) and np.isfinite(values).all():
        return kernels.ess_of_mean(values, 2, None)
    return np.asarray(import_extra("arviz", "arviz").ess(variable, method="mean")[variable.name])


def _default_reff(data: Foreign) -> float:
    """The posterior's mean ESS, over the number of draws. NaN if the posterior has a NaN."""
    if not hasattr(data, "posterior"):
        raise TypeError("the default reff needs a posterior group; pass reff")
    n_chains, n_draws = data.posterior.sizes["chain"], data.posterior.sizes["draw"]
    if n_chains == 1:
        return 1.0
    sizes = [_ess_of_mean(variable).ravel() for variable in data.posterior.data_vars.values()]
    return float(np.concatenate(sizes).mean() / (n_chains * n_draws))


def _tails(reff: float, n_draws: int) -> Tails:
    if math.isnan(reff):
        # In ArviZ's rule, a NaN leaves only the other bound: a fifth of the draws.
        return Tails(tail_len=math.ceil(n_draws / 5), drop_ties=True)
    return Tails(reff, drop_ties=True)


def loo(
    data: Foreign,
    pointwise: bool | None = None,
    var_name: str | None = None,
    reff: float | None = None,
    scale: str | None = None,
) -> Foreign:
    """As `arviz.loo`."""
    call = _prepare(data, pointwise, var_name, scale)
    reff = _default_reff(call.data) if reff is None else float(reff)
    result = call.scan(Job(_tails(reff, call.source.n_draws), loo=True)).loo()
    return arviz_0_result(warned(result), call.pointwise, call.scale)


def waic(
    data: Foreign,
    pointwise: bool | None = None,
    var_name: str | None = None,
    scale: str | None = None,
    dask_kwargs: object = None,
) -> Foreign:
    """As `arviz.waic`, whose variance has the divisor S. Dask input needs no `dask_kwargs`."""
    call = _prepare(data, pointwise, var_name, scale)
    scanned = call.scan(Job(Tails(), waic=True))
    scores = scanned.scores.copy()
    scores["p_waic"] = scores["p_waic"] * (1 - 1 / call.source.n_draws)
    result = scanned._replace(scores=scores).waic()
    return arviz_0_result(warned(result), call.pointwise, call.scale)


def psislw(
    log_weights: Foreign, reff: float = 1.0, normalize: bool = True
) -> tuple[Foreign, Foreign]:
    """As `arviz.psislw`: the draws are the last axis, or the dimension `__sample__`."""

    def smooth(ratios: Array) -> tuple[Array, Array]:
        tails = _tails(float(reff), ratios.shape[-1])
        smoothed = kernels.smooth_last_axes(ratios, 1, tails, False, None)
        weights = smoothed.log_weights
        if not normalize:
            weights += smoothed.log_sum[..., None]
        return weights, smoothed.pareto_k

    if not is_data_array(log_weights):
        return smooth(np.asanyarray(log_weights))
    weights, k = import_extra("xarray", "arviz").apply_ufunc(
        smooth, log_weights, input_core_dims=[["__sample__"]], output_core_dims=[["__sample__"], []]
    )
    return weights.rename("log_weights"), k.rename("pareto_shape")
