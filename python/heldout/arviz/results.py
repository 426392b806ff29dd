"""An `Elpd` as the result type of whichever ArviZ is installed."""

import importlib.util
import math
from typing import Any

import numpy as np

from .._base.extras import import_extra
from .._base.types import Floats
from ..elpd import Elpd, k_threshold

SCALES = {"log": 1, "negative_log": -1, "deviance": -2}


def is_v0() -> bool:
    return importlib.util.find_spec("arviz") is not None and import_extra(
        "arviz", "arviz"
    ).__version__.startswith("0.")


def labelled(result: Elpd, values: Floats, name: str) -> Any:
    """Per-unit values as a DataArray, with the input's own dimensions where it had them."""
    coords = result.obs_coords
    if coords is None or not result.estimable.all():
        coords, values = (
            {result.units.name or result.unit: result.labels[result.estimable]},
            values[result.estimable],
        )
    shape = [len(labels) for labels in coords.values()]
    return import_extra("xarray", "arviz").DataArray(
        values.reshape(shape), coords=dict(coords), dims=list(coords), name=name
    )


def series(result: Elpd, pointwise: bool = True, scale: str = "log") -> Any:
    """ArviZ 0.x's `ELPDData`, whose standard error has the divisor N."""
    kind, factor = "waic" if result.method == "waic" else "loo", SCALES[scale]
    n_units = int(result.estimable.sum())
    fields: dict[str, Any] = {
        f"elpd_{kind}": factor * result.elpd,
        "se": abs(factor) * result.se * math.sqrt(1 - 1 / n_units) if n_units > 1 else 0.0,
        f"p_{kind}": math.nan if result.p is None else result.p,
        "n_samples": result.n_draws or 0,
        "n_data_points": n_units,
        "warning": bool(result.flagged.any()),
    }
    if pointwise:
        fields[f"{kind}_i"] = labelled(result, factor * result.elpd_i, f"{kind}_i")
        if result.pareto_k is not None:
            fields["pareto_k"] = labelled(result, result.pareto_k, "pareto_shape")
    fields["scale"] = scale
    if kind == "loo":
        fields["good_k"] = _good_k(result)
    elif not pointwise:
        # ArviZ uses this name here alone, and then cannot print its own result.
        fields["waic"] = fields["elpd_waic"]
    return import_extra("arviz", "arviz").ELPDData(
        data=np.fromiter(fields.values(), object, len(fields)), index=list(fields)
    )


def _good_k(result: Elpd) -> float:
    return result.k_threshold or k_threshold(10**6)


def to_arviz(result: Elpd) -> Any:
    """Units that are not estimable are left out, as they are from the total."""
    if is_v0():
        return series(result)
    types = import_extra("arviz_stats.utils", "arviz")
    fields = {
        "elpd": result.elpd,
        "se": result.se,
        "p": math.nan if result.p is None else result.p,
        "n_samples": result.n_draws or 0,
        "n_data_points": int(result.estimable.sum()),
        "scale": "log",
        "warning": bool(result.flagged.any()),
        "good_k": _good_k(result),
        "elpd_i": labelled(result, result.elpd_i, "elpd_i"),
        "pareto_k": None
        if result.pareto_k is None
        else labelled(result, result.pareto_k, "pareto_k"),
    }
    # arviz-stats 0.x has one result class, with the kind as a field.
    return (
        types.ELPDDataLOO(**fields)
        if hasattr(types, "ELPDDataLOO")
        else types.ELPDData(kind="loo", **fields)
    )
