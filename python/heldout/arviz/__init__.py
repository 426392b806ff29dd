"""heldout inside ArviZ: a backend for the lines that have a hook, and stand-ins for 0.x."""

from ..results.to_arviz import to_arviz
from .switch import disable, enable, enabled
from .v0 import loo, psislw, waic

__all__ = ["disable", "enable", "enabled", "loo", "psislw", "to_arviz", "waic"]
