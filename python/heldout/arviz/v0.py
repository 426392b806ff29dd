"""`loo`, `waic` and `psislw` with the signatures, conventions and result type of ArviZ 0.x."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._base.extras import import_extra, is_instance
from .._base.text import listing
from .._base.types import Array
from .._engine import Tails, score
from ..sources import Source, as_source
from . import kernels
from .results import SCALES, is_v0, series


def _prepare(
    data: Any, pointwise: bool | None, var_name: str | None, scale: str | None
) -> tuple[Any, Source, bool, str]:
    arviz = import_extra("arviz", "arviz")
    if not is_v0():
        raise ImportError(
            f"this stands in for ArviZ 0.x; with ArviZ {arviz.__version__}, call "
            "heldout.arviz.enable() and use ArviZ's own functions"
        )
    data = arviz.convert_to_inference_data(data)
    source = as_source(arviz.stats.stats_utils.get_log_likelihood(data, var_name=var_name))
    scale = arviz.rcParams["stats.ic_scale"] if scale is None else scale.lower()
    if scale not in SCALES:
        raise TypeError(f"scale must be one of {listing(list(SCALES))}; got {scale!r}")
    return (
        data,
        source,
        arviz.rcParams["stats.ic_pointwise"] if pointwise is None else pointwise,
        scale,
    )


def _default_reff(data: Any) -> float:
    """The posterior's mean ESS, over the number of draws."""
    if not hasattr(data, "posterior"):
        raise TypeError("the default reff needs a posterior group; pass reff")
    n_chains, n_draws = data.posterior.sizes["chain"], data.posterior.sizes["draw"]
    if n_chains == 1:
        return 1.0
    sizes = []
    for name, variable in data.posterior.data_vars.items():
        values = variable.transpose(..., "chain", "draw").values
        sizes.append(
            kernels.ess_of_mean(values, 2, None)
            if kernels.has_ess(values)
            else import_extra("arviz", "arviz").ess(variable, method="mean")[name].values
        )
    return float(np.concatenate([np.ravel(own) for own in sizes]).mean() / (n_chains * n_draws))


def loo(
    data: Any,
    pointwise: bool | None = None,
    var_name: str | None = None,
    reff: float | None = None,
    scale: str | None = None,
) -> Any:
    """As `arviz.loo`."""
    data, source, pointwise, scale = _prepare(data, pointwise, var_name, scale)
    tails = Tails(_default_reff(data) if reff is None else float(reff), 1, drop_ties=True)
    return series(score(source, None, tails).loo()._warned(), pointwise, scale)


def waic(
    data: Any,
    pointwise: bool | None = None,
    var_name: str | None = None,
    scale: str | None = None,
    dask_kwargs: Any = None,
) -> Any:
    """As `arviz.waic`, whose variance has the divisor S. Dask input needs no `dask_kwargs`."""
    _, source, pointwise, scale = _prepare(data, pointwise, var_name, scale)
    scores = score(source, None, None, waic=True)
    fields = scores.fields | {"p_waic": scores.fields["p_waic"] * (1 - 1 / source.n_draws)}
    return series(replace(scores, fields=fields).waic()._warned(), pointwise, scale)


def psislw(log_weights: Any, reff: float = 1.0, normalize: bool = True) -> tuple[Any, Any]:
    """As `arviz.psislw`: the draws are the last axis, or the dimension `__sample__`."""

    def smooth(ratios: Array) -> tuple[Array, Array]:
        weights, k, result = kernels.log_weights(
            ratios, 1, Tails(float(reff), 1, drop_ties=True), False, None
        )
        if not normalize:
            weights += result.log_sum.reshape(*k.shape, 1)
        return weights, k

    if not is_instance(log_weights, "xarray", "DataArray"):
        return smooth(np.asanyarray(log_weights))
    weights, k = import_extra("xarray", "arviz").apply_ufunc(
        smooth, log_weights, input_core_dims=[["__sample__"]], output_core_dims=[["__sample__"], []]
    )
    return weights.rename("log_weights"), k.rename("pareto_shape")
