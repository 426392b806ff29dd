"""`Ledger`: each unit's best score so far, and whether it can be trusted."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ... import _core
from ..._base.core_results import Repair, Scores, Total, Unseen
from ..._base.types import Array, Floats, Indices
from ...results.estimates import NOT_ESTIMABLE
from ...results.reliability import unless_none

_PER_UNIT = ("elpd", "mcse", "pareto_k", "n_eff", "status", "unmixed")


class Ledger:
    def __init__(self, n_units: int, n_draws: int) -> None:
        self.n_draws = n_draws
        self.elpd, self.lppd, self.mcse, self.pareto_k, self.n_eff = np.full((5, n_units), np.nan)
        self.r_eff = np.ones(n_units)
        self.status, self.refit_draws = np.zeros(n_units, np.uint8), np.zeros(n_units, np.intp)
        self.unmixed, self.is_settled = np.zeros((2, n_units), bool)
        self.method = np.full(n_units, "psis", "U15")
        # Units that share their draws err together, so their variance is kept as a whole.
        self._is_in_total, self._total_variance = np.zeros(n_units, bool), 0.0

    def enter_psis(
        self, units: Indices | slice, scores: Scores, r_eff: float | Floats | None, method: str
    ) -> None:
        """`r_eff` is None if the scores estimated it."""
        self.elpd[units] = scores["elpd_loo"]
        self.lppd[units] = scores["elpd_loo"] + scores["p_loo"]
        self.mcse[units], self.n_eff[units] = scores["mcse"], scores["n_eff"]
        self.pareto_k[units], self.status[units] = scores["pareto_k"], scores["status"]
        self.r_eff[units] = scores["r_eff"] if r_eff is None else r_eff
        self.unmixed[units], self.method[units] = scores["unmixed"], method
        share = scores["n_eff"] / (self.r_eff[units] * self.n_draws)
        self.is_settled[units] = _core.are_trusted(scores["pareto_k"], share, self.n_draws)

    def enter_total(self, measure: Callable[[Floats], Total]) -> None:
        """`measure` takes the elpds that are settled so far, with NaN for the others."""
        self._is_in_total = self.is_settled & ~np.isnan(self.elpd)
        total = measure(np.where(self._is_in_total, self.elpd, np.nan))
        # That is measured on few draws, so it is never taken for less than unrelated errors give.
        if_unrelated = float(np.sum(self.mcse[self._is_in_total] ** 2))
        self._total_variance = max(total["mcse"] ** 2, if_unrelated)
        if total["corrections"] is not None:
            self.elpd += total["corrections"]

    def enter_unseen(
        self, units: Indices | slice, found: Unseen, method: str, has_diverged: bool
    ) -> None:
        for name in _PER_UNIT:
            getattr(self, name)[units] = found[name]  # type: ignore[literal-required]
        self.unmixed[units] |= has_diverged
        self.method[units] = method
        self.is_settled[units] = self._is_in_total[units] = found["is_trusted"]
        self._total_variance += found["total_mcse"] ** 2

    def enter_repair(self, unit: int, found: Repair, method: str) -> None:
        was_unmixed = self.unmixed[unit]
        for name in _PER_UNIT:
            getattr(self, name)[unit] = found["score"][name]  # type: ignore[literal-required]
        self.unmixed[unit] |= was_unmixed  # Every repair still uses the first draws.
        self.method[unit], self.is_settled[unit] = method, found["is_trusted"]
        self.refit_draws[unit] = found["n_draws"] if method == "refit" else 0

    def absorb(self, units: Indices | slice, part: Ledger) -> None:
        """Takes over the entries of a ledger for some of the units."""
        for name in (*_PER_UNIT, "method", "refit_draws", "is_settled", "_is_in_total"):
            getattr(self, name)[units] = getattr(part, name)
        self._total_variance += part._total_variance

    def doubt(self, units: Indices) -> None:
        """For units whose integrals failed, which k cannot be relied on to show."""
        self.is_settled[units] = False

    def give_up(self, units: Indices) -> None:
        """For units that the other data cannot predict."""
        for values in (self.elpd, self.lppd, self.mcse, self.pareto_k, self.n_eff):
            values[units] = np.nan
        self.status[units], self.unmixed[units], self.is_settled[units] = NOT_ESTIMABLE, False, True

    def fields(self, method: str) -> Mapping[str, Any]:
        """Copies, as the fields of an `Elpd` whose own method is this."""
        arrays: dict[str, Array] = {
            "elpd_i": self.elpd,
            "mcse_i": self.mcse,
            "pareto_k": self.pareto_k,
            "n_eff": self.n_eff,
            "status_codes": self.status,
        }
        return {name: values.copy() for name, values in arrays.items()} | {
            "method": method,
            "n_draws": self.n_draws,
            "joint_mcse": float(
                np.sqrt(self._total_variance + np.nansum(self.mcse[~self._is_in_total] ** 2))
            ),
            "unit_methods": None
            if (self.method == method).all()
            else np.array(self.method.tolist()),
            "unmixed": unless_none(self.unmixed.copy()),
            "unsettled": unless_none(~self.is_settled),
            "refit_draws": self.refit_draws.copy() if self.refit_draws.any() else None,
        }
