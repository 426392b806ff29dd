"""`Estimates`: a value per held-out unit, with its flags and totals."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .. import _core
from .._base.formats import Versioned
from .._base.types import Array, Flags, Floats, Indices
from .methods import FlagRule, method_named
from .units import Units

STATUS_NAMES = (*_core.STATUS_NAMES, "not_estimable", "not_sampled")
NOT_ESTIMABLE = STATUS_NAMES.index("not_estimable")
NOT_SAMPLED = STATUS_NAMES.index("not_sampled")


@dataclass(frozen=True, eq=False, repr=False)
class Estimates(Versioned):
    """The data of an `Elpd`. Summaries, refits and exports work on this."""

    units: Units
    """What was held out."""
    method: str
    """Such as "psis", "waic", "exact" or "integrated"."""
    elpd_i: Floats
    """Each unit's log predictive density, in nats."""
    p_i: Floats | None = None
    """The effective number of parameters: the in-sample log density minus `elpd_i`."""
    mcse_i: Floats | None = None
    """The Monte Carlo standard error of `elpd_i`."""
    pareto_k: Floats | None = None
    """How heavy the tail of the importance ratios is, or for a refit, of the likelihood."""
    n_eff: Floats | None = None
    """The effective number of draws behind each unit's estimate."""
    n_draws: int | None = None
    """The number of posterior draws."""
    r_eff: float | Floats | None = None
    """The relative efficiency of the draws, as given or estimated."""
    r_eff_estimated: bool = False
    status_codes: Array | None = None
    unit_methods: Array | None = None
    """Each unit's method, if any differs from `method`."""
    unmixed: Flags | None = None
    """The units whose chains disagree or have barely moved. None if there are none."""
    unsettled: Flags | None = None
    """The units of a `Posterior` for which no method was trusted, whatever their k."""
    refit_draws: Indices | None = None
    """The number of draws of each unit's own refit, or 0."""
    fold_i: Array | None = None
    """For K-fold, the fold that each unit was held out in."""
    fitted_at: Array | None = None
    """For leave-future-out, the times before which the model was refitted."""
    joint_mcse: float | None = None
    """The total's Monte Carlo SE, where the method knows how the units' errors covary."""
    approximation_k: float | None = None
    """For weighted draws, the Pareto k of their own weights. If it is high, every unit fails."""
    surrogate_i: Floats | None = None
    """For a subsample, a cheap stand-in for every unit's `elpd_i`, or zeros if there was none."""
    cautions: tuple[str, ...] = ()
    """Doubts about the input as a whole."""

    @property
    def unit(self) -> str:
        """The kind of unit, such as "observation", "group" or "study"."""
        return self.units.kind

    @property
    def n_obs(self) -> int:
        """The number of observations."""
        return self.units.n_obs

    @property
    def n_units(self) -> int:
        """The number of held-out units."""
        return len(self.elpd_i)

    @cached_property
    def labels(self) -> Array:
        """Each unit's label, or its position if it has none."""
        return self.units.layout.labels_or_positions

    @cached_property
    def status(self) -> Array:
        """For each unit: "ok", "constant", "not_estimable", "not_sampled", or why no tail could be
        fitted."""
        codes = np.zeros(self.n_units, np.uint8) if self.status_codes is None else self.status_codes
        # Without the longer names that are not used, the array of text is several times smaller.
        names: Array = np.array(STATUS_NAMES[: int(codes.max()) + 1])[codes]
        return names

    @cached_property
    def method_i(self) -> Array:
        """How each unit was scored."""
        return (
            np.full(self.n_units, self.method) if self.unit_methods is None else self.unit_methods
        )

    @property
    def refitted(self) -> Flags:
        """The units whose value comes from a fit without them."""
        if self.unit_methods is None:
            return np.full(self.n_units, self.method == "refit")
        return np.asarray(self.unit_methods == "refit")

    @cached_property
    def estimable(self) -> Flags:
        """False for a unit that the other data cannot predict. Totals leave it out."""
        if self.status_codes is None:
            return np.ones(self.n_units, bool)
        return np.asarray(self.status_codes != NOT_ESTIMABLE)

    @cached_property
    def sampled(self) -> Flags:
        """False for a unit outside the subsample. Its values are NaN."""
        if self.status_codes is None:
            return np.ones(self.n_units, bool)
        return np.asarray(self.status_codes != NOT_SAMPLED)

    @property
    def k_threshold(self) -> float | None:
        """The largest Pareto k at which `n_draws` draws give a reliable estimate."""
        if self.pareto_k is None:
            return None
        return _core.MAX_K_THRESHOLD if self.n_draws is None else _core.k_threshold(self.n_draws)

    def limits(self, rule: FlagRule) -> float | Floats:
        """The value of a diagnostic above which each unit fails."""
        if rule.limit is not None:
            return rule.limit
        shared = math.inf if self.k_threshold is None else self.k_threshold
        if self.refit_draws is None:
            return shared
        sizes, size_of = np.unique(self.refit_draws, return_inverse=True)
        return np.array([_core.k_threshold(size) if size else shared for size in sizes])[size_of]

    @cached_property
    def failures(self) -> dict[str, Flags]:
        """For each method that failed its own diagnostic, the units where it did."""
        methods = self.unit_methods
        found = {}
        for name in [self.method] if methods is None else np.unique(methods).tolist():
            rule = method_named(name).rule
            if rule is None or (diagnostic := getattr(self, rule.diagnostic)) is None:
                continue
            failed = diagnostic > self.limits(rule)
            if methods is not None:
                failed &= methods == name
            if np.count_nonzero(failed):
                found[name] = failed
        return found

    @property
    def is_poor_approximation(self) -> bool:
        """Whether the draws' own weights fail, and with them every unit."""
        return (self.approximation_k or 0) > _core.k_threshold(self.n_draws or _core.MAX_DRAWS)

    @cached_property
    def flagged(self) -> Flags:
        """The units whose estimate is unreliable: its method failed, or its chains did."""
        flagged = np.zeros(self.n_units, bool) if self.unmixed is None else self.unmixed.copy()
        for failed in (*self.failures.values(), self.unsettled):
            if failed is not None:
                flagged |= failed
        if self.is_poor_approximation:
            flagged |= self.sampled & ~self.refitted
        return flagged

    def _total(self, values: Floats, surrogate: Floats | None = None) -> tuple[float, float]:
        if self.surrogate_i is not None:
            guess = np.zeros(len(values)) if surrogate is None else surrogate
            return _core.subsampled_total(values, guess)[:2]
        kept = values if self.estimable.all() else values[self.estimable]
        return _core.sum_and_se(kept, self.units.overlap) if len(kept) else (math.nan, math.nan)

    @cached_property
    def _elpd_and_se(self) -> tuple[float, float]:
        return self._total(self.elpd_i, self.surrogate_i)

    @cached_property
    def _p_and_se(self) -> tuple[float, float] | tuple[None, None]:
        return (None, None) if self.p_i is None else self._total(self.p_i)

    @property
    def elpd(self) -> float:
        """The total over units, in nats. Higher is better."""
        return self._elpd_and_se[0]

    @property
    def se(self) -> float:
        """The standard error over units (divisor N - 1); NaN for one unit."""
        return self._elpd_and_se[1]

    @property
    def subsampling_se(self) -> float | None:
        """For a subsample, how far `elpd` may be from its value for all the units."""
        if self.surrogate_i is None:
            return None
        return _core.subsampled_total(self.elpd_i, self.surrogate_i)[2]

    @property
    def p(self) -> float | None:
        """The effective number of parameters."""
        return self._p_and_se[0]

    @property
    def se_p(self) -> float | None:
        """The standard error of `p`."""
        return self._p_and_se[1]

    @property
    def mcse(self) -> float | None:
        """The Monte Carlo SE of `elpd`. As in R's loo, it is NaN while any unit is flagged."""
        if self.mcse_i is None:
            return None
        if self.flagged.any():
            return math.nan
        variance, _ = self._total(self.mcse_i**2)
        return self.joint_mcse or math.sqrt(variance / self.sampled.mean())
