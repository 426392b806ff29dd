"""From a model to an elpd. The published models need their data, and are skipped without it."""

import json
import logging
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import heldout
import numpy as np
from timing import ROOT, Memory, Speed, agree, timed

sys.path.append(str(ROOT / "tests"))
import real_models

LIBRARIES = {"numpyro": "NumPyro", "pymc": "PyMC"}
N_TIMED = 8
"""The later cases have a dense covariance, and take minutes to fit."""


def large(model: str, route: str) -> list[float]:
    """Seconds, added megabytes and the elpd."""
    script = Path(__file__).with_name("large_models.py")
    done = subprocess.run([sys.executable, script, model, route], check=True, capture_output=True)
    return json.loads(done.stdout)


def published() -> Iterator[Speed]:
    for library, shown in LIBRARIES.items():
        for case in real_models.CASES[:N_TIMED]:
            fitted, start = real_models.Fitted.of(case, library), time.perf_counter()
            result = fitted.score(fitted.posterior())
            seconds, errors = time.perf_counter() - start, real_models.errors(case, result)
            assert not result.flagged.any()
            agree(np.abs(errors.by_unit).max(), 0, 0.25)
            accuracy = (
                f"worst unit {np.abs(errors.by_unit).max():.2f}, sum {errors.by_unit.sum():+.2f}"
            )
            yield Speed(
                f"{shown}, `{case}` (error: {accuracy})", seconds, "One fit", fitted.seconds
            )


def moment_matching() -> Speed:
    import arviz
    import pymc
    import real_pymc

    case = "roaches_poisson:row"
    model = real_pymc.build(real_pymc.roaches_poisson, real_models.data_of("roaches_poisson"))
    trace = pymc.compute_log_likelihood(real_pymc.fit(model), model=model, progressbar=False)
    seconds, ours = timed(lambda: heldout.loo(heldout.from_pymc(model, trace), progress=False))
    peer_seconds, theirs = timed(
        lambda: arviz.loo(trace, pointwise=True, moment_match=True, model=model)
    )
    error = real_models.errors(case, ours).by_unit.sum()
    peer_error = error + theirs.elpd - ours.elpd
    job = f"PyMC, `{case}` (sum {error:+.2f})"
    return Speed(job, seconds, f"ArviZ's moment matching (sum {peer_error:+.2f})", peer_seconds)


def run() -> Iterator[Speed | Memory]:
    logging.getLogger("pymc").setLevel(logging.ERROR)
    for library, shown in LIBRARIES.items():
        job = f"{shown}, logistic, 4000 x 50,000"
        (seconds, memory, elpd), (peer_seconds, peer_memory, peer_elpd) = (
            large(library, route) for route in ("heldout", "stock")
        )
        agree(elpd, peer_elpd, 0.01)
        yield Speed(job, seconds, "Its log-likelihood, then ArviZ", peer_seconds)
        yield Memory(f"{job}: added by heldout", memory)
        yield Memory(f"{job}: added by its log-likelihood and ArviZ", peer_memory)
    for n_groups in (1000, 10_000):
        job, (seconds, memory, _) = (
            f"NumPyro, {n_groups:,} groups of 20 rows",
            large("groups", str(n_groups)),
        )
        yield Speed(job, seconds)
        yield Memory(f"{job}: added by `loo`", memory)
    if real_models.FOLDER.is_dir():
        yield from published()
        yield moment_matching()
