"""The exact solver, and the simulation study."""

import tempfile
import time
from collections.abc import Iterator
from typing import Any

import heldout
import numpy as np
from scipy import linalg
from timing import Memory, Speed, in_new_process, race


def downdating(
    design: np.ndarray, y: np.ndarray, noise_var: np.ndarray, prior_var: Any, units: list[Any]
) -> np.ndarray:
    """NumPy and SciPy: factor once, then one small Cholesky per unit, in the smaller dimension."""
    scale, p = noise_var**-0.5, design.shape[1]
    x, y = design * scale[:, None], y * scale
    root = linalg.cholesky(x.T @ x + np.eye(p) / prior_var, lower=True, check_finite=False)
    z = linalg.solve_triangular(root, x.T, lower=True, check_finite=False).T
    residual, constant, results = y - z @ (z.T @ y), np.log(2 * np.pi * noise_var), []
    for labels in units:
        if labels is None:
            kept = 1 - np.einsum("ij,ij->i", z, z)
            results.extend(-0.5 * (constant - np.log(kept) + residual**2 / kept))
            continue
        sets = (
            labels
            if isinstance(labels, list)
            else np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum()[:-1])
        )
        for rows in sets:
            own, e, few = z[rows], residual[rows], len(rows) < p
            factor = np.linalg.cholesky(
                np.eye(len(rows)) - own @ own.T if few else np.eye(p) - own.T @ own
            )
            solved = linalg.solve_triangular(
                factor, e if few else own.T @ e, lower=True, check_finite=False
            )
            results.append(
                np.log(factor.diagonal()).sum()
                - 0.5 * (constant[rows].sum() + solved @ solved + (0 if few else e @ e))
            )
    return np.array(results)


def solver(
    job: str, design: np.ndarray, noise_var: np.ndarray, prior_var: Any, units: list[Any]
) -> Speed:
    y = design.sum(axis=1) + np.random.default_rng(1).normal(size=len(design)) * noise_var**0.5

    def ours() -> np.ndarray:
        model = heldout.GaussianModel(design, y, noise_var=noise_var, prior_var=prior_var)
        return np.concatenate([model.leave_out(own).elpd_i for own in units])

    return race(
        job,
        ours,
        "NumPy/SciPy downdating",
        lambda: downdating(design, y, noise_var, prior_var, units),
        1e-7,
    )


def draws_and_log_lik(design: np.ndarray) -> Iterator[Speed]:
    rng, y = np.random.default_rng(0), design.sum(axis=1)
    model = heldout.GaussianModel(design, y, noise_var=1, prior_var=100)
    yield race(
        "`sample`, 100,000 x 50",
        lambda: model.sample(100_000).mean(axis=0),
        "NumPy",
        lambda: rng.multivariate_normal(model.mean, model.cov, 100_000, method="cholesky").mean(
            axis=0
        ),
        1e-3,
    )
    draws = model.sample(2000)
    yield race(
        "`loo` of `log_lik`, 2000 x 10,000 x 50",
        lambda: heldout.loo(model.log_lik(draws)).elpd_i,
        "the matrix built in NumPy",
        lambda: heldout.loo(-0.5 * ((y - draws @ design.T) ** 2 + np.log(2 * np.pi))).elpd_i,
        1e-9,
    )


def run() -> Iterator[Speed | Memory]:
    rng = np.random.default_rng(0)
    design, noise_var = rng.normal(size=(100_000, 50)), rng.uniform(0.5, 2, 100_000)
    yield solver(
        "`GaussianModel`, 100,000 x 50, 1000 units",
        design,
        noise_var,
        100,
        [rng.permutation(100_000) % 1000],
    )
    yield solver(
        "`GaussianModel`, 100,000 x 50, 20,000 units",
        design,
        noise_var,
        100,
        [rng.permutation(100_000) % 20_000],
    )
    yield solver("`GaussianModel`, 100,000 x 50, each row", design, noise_var, 100, [None])

    wide, ones = rng.normal(size=(10_000, 1000)), np.ones(10_000)
    yield solver(
        "`GaussianModel`, 10,000 x 1000, 10 folds", wide, ones, 1, [np.arange(10_000) % 10]
    )
    group = np.arange(5000) % 500
    effects = np.column_stack([ones[:5000], np.eye(500)[group]])
    for sd in (1, 10):
        job = f"`GaussianModel`, 500 groups of 10 whose effects have an SD of {sd}"
        yield solver(job, effects, ones[:5000], sd**2, [group])

    yield from draws_and_log_lik(design[:10_000])

    arm = np.repeat(np.arange(12), [100, 100, 1, 1] * 3)
    study, treated, x = np.eye(6)[arm // 2], arm % 2, rng.normal(size=len(arm))
    design = np.column_stack(
        [study, x, treated * (arm < 4), treated * (arm >= 4), x * treated, study * treated[:, None]]
    )
    units = [None, arm, [np.flatnonzero(arm == other) for other in range(1, 12, 2)]]
    yield solver(
        "`GaussianModel`, a network of the study (606 rows), 3 kinds of unit",
        design,
        np.bincount(arm)[arm] / 100,
        np.repeat([100, 0.09], [10, 6]),
        units,
    )

    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        peak = in_new_process(
            f"import sys, heldout.cli; sys.argv = ['heldout', 'study', '--out', {folder!r}]; "
            "heldout.cli.main()"
        )[0]
        yield Speed("`heldout study`, the registered run", time.perf_counter() - start)
    yield Memory("`heldout study`: process peak", peak)
