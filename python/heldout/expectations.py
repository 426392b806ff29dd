"""Predictions for each unit from the posterior without it: expectations, LOO-PIT and errors."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _core
from ._base.arguments import floats, one_of, require_all, seed_value
from ._base.formats import Versioned
from ._base.text import Part, Summarised, Table, count, number
from ._base.types import Array, Flags, Floats
from ._weighting import WeightedColumns
from .elpd import k_threshold, warn_unreliable
from .importance import high_k_concerns
from .sources import VarName

KINDS = ("mean", "variance", "sd", "quantile")


@dataclass(frozen=True, eq=False, repr=False)
class Weighted(Versioned, Summarised):
    """What every PSIS-weighted result has, with one entry per column of x."""

    labels: Array
    pareto_k: Floats
    k_threshold: float
    unit: str
    """What was held out for each column."""

    @property
    def flagged(self) -> Flags:
        return self.pareto_k > self.k_threshold

    def _concerns(self) -> list[str]:
        return high_k_concerns(self.flagged, self.k_threshold, "The result is", "column")


@dataclass(frozen=True, eq=False, repr=False)
class Expectation(Weighted):
    kind: str
    value: Floats
    """One per column; for a sequence of `probs`, probabilities x columns."""

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.value, dtype)

    def summary_parts(self) -> list[Part]:
        span = f"from {self.value.min():.4g} to {self.value.max():.4g}"
        return [
            f"Leave-{self.unit}-out {self.kind} of {count(len(self.labels), 'column')}, {span}.",
            *self._concerns(),
        ]


@dataclass(frozen=True, eq=False, repr=False)
class PredictiveError(Weighted):
    """Mean errors of leave-out predictions, on the outcome's scale. Lower is better."""

    rmse: float
    se_rmse: float
    mae: float
    se_mae: float
    crps: float
    se_crps: float
    prediction: Floats
    """The leave-out mean, whose errors RMSE and MAE average."""
    crps_i: Floats

    def summary_parts(self) -> list[Part]:
        rows = [
            [name.upper(), number(getattr(self, name), 4), number(getattr(self, f"se_{name}"), 4)]
            for name in ("rmse", "mae", "crps")
        ]
        heading = f"Leave-{self.unit}-out errors of {count(len(self.labels), 'prediction')}."
        return [heading, Table(["", "Estimate", "SE"], rows), *self._concerns()]


def expectation(
    x: Any,
    log_lik: Any,
    *,
    kind: str = "mean",
    probs: Any = None,
    group: Any = None,
    r_eff: Any = 1.0,
    var_name: VarName = None,
    chunk_size: int | None = None,
    threads: int | None = None,
) -> Expectation:
    """The mean, variance, sd or quantiles of `x` under each unit's leave-out posterior.

    `pareto_k` covers the tails of this function of `x` as well as those of the weights.

    Parameters
    ----------
    x
        Draws of a quantity, shaped like `log_lik`, such as posterior predictions. With `group`, it
        has a column per observation or one per group, in sorted order. For a DataTree or
        InferenceData, `posterior_predictive` is used.
    probs
        For "quantile", one probability or several.

    The other arguments are as for `loo`.
    """
    kind = one_of("kind", kind, KINDS)
    if (kind == "quantile") != (probs is not None):
        raise ValueError('give probs with kind="quantile", and only then')
    given = floats("probs", [] if probs is None else probs)
    require_all("probs", given, (given >= 0) & (given <= 1), "between 0 and 1")
    if kind == "quantile" and not given.size:
        raise ValueError("probs is empty")
    job = WeightedColumns(x, log_lik, group, r_eff, var_name, chunk_size, threads)
    values, shared = _run(job, "variance" if kind == "sd" else kind, probabilities=given.ravel())
    value = values if kind == "quantile" and given.ndim else values[0]
    return Expectation(**shared, kind=kind, value=np.sqrt(value) if kind == "sd" else value)


def loo_pit(
    x: Any,
    y: Any,
    log_lik: Any,
    *,
    group: Any = None,
    seed: int = 0,
    r_eff: Any = 1.0,
    var_name: VarName = None,
    chunk_size: int | None = None,
    threads: int | None = None,
) -> Expectation:
    """Where each observed `y` falls in its leave-out predictive distribution, whose draws are `x`.

    The values are uniform for a calibrated model. Where draws equal `y`, as for counts, the value
    is drawn uniformly within that step of the distribution, by `seed`.
    """
    job = WeightedColumns(x, log_lik, group, r_eff, var_name, chunk_size, threads)
    values, shared = _run(job, "pit", y=job.observed(y), seed=seed_value(seed))
    return Expectation(**shared, kind="PIT", value=values[0])


def predictive_error(
    x: Any,
    y: Any,
    log_lik: Any,
    *,
    group: Any = None,
    r_eff: Any = 1.0,
    var_name: VarName = None,
    chunk_size: int | None = None,
    threads: int | None = None,
) -> PredictiveError:
    """RMSE, MAE and CRPS of the leave-out predictions of `y`, from posterior predictive draws `x`.

    With `group`, the standard errors treat the groups as the independent units.
    """
    job = WeightedColumns(x, log_lik, group, r_eff, var_name, chunk_size, threads)
    y = job.observed(y)
    (prediction, crps_i), shared = _run(job, "crps", y=y)

    def mean_and_se(values: Floats) -> tuple[float, float]:
        mean = float(values.mean())
        clustered = (
            values if job.unit_of is None else np.bincount(job.unit_of, values - mean).astype(float)
        )
        return mean, _core.sum_and_se(clustered)[1] / len(values)

    mse, se_mse = mean_and_se((prediction - y) ** 2)
    (mae, se_mae), (crps, se_crps), rmse = (
        mean_and_se(np.abs(prediction - y)),
        mean_and_se(crps_i),
        math.sqrt(mse),
    )
    se_rmse = se_mse / (2 * rmse) if rmse else se_mse
    return PredictiveError(
        **shared,
        rmse=rmse,
        se_rmse=se_rmse,
        mae=mae,
        se_mae=se_mae,
        crps=crps,
        se_crps=se_crps,
        prediction=prediction,
        crps_i=crps_i,
    )


def _run(job: WeightedColumns, kind: str, **given: Any) -> tuple[Floats, dict[str, Any]]:
    """Values x columns, and the fields of `Weighted`."""
    table = job.summarise(kind, **given)
    shared: dict[str, Any] = {
        "labels": job.labels,
        "pareto_k": table[-1],
        "k_threshold": k_threshold(job.x.n_draws),
        "unit": job.units.noun,
    }
    warn_unreliable(*Weighted(**shared)._concerns())
    return table[:-1], shared
