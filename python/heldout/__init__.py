"""Bayesian cross-validation that knows which unit was held out."""

import sys
from typing import TYPE_CHECKING

from ._base.format_1 import install_moved_modules
from ._core import __version__, simd_level

if TYPE_CHECKING:
    from . import arviz as arviz
    from . import plots as plots
    from .comparison import Comparison, MeasureComparison, compare, stacking_weights
    from .estimators.calibration import Uniformity, pit_uniformity
    from .estimators.criteria import Criteria, criteria
    from .estimators.efficiency import relative_eff
    from .estimators.expectations import expectation, loo_pit, predictive_error
    from .estimators.influence import Influence, influence
    from .estimators.kfold import kfold
    from .estimators.lfo import lfo
    from .estimators.loo import loo, waic
    from .estimators.psis import Psis, psis
    from .estimators.weighted import Expectation, PredictiveError
    from .models.conditional import conditional_log_lik
    from .models.effects import integrated_log_lik
    from .models.gaussian import GaussianModel
    from .models.posterior import Posterior, from_numpyro, from_pymc
    from .network import Network, NetworkFit
    from .reports import network_report
    from .results.elpd import Elpd
    from .results.reliability import ReliabilityWarning
    from .results.units import Units
    from .sources.function import LogLik
    from .sources.inputs import read
    from .sources.source import Source
    from .study import run_study
else:

    def __getattr__(name):
        """Each name loads on first use, so that a program pays only for what it calls."""
        match name:
            case "Comparison" | "MeasureComparison" | "compare" | "stacking_weights":
                import heldout.comparison as home
            case "Criteria" | "criteria":
                import heldout.estimators.criteria as home
            case "relative_eff":
                import heldout.estimators.efficiency as home
            case "expectation" | "loo_pit" | "predictive_error":
                import heldout.estimators.expectations as home
            case "Uniformity" | "pit_uniformity":
                import heldout.estimators.calibration as home
            case "Influence" | "influence":
                import heldout.estimators.influence as home
            case "kfold":
                import heldout.estimators.kfold as home
            case "lfo":
                import heldout.estimators.lfo as home
            case "loo" | "waic":
                import heldout.estimators.loo as home
            case "Psis" | "psis":
                import heldout.estimators.psis as home
            case "Expectation" | "PredictiveError":
                import heldout.estimators.weighted as home
            case "conditional_log_lik":
                import heldout.models.conditional as home
            case "integrated_log_lik":
                import heldout.models.effects as home
            case "GaussianModel":
                import heldout.models.gaussian as home
            case "Posterior" | "from_numpyro" | "from_pymc":
                import heldout.models.posterior as home
            case "Network" | "NetworkFit" | "network":
                import heldout.network as home
            case "network_report":
                import heldout.reports as home
            case "Elpd":
                import heldout.results.elpd as home
            case "ReliabilityWarning":
                import heldout.results.reliability as home
            case "Units":
                import heldout.results.units as home
            case "LogLik":
                import heldout.sources.function as home
            case "read":
                import heldout.sources.inputs as home
            case "Source":
                import heldout.sources.source as home
            case "run_study" | "study":
                import heldout.study as home
            case "arviz":
                import heldout.arviz as home
            case "plots":
                import heldout.plots as home
            case _:
                raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        # Importing a subpackage has already made it an attribute.
        if name not in globals():
            globals()[name] = getattr(home, name)
        return globals()[name]


install_moved_modules(sys.modules[__name__])

__all__ = [
    "Comparison",
    "Criteria",
    "Elpd",
    "Expectation",
    "GaussianModel",
    "Influence",
    "LogLik",
    "MeasureComparison",
    "Network",
    "NetworkFit",
    "Posterior",
    "PredictiveError",
    "Psis",
    "ReliabilityWarning",
    "Source",
    "Uniformity",
    "Units",
    "__version__",
    "compare",
    "conditional_log_lik",
    "criteria",
    "expectation",
    "from_numpyro",
    "from_pymc",
    "influence",
    "integrated_log_lik",
    "kfold",
    "lfo",
    "loo",
    "loo_pit",
    "network_report",
    "pit_uniformity",
    "predictive_error",
    "psis",
    "read",
    "relative_eff",
    "run_study",
    "simd_level",
    "stacking_weights",
    "waic",
]


def __dir__() -> list[str]:
    return [*__all__, "arviz", "network", "plots", "study"]
