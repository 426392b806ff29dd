"""`loo` on inputs that nobody tuned it for.

ArviZ is timed on at most 400 columns, and scaled up.
"""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import arviz
import heldout
import numpy as np
from timing import (
    Memory,
    Speed,
    agree,
    alone,
    arviz_tail,
    in_new_process,
    inference_data,
    log_lik,
    timed,
)


def against_arviz(job: str, values: np.ndarray, **options: Any) -> Speed:
    seconds, result = timed(
        lambda: heldout.loo(values, tail_len=arviz_tail(len(values)), **options), 0.3
    )
    summing = 0.0
    if "group" in options:
        labelled = (
            inference_data(values)
            .log_likelihood["y"]
            .assign_coords(group=("y_dim_0", options["group"]))
        )
        summing, sums = timed(
            lambda: labelled.groupby("group").sum().transpose("chain", "draw", "group").values, 0.3
        )
        values = sums.reshape(len(values), -1)
    data = inference_data(part := values[:, :400].astype(float))
    peer_seconds, want = timed(lambda: arviz.loo(data, reff=1.0, pointwise=True), 0.3)
    agree(result.elpd_i[:400], want.elpd_i, 1e-8)
    return Speed(
        job, seconds, "arviz.loo", summing + peer_seconds * values.shape[1] / part.shape[1]
    )


def run() -> Iterator[Speed | Memory]:
    for shape in [
        (50, 1),
        (4000, 1),
        (100_000, 1),
        (1000, 3),
        (100_000, 7),
        (4000, 31),
        (50, 1000),
        (20_000, 333),
        (100_000, 203),
        (1000, 4096),
        (50, 10**6),
    ]:
        yield against_arviz(f"{shape[0]:,} x {shape[1]:,}", log_lik(*shape))
    usual, rng = log_lik(4000, 2003), np.random.default_rng(0)
    layouts = {
        "float32": usual.astype(np.float32),
        "column-major": np.asfortranarray(usual),
        "every other row and third column": log_lik(8000, 6009)[::2, ::3],
        "reversed": usual[::-1, ::-1],
        "big-endian": usual.astype(">f8"),
    }
    for name, values in layouts.items():
        yield against_arviz(f"4000 x 2003, {name}", values)
    shuffled = rng.permutation(2003)
    for name, group in {
        "2 groups": shuffled % 2,
        "1002 groups": shuffled // 2,
        "100 string labels": np.char.add("school ", (shuffled % 100).astype(str)),
    }.items():
        yield against_arviz(f"4000 x 2003, {name}", usual, group=group)

    yield alone("4000 x 2003, the usual values", partial(heldout.loo, usual))
    distributions = {
        "ten times as spread": 10 * usual,
        "tied": usual.round(1),
        "two-valued": -1.0 * (usual < np.median(usual, axis=0)),
        "ascending": np.sort(usual, axis=0),
        "descending": np.sort(usual, axis=0)[::-1].copy(),
        "constant": 0 * usual,
        "Cauchy": -np.abs(rng.standard_cauchy(usual.shape)),
        "spread over 10,000 nats": -1e4 * rng.random(usual.shape),
    }
    for name, values in distributions.items():
        yield alone(f"4000 x 2003, {name}", partial(heldout.loo, values), 0.3)
    efficiencies = {"r_eff per observation": rng.uniform(0.05, 1.5, 2003), 'r_eff="auto"': "auto"}
    for name, r_eff in efficiencies.items():
        in_chains = partial(heldout.loo, usual.reshape(4, 1000, -1), r_eff=r_eff)
        yield alone(f"4000 x 2003, {name}", in_chains, 0.3)
    for shape in [(4000, 1000), (4000, 10_000), (10_000, 500), (100_000, 500), (50, 100_000)]:
        yield alone(f"{shape[0]:,} x {shape[1]:,}", partial(heldout.loo, log_lik(*shape)))
    for n_obs in (100_000, 10**6):
        peak, before = in_new_process(
            f"x = np.random.default_rng(0).random((50, {n_obs})); print(peak()); heldout.loo(x)"
        )
        yield Memory(f"`loo`, 50 x {n_obs:,}: beyond the input", peak - float(before))

    for job, statement in {
        "import heldout": "",
        "from heldout import loo": "heldout.loo; ",
    }.items():
        code = (
            f"import time, numpy; start = time.perf_counter(); import heldout; {statement}"
            "print(time.perf_counter() - start)"
        )
        times = (float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(7))
        yield Speed(f"`{job}`, after NumPy", min(times))
