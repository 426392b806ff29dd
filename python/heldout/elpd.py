"""`Elpd`: the result of every estimator, which knows its held-out unit and its method."""

import math
import sys
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from . import _core, _summary
from ._base.arguments import floats, require_all
from ._base.extras import import_extra
from ._base.formats import FORMAT_VERSION, Versioned, check_version, jsonable
from ._base.text import Part, Summarised
from ._base.types import Array, Flags, Floats
from .units import Units, label_array

STATUS_NAMES = (*_core.STATUS_NAMES, "not_estimable")
NOT_ESTIMABLE = STATUS_NAMES.index("not_estimable")
HIGH_P_WAIC = 0.4
_PER_UNIT = ("elpd_i", "p_i", "mcse_i", "pareto_k", "n_eff")


class ReliabilityWarning(UserWarning):
    """An estimate was computed, but its diagnostics say not to trust it."""


def k_threshold(n_draws: int) -> float:
    """The largest Pareto k at which this many draws give a reliable estimate."""
    return min(1 - 1 / math.log10(n_draws), 0.7)


def warn_unreliable(*concerns: str) -> None:
    """One warning for all concerns, attributed to the first caller outside this package."""
    if not concerns:
        return
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "heldout":
        level, frame = level + 1, frame.f_back
    warnings.warn(" ".join(concerns), ReliabilityWarning, stacklevel=level)


