"""A result as strict JSON, and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._base import format_1
from .._base.formats import FORMAT_VERSION, check_version, jsonable
from .._base.types import Array, Json
from .estimates import STATUS_NAMES, Estimates
from .labels import plain_values
from .layout import restored_labels
from .units import Units

_DESCRIPTION = ("method", "n_draws", "r_eff_estimated", "joint_mcse")
_NUMBERS = ("elpd_i", "p_i", "mcse_i", "pareto_k", "n_eff")
_LABELS = ("fold_i", "fitted_at")
_DERIVED = (
    "elpd",
    "se",
    "subsampling_se",
    "p",
    "se_p",
    "mcse",
    "unit",
    "n_obs",
    "n_units",
    "k_threshold",
)
"""Written for other programs, and computed again on reading."""
PER_UNIT = (*_NUMBERS, "status", "flagged", "method_i")


def to_json(result: Estimates) -> Json:
    names = (
        *_DERIVED,
        *_DESCRIPTION,
        "r_eff",
        "cautions",
        *PER_UNIT,
        "unmixed",
        "unsettled",
        "refit_draws",
        "approximation_k",
        "surrogate_i",
    )
    record = {name: getattr(result, name) for name in names}
    for name in _LABELS:
        own = getattr(result, name)
        record[name] = None if own is None else plain_values(own)
    record["labels"] = plain_values(result.labels)
    record["units"] = result.units.to_record(plain_values)
    return {"format_version": FORMAT_VERSION, **jsonable(record)}


def from_json[Result: Estimates](cls: type[Result], stored: Mapping[str, Any]) -> Result:
    check_version(stored, "this result")
    try:
        record = dict(stored)
        result = _built(
            cls, format_1.upgrade_json(record) if record["format_version"] == 1 else record
        )
        arrays = [
            getattr(result, name)
            for name in (*PER_UNIT, "labels", "unsettled", "refit_draws", "surrogate_i")
        ]
        if {array.shape for array in arrays if array is not None} != {(len(result.units),)}:
            raise ValueError("its arrays differ in length")
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise ValueError(f"this is not a whole stored result: {error!r}") from None
    return result


def _array(values: list[Any] | None, dtype: type) -> Array | None:
    return None if values is None else np.array(values, dtype)


def _built[Result: Estimates](cls: type[Result], record: Json) -> Result:
    fields = {name: record[name] for name in _DESCRIPTION}
    fields |= {name: _array(record[name], float) for name in _NUMBERS}
    fields |= {name: restored_labels(record.get(name)) for name in _LABELS}
    methods, r_eff = np.array(record["method_i"]), record["r_eff"]
    return cls(
        Units.from_record(record["units"]),
        **fields,
        r_eff=_array(r_eff, float) if isinstance(r_eff, list) else r_eff,
        status_codes=np.array([STATUS_NAMES.index(name) for name in record["status"]], np.uint8),
        unit_methods=None if (methods == record["method"]).all() else methods,
        unmixed=_array(record["unmixed"], bool),
        unsettled=_array(record.get("unsettled"), bool),
        refit_draws=_array(record["refit_draws"], np.intp),
        approximation_k=None if (k := record.get("approximation_k")) is None else float(k),
        surrogate_i=_array(record.get("surrogate_i"), float),
        cautions=tuple(record["cautions"]),
    )
