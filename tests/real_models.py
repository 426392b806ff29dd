"""The data and the known leave-out densities of some published models, which are not
distributed."""

import importlib
import json
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import heldout
import numpy as np

FOLDER = Path(__file__).parents[2] / "shared" / "real" / "models"
CASES = [
    "roaches_poisson:row",
    "roaches_latent:row",
    "sleepstudy:subject",
    "penicillin:plate",
    "penicillin:sample",
    "grouseticks:location",
    "theophylline:subject",
    "wine:judge",
    "columbus:row",
    "motorcycle:row",
    "motorcycle:block",
    "lake_huron:future1",
    "lake_huron:future4",
]


def data_of(model):
    import pandas as pd

    return pd.read_csv(FOLDER / f"{model.removesuffix('_poisson').removesuffix('_latent')}.csv")


def codes(labels):
    levels, level_of = np.unique(np.asarray(labels), return_inverse=True)
    return level_of, len(levels)


def roach_design(data):
    return np.column_stack([np.ones(len(data)), np.sqrt(data.roach1), data.treatment, data.senior])


def tick_design(data):
    return np.column_stack(
        [np.ones(len(data)), data.year == 96, data.year == 97, (data.height - 460) / 36]
    )


def neighbour_weights(data):
    weights = np.zeros((len(data), len(data)))
    for row, neighbours in enumerate(data.neighbours.str.split()):
        weights[row, list(map(int, neighbours))] = 1 / len(neighbours)
    return weights


def lagged(data):
    """Four lags, and the level that follows them."""
    windows = np.lib.stride_tricks.sliding_window_view(data.level.to_numpy() - 579, 5)
    return windows[:, 3::-1].copy(), windows[:, 4].copy()


class Errors(NamedTuple):
    """Of the units whose true values are listed."""

    by_unit: np.ndarray
    of_truth: np.ndarray
    """The truth's own Monte Carlo standard errors."""
    claimed: np.ndarray
    """The result's."""


def errors(case, result):
    truth = json.loads((FOLDER / "truth.json").read_text())[case]
    at = [result.labels.tolist().index(label) for label in truth["labels"]]
    return Errors(result.elpd_i[at] - truth["elpd_i"], np.array(truth["mcse_i"]), result.mcse_i[at])


class Fitted(NamedTuple):
    posterior: Callable
    """Makes a new one."""
    score: Callable
    """Cross-validates one."""
    seconds: float
    """That the fit took, with its compilation."""

    @classmethod
    def of(cls, case, library, seed=0):
        name, unit = case.split(":")
        data, module = data_of(name), importlib.import_module(f"real_{library}")
        start = time.perf_counter()
        if library == "numpyro":
            model = getattr(module, name)
            posterior = partial(
                heldout.from_numpyro, model, module.fit(model, data, seed=seed), data
            )
        else:
            model = module.build(getattr(module, name), data)
            posterior = partial(heldout.from_pymc, model, module.fit(model, seed))
        return cls(posterior, _estimator(unit, data), time.perf_counter() - start)


def _estimator(unit, data):
    if unit.startswith("future"):
        return partial(heldout.lfo, start=16, horizon=int(unit[-1]), progress=False)
    group = (
        None if unit == "row" else (data.times // 10).astype(int) if unit == "block" else data[unit]
    )
    return partial(heldout.loo, group=group, progress=False)
