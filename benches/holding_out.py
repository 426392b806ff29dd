"""K-fold, leave-future-out and conditional densities, beside careful code written by hand."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import heldout
import jax
import numpy as np
import numpyro
from numpyro import distributions, infer
from scipy import sparse, special
from timing import Speed, agree, alone, race

RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 4))
Y = X @ RNG.normal(size=4) + RNG.normal(size=120)


def regression(kept: Any = True) -> None:
    mean = X @ numpyro.sample("b", distributions.Normal().expand([4]))
    sigma = numpyro.sample("sigma", distributions.HalfNormal())
    numpyro.sample("y", distributions.Normal(mean, sigma).mask(kept), obs=Y)


def sampler() -> infer.MCMC:
    options = {"num_chains": 4, "chain_method": "vectorized", "progress_bar": False}
    return infer.MCMC(infer.NUTS(regression), num_warmup=400, num_samples=1000, **options)


def refits_by_hand(masks: list[np.ndarray]) -> np.ndarray:
    """Each observation's density under each refit, with one compilation."""

    @jax.jit
    def log_lik(kept: Any) -> Any:
        mcmc = sampler()
        mcmc.run(jax.random.key(0), kept)
        return infer.log_likelihood(regression, mcmc.get_samples())["y"]

    return np.array([special.logsumexp(log_lik(kept), axis=0, b=1 / 4000) for kept in masks])


def once(call: Callable[[], Any]) -> tuple[float, Any]:
    """A second run would not pay for the compilation."""
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def refitting() -> Iterator[Speed]:
    mcmc, rows, peer = sampler(), np.arange(len(Y)), "NumPyro's NUTS, compiled once"
    mcmc.run(jax.random.key(0))
    seconds, ours = once(
        lambda: heldout.kfold(heldout.from_numpyro(regression, mcmc), progress=False)
    )
    peer_seconds, theirs = once(lambda: refits_by_hand([ours.fold_i != fold for fold in range(10)]))
    agree(ours.elpd_i, theirs[ours.fold_i, rows], 0.1)
    yield Speed("`kfold`, 10 folds of a 120-row regression", seconds, peer, peer_seconds)

    seconds, ours = once(
        lambda: heldout.lfo(heldout.from_numpyro(regression, mcmc), start=20, progress=False)
    )
    peer_seconds, theirs = once(lambda: refits_by_hand([rows < step for step in rows[20:]]))
    agree(ours.elpd_i, np.diagonal(theirs, 20), 0.25)
    yield Speed("`lfo`, its last 100 rows", seconds, f"{peer}, at every step", peer_seconds)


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
    yield from refitting()
    yield from conditionals()
