"""Network meta-analysis of a user's own trials, cross-validated with no sampler."""

from .fitted import NetworkFit
from .model import Network
from .summaries import Forecast, Parameter

__all__ = ["Forecast", "Network", "NetworkFit", "Parameter"]
