"""The adapter for PyMC, and for Bambi on top of it."""

from .reading import read_fit

__all__ = ["read_fit"]
