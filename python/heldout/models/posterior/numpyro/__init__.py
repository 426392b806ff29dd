"""The adapter for NumPyro."""

from .reading import read_fit

__all__ = ["read_fit"]
