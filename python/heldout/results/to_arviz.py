"""A result as the result type of whichever ArviZ is installed."""

import importlib.util
import math
from typing import Any

import numpy as np

from .. import _core
from .._base.extras import import_extra
from .._base.types import Floats, Foreign
from .estimates import Estimates
from .methods import method_named

SCALES = {"log": 1, "negative_log": -1, "deviance": -2}


def is_arviz_0() -> bool:
    if importlib.util.find_spec("arviz") is None:
        return False
    return bool(import_extra("arviz", "arviz").__version__.startswith("0."))


def to_arviz(result: Estimates) -> Foreign:
    """The `ELPDData` of the installed ArviZ. Units that are not estimable are left out."""
    if result.surrogate_i is not None:
        raise ValueError("ArviZ would take a subsample for all the units; use heldout.compare")
    return arviz_0_result(result) if is_arviz_0() else _arviz_1_result(result)


def _data_array(result: Estimates, values: Floats, name: str) -> Foreign:
    """Per-unit values with the input's own dimensions, where it had them."""
    layout, kept = result.units.layout, result.estimable
    if all(axis.name for axis in layout.axes) and layout.names is None and kept.all():
        dims = [axis.name for axis in layout.axes]
        coords: dict[Any, Any] = {axis.name: axis.labels_or_positions for axis in layout.axes}
        for axis in layout.axes:
            coords |= {own: (axis.name, labels) for own, labels in axis.coordinates.items()}
        values = values.reshape(layout.shape)
    else:
        dims = [result.units.name or result.unit]
        coords, values = {dims[0]: result.labels[kept]}, values[kept]
    return import_extra("xarray", "arviz").DataArray(values, coords, dims, name)


def arviz_0_result(result: Estimates, pointwise: bool = True, scale: str = "log") -> Foreign:
    """ArviZ 0.x's `ELPDData`, whose standard error has the divisor N."""
    kind, factor = method_named(result.method).arviz_kind, SCALES[scale]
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
        fields[f"{kind}_i"] = _data_array(result, factor * result.elpd_i, f"{kind}_i")
        if result.pareto_k is not None:
            fields["pareto_k"] = _data_array(result, result.pareto_k, "pareto_shape")
    fields["scale"] = scale
    if kind == "loo":
        fields["good_k"] = result.k_threshold or _core.MAX_K_THRESHOLD
    elif not pointwise:
        # ArviZ uses this name here alone, and then cannot print its own result.
        fields["waic"] = fields["elpd_waic"]
    values = np.fromiter(fields.values(), object, len(fields))
    return import_extra("arviz", "arviz").ELPDData(data=values, index=list(fields))


def _arviz_1_result(result: Estimates) -> Foreign:
    types, k = import_extra("arviz_stats.utils", "arviz"), result.pareto_k
    kind = method_named(result.method).arviz_kind
    fields = {
        "elpd": result.elpd,
        "se": result.se,
        "p": math.nan if result.p is None else result.p,
        "n_samples": result.n_draws or 0,
        "n_data_points": int(result.estimable.sum()),
        "scale": "log",
        "warning": bool(result.flagged.any()),
        "good_k": result.k_threshold or _core.MAX_K_THRESHOLD,
        "elpd_i": _data_array(result, result.elpd_i, "elpd_i"),
        "pareto_k": None if k is None else _data_array(result, k, "pareto_k"),
    }
    if not hasattr(types, "ELPDDataLOO"):
        # arviz-stats 0.x has one result class, with the kind as a field.
        return types.ELPDData(kind=kind, **fields)
    if kind == "loo":
        return types.ELPDDataLOO(**fields)
    # ArviZ 1.x has no class for WAIC. Its base class reads the kind from this attribute.
    converted = types.ELPDData(**fields)
    converted._kind = kind
    return converted
