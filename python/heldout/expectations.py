"""Predictions for each unit from the posterior without it: expectations, LOO-PIT and errors."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _core
from ._arguments import finite, floats, one_of, one_per, require, seed_value
from ._engine import Tails
from ._stored import Versioned
from ._text import Part, Summarised, Table, count, number
from ._types import Array, Flags, Floats, Indices
from .elpd import k_threshold, warn_unreliable
from .importance import high_k_concerns
from .sources import Source, VarName, as_source, companion, observed
from .sources.base import BLOCK_CELLS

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

    def _summary(self) -> list[Part]:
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

    def _summary(self) -> list[Part]:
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
    require("probs", given, (given >= 0) & (given <= 1), "between 0 and 1")
    if kind == "quantile" and not given.size:
        raise ValueError("probs is empty")
    job = _Job(x, log_lik, group, r_eff, var_name, chunk_size, threads)
    values, shared = job.run("variance" if kind == "sd" else kind, probabilities=given.ravel())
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
    job = _Job(x, log_lik, group, r_eff, var_name, chunk_size, threads)
    values, shared = job.run("pit", y=job.observed(y), seed=seed_value(seed))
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
    job = _Job(x, log_lik, group, r_eff, var_name, chunk_size, threads)
    y = job.observed(y)
    (prediction, crps_i), shared = job.run("crps", y=y)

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


class _Job:
    """Streams `x` beside the log-likelihood that weights each of its columns."""

    def __init__(
        self,
        x: Any,
        log_lik: Any,
        group: Any,
        r_eff: Any,
        var_name: VarName,
        chunk_size: int | None,
        threads: int | None,
    ) -> None:
        self.source = as_source(log_lik, var_name)
        self.x = companion(x, self.source, "x")
        self.units, self.tails = self.source.units(group), Tails.of(self.source, r_eff)
        self.chunk_size, self.threads = chunk_size, threads
        self.group_of = None if group is None else self.units.unit_of
        if self.group_of is not None:
            self.source = self.source.by_unit(self.units) or self.source
        self.tails.rule(self.source.n_draws, len(self.units))
        per_observation = self.x.n_obs == self.units.n_obs
        if self.x.n_draws != self.source.n_draws or not (
            per_observation or self.x.n_obs == len(self.units)
        ):
            per_group = (
                ""
                if self.units.unit_of is None
                else f", or one column per group ({len(self.units)})"
            )
            raise ValueError(
                f"x has shape {self.x.shape}, and must have the {self.source.n_draws} draws and "
                f"{self.units.n_obs} observations of log_lik{per_group}"
            )
        self.unit_of = self.units.unit_of if per_observation and self.units.rows is None else None
        labels = self.units.labels if self.unit_of is None else self.units.obs_labels
        self.labels = np.arange(self.x.n_obs) if labels is None else labels

    def observed(self, y: Any) -> Floats:
        return one_per(
            "y",
            finite("y", observed(y, self.x), "observation"),
            self.x.n_obs,
            "column of x",
            scalar=False,
        )

    def run(
        self,
        kind: str,
        *,
        probabilities: Floats | None = None,
        y: Floats | None = None,
        seed: int = 0,
    ) -> tuple[Floats, dict[str, Any]]:
        """Values x columns, and the fields of `Weighted`."""
        parts = []
        for columns, weighting, units in self._weightings():
            width = columns.stop - columns.start
            rule = self.tails.of_units(units).rule(self.x.n_draws, width)
            given = np.empty(0) if probabilities is None else probabilities
            flat = _core.summarise(
                kind,
                self.x.block(columns, self.threads),
                weighting,
                columns.start,
                rule,
                given if y is None else y[columns],
                seed,
                self.threads,
            )
            parts.append(flat.reshape(width, -1))
        table = np.concatenate(parts).T.copy()
        shared: dict[str, Any] = {
            "labels": self.labels,
            "pareto_k": table[-1],
            "k_threshold": k_threshold(self.x.n_draws),
            "unit": self.units.noun,
        }
        warn_unreliable(*Weighted(**shared)._concerns())
        return table[:-1], shared

    def _weightings(self) -> Iterator[tuple[slice, Any, slice | Indices]]:
        """Spans of x, each with its log-likelihood and the units that this belongs to."""
        source, x, threads = self.source, self.x, self.threads
        width = (
            min(source.block_width(), x.block_width())
            if self.chunk_size is None
            else self.chunk_size
        )
        if self.unit_of is None and source.n_obs == x.n_obs:
            for columns in x.spans(width):
                yield columns, source.block(columns, threads), columns
        elif self.unit_of is None or source.n_obs != x.n_obs:
            # One side has a column per group and the other one per observation.
            group_of = np.arange(source.n_obs) if self.unit_of is not None else self.group_of
            assert group_of is not None
            sums = _group_sums(source, slice(0, source.n_obs), group_of, width, threads)
            chosen = np.arange(x.n_obs) if self.unit_of is None else self.unit_of
            for columns in x.spans(width):
                yield columns, (sums, chosen[columns]), chosen[columns]
        else:
            for stretch in _closed_stretches(self.unit_of, BLOCK_CELLS // x.n_draws):
                local = np.unique(self.unit_of[stretch], return_inverse=True)[1]
                sums = _group_sums(source, stretch, local, width, threads)
                for columns in x.spans(width, stretch):
                    yield (
                        columns,
                        (sums, local[columns.start - stretch.start : columns.stop - stretch.start]),
                        self.unit_of[columns],
                    )


def _group_sums(
    source: Source, stretch: slice, group_of: Indices, width: int, threads: int | None
) -> Floats:
    adder, sums = (
        _core.GroupSums(source.n_draws, group_of),
        np.empty((group_of.max() + 1, source.n_draws)),
    )
    for columns in source.spans(width, stretch):
        adder.push(source.block(columns, threads), columns.start, sums, threads)
    return sums


def _closed_stretches(group_of: Indices, length: int) -> Iterator[slice]:
    """Runs of about `length` observations that no group straddles, so few sums are held at once."""
    positions, last = np.arange(len(group_of)), np.zeros(group_of.max() + 1, np.intp)
    np.maximum.at(last, group_of, positions)
    ends = np.flatnonzero(np.maximum.accumulate(last[group_of]) == positions) + 1
    ends = ends[np.append(np.diff(ends // max(length, 1)) > 0, True)]
    return itertools.starmap(slice, itertools.pairwise([0, *ends.tolist()]))
