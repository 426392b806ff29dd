"""Network meta-analysis of a user's own trials, cross-validated with no sampler."""

from .fit import NetworkFit, Parameter
from .model import Network

__all__ = ["Network", "NetworkFit", "Parameter"]
