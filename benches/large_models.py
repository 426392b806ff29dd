"""Large simulated models with exact or near-exact draws, each timed in an interpreter of its
own."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

CHAINS = (4, 1000)


def logistic(
    n_rows: int, n_slopes: int = 10, n_groups: int = 200
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The data, and draws from the Laplace approximation, which is close at this size."""
    rng = np.random.default_rng(0)
    x, group = rng.normal(size=(n_rows, n_slopes)), rng.integers(n_groups, size=n_rows)
    design = np.hstack([x, np.eye(n_groups)[group]])
    y = rng.binomial(1, 1 / (1 + np.exp(-design @ rng.normal(0, 0.5, design.shape[1]))))
    mode = np.zeros(design.shape[1])
    for _ in range(8):
        p = 1 / (1 + np.exp(-design @ mode))
        precision = design.T * (p * (1 - p)) @ design + np.eye(len(mode))
        mode += np.linalg.solve(precision, design.T @ (y - p) - mode)
    drawn = rng.multivariate_normal(mode, np.linalg.inv(precision), CHAINS)
    return (x, group, y), {"b": drawn[..., :n_slopes], "u": drawn[..., n_slopes:]}


def logistic_in_numpyro(x: Any, group: Any, y: Any) -> None:
    import numpyro
    from numpyro.distributions import Bernoulli, Normal

    b = numpyro.sample("b", Normal().expand([x.shape[1]]))
    u = numpyro.sample("u", Normal().expand([int(group.max()) + 1]))
    numpyro.sample("y", Bernoulli(logits=x @ b + u[group]), obs=y)


def numpyro_routes() -> dict[str, Callable[[], float]]:
    import arviz
    import heldout
    import jax.numpy as jnp
    import numpyro

    data, draws = logistic(50_000)
    draws = {name: jnp.asarray(own) for name, own in draws.items()}

    def stock() -> float:
        log_lik = numpyro.infer.log_likelihood(logistic_in_numpyro, draws, *data, batch_ndims=2)
        return arviz.loo(arviz.from_dict({"posterior": draws, "log_likelihood": log_lik})).elpd

    return {
        "stock": stock,
        "heldout": lambda: (
            heldout.loo(heldout.from_numpyro(logistic_in_numpyro, draws, *data)).elpd
        ),
    }


def pymc_routes() -> dict[str, Callable[[], float]]:
    import arviz
    import heldout
    import pymc as pm

    (x, group, y), draws = logistic(50_000)
    trace = arviz.from_dict({"posterior": draws})
    with pm.Model() as model:
        eta = (
            x @ pm.Normal("b", shape=x.shape[1]) + pm.Normal("u", shape=int(group.max()) + 1)[group]
        )
        pm.Bernoulli("y", logit_p=eta, observed=y)

    def stock() -> float:
        pm.compute_log_likelihood(trace, model=model, progressbar=False)
        return arviz.loo(trace).elpd

    return {"stock": stock, "heldout": lambda: heldout.loo(heldout.from_pymc(model, trace)).elpd}


def group_routes() -> dict[str, Callable[[], float]]:
    """Random intercepts in groups of 20, by Gibbs sampling. The route is the number of groups."""
    import heldout
    import numpyro
    from numpyro.distributions import HalfNormal, Normal

    n_groups, rng = int(sys.argv[2]), np.random.default_rng(0)
    group = np.repeat(np.arange(n_groups), 20)
    y = rng.normal(size=n_groups)[group] + rng.normal(size=len(group))
    totals, tau, u = (
        np.bincount(group, y),
        np.ones(4001, np.float32),
        np.empty((4000, n_groups), np.float32),
    )
    for draw in range(4000):
        variance = 1 / (20 + tau[draw] ** -2)
        u[draw] = rng.normal(variance * totals, variance**0.5)
        tau[draw + 1] = (np.sum(u[draw] ** 2.0) / rng.chisquare(n_groups - 1)) ** 0.5

    def model() -> None:
        effects = numpyro.sample(
            "u", Normal(0, numpyro.sample("tau", HalfNormal(10))).expand([n_groups])
        )
        numpyro.sample("y", Normal(effects[group], 1), obs=y)

    draws = {"tau": tau[1:], "u": u}
    return {
        sys.argv[2]: lambda: (
            heldout.loo(heldout.from_numpyro(model, draws), group=group, progress=False).elpd
        )
    }


def megabytes(field: str) -> float:
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


if __name__ == "__main__":
    routes = {"numpyro": numpyro_routes, "pymc": pymc_routes, "groups": group_routes}[sys.argv[1]]()
    Path("/proc/self/clear_refs").write_text("5")  # The peak starts again from here.
    before, start = megabytes("VmRSS"), time.perf_counter()
    elpd = float(routes[sys.argv[2]]())
    print(json.dumps([time.perf_counter() - start, megabytes("VmHWM") - before, elpd]))
