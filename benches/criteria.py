"""The criteria engine."""

import os
from collections.abc import Iterator
from unittest import mock

import arviz
import heldout
import numpy as np
from timing import (
    Memory,
    Speed,
    agree,
    arviz_tail,
    exp_pass,
    in_new_process,
    in_r,
    inference_data,
    log_lik,
    race,
    timed,
)


def against_arviz(job: str, values: np.ndarray, target: float) -> Speed:
    data, tail_len = inference_data(values), arviz_tail(len(values))
    return race(
        job,
        lambda: heldout.loo(values, tail_len=tail_len).elpd_i,
        "arviz.loo",
        lambda: arviz.loo(data, reff=1.0, pointwise=True).elpd_i,
        1e-8,
        target,
    )


def run() -> Iterator[Speed | Memory]:
    values = log_lik(4000, 10_000)
    yield (main := against_arviz("`loo`, 4000 x 10,000", values, 100))
    yield main._replace(peer="np.exp", peer_seconds=(exp := exp_pass(values)), target=1 / 1.5)
    if in_loo := in_r(values, "loo(x, r_eff = 1, cores = 2)$pointwise[, 'elpd_loo']"):
        agree(heldout.loo(values).elpd_i, in_loo[1], 1e-8)
        yield main._replace(peer="R loo, 2 cores", peer_seconds=in_loo[0], target=100)
    for level in heldout._core.simd_levels():
        with mock.patch.dict(os.environ, HELDOUT_SIMD=level):
            yield main._replace(
                job=f"`loo`, 4000 x 10,000, {level} forced",
                seconds=timed(lambda: heldout.loo(values))[0],
                target=50 if level == "avx2" else None,
            )
    yield main._replace(
        job="`loo`, 4000 x 10,000, 1 thread",
        seconds=timed(lambda: heldout.loo(values, threads=1))[0],
        target=None,
    )
    yield against_arviz("`loo`, 4000 x 9,973", log_lik(4000, 9973), 100)
    yield against_arviz("`loo`, 200 x 10,000", log_lik(200, 10_000), 300)
    yield against_arviz("`loo`, 200 x 9,973", log_lik(200, 9973), 300)
    yield against_arviz("`loo`, 2000 x 8", log_lik(2000, 8), 30)

    ratios, labelled = -values, inference_data(values).log_likelihood["y"]
    yield race(
        "`psis` with weights, 4000 x 10,000",
        lambda: heldout.psis(ratios, tail_len=189).log_weights,
        "ArviZ psislw",
        lambda: labelled.azstats.psislw()[0].transpose("chain", "draw", ...),
        1e-8,
        30,
    )
    groups = np.random.default_rng(0).permutation(10_000) % 100
    yield Speed("`waic`, 4000 x 10,000", timed(lambda: heldout.waic(values))[0], "np.exp", exp, 1)
    yield Speed(
        "`loo`, 100 shuffled groups",
        timed(lambda: heldout.loo(values, group=groups))[0],
        "np.exp",
        exp,
        1,
    )
    yield Speed("`criteria`, all five", timed(lambda: heldout.criteria(values))[0], "np.exp", exp)

    wide = log_lik(200, 1_160_000)
    copying = timed(
        lambda: [
            wide[:, first : first + 10_485].copy().size for first in range(0, wide.shape[1], 10_485)
        ]
    )[0]
    source = heldout.LogLik(
        lambda columns: wide[:, columns].copy(), n_draws=200, n_obs=wide.shape[1]
    )
    streamed = race(
        "`criteria`, 200 x 1,160,000 from a function, less the function",
        lambda: heldout.criteria(source).elpd_loo,
        "the same in memory",
        lambda: heldout.criteria(wide).elpd_loo,
        0,
        1 / 1.5,
    )
    yield streamed._replace(seconds=streamed.seconds - copying)

    setup = (
        "rng = np.random.default_rng(0); y, mean = rng.normal(size=1_160_000), rng.normal(0, "
        "0.1, (200, 1))\n"
    )
    call = (
        "heldout.criteria(heldout.LogLik(lambda at: -0.5 * (y[at] - mean) ** 2, n_draws=200, "
        "n_obs=len(y)))"
    )
    yield Memory(
        "`criteria`, 200 x 1,160,000 from a function: process peak",
        in_new_process(setup + call)[0],
        300,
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
