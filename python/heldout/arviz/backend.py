"""The object that ArviZ's `stats.module` hook calls.

It overrides the steps that ArviZ runs once per observation in Python. Input that the kernel
refuses, such as NaN, goes to ArviZ's own code, so that enabling the backend never breaks a script.
"""

import math
from collections.abc import Mapping

import numpy as np
import xarray
from arviz_stats.base import array_stats
from arviz_stats.base.dataarray import BaseDataArray
from arviz_stats.validate import validate_dims

from .. import _core
from .._base.types import Array, Foreign
from ..engine.tails import Tails
from . import kernels

_LAZY = {"dask": "parallelized", "dask_gufunc_kwargs": {"allow_rechunk": True}}
_VALUES = "__heldout_values__"
_HOST_PIT_SEED = 214
"""ArviZ's, for breaking ties. `enable` checks it."""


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
        if (tails := _host_tails(da, dims, r_eff)) is None:
            return super().psislw(da, r_eff=r_eff, dim=dim)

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

    def _summary(
        self,
        kind: str,
        da: Foreign,
        y_obs: Foreign,
        log_ratios: Foreign,
        weighting: Mapping[str, Foreign],
    ) -> tuple[Foreign, Foreign] | None:
        """The core's values along `_VALUES`, and k. None if ArviZ's own code must give them.

        One pass does it, with no array of weights. `weighting` has ArviZ's other keywords.
        """
        dims = validate_dims(weighting.get("sample_dims"))
        inputs = (da, log_ratios) if y_obs is None else (da, log_ratios, y_obs)
        are_loaded = all(isinstance(own, xarray.DataArray) and own.chunks is None for own in inputs)
        if not are_loaded or weighting.get("log_weights") is not None:
            return None
        tails = _host_tails(log_ratios, dims, weighting.get("r_eff", 1.0))
        if tails is None or any(set(own.dims) - set(log_ratios.dims) for own in inputs):
            return None

        def summarise(x: Array, ratios: Array, y: Array | None = None) -> tuple[Array, Array]:
            return kernels.summarise(kind, x, ratios, y, len(dims), tails, self.threads)

        try:
            values, pareto_k = xarray.apply_ufunc(
                summarise,
                *inputs,
                input_core_dims=[dims, dims, []][: len(inputs)],
                output_core_dims=[[_VALUES], []],
            )
        except ValueError:
            return None
        kept = [name for name in log_ratios.dims if name not in dims]
        return values, pareto_k.transpose(*kept).rename(log_ratios.name)

    def loo_expectation(
        self, da: Foreign, log_ratios: Foreign = None, kind: str = "mean", **weighting: Foreign
    ) -> Foreign:
        ours = {"mean": "mean", "var": "variance", "sd": "variance"}.get(kind)
        if ours is None or (found := self._summary(ours, da, None, log_ratios, weighting)) is None:
            return super().loo_expectation(da, log_ratios, kind, **weighting)
        values = found[0].isel({_VALUES: 0})
        return np.sqrt(values) if kind == "sd" else values, found[1]

    def loo_score(
        self,
        da: Foreign,
        y_obs: Foreign,
        log_ratios: Foreign = None,
        kind: str = "crps",
        **weighting: Foreign,
    ) -> Foreign:
        if (found := self._summary("crps", da, y_obs, log_ratios, weighting)) is None:
            return super().loo_score(da, y_obs, log_ratios, kind, **weighting)
        crps, spread = (found[0].isel({_VALUES: at}) for at in (1, 2))
        return -crps if kind == "crps" else -(crps / spread + 0.5) - 0.5 * np.log(spread), found[1]

    def loo_pit(
        self,
        da: Foreign,
        y_obs: Foreign,
        log_ratios: Foreign = None,
        *,
        random_state: Foreign = None,
        pareto_pit: bool = False,
        **weighting: Foreign,
    ) -> Foreign:
        if (
            pareto_pit
            or (found := self._summary("masses", da, y_obs, log_ratios, weighting)) is None
        ):
            options = {"random_state": random_state, "pareto_pit": pareto_pit}
            return super().loo_pit(da, y_obs, log_ratios, **options, **weighting)
        below, equal = (found[0].isel({_VALUES: at}) for at in (0, 1))
        rng = np.random.default_rng(_HOST_PIT_SEED if random_state is None else random_state)
        return below + rng.uniform(size=below.shape) * equal, found[1]

    def pareto_khat(
        self,
        da: Foreign,
        sample_dims: Foreign = None,
        r_eff: Foreign = None,
        tail: str = "both",
        log_weights: bool = False,
        **options: Foreign,
    ) -> Foreign:
        """`loo_expectations` calls this twice for each observation, on one vector of draws."""
        has_r_eff = isinstance(r_eff, int | float) and 0 < r_eff < math.inf
        is_plain = has_r_eff and not (log_weights or options) and tail in ("right", "both")
        is_vector = isinstance(sample_dims, str) and da.dims == (sample_dims,) and not da.coords
        if is_plain and is_vector and isinstance(da.data, np.ndarray):
            k = _khat(np.ascontiguousarray(da.data, float), r_eff, tail)
            if k is not None:
                # xarray's checks of a new array would take longer than the fit.
                scalar = xarray.Variable((), np.array(k), fastpath=True)
                return xarray.DataArray(scalar, {}, name="pareto_k", indexes={}, fastpath=True)
        return super().pareto_khat(da, sample_dims, r_eff, tail, log_weights, **options)

    def ess(
        self,
        da: Foreign,
        sample_dims: Foreign = None,
        method: str = "bulk",
        relative: bool = False,
        prob: Foreign = None,
        **options: Foreign,
    ) -> Foreign:
        dims, threads = validate_dims(sample_dims), self._threads(da)
        is_of_mean = (
            method == "mean" and not relative and prob is None and not any(options.values())
        )
        is_ours = is_of_mean and _are_sample_dims(dims, da)
        if not (is_ours and kernels.has_ess(da.transpose(..., *dims))):
            return super().ess(
                da, sample_dims=sample_dims, method=method, relative=relative, prob=prob, **options
            )

        def of_mean(draws: Array) -> Array:
            return kernels.ess_of_mean(draws, len(dims), threads)

        try:
            return xarray.apply_ufunc(
                of_mean, da, input_core_dims=[dims], output_dtypes=[float], **_LAZY
            ).compute()
        except ValueError:
            return super().ess(da, sample_dims=sample_dims, method=method)


def _host_tails(data: Foreign, dims: list[str], r_eff: Foreign) -> Tails | None:
    """None if the kernel cannot take these dimensions or this efficiency."""
    if not _are_sample_dims(dims, data) or np.ndim(r_eff) or not 0 < r_eff < math.inf:
        return None
    n_draws = math.prod(data.sizes[name] for name in dims)
    return Tails(float(r_eff), tail_len=min(host_tail_len(n_draws, float(r_eff)), n_draws - 1))


def _khat(values: Array, r_eff: float, tail: str) -> float | None:
    """None for the ties and short runs on which ArviZ has rules of its own."""
    tail_len = host_tail_len(len(values), r_eff)
    if tail_len > len(values) // 2:
        return None
    right = _core.right_tail_k(values, tail_len)
    left = _core.right_tail_k(-values, tail_len) if tail == "both" else right
    return None if left is None or right is None else max(left, right)


def _are_sample_dims(dims: list[str], data: Foreign) -> bool:
    """Whether they can be draws, or chains and draws."""
    return len(dims) <= 2 and set(dims) <= set(data.dims)
