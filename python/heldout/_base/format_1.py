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
    "network.fit": ("Forecast", "NetworkFit", "Parameter"),
    "units": ("Units",),
}
"""Modules that those pickles name and that no longer exist, with the public classes they held."""
_RETIRED = {
    "network.design": ("Coefficient", "Design"),
    "network.fit": ("_Solver",),
    "network.priors": ("Priors",),
}
"""The same for internal classes, whose objects are now stored as plain records."""


def install_moved_modules(package: ModuleType) -> None:
    """Lets a plain `pickle.load` find those classes. No real module may take these names."""
    for name in _MOVED.keys() | _RETIRED.keys():
        module = _MovedModule(package, name)
        sys.modules[module.__name__] = module


class _Retired:
    """Takes the attributes of an object whose class is gone."""


class _MovedModule(ModuleType):
    """Its public classes are now attributes of the package that held it."""

    def __init__(self, package: ModuleType, path: str) -> None:
        super().__init__(f"{package.__name__}.{path}")
        self._package, self._path = package, path

    def __getattr__(self, name: str) -> Any:
        if name in _RETIRED.get(self._path, ()):
            return _Retired
        if name not in _MOVED.get(self._path, ()):
            raise AttributeError(name)
        subpackage, _, _ = self._path.rpartition(".")
        home = getattr(self._package, subpackage) if subpackage else self._package
        return getattr(home, name)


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
    if class_name == "NetworkFit":
        return fields | {
            "_solver": _solver(vars(fields["_solver"]), fields["arms"], fields["reference"])
        }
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


def _solver(old: dict[str, Any], arms: list[tuple[str, str]], reference: str) -> dict[str, Any]:
    return {
        "link": {"normal": "identity", "binomial": "logit", "poisson": "log"}[old["family"]],
        "design": _design(vars(old["design"]), old["sizes"], arms, reference),
        "priors": _priors(vars(old["priors"])),
        "n_draws": old["n_draws"],
        "seed": old["seed"],
    }


def _design(
    old: dict[str, Any], counted: list[float], arms: list[tuple[str, str]], reference: str
) -> dict[str, Any]:
    patients, sizes = [], list(counted) or [0.0] * len(arms)
    for arm, (*covariates, outcome), coefficients in old["patients"]:
        patients.append(
            {"arm": arm, "outcome": outcome, "covariates": covariates, "coefficients": coefficients}
        )
        sizes[arm] = len(outcome)
    coefficients, centres = [vars(own) for own in old["coefficients"]], old["centres"]
    effects = {own["treatment"]: at for at, own in enumerate(coefficients) if not own["covariate"]}
    terms = {
        "reference": reference,
        "coefficients": coefficients,
        "variables": [{"name": name} for name in centres],
        "centres": centres,
    }
    return {name: old[name] for name in ("ends", "rows", "y", "covariances")} | {
        "terms": terms,
        "arms": arms,
        "effect_of": [effects.get(treatment, -1) for _, treatment in arms],
        "x": np.full((len(arms), len(centres)), np.nan),  # Those were not stored.
        "sizes": sizes,
        "offsets": [],
        "has_levels": [has_level or bool(counted) for has_level in old["has_levels"]],
        "patients": patients,
        "averaged": [],
        "correlation": np.eye(len(centres)),
    }


def _priors(old: dict[str, Any]) -> dict[str, Any]:
    baseline_mean, baseline_sd = old["baseline"]
    return {
        "baseline_mean": baseline_mean,
        "baseline_sd": baseline_sd,
        "coefficient_sds": old["coefficients"],
        "tau": {"known": old["tau"], "prior_sd": old["tau_sd"]},
        "sigma": {"known": old["sigma"], "prior_sd": old["sigma_sd"]},
    }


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
