"""Weights for averaging models' predictions."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from .. import _core
from .._base.arguments import floats, one_of, seed_value, whole_number
from .._base.types import Floats, Numbers
from .subsamples import Paired

WEIGHTS = ("stacking", "pseudo-bma", "pseudo-bma+")
MAX_REPLICATES = 10**7


def stacking_weights(elpd_pointwise: Numbers, *, threads: int | None = None) -> Floats:
    """The mixture weights with the best leave-out score.

    Parameters
    ----------
    elpd_pointwise
        Units x models. -inf is a density of zero.

    Returns
    -------
    ndarray
        One weight per model. Identical models share their weight equally.

    References
    ----------
    Yao, Vehtari, Simpson and Gelman (2018). Using stacking to average Bayesian predictive
    distributions. Bayesian Analysis 13.
    """
    values = floats("elpd_pointwise", elpd_pointwise)
    if values.ndim != 2:
        raise ValueError(f"elpd_pointwise must be units x models, got shape {values.shape}")
    return _core.stack(values, threads)["weights"]


def weights_method(name: str | None) -> str | None:
    spelled = name.lower().replace("_", "-") if isinstance(name, str) else name
    return None if name is None else one_of("weights", spelled, WEIGHTS)


class Weights(NamedTuple):
    method: str | None
    values: Floats | None = None
    stacking_gap: float | None = None


def weigh(
    method: str | None,
    n_bootstrap: int,
    seed: int,
    threads: int | None,
    paired: Paired,
    names: list[Hashable],
) -> Weights:
    if method is None:
        return Weights(method)
    if method == "stacking":
        stacked = _core.stack(np.array([paired.values(name) for name in names]).T, threads)
        return Weights(method, stacked["weights"], stacked["gap"])
    replicates = 0
    if method == "pseudo-bma+":
        replicates = whole_number("n_bootstrap", n_bootstrap, 1, MAX_REPLICATES)
    elpd_i = np.array([paired.standing_for_all(name) for name in names]).T
    return Weights(method, _core.pseudo_bma(elpd_i, replicates, seed_value(seed), threads))
