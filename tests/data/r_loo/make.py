"""Writes this folder: simulated posteriors, and R loo's values for them. It needs Rscript and loo.

The R script beside it only calls loo's public functions.
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from scipy import stats

HERE = Path(__file__).parent
CHAINS, LENGTH, N_OBS = 4, 250, 12
rng = np.random.default_rng(2)


def sticky_normals(rho):
    """Standard normal chains with this autocorrelation, as a sampler gives."""
    draws = rng.normal(size=(CHAINS, LENGTH, 1))
    for at in range(1, LENGTH):
        draws[:, at] = rho * draws[:, at - 1] + np.sqrt(1 - rho**2) * draws[:, at]
    return draws


covariate = rng.normal(size=N_OBS)
y = 0.8 * covariate + rng.normal(size=N_OBS)
y[5] += 6  # An outlier, so that some k are high.
models = {}
for name, slope, sd, rho in (
    ("flat", 0, 2.0, 0.0),
    ("slope", 0.8, 1.6, 0.5),
    ("narrow", 0.8, 1, 0.3),
):
    mean = y.mean() + sd / N_OBS**0.5 * sticky_normals(rho)
    mean = mean + slope * (1 + 0.4 * sticky_normals(rho)) * covariate
    models[name] = {
        "log_lik": stats.norm.logpdf(y, mean, sd).astype(np.float32),
        "x": rng.normal(mean, sd).astype(np.float32),
    }

with tempfile.TemporaryDirectory() as folder:
    for name, arrays in models.items():
        kept = arrays if name == "slope" else {"log_lik": arrays["log_lik"]}
        np.savez_compressed(HERE / f"{name}.npz", **kept, group=np.arange(N_OBS) % 4)
        arrays["log_lik"].astype("<f4").tofile(HERE / f"{name}.f32")  # For the core's tests.
        for variable, values in arrays.items():
            # R fills iterations x chains x observations with the first index fastest.
            values.transpose(2, 0, 1).astype(float).tofile(f"{folder}/{name}_{variable}")
    subprocess.run(["Rscript", HERE / "values.R", folder, HERE / "values.json"], check=True)
