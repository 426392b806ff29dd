"""Comparing models on the same held-out units, and weighting them."""

from .ranking import compare
from .table import Comparison
from .weights import stacking_weights

__all__ = ["Comparison", "compare", "stacking_weights"]
