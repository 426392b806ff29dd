"""The object that ArviZ's `stats.module` hook calls.

It overrides the steps that ArviZ runs once per observation in Python. Input that the kernel
refuses, such as NaN, goes to ArviZ's own code, so that enabling the backend never breaks a script.
"""

import math
from typing import Any

import numpy as np
import xarray
from arviz_stats.base import array_stats
from arviz_stats.base.dataarray import BaseDataArray
from arviz_stats.validate import validate_dims

from .._base.types import Array
from .._engine import Tails
from . import kernels

_LAZY = {"dask": "parallelized", "dask_gufunc_kwargs": {"allow_rechunk": True}}


class Backend(BaseDataArray):  # type: ignore[misc]
    def __init__(self, replaced: Any, threads: int | None) -> None:
        super().__init__(array_class=array_stats)
        self.array_stats = array_stats
        self.replaced, self.threads = replaced, threads

    def _threads(self, data: Any) -> int | None:
        return 1 if data.chunks is not None and self.threads is None else self.threads

    def psislw(self, da: Any, r_eff: Any = 1, dim: Any = None) -> Any:
        dims, threads = validate_dims(dim), self._threads(da)
        if (
            len(dims) > 2
            or np.ndim(r_eff)
            or not 0 < r_eff < math.inf
            or not set(dims) <= set(da.dims)
        ):
            return super().psislw(da, r_eff=r_eff, dim=dim)
        n_draws = math.prod(da.sizes[name] for name in dims)
        tails = Tails(
            float(r_eff),
            1,
            min(int(array_stats._get_ps_tails(n_draws, float(r_eff), tail="right")), n_draws - 1),
        )

        def smooth(log_lik: Array) -> Any:
            try:
                return kernels.log_weights(log_lik, len(dims), tails, True, threads)[:2]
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
        da: Any,
        sample_dims: Any = None,
        r_eff: Any = 1.0,
        log_weights: Any = None,
        pareto_k: Any = None,
        log_jacobian: Any = None,
    ) -> Any:
        dims, threads = validate_dims(sample_dims), self._threads(da)
        if log_weights is not None and pareto_k is None:
            return super().loo(da, sample_dims, r_eff, log_weights, pareto_k, log_jacobian)
        if log_weights is None:
            log_weights, pareto_k = self.psislw(da, r_eff=r_eff, dim=dims)

        def score(log_lik: Array, weights: Array, k: Array, jacobian: Array) -> Any:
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
        da: Any,
        sample_dims: Any = None,
        method: str = "bulk",
        relative: bool = False,
        prob: Any = None,
    ) -> Any:
        dims, threads = validate_dims(sample_dims), self._threads(da)
        if (
            method != "mean"
            or relative
            or prob is not None
            or len(dims) > 2
            or not set(dims) <= set(da.dims)
            or not kernels.has_ess(da.transpose(..., *dims))
        ):
            return super().ess(
                da, sample_dims=sample_dims, method=method, relative=relative, prob=prob
            )
        return xarray.apply_ufunc(
            lambda draws: kernels.ess_of_mean(draws, len(dims), threads),
            da,
            input_core_dims=[dims],
            output_dtypes=[float],
            **_LAZY,
        ).compute()
