"""Plots. Each takes Matplotlib axes as `ax`, or makes them, and returns them."""

from .networks import plot_forecasts, plot_forest, plot_network
from .scores import plot_compare, plot_differences, plot_k, plot_pit

__all__ = [
    "plot_compare",
    "plot_differences",
    "plot_forecasts",
    "plot_forest",
    "plot_k",
    "plot_network",
    "plot_pit",
]
