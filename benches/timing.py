"""What every benchmark shares: timing, memory, inputs and the rows of the report."""

import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

ROOT = Path(__file__).parents[1]
R_PATIENCE = 60.0
"""Seconds after which R is stopped, and gives no value."""


class Speed(NamedTuple):
    job: str
    seconds: float
    peer: str | None = None
    """Another way to get the same answer, if one was timed."""
    peer_seconds: float | None = None


class Memory(NamedTuple):
    job: str
    megabytes: float


def timed(call: Callable[[], Any], budget: float = 0.6) -> tuple[float, Any]:
    """The best of as many runs as fit the budget in seconds, and the result.

    A call under 2 s gets at least four, since its first ones pay for imports and untouched memory.
    """
    best, spent, runs = float("inf"), 0.0, 0
    while spent < budget or (runs < 4 and best < 2):
        start = time.perf_counter()
        result = call()
        elapsed = time.perf_counter() - start
        best, spent, runs = min(best, elapsed), spent + elapsed, runs + 1
    return best, result


def agree(ours: Any, theirs: Any, tolerance: float) -> None:
    np.testing.assert_allclose(np.ravel(ours), np.ravel(theirs), atol=tolerance, rtol=0)


def race(
    job: str, ours: Callable[[], Any], peer: str, theirs: Callable[[], Any], tolerance: float
) -> Speed:
    """Times two calls that must return the same numbers."""
    (seconds, got), (peer_seconds, want) = timed(ours), timed(theirs)
    agree(got, want, tolerance)
    return Speed(job, seconds, peer, peer_seconds)


def alone(job: str, call: Callable[[], Any], budget: float = 0.6) -> Speed:
    """For a job that no peer does."""
    return Speed(job, timed(call, budget)[0])


def log_lik(n_draws: int, n_obs: int, seed: int = 0) -> np.ndarray:
    """Of a normal regression with four coefficients."""
    rng = np.random.default_rng(seed)
    values = rng.normal(0, 0.05, (n_draws, 4)) @ rng.normal(size=(4, n_obs))
    values -= rng.normal(size=n_obs)
    values *= values
    values *= -0.5
    return values


def inference_data(values: np.ndarray, **groups: dict[str, np.ndarray]) -> Any:
    import arviz

    chains = values.reshape(2, len(values) // 2, -1) if values.ndim == 2 else values
    return arviz.from_dict(
        {"posterior": {"mu": chains[..., 0]}, "log_likelihood": {"y": chains}} | groups
    )


def arviz_tail(n_draws: int) -> int:
    """ArviZ rounds the tail length down.

    Heldout is given the same one, so that the answers agree.
    """
    return int(3 * n_draws**0.5 if n_draws > 225 else n_draws / 5)


def in_new_process(code: str) -> tuple[float, str]:
    """The peak resident megabytes of a fresh interpreter, and what it printed. Linux only."""
    probe = (
        "def peak(): return int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]) "
        "/ 1024\n"
    )
    script = (
        f"{probe}import numpy as np, heldout, "
        f"warnings\nwarnings.simplefilter('ignore')\n{code}\nprint(peak())"
    )
    *printed, peak = subprocess.run(
        [sys.executable, "-c", script], check=True, stdout=subprocess.PIPE, text=True
    ).stdout.splitlines()
    return float(peak), "\n".join(printed)


def command(*arguments: object) -> str:
    return subprocess.run(
        [sys.executable, "-m", "heldout", *map(str, arguments)],
        check=True,
        stdout=subprocess.PIPE,
        text=True,
    ).stdout


def in_r(values: np.ndarray, expression: str, setup: str = "") -> tuple[float, np.ndarray] | None:
    """The time and value of an R expression of the array `x`; None without Rscript on the path."""
    if shutil.which("Rscript") is None:
        return None
    with tempfile.TemporaryDirectory() as folder:
        values.T.tofile(f"{folder}/in")
        script = (
            "suppressMessages(library(loo)); options(warn = -1); x <- array(readBin('in', "
            f"'double', {values.size}), c{values.shape}); {setup}"
            f"seconds <- system.time(result <- {expression})[['elapsed']]; writeBin(c(seconds, "
            "as.numeric(result)), 'out')"
        )
        try:
            subprocess.run(["Rscript", "-e", script], check=True, cwd=folder, timeout=R_PATIENCE)
        except subprocess.TimeoutExpired:
            return R_PATIENCE, np.empty(0)
        output = np.fromfile(f"{folder}/out")
    return output[0], output[1:]
