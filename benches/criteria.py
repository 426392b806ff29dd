"""The criteria engine."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from unittest import mock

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
    in_r,
    inference_data,
    log_lik,
    race,
    timed,
)


def against_arviz(job: str, values: np.ndarray) -> Speed:
    data, tail_len = inference_data(values), arviz_tail(len(values))
    return race(
        job,
        lambda: heldout.loo(values, tail_len=tail_len).elpd_i,
        "arviz.loo",
        lambda: arviz.loo(data, reff=1.0, pointwise=True).elpd_i,
        1e-8,
    )


def one_read(values: np.ndarray) -> float:
    """The time in which two threads each take the maximum of half, which no estimator can beat."""
    with ThreadPoolExecutor(2) as threads:
        return timed(lambda: list(threads.map(np.max, np.array_split(values, 2))))[0]


def run() -> Iterator[Speed | Memory]:
    values = log_lik(4000, 10_000)
    yield (main := against_arviz("`loo`, 4000 x 10,000", values))
    if in_loo := in_r(values, "loo(x, r_eff = 1, cores = 2)$pointwise[, 'elpd_loo']"):
        agree(heldout.loo(values).elpd_i, in_loo[1], 1e-8)
        yield main._replace(peer="R loo, 2 cores", peer_seconds=in_loo[0])
    by_column = np.asfortranarray(values)
    for job, own in (("row-major", values), ("column-major", by_column)):
        seconds = timed(partial(heldout.loo, own))[0]
        yield Speed(
            f"`loo`, 4000 x 10,000, {job}", seconds, "One read of the matrix", one_read(values)
        )
    for level in heldout._core.simd_levels():
        with mock.patch.dict(os.environ, HELDOUT_SIMD=level):
            yield main._replace(
                job=f"`loo`, 4000 x 10,000, {level} forced",
                seconds=timed(lambda: heldout.loo(values))[0],
            )
    yield main._replace(
        job="`loo`, 4000 x 10,000, 1 thread",
        seconds=timed(lambda: heldout.loo(values, threads=1))[0],
    )
    yield against_arviz("`loo`, 4000 x 9,973", log_lik(4000, 9973))
    yield against_arviz("`loo`, 200 x 10,000", log_lik(200, 10_000))
    yield against_arviz("`loo`, 200 x 9,973", log_lik(200, 9973))
    yield against_arviz("`loo`, 2000 x 8", log_lik(2000, 8))

    ratios, labelled = -values, inference_data(values).log_likelihood["y"]
    yield race(
        "`psis` with weights, 4000 x 10,000",
        lambda: heldout.psis(ratios, tail_len=189).log_weights,
        "ArviZ psislw",
        lambda: labelled.azstats.psislw()[0].transpose("chain", "draw", ...),
        1e-8,
    )
    x = np.random.default_rng(1).normal(size=values.shape)
    yield alone(
        "`predictive_error`, 4000 x 10,000", lambda: heldout.predictive_error(x, x[0], values)
    )
    groups = np.random.default_rng(0).permutation(10_000) % 100
    yield alone("`waic`, 4000 x 10,000", lambda: heldout.waic(values))
    yield alone("`loo`, 4000 x 10,000 in 100 groups", lambda: heldout.loo(values, group=groups))
    yield alone("`criteria`, all five, 4000 x 10,000", lambda: heldout.criteria(values))

    wide = log_lik(200, 1_160_000)
    source = heldout.LogLik(
        lambda columns: wide[:, columns].copy(), n_draws=200, n_obs=wide.shape[1]
    )
    yield alone("`criteria`, 200 x 1,160,000 in memory", lambda: heldout.criteria(wide))
    yield alone("the same from a function that copies blocks", lambda: heldout.criteria(source))
    setup = (
        "rng = np.random.default_rng(0); y, mean = rng.normal(size=1_160_000), rng.normal(0, "
        "0.1, (200, 1))\n"
    )
    call = (
        "heldout.criteria(heldout.LogLik(lambda at: -0.5 * (y[at] - mean) ** 2, n_draws=200, "
        "n_obs=len(y)))"
    )
    yield Memory(
        "`criteria`, 200 x 1,160,000 from a function: process peak", in_new_process(setup + call)[0]
    )
    for name, layout in {
        "row-major": "x",
        "column-major": "x.reshape(10_000, 4000).T",
        "strided float32": "x.view(np.float32)[:, 1::2]",
    }.items():
        peak, before = in_new_process(
            "x = np.random.default_rng(0).random((4000, 10_000)); print(peak()); "
            f"heldout.loo({layout})"
        )
        yield Memory(f"`loo`, 320 MB {name}: beyond the input", peak - float(before))
