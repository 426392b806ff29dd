"""Bayesian cross-validation that knows which unit was held out."""

from ._core import __version__, simd_level
from ._criteria import Criteria, criteria
from .elpd import Elpd, ReliabilityWarning
from .estimators import loo, waic
from .importance import Psis, psis, relative_eff
from .sources import LogLik, Source
