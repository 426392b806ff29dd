"""Bayesian cross-validation that knows which unit was held out."""

import importlib
from typing import TYPE_CHECKING

from ._core import __version__, simd_level
from ._criteria import Criteria, criteria
from .elpd import Elpd, ReliabilityWarning
from .estimators import loo, waic
from .importance import Psis, psis, relative_eff
from .sources import LogLik, Source

# The rest loads on first use, which keeps `import heldout` quick.
_LAZY = {
    "comparison": ("Comparison", "compare", "stacking_weights"),
    "expectations": (
        "Expectation",
        "PredictiveError",
        "expectation",
        "loo_pit",
        "predictive_error",
    ),
    "gaussian": ("GaussianModel",),
    "integrated": ("integrated_log_lik",),
    "network": ("Network", "NetworkFit"),
    "sources.files": ("read",),
    "study": ("run_study",),
}

if TYPE_CHECKING:
    from . import arviz as arviz
    from . import plots as plots
    from .comparison import Comparison, compare, stacking_weights
    from .expectations import Expectation, PredictiveError, expectation, loo_pit, predictive_error
    from .gaussian import GaussianModel
    from .integrated import integrated_log_lik
    from .network import Network, NetworkFit
    from .sources.files import read
    from .study import run_study
else:

    def __getattr__(name):
        if name in ("arviz", "network", "plots", "study"):
            return importlib.import_module(f".{name}", __name__)
        for module, names in _LAZY.items():
            if name in names:
                globals()[name] = getattr(importlib.import_module(f".{module}", __name__), name)
                return globals()[name]
        raise AttributeError(f"module 'heldout' has no attribute {name!r}")


__all__ = [
    "Comparison",
    "Criteria",
    "Elpd",
    "Expectation",
    "GaussianModel",
    "LogLik",
    "Network",
    "NetworkFit",
    "PredictiveError",
    "Psis",
    "ReliabilityWarning",
    "Source",
    "__version__",
    "compare",
    "criteria",
    "expectation",
    "integrated_log_lik",
    "loo",
    "loo_pit",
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
