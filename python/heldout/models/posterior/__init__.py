"""A model that can be evaluated, with draws from its posterior, and the adapters that give one."""

from .adapters import from_numpyro, from_pymc
from .posterior import Posterior

__all__ = ["Posterior", "from_numpyro", "from_pymc"]