@dataclass(frozen=True, eq=False, repr=False)
class Elpd(Versioned, Summarised):
    """The expected log predictive density of held-out units. Higher is better.

    Per-unit arrays follow `labels`, and are None where the method has no such quantity.
    """

    units: Units
    method: str
    """Such as "psis", "waic", "exact" or "integrated"."""
    elpd_i: Floats
    p_i: Floats | None = None
    """The effective number of parameters: the in-sample log density minus `elpd_i`."""
    mcse_i: Floats | None = None
    pareto_k: Floats | None = None
    n_eff: Floats | None = None
    n_draws: int | None = None
    r_eff: float | Floats | None = None
    """The relative efficiency of the draws, as given or estimated."""
    r_eff_estimated: bool = False
    status_codes: Array | None = None
    refitted: Flags | None = None
    """The units whose value comes from a fit without them."""
    joint_mcse: float | None = None
    """The total's Monte Carlo SE, where the method knows how the units' errors covary."""
    obs_coords: Mapping[str, Array] | None = None
    """The observations' dimensions and their coordinates, if the input named them."""

    @property
    def unit(self) -> str:
        return self.units.kind

    @property
    def n_obs(self) -> int:
        return self.units.n_obs

    @property
    def n_units(self) -> int:
        return len(self.elpd_i)

    @cached_property
    def labels(self) -> Array:
        return np.arange(self.n_units) if self.units.labels is None else self.units.labels

    @cached_property
    def status(self) -> Array:
        """ "ok", "constant", "not_estimable", or the reason that the tail could not be fitted."""
        codes = np.zeros(self.n_units, np.uint8) if self.status_codes is None else self.status_codes
        names: Array = np.array(STATUS_NAMES[: int(codes.max()) + 1])[codes]
        return names

    @cached_property
    def method_i(self) -> Array:
        """The method of each unit: `method`, or "refit"."""
        refitted = np.zeros(self.n_units, bool) if self.refitted is None else self.refitted
        return np.where(refitted, "refit", self.method)

    @cached_property
    def estimable(self) -> Flags:
        """False for a unit that the other data cannot predict. Totals leave it out."""
        return (
            np.ones(self.n_units, bool)
            if self.status_codes is None
            else self.status_codes != NOT_ESTIMABLE
        )

    @property
    def k_threshold(self) -> float | None:
        return None if self.pareto_k is None or self.n_draws is None else k_threshold(self.n_draws)

    @cached_property
    def flagged(self) -> Flags:
        """The units whose estimate is unreliable: a high k, or for WAIC a high variance."""
        if self.pareto_k is not None and self.k_threshold is not None:
            return self.pareto_k > self.k_threshold
        if self.method == "waic" and self.p_i is not None:
            return (self.p_i > HIGH_P_WAIC) & (True if self.refitted is None else ~self.refitted)
        return np.zeros(self.n_units, bool)

    @cached_property
    def _elpd_and_se(self) -> tuple[float, float]:
        return self._total(self.elpd_i)

    @cached_property
    def _p_and_se(self) -> tuple[float, float] | tuple[None, None]:
        return (None, None) if self.p_i is None else self._total(self.p_i)

    def _total(self, values: Floats) -> tuple[float, float]:
        if self.estimable.all():
            return _core.sum_and_se(values)
        return (
            _core.sum_and_se(values[self.estimable])
            if self.estimable.any()
            else (math.nan, math.nan)
        )

    @property
    def elpd(self) -> float:
        return self._elpd_and_se[0]

    @property
    def se(self) -> float:
        """The standard error over units (divisor N - 1); NaN for one unit."""
        return self._elpd_and_se[1]

    @property
    def p(self) -> float | None:
        return self._p_and_se[0]

    @property
    def se_p(self) -> float | None:
        return self._p_and_se[1]

    @property
    def mcse(self) -> float | None:
        """The Monte Carlo SE of `elpd`. As in R's loo, it is NaN while any unit is flagged."""
        if self.mcse_i is None:
            return None
        if self.flagged.any():
            return math.nan
        return self.joint_mcse or math.sqrt(self._total(self.mcse_i**2)[0])

    def summary_parts(self) -> list[Part]:
        return _summary.of_elpd(self)

    def _warned(self) -> "Elpd":
        warn_unreliable(*_summary.concerns(self))
        return self

    def _columns(self) -> dict[str, Array]:
        names = (*_PER_UNIT, "status", "flagged", "method_i")
        return {name: values for name in names if (values := getattr(self, name)) is not None}

    def to_frame(self) -> Any:
        """A pandas DataFrame with one row per unit."""
        return import_extra("pandas", None).DataFrame({"label": self.labels, **self._columns()})

    def to_dict(self) -> dict[str, Any]:
        """Everything, as values that strict JSON can hold. `from_dict` reads it back."""
        scalars = (
            "elpd",
            "se",
            "p",
            "se_p",
            "mcse",
            "unit",
            "method",
            "n_draws",
            "n_obs",
            "n_units",
        )
        names = (
            *scalars,
            "k_threshold",
            "r_eff",
            "r_eff_estimated",
            "joint_mcse",
            "labels",
            *_PER_UNIT,
        )
        stored = {name: getattr(self, name) for name in (*names, "status", "flagged", "method_i")}
        units = {
            name: getattr(self.units, name)
            for name in ("unit_of", "rows", "obs_labels", "target", "name", "positional")
        }
        units["labelled"] = self.units.labels is not None
        stored |= {"units": units, "obs_coords": self.obs_coords}
        return {"format_version": FORMAT_VERSION, **jsonable(stored)}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Elpd":
        """The result that `to_dict` gave. Labels that JSON has no type for come back as text."""
        check_version(stored, "this result")

        def array(values: Any, dtype: type) -> Any:
            return None if values is None else np.array(values, dtype)

        def labels(values: Any) -> Any:
            return values and label_array([tuple(v) if isinstance(v, list) else v for v in values])

        try:
            about, coords = stored["units"], stored["obs_coords"]
            units = Units(
                stored["unit"],
                stored["n_obs"],
                labels(stored["labels"]) if about["labelled"] else None,
                array(about["unit_of"], np.intp),
                array(about["rows"], np.intp),
                labels(about["obs_labels"]),
                about["target"],
                about["name"],
                about["positional"],
            )
            refitted = np.array(stored["method_i"]) == "refit"
            result = cls(
                units,
                stored["method"],
                **{name: array(stored[name], float) for name in _PER_UNIT},
                n_draws=stored["n_draws"],
                r_eff=array(stored["r_eff"], float)
                if isinstance(stored["r_eff"], list)
                else stored["r_eff"],
                r_eff_estimated=stored["r_eff_estimated"],
                joint_mcse=stored["joint_mcse"],
                status_codes=np.array(list(map(STATUS_NAMES.index, stored["status"])), np.uint8),
                refitted=refitted if refitted.any() else None,
                obs_coords=coords and {name: labels(values) for name, values in coords.items()},
            )
            if {values.shape for values in result._columns().values()} != {(len(units),)}:
                raise ValueError("its arrays differ in length")
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise ValueError(f"this is not a whole stored result: {error!r}") from None
        return result

    @classmethod
    def from_pointwise(
        cls, elpd_i: Any, *, labels: Any = None, unit: str = "observation", method: str = "external"
    ) -> "Elpd":
        """Wrap per-unit values from another tool, such as K-fold results, for `compare`."""
        values = floats("elpd_i", elpd_i).copy()
        if values.ndim != 1 or not values.size:
            raise ValueError(
                f"elpd_i must be a vector with one value per unit, got shape {values.shape}"
            )
        require_all("elpd_i", values, values < np.inf, "finite or -inf", "observation")
        units = Units(unit, len(values), None if labels is None else label_array(labels))
        if len(units) != len(values):
            raise ValueError(f"labels has {len(units)} entries for {len(values)} values")
        return cls(units, method, values)

    def to_arviz(self) -> Any:
        """The `ELPDData` of the installed ArviZ, for its `compare` and `plot_khat`."""
        from .arviz import to_arviz

        return to_arviz(self)

    def refit(self, fn: Callable[[Any], Any]) -> "Elpd":
        """A new result in which each flagged unit is scored from a fit without it.

        `fn(label)` returns that unit's log-likelihood under the draws of such a fit: draws, or
        chains x draws, with or without a last axis over the unit's observations.

        If `fn` fails, finished refits are kept: calling `refit` again with the same `fn` resumes,
        and the exception's `partial` is an `Elpd` that holds them.
        """
        from ._refit import refit

        return refit(self, fn)


def exact_result(units: Units, densities: Floats) -> Elpd:
    """NaN marks a unit that the other data cannot predict."""
    missing = np.isnan(densities)
    return Elpd(
        units,
        "exact",
        densities,
        status_codes=missing * np.uint8(NOT_ESTIMABLE) if missing.any() else None,
    )
