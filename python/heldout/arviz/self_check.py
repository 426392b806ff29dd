"""Checking the backend against the installed ArviZ, parts of whose insides it relies on."""

import warnings
from functools import cache
from typing import Any

import arviz_stats
import numpy as np
import xarray

_TOLERANCE = 1e-7
"""The two agree to 1e-9 or better, and a tail that is one draw longer changes k by about 1e-2."""
_DIMS = ("chain", "draw")


def _require_agreement() -> None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            _compare()
    except (AttributeError, ImportError, TypeError, ValueError, AssertionError) as error:
        raise RuntimeError(
            f"heldout's backend does not reproduce arviz-stats {arviz_stats.__version__}, so it "
            f"was not enabled ({type(error).__name__}: {' '.join(str(error).split())[:200]}). "
            "ArviZ works as before; call heldout.loo directly, or upgrade heldout"
        ) from error


require_agreement = cache(_require_agreement)
"""Runs once, unless it raises RuntimeError: then it is tried again at the next call."""


def _compare() -> None:
    from arviz_stats.base import dataarray_stats as host

    from .backend import Backend

    backend, rng = Backend(None, threads=1), np.random.default_rng(0)
    # ArviZ has one rule for the tail of a short run and another for a long one.
    for n_draws in (51, 301):
        log_lik = xarray.DataArray(-rng.chisquare(1, (2, n_draws, 2)), dims=(*_DIMS, "obs"))
        # Whole numbers tie with the observed values, and those ties are broken at random.
        x = log_lik.copy(data=rng.poisson(3, log_lik.shape))
        y = x[0, 0]
        weighting: dict[str, Any] = {"r_eff": 0.8, "sample_dims": _DIMS}
        vector = xarray.DataArray(rng.standard_t(3, 2 * n_draws), dims="sample")
        ours, theirs = (
            [
                *own.psislw(log_lik, r_eff=0.8, dim=_DIMS),
                *own.loo(log_lik, _DIMS, 0.8),
                own.ess(log_lik, _DIMS, method="mean"),
                *own.loo_pit(x, y, -log_lik, **weighting),
                *own.loo_score(x, y, -log_lik, "scrps", **weighting),
                *own.loo_expectation(x, -log_lik, "sd", **weighting),
                own.pareto_khat(vector, "sample", r_eff=0.8),
            ]
            for own in (backend, host)
        )
        for got, wanted in zip(ours, theirs, strict=True):
            xarray.testing.assert_allclose(got, wanted, rtol=0, atol=_TOLERANCE)
