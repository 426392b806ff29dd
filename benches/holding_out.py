"""Folds, forecasts, approximate fits and dependent data, beside ArviZ and NumPy."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import arviz
import arviz_stats
import heldout
import jax
import numpy as np
import numpyro
import xarray as xr
from numpyro import distributions, infer
from scipy import sparse, special
from timing import Speed, agree, alone, arviz_tail, inference_data, log_lik, race

RNG = np.random.default_rng(0)
PEER = "ArviZ, with NumPyro's NUTS compiled once"


class Regression(arviz_stats.SamplingWrapper):
    """The wrapper that ArviZ needs. The held-out rows are a mask, so it compiles only once."""

    def __init__(self, n_rows: int, n_slopes: int) -> None:
        super().__init__(self.regression)
        self.x = RNG.normal(size=(n_rows, n_slopes))
        self.y = self.x @ RNG.normal(size=n_slopes) + RNG.normal(size=n_rows)
        self.mcmc = self.sampler()
        self.mcmc.run(jax.random.key(0))
        self.draws = jax.jit(self.refit)

    def regression(self, kept: Any = True) -> None:
        mean = self.x @ numpyro.sample("b", distributions.Normal().expand(self.x.shape[1:]))
        sigma = numpyro.sample("sigma", distributions.HalfNormal())
        numpyro.sample("y", distributions.Normal(mean, sigma).mask(kept), obs=self.y)

    def sampler(self) -> infer.MCMC:
        options = {"num_chains": 4, "chain_method": "vectorized", "progress_bar": False}
        return infer.MCMC(infer.NUTS(self.model), num_warmup=400, num_samples=1000, **options)

    def refit(self, kept: Any) -> Any:
        mcmc = self.sampler()
        mcmc.run(jax.random.key(0), kept)
        return mcmc.get_samples(group_by_chain=True)

    def posterior(self) -> heldout.Posterior:
        return heldout.from_numpyro(self.model, self.mcmc)

    def trace(self) -> xr.DataTree:
        trace = self.get_inference_data(self.mcmc.get_samples(group_by_chain=True))
        rows = np.arange(len(self.y))
        trace["log_likelihood"] = xr.Dataset({"y": self.log_likelihood__i(rows, trace)})
        trace["observed_data"] = xr.Dataset({"y": ("time", self.y)}, {"time": rows})
        return trace

    def sel_observations(self, idx: Any) -> tuple[np.ndarray, np.ndarray]:
        return ~np.isin(np.arange(len(self.y)), idx), np.asarray(idx)

    def sample(self, kept: np.ndarray) -> Any:
        return self.draws(kept)

    def get_inference_data(self, draws: Any) -> xr.DataTree:
        return arviz.from_dict({"posterior": jax.device_get(draws)})

    def log_likelihood__i(self, rows: np.ndarray, trace: xr.DataTree) -> xr.DataArray:
        b, sigma = trace.posterior["b"].values, trace.posterior["sigma"].values[..., None]
        z = (self.y[rows] - b @ self.x[rows].T) / sigma
        values = -0.5 * (z**2 + np.log(2 * np.pi * sigma**2))
        return xr.DataArray(values, {"time": rows}, ["chain", "draw", "time"])

    def log_evidence(self, n_rows: int) -> float:
        """Of the first rows, up to a constant: exact in the slopes, and by a grid in sigma."""
        x, y, variances = self.x[:n_rows], self.y[:n_rows], np.linspace(0.05, 5, 4000) ** 2
        eigenvalues, vectors = np.linalg.eigh(x.T @ x)
        spreads = eigenvalues + variances[:, None]
        squares = (y @ y - ((y @ x @ vectors) ** 2 / spreads).sum(axis=1)) / variances
        log_det = n_rows * np.log(2 * np.pi * variances) + np.log(spreads.T / variances).sum(axis=0)
        return special.logsumexp(-0.5 * (squares + log_det + variances))


def once(call: Callable[[], Any]) -> tuple[float, Any]:
    """A second run would not pay for the compilation."""
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def folds(n_rows: int, n_slopes: int) -> Speed:
    model = Regression(n_rows, n_slopes)
    seconds, ours = once(lambda: heldout.kfold(model.posterior(), progress=False))
    peer_seconds, theirs = once(
        lambda: arviz_stats.loo_kfold(model.trace(), model, pointwise=True, folds=ours.fold_i + 1)
    )
    agree(ours.elpd_i, theirs.elpd_i, 0.1)
    return Speed(
        f"`kfold`, 10 folds of a {n_rows} x {n_slopes} regression", seconds, PEER, peer_seconds
    )


def forecasts(n_rows: int, n_slopes: int, start: int) -> Speed:
    model = Regression(n_rows, n_slopes)
    seconds, ours = once(lambda: heldout.lfo(model.posterior(), start=start, progress=False))
    peer_seconds, theirs = once(
        lambda: arviz_stats.lfo_cv(model.trace(), model, start, 1, pointwise=True)
    )
    agree(np.mean(np.abs(ours.elpd_i - np.asarray(theirs.elpd_i))), 0, 0.05)
    exact = np.diff([model.log_evidence(end) for end in range(start, n_rows + 1)])
    errors = [np.abs(np.asarray(own.elpd_i) - exact) for own in (ours, theirs)]
    agree(max(own.mean() for own in errors), 0, 0.05)
    job = f"`lfo`, the last {n_rows - start} rows of a {n_rows} x {n_slopes} regression"
    own, peer = (f"(worst error {own.max():.2f})" for own in errors)
    return Speed(f"{job} {own}", seconds, f"{PEER} {peer}", peer_seconds)


def approximations() -> Iterator[Speed]:
    values, log_p = log_lik(4000, 2000), RNG.normal(0, 0.3, 4000)
    trace, tail = inference_data(values), arviz_tail(4000)
    yield race(
        "`loo` with `log_weights`, 4000 x 2000",
        lambda: heldout.loo(values, log_weights=log_p, tail_len=tail).elpd,
        "ArviZ",
        lambda: arviz_stats.loo_approximate_posterior(trace, log_p, np.zeros(4000)).elpd,
        0.01,
    )
    yield race(
        "`loo` with `mixture=True`, 4000 x 2000",
        lambda: heldout.loo(values, mixture=True).elpd,
        "ArviZ",
        lambda: arviz_stats.loo(trace, mixture=True).elpd,
        1e-6,
    )
    x, slopes = RNG.normal(size=(10, 50_000)), RNG.normal(0, 0.005, (4000, 10))
    y = RNG.normal(size=50_000)
    source = heldout.LogLik(
        lambda at: -2.5 * np.log1p((y[at] - slopes @ x[:, at]) ** 2 / 4), n_draws=4000, n_obs=len(y)
    )
    at_mean = -2.5 * np.log1p((y - slopes.mean(0) @ x) ** 2 / 4)
    yield race(
        "`loo` with `subsample=400` of a `LogLik`, 4000 x 50,000",
        lambda: heldout.loo(source, subsample=400, surrogate=at_mean).elpd,
        "All of it",
        lambda: heldout.loo(source).elpd,
        2,
    )
    for count in (10, 1000):
        influence = partial(heldout.influence, RNG.normal(size=(4000, count)), values)
        yield alone(f"`influence` on {count} parameters, 4000 x 2000", influence)
    pit = RNG.uniform(size=10_000)
    yield alone("`pit_uniformity` of 10,000 values", lambda: heldout.pit_uniformity(pit))


def conditionals() -> Iterator[Speed]:
    times, y = np.linspace(0, 50, 500), RNG.normal(size=500)
    kernel = np.exp(-np.abs(times - times[:, None]))
    covariances = RNG.uniform(1, 2, (100, 1, 1)) * kernel + np.eye(500)

    def by_inverse() -> np.ndarray:
        precisions = np.linalg.inv(covariances)
        diagonals = np.diagonal(precisions, axis1=1, axis2=2)
        return 0.5 * (np.log(diagonals / (2 * np.pi)) - (precisions @ y) ** 2 / diagonals)

    def dense() -> np.ndarray:
        return np.asarray(heldout.conditional_log_lik(y, 0, cov=covariances))

    yield race(
        "`conditional_log_lik`, 100 dense covariances of 500 points",
        dense,
        "Batched NumPy",
        by_inverse,
        1e-9,
    )
    for size in (10_000, 100_000):
        steps = sparse.diags([-1.0, 2.1, -1.0], [-1, 0, 1], shape=(size, size), format="csr")
        precisions, values = [steps * own for own in RNG.uniform(1, 2, 100)], RNG.normal(size=size)
        yield alone(
            f"`conditional_log_lik`, 100 sparse precisions of {size:,} points",
            lambda y=values, each=precisions: np.asarray(
                heldout.conditional_log_lik(y, 0, precision=each)
            ),
        )


def run() -> Iterator[Speed]:
    for size in ((120, 4), (3000, 20)):
        yield folds(*size)
    for size in ((120, 4, 20), (1000, 20, 100)):
        yield forecasts(*size)
    yield from approximations()
    yield from conditionals()
