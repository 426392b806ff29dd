"""`Ledger`: each unit's best score so far, and whether it can be trusted."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ... import _core
from ..._base.core_results import RefitScore, Scores, Total
from ..._base.types import Array, Flags, Floats, Indices
from ...results.estimates import NOT_ESTIMABLE
from ...results.reliability import unless_none


class Trust(NamedTuple):
    """A stricter test than the one that flags, since here a doubt only costs some time.

    A unit that all but decides some direction of the posterior, as under a zero-sum prior, has a
    true k near 1. Yet one time in eight its estimate is under 0.7 while the elpd is a nat or two
    too high. The ESS, as a share of the draws, is then still low.
    """

    light_k: float
    least_share_if_light: float
    least_share: float

    def holds(self, pareto_k: Floats | float, share: Floats | float, n_draws: int) -> Flags:
        least = np.where(
            np.greater(pareto_k, self.light_k), self.least_share, self.least_share_if_light
        )
        return np.asarray(~np.greater(pareto_k, _core.k_threshold(n_draws)) & (share >= least))


PSIS_TRUST = Trust(light_k=0.5, least_share_if_light=0.1, least_share=0.25)
MATCHING_TRUST = Trust(light_k=0.4, least_share_if_light=0.25, least_share=0.5)
"""A map evens out the bulk of the weights and may hide what is left of their tail, so it needs
more."""


class Ledger:
    def __init__(self, n_units: int, n_draws: int) -> None:
        self.n_draws = n_draws
        self.elpd, self.lppd, self.mcse, self.pareto_k, self.n_eff = np.full((5, n_units), np.nan)
        self.r_eff = np.ones(n_units)
        self.status, self.refit_draws = np.zeros(n_units, np.uint8), np.zeros(n_units, np.intp)
        self.unmixed, self.is_settled = np.zeros((2, n_units), bool)
        self.method = np.full(n_units, "psis", "U15")
        self._is_in_total, self._total_mcse = np.zeros(n_units, bool), 0.0

    def enter_psis(
        self, units: Indices | slice, scores: Scores, r_eff: float | Floats | None, method: str
    ) -> None:
        """`r_eff` is None if the scores estimated it."""
        self.elpd[units], self.lppd[units] = (
            scores["elpd_loo"],
            scores["elpd_loo"] + scores["p_loo"],
        )
        self.mcse[units], self.n_eff[units] = scores["mcse"], scores["n_eff"]
        self.pareto_k[units], self.status[units] = scores["pareto_k"], scores["status"]
        self.r_eff[units] = scores["r_eff"] if r_eff is None else r_eff
        self.unmixed[units], self.method[units] = scores["unmixed"], method
        share = scores["n_eff"] / (self.r_eff[units] * self.n_draws)
        self.is_settled[units] = PSIS_TRUST.holds(scores["pareto_k"], share, self.n_draws)

    def enter_total(self, measure: Callable[[Floats], Total]) -> None:
        """`measure` takes the elpds that are settled so far, with NaN for the others."""
        self._is_in_total = self.is_settled & ~np.isnan(self.elpd)
        total = measure(np.where(self._is_in_total, self.elpd, np.nan))
        self._total_mcse = total["mcse"]
        if total["corrections"] is not None:
            self.elpd += total["corrections"]

    def variance(self) -> float:
        """Of the total. For the first units it is never less than if their errors were
        unrelated."""
        if_unrelated = float(np.sum(self.mcse[self._is_in_total] ** 2))
        return max(self._total_mcse**2, if_unrelated) + float(
            np.nansum(self.mcse[~self._is_in_total] ** 2)
        )

    def enter(self, unit: int, score: RefitScore, n_draws: int, method: str) -> None:
        self.elpd[unit], self.mcse[unit], self.n_eff[unit] = (
            score["elpd"],
            score["mcse"],
            score["n_eff"],
        )
        self.pareto_k[unit], self.status[unit] = score["pareto_k"], score["status"]
        # Every later method still uses the first draws, so it cannot clear them.
        self.unmixed[unit] |= score["unmixed"]
        self.method[unit] = method
        self.refit_draws[unit] = n_draws if method == "refit" else 0
        self.is_settled[unit] = method == "refit" or MATCHING_TRUST.holds(
            score["pareto_k"], score["share"], n_draws
        )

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
            "joint_mcse": self.variance() ** 0.5,
            "unit_methods": None
            if (self.method == method).all()
            else np.array(self.method.tolist()),
            "unmixed": unless_none(self.unmixed.copy()),
            "unsettled": unless_none(~self.is_settled),
            "refit_draws": self.refit_draws.copy() if self.refit_draws.any() else None,
        }
