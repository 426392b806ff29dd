"""The migration of JSON and pickles of format version 1, from plain values to plain values."""

import sys
from types import ModuleType
from typing import Any

import numpy as np

from .types import Array, Json

_MOVED = {
    "_criteria": ("Criteria",),
    "elpd": ("Elpd", "ReliabilityWarning"),
    "expectations": ("Expectation", "PredictiveError"),
    "importance": ("Psis",),
    "units": ("Units",),
}
"""Modules that those pickles name and that no longer exist, with the classes that they held."""


def install_moved_modules(package: ModuleType) -> None:
    """Lets a plain `pickle.load` find those classes, which are now attributes of `package`."""
    for name, classes in _MOVED.items():
        module = _MovedModule(f"{package.__name__}.{name}", package, classes)
        sys.modules[module.__name__] = module


class _MovedModule(ModuleType):
    def __init__(self, name: str, package: ModuleType, classes: tuple[str, ...]) -> None:
        super().__init__(name)
        self._package, self._classes = package, classes

    def __getattr__(self, name: str) -> Any:
        if name not in self._classes:
            raise AttributeError(name)
        return getattr(self._package, name)


def upgrade_json(stored: Json) -> Json:
    """What `Elpd.to_dict` gave."""
    old = stored["units"] | {"kind": stored["unit"], "n_obs": stored["n_obs"]}
    old["labels"] = stored["labels"] if old["labelled"] else None
    units = _units(old)
    if stored["obs_coords"]:
        units["observations"] = _grid(stored["obs_coords"])
    return stored | {"units": units, "unmixed": None, "refit_draws": None, "cautions": []}


def upgrade_pickled(class_name: str, fields: dict[str, Any]) -> dict[str, Any]:
    """Fields that version 2 added take their class's defaults."""
    if class_name == "Units":
        return _units(fields)
    if class_name == "Elpd":
        return _elpd(dict(fields))
    return fields


def _elpd(fields: dict[str, Any]) -> dict[str, Any]:
    refitted, coords = fields.pop("refitted"), fields.pop("obs_coords")
    if refitted is not None:
        fields["unit_methods"] = np.where(refitted, "refit", fields["method"])
    if coords:
        units = fields["units"]
        fields["units"] = units.from_record(units.to_record() | {"observations": _grid(coords)})
    return fields


def _units(old: dict[str, Any]) -> dict[str, Any]:
    if old["unit_of"] is not None:
        group_labels, axis = old["labels"], {"labels": old["obs_labels"]}
    else:
        group_labels, positional = None, old["positional"]
        axis = {"labels": old["labels"], "counts": positional, "automatic": positional}
    kept = {name: old[name] for name in ("kind", "unit_of", "rows", "target", "name")}
    observations = {"axes": [{"size": old["n_obs"], **axis}]}
    return kept | {"group_labels": group_labels, "observations": observations}


def _grid(coords: dict[str, Array]) -> dict[str, Any]:
    return {
        "axes": [
            {
                "size": len(labels),
                "name": name,
                "labels": labels,
                "counts": list(labels) == list(range(len(labels))),
            }
            for name, labels in coords.items()
        ]
    }
