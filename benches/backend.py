"""The ArviZ backend, its stand-ins for ArviZ 0.23, and Dask."""

import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

import arviz
import dask.array
import heldout
import numpy as np
from timing import (
    Speed,
    agree,
    alone,
    inference_data,
    log_lik,
    race,
)


def backend() -> Iterator[Speed]:
    chains = log_lik(4000, 5000).reshape(4, 1000, -1)
    data = inference_data(
        chains, posterior={"theta": np.random.default_rng(0).normal(size=chains.shape)}
    )

    def stock() -> np.ndarray:
        return arviz.loo(data, pointwise=True).elpd_i.values

    yield race(
        "stock `arviz.loo` with the backend, 4000 x 5000, default `reff`",
        heldout.arviz.enabled()(stock),
        "without it",
        stock,
        1e-9,
    )
    lazy = dask.array.from_array(chains, (4, 1000, 500), name=False)
    agree(heldout.loo(lazy).elpd_i, heldout.loo(chains).elpd_i, 0)
    yield alone("`loo` of a NumPy array, 4000 x 5000", lambda: heldout.loo(chains))
    yield alone("the same as a Dask array", lambda: heldout.loo(lazy))
    yield alone("the same as a trace", lambda: heldout.loo(data))


def backend_functions() -> Iterator[Speed]:
    rng, chains = np.random.default_rng(0), log_lik(4000, 1000).reshape(4, 1000, -1)
    data = inference_data(
        chains,
        posterior={"theta": rng.normal(size=(4, 1000, 4))},
        posterior_predictive={"y": rng.normal(size=chains.shape)},
        observed_data={"y": rng.normal(size=1000)},
    )
    calls = {
        "loo": lambda: arviz.loo(data, pointwise=True).elpd_i,
        "loo_pit": lambda: arviz.loo_pit(data)["y"],
        "loo_expectations": lambda: np.array(arviz.loo_expectations(data)),
        "loo_metrics": lambda: np.array(arviz.loo_metrics(data, round_to="none")),
        "loo_score": lambda: arviz.loo_score(data, pointwise=True).pointwise,
        "loo_r2": lambda: arviz.loo_r2(data, "y", summary=False),
    }
    for name, call in calls.items():
        job = f"stock `arviz.{name}` with the backend, 4000 x 1000"
        yield race(job, heldout.arviz.enabled()(call), "without it", call, 1e-9)


STAND_INS = """
import json, arviz, heldout
from timing import log_lik, race
chains = log_lik(4000, 2000).reshape(4, 1000, -1)
data = arviz.from_dict({"theta": chains[..., :100]}, log_likelihood={"y": chains})
ratios = -chains.reshape(4000, -1).T
calls = {
    "loo": lambda host: host.loo(data, pointwise=True).loo_i,
    "waic": lambda host: host.waic(data, pointwise=True).waic_i,
    "psislw": lambda host: host.psislw(ratios)[1],
}
for name, call in calls.items():
    job = f"`heldout.arviz.{name}`, 4000 x 2000"
    row = race(job, lambda: call(heldout.arviz), "ArviZ 0.23", lambda: call(arviz), 1e-9)
    print(json.dumps(row))
"""


def stand_ins() -> Iterator[Speed]:
    if python := os.environ.get("ARVIZ_0_PYTHON"):
        printed = subprocess.check_output(
            [python, "-W", "ignore", "-c", STAND_INS], cwd=Path(__file__).parent
        )
        yield from (Speed(*json.loads(line)) for line in printed.splitlines())


def run() -> Iterator[Speed]:
    yield from backend()
    yield from backend_functions()
    yield from stand_ins()
