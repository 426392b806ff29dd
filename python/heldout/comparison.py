"""Comparing models on the same held-out units, and weighting them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _core
from ._alignment import Mismatch, is_positional, pair_units
from ._base.arguments import floats, one_of, seed_value, whole_number
from ._base.extras import import_extra, is_instance
from ._base.formats import FORMAT_VERSION, Versioned, jsonable
from ._base.text import Part, Summarised, Table, count, listing, number
from ._base.types import Array, Floats
from .elpd import Elpd

WEIGHTS = ("stacking", "pseudo-bma", "pseudo-bma+")
FEW_UNITS = 100
SMALL_DIFFERENCE = 4
_COLUMNS = ("elpd", "se", "elpd_diff", "se_diff", "p_worse", "weight")


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Versioned, Summarised):
    """Models in order of elpd, best first. Differences are from the best, so never positive."""

    names: Array
    elpd: Floats
    se: Floats
    elpd_diff: Floats
    se_diff: Floats
    """From the paired per-unit differences."""
    p_worse: Floats
    """The normal approximation to the probability of being worse than the best.

    NaN for the best.
    """
    weight: Floats | None
    weights_method: str | None
    stacking_gap: float | None
    """No other weights score higher than the stacking weights by more than this."""
    methods: Array
    n_flagged: Array
    unit: str
    labels: Array
    elpd_i: Floats
    """Units x models, aligned by label."""
    cautions: tuple[str, ...]

    def _columns(self) -> dict[str, Array]:
        return {name: values for name in _COLUMNS if (values := getattr(self, name)) is not None}

    def to_frame(self) -> Any:
        """A pandas DataFrame with one row per model."""
        extra = {"method": self.methods, "n_flagged": self.n_flagged}
        return import_extra("pandas", None).DataFrame(self._columns() | extra, index=self.names)

    def to_dict(self) -> dict[str, Any]:
        """The table and its cautions, as values that strict JSON can hold."""
        names = (
            "names",
            *_COLUMNS,
            "weights_method",
            "stacking_gap",
            "methods",
            "n_flagged",
            "unit",
            "cautions",
        )
        stored = {name: getattr(self, name) for name in names} | {"n_units": len(self.labels)}
        return {"format_version": FORMAT_VERSION, **jsonable(stored)}

    def summary_parts(self) -> list[Part]:
        columns = self._columns()
        rows = [
            [str(name), self.methods[at], *(number(values[at]) for values in columns.values())]
            for at, name in enumerate(self.names)
        ]
        weights = f" Weights: {self.weights_method}." if self.weights_method else ""
        return [
            f"Comparison on {count(len(self.labels), 'unit')}. Held-out unit: "
            f"{self.unit}.{weights}",
            Table(["model", "method", *columns], rows, text_columns=2),
            *self.cautions,
        ]


def compare(
    results: Mapping[Any, Any],
    *,
    weights: str | None = "stacking",
    n_bootstrap: int = 1000,
    seed: int = 0,
    threads: int | None = None,
) -> Comparison:
    """Rank models by elpd, with the standard errors of their paired differences.

    Units are paired by label. Results whose units, grouping or observations differ are refused.

    Parameters
    ----------
    results
        For each model's name: an `Elpd`, a network fit (compared by study), or a vector of
        per-observation elpd values.
    weights
        "stacking", "pseudo-bma", "pseudo-bma+" or None.
    n_bootstrap, seed
        For the Bayesian bootstrap of "pseudo-bma+".

    Examples
    --------
    >>> import heldout
    >>> table = heldout.compare({"a": [-1.0, -2.0, -1.5], "b": [-1.2, -1.1, -1.0]})
    >>> table.names.tolist(), table.elpd_diff.round(1).tolist()
    (['b', 'a'], [0.0, -1.2])
    """
    if not isinstance(results, Mapping) or len(results) < 2:
        raise (ValueError if isinstance(results, Mapping) else TypeError)(
            'compare needs at least two named results, as in {"a": loo_a, "b": loo_b}'
        )
    if weights is not None:
        weights = one_of(
            "weights",
            weights.lower().replace("_", "-") if isinstance(weights, str) else weights,
            WEIGHTS,
        )
    models = {name: _as_elpd(name, value, threads) for name, value in results.items()}
    labels, rows, notes = _aligned(models)
    best_first = sorted(models, key=lambda name: -models[name].elpd)
    ranked, pointwise = (
        [models[name] for name in best_first],
        np.array([rows[name] for name in best_first]),
    )
    weight, gap = None, None
    if weights == "stacking":
        weight, gap = _core.stack(pointwise.T, threads)
    elif weights is not None:
        replicates = (
            whole_number("n_bootstrap", n_bootstrap, 1, 10**7) if weights.endswith("+") else 0
        )
        weight = _core.pseudo_bma(pointwise.T, replicates, seed_value(seed), threads)

    with np.errstate(invalid="ignore", divide="ignore"):
        differences = [(0.0, 0.0), *(_core.sum_and_se(row - pointwise[0]) for row in pointwise[1:])]
        elpd_diff, se_diff = np.array(differences).T
        elpd_diff = np.minimum(elpd_diff, 0)
        z = np.where(np.isneginf(elpd_diff), -np.inf, elpd_diff / se_diff)
    names = np.fromiter(best_first, object, len(models))
    n_flagged = np.array([model.flagged.sum() for model in ranked])
    return Comparison(
        names=names.astype(str) if all(isinstance(name, str) for name in names) else names,
        elpd=np.array([model.elpd for model in ranked]),
        se=np.array([model.se for model in ranked]),
        elpd_diff=elpd_diff,
        se_diff=se_diff,
        p_worse=np.array([0.5 * math.erfc(score / math.sqrt(2)) for score in z]),
        weight=weight,
        weights_method=weights,
        stacking_gap=gap,
        methods=np.array([model.method for model in ranked]),
        n_flagged=n_flagged,
        unit=ranked[0].unit,
        labels=labels,
        elpd_i=pointwise.T,
        cautions=(*_cautions(names, ranked, elpd_diff, len(labels)), *notes),
    )


def stacking_weights(elpd_pointwise: Any, *, threads: int | None = None) -> Floats:
    """The mixture weights with the best leave-out score, from units x models elpd values.

    Identical models share their weight equally. -inf is a density of zero.
    """
    values = floats("elpd_pointwise", elpd_pointwise)
    if values.ndim != 2:
        raise ValueError(f"elpd_pointwise must be units x models, got shape {values.shape}")
    return _core.stack(values, threads)[0]


def _as_elpd(name: Any, value: Any, threads: int | None) -> Elpd:
    if is_instance(value, "heldout.network.fit", "NetworkFit"):
        value = value.leave_out(threads=threads)
    elif is_instance(value, "heldout._criteria", "Criteria"):
        value = value.loo_result or value.waic_result
    if isinstance(value, Elpd):
        return value
    labels = None
    if is_instance(value, "pandas", "Series"):
        labels = value.index
    elif is_instance(value, "xarray", "DataArray") and value.ndim == 1:
        labels = value[value.dims[0]].values
    try:
        return Elpd.from_pointwise(value, labels=labels)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"model {name!r} must be an Elpd, such as loo returns, or its values per unit: {error}"
        ) from None


def _aligned(models: dict[Any, Elpd]) -> tuple[Array, dict[Any, Floats], list[str]]:
    """The labels, each model's values for the estimable units, and notes on the pairing."""
    # A labelled result sets the order, so that every labelled one is paired by label.
    lead_name, lead = min(models.items(), key=lambda item: is_positional(item[1].units))
    rows, notes, kept = {}, [], slice(None) if lead.estimable.all() else lead.estimable
    for name, model in models.items():
        try:
            order = None if model is lead else pair_units(lead, model)
            if (
                differing := lead.estimable
                != (model.estimable if order is None else model.estimable[order])
            ).any():
                raise Mismatch(f"only one of them can predict {listing(lead.labels[differing])}")
        except Mismatch as mismatch:
            raise ValueError(f"cannot compare {lead_name!r} with {name!r}: {mismatch}") from None
        rows[name] = (model.elpd_i if order is None else model.elpd_i[order])[kept]
        if order is None and is_positional(model.units) and not is_positional(lead.units):
            notes.append(f"{name} has no labels, so it was paired with {lead_name} by position.")
    if not lead.estimable.any():
        raise ValueError(
            f"no {lead.units.noun} can be predicted from the others, so there is nothing to compare"
        )
    if not lead.estimable.all():
        notes.append(
            f"Not estimable under any model, and left out: {listing(lead.labels[~lead.estimable])}."
        )
    return lead.labels[kept], rows, notes


def _cautions(names: Array, ranked: list[Elpd], elpd_diff: Floats, n_units: int) -> list[str]:
    """Where the normal approximation fails (Sivula, Magnusson, Matamoros and Vehtari)."""
    cautions = []
    if n_units < FEW_UNITS:
        cautions.append(
            f"Caution: with few units ({n_units}, under {FEW_UNITS}), se_diff tends to be too "
            "small and p_worse too sure."
        )
    if len(close := names[1:][elpd_diff[1:] > -SMALL_DIFFERENCE]):
        cautions.append(
            f"Caution: a small difference (under {SMALL_DIFFERENCE}) from {names[0]} means similar "
            f"predictions, whatever p_worse says: {listing(close)}."
        )
    for name, model in zip(names, ranked, strict=True):
        if n_flagged := int(model.flagged.sum()):
            reason = "p_waic" if model.pareto_k is None else "Pareto k"
            cautions.append(
                f"Caution: {name} has {count(n_flagged, model.units.noun)} flagged for a high "
                f"{reason}, so its elpd may be too high."
            )
    return cautions
