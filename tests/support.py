"""Fixtures on disk, and simulated inputs."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests" / "data"
SHARED = ROOT.parent / "shared"
REAL = SHARED / "real"
needs_shared = pytest.mark.skipif(not REAL.is_dir(), reason="no ../shared beside the checkout")


def cases(*kinds, folder="awkward"):
    paths = sorted((DATA / folder).glob("*.json"))
    return [path.stem for path in paths if json.loads(path.read_text())["kind"] in kinds]


def load(folder, name):
    return dict(np.load(folder / f"{name}.npz")), json.loads((folder / f"{name}.json").read_text())


def assert_close(got, want, tolerance, field=""):
    tolerance = tolerance.get("by_field", {}).get(field, tolerance)
    want = np.array(want, dtype=float)
    np.testing.assert_allclose(
        got, want, rtol=tolerance["rtol"], atol=tolerance["atol"], err_msg=field
    )


def normal_log_lik(n_draws, n_obs, seed=0, spread=0.3):
    rng = np.random.default_rng(seed)
    return -0.5 * (rng.normal(size=n_obs) - spread * rng.normal(size=(n_draws, 1))) ** 2 - 0.92


def autocorrelated(n_chains, n_draws, n_obs, rho, seed=0):
    draws = np.random.default_rng(seed).normal(size=(n_chains, n_draws, n_obs))
    for draw in range(1, n_draws):
        draws[:, draw] = rho * draws[:, draw - 1] + np.sqrt(1 - rho**2) * draws[:, draw]
    return draws


def assert_identical(got, want):
    for field in ("elpd_i", "p_i", "mcse_i", "pareto_k", "n_eff", "status"):
        np.testing.assert_array_equal(getattr(got, field), getattr(want, field), err_msg=field)
    assert got.elpd == want.elpd


def run_python(code, **options):
    """What `code` prints in a new interpreter."""
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=120, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def stan_text(variables, *settings, before=0):
    """A CmdStan CSV file of draws x variables, after `before` rows of warm-up."""
    names, columns = [], []
    for name, values in variables.items():
        for reverse_index in np.ndindex(values.shape[:0:-1]):
            names.append(".".join([name, *(str(at + 1) for at in reverse_index[::-1])]))
            columns.append(values[:, *reverse_index[::-1]])
    rows = np.vstack([np.full((before, len(names)), -99.0), np.column_stack(columns)])
    settings = settings or ("method = sample (Default)", f"num_samples = {len(columns[0])}")
    lines = [f"# {line}" for line in ("stan_version_major = 2", *settings)]
    lines += [",".join(names), *(",".join(map(repr, row)) for row in rows.tolist())]
    return "\n".join(lines) + "\n"
