"""The object that ArviZ's `stats.module` hook calls.

It overrides the steps that ArviZ runs once per observation in Python. Input that the kernel
refuses, such as NaN, goes to ArviZ's own code, so that enabling the backend never breaks a script.
"""

import math

import numpy as np
import xarray
from arviz_stats.base import array_stats
from arviz_stats.base.dataarray import BaseDataArray
from arviz_stats.validate import validate_dims

from .._base.types import Array, Foreign
from ..engine.tails import Tails
from . import kernels

_LAZY = {"dask": "parallelized", "dask_gufunc_kwargs": {"allow_rechunk": True}}


def host_tail_len(n_draws: int, r_eff: float) -> int:
    """ArviZ has no public name for its rule, so `enable` checks the results against its own."""
    return int(array_stats._get_ps_tails(n_draws, r_eff, tail="right"))


class Backend(BaseDataArray):  # type: ignore[misc]
    def __init__(self, replaced: Foreign, threads: int | None) -> None:
        super().__init__(array_class=array_stats)
        self.array_stats = array_stats
        self.replaced, self.threads = replaced, threads

    def _threads(self, data: Foreign) -> int | None:
        return 1 if data.chunks is not None and self.threads is None else self.threads

    def psislw(self, da: Foreign, r_eff: Foreign = 1, dim: Foreign = None) -> Foreign:
        dims, threads = validate_dims(dim), self._threads(da)
        if not _are_sample_dims(dims, da) or np.ndim(r_eff) or not 0 < r_eff < math.inf:
            return super().psislw(da, r_eff=r_eff, dim=dim)
        n_draws = math.prod(da.sizes[name] for name in dims)
        tails = Tails(float(r_eff), tail_len=min(host_tail_len(n_draws, float(r_eff)), n_draws - 1))

        def smooth(log_lik: Array) -> Foreign:
            try:
                smoothed = kernels.smooth_last_axes(log_lik, len(dims), tails, True, threads)
                return smoothed.log_weights, smoothed.pareto_k
            except ValueError:
                return array_stats.psislw(log_lik, r_eff, axis=np.arange(-len(dims), 0))

        return xarray.apply_ufunc(
            smooth,
            da,
            input_core_dims=[dims],
            output_core_dims=[dims, []],
            output_dtypes=[float, float],
            **_LAZY,
        )

    def loo(
        self,
        da: Foreign,
        sample_dims: Foreign = None,
        r_eff: Foreign = 1.0,
        log_weights: Foreign = None,
        pareto_k: Foreign = None,
        log_jacobian: Foreign = None,
    ) -> Foreign:
        dims, threads = validate_dims(sample_dims), self._threads(da)
        if log_weights is not None and pareto_k is None:
            return super().loo(da, sample_dims, r_eff, log_weights, pareto_k, log_jacobian)
        if log_weights is None:
            log_weights, pareto_k = self.psislw(da, r_eff=r_eff, dim=dims)

        def score(log_lik: Array, weights: Array, k: Array, jacobian: Array) -> Foreign:
            elpd, p = kernels.elpd_and_p(log_lik, weights, len(dims), threads)
            return elpd + jacobian, np.broadcast_to(k, np.shape(elpd)).copy(), p

        inputs = (da, log_weights, pareto_k, 0.0 if log_jacobian is None else log_jacobian)
        try:
            results = xarray.apply_ufunc(
                score,
                *inputs,
                input_core_dims=[dims, dims, [], []],
                output_core_dims=[[], [], []],
                output_dtypes=[float] * 3,
                join="left",
                **_LAZY,
            )
            # Loaded together, so that lazy weights are computed once.
            loaded = xarray.Dataset(
                {str(at): result.variable for at, result in enumerate(results)}
            ).compute()
        except ValueError:
            return super().loo(da, sample_dims, r_eff, log_weights, pareto_k, log_jacobian)
        return tuple(result.copy(data=loaded[str(at)].values) for at, result in enumerate(results))

    def ess(
        self,
        da: Foreign,
        sample_dims: Foreign = None,
        method: str = "bulk",
        relative: bool = False,
        prob: Foreign = None,
    ) -> Foreign:
        dims, threads = validate_dims(sample_dims), self._threads(da)
        is_of_mean = method == "mean" and not relative and prob is None
        is_ours = is_of_mean and _are_sample_dims(dims, da)
        if not (is_ours and kernels.has_ess(da.transpose(..., *dims))):
            return super().ess(
                da, sample_dims=sample_dims, method=method, relative=relative, prob=prob
            )

        def of_mean(draws: Array) -> Array:
            return kernels.ess_of_mean(draws, len(dims), threads)

        try:
            return xarray.apply_ufunc(
                of_mean, da, input_core_dims=[dims], output_dtypes=[float], **_LAZY
            ).compute()
        except ValueError:
            return super().ess(da, sample_dims=sample_dims, method=method)


def _are_sample_dims(dims: list[str], data: Foreign) -> bool:
    """Whether they can be draws, or chains and draws."""
    return len(dims) <= 2 and set(dims) <= set(data.dims)
