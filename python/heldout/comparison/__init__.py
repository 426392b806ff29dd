"""Comparing models on the same held-out units, and weighting them."""

from .measures import MeasureComparison
from .ranking import compare
from .table import Comparison
from .weights import stacking_weights

__all__ = ["Comparison", "MeasureComparison", "compare", "stacking_weights"]
