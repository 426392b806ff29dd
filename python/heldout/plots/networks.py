"""Plots of a network of trials and its fit."""

import math
from collections.abc import Mapping

import numpy as np

from .._base.types import Floats
from ..network import Network, NetworkFit
from .canvas import BLUE, GREY, RED, Axes, axes, name_rows, text

_SCALES = {"normal": "mean difference", "binomial": "log odds ratio", "poisson": "log rate ratio"}
_Z = 1.96
"""The half-width of a normal's central 95% interval, in SDs."""
_MAX_NUMBERED_EDGES = 30
"""Past this, the numbers of trials would cover one another."""
_MAX_LARGE_NODES = 15
"""Past this, markers and names shrink to fit around the circle."""
_MIN_TRIALS_FOR_WIDEST = 3
"""So that single trials are thin lines, even where no comparison has more."""
_NUMBER_PLACE = 0.4
"""How far along its edge a number sits: off the middle, where the chords of a circle cross."""
_NAME_RADIUS = 1.14
"""Just clear of the markers on the unit circle."""
_CENTRED_WITHIN = 0.1
"""A name this near the vertical axis is centred on its marker. The others run outwards."""


def plot_network(network: Network, *, ax: Axes | None = None) -> Axes:
    """Treatments on a circle, joined by lines that widen with the number of trials.

    Parameters
    ----------
    network
        Its reference is drawn in red, at the top.
    ax
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    ax, n_treatments = axes(ax), len(network.treatments)
    angles = math.pi / 2 - 2 * math.pi * np.arange(n_treatments) / n_treatments
    points = np.column_stack([np.cos(angles), np.sin(angles)])
    places = dict(zip(network.treatments, points, strict=True))
    _draw_comparisons(ax, network.comparisons(), places)
    _draw_treatments(ax, places, network.reference)
    ax.set(xlim=(-1.9, 1.9), ylim=(-1.3, 1.3), aspect="equal")
    ax.set_axis_off()
    return ax


def _draw_comparisons(
    ax: Axes, comparisons: Mapping[tuple[str, str], int], places: Mapping[str, Floats]
) -> None:
    widest = max(*comparisons.values(), _MIN_TRIALS_FOR_WIDEST)
    for (a, b), n_studies in comparisons.items():
        x, y = np.transpose([places[a], places[b]])
        ax.plot(x, y, color="0.65", linewidth=0.5 + 5 * n_studies / widest, zorder=1)
        if len(comparisons) <= _MAX_NUMBERED_EDGES:
            place = (1 - _NUMBER_PLACE) * places[a] + _NUMBER_PLACE * places[b]
            backing = {"color": "white", "pad": 1}
            ax.text(*place, n_studies, fontsize=8, ha="center", va="center", bbox=backing)


def _draw_treatments(ax: Axes, places: Mapping[str, Floats], reference: str) -> None:
    marker_size, font_size = (14, None) if len(places) <= _MAX_LARGE_NODES else (7, 7)
    for name, (x, y) in places.items():
        ax.plot(x, y, "o", markersize=marker_size, color=RED if name == reference else BLUE)
        outwards = "left" if x > 0 else "right"
        alignment = "center" if abs(x) < _CENTRED_WITHIN else outwards
        place = _NAME_RADIUS * x, _NAME_RADIUS * y
        ax.text(*place, text(name), ha=alignment, va="center", fontsize=font_size)


def plot_forest(fit: NetworkFit, *, ax: Axes | None = None) -> Axes:
    """Each treatment's effect against the reference, with its 95% interval.

    Parameters
    ----------
    fit
        From `Network.fit`.
    ax
        Where to draw. By default, a new figure with a row for each treatment.

    Returns
    -------
    matplotlib.axes.Axes
    """
    effects = {
        name.removeprefix("d[").removesuffix("]"): own
        for name, own in fit.parameters.items()
        if name.startswith("d[")
    }
    ax, rows = axes(ax, len(effects) + 1), range(len(effects))
    lower = [own.lower for own in effects.values()]
    upper = [own.upper for own in effects.values()]
    ax.hlines(rows, lower, upper, color=BLUE)
    ax.plot([own.mean for own in effects.values()], rows, "o", color=BLUE)
    ax.axvline(0, color=GREY, linewidth=1)
    name_rows(ax, list(effects))
    ax.set(
        xlabel=f"{_SCALES[fit.family]} against {text(fit.reference)}, with 95% interval",
        title=f"{fit.effects.capitalize()} effects",
    )
    return ax


def plot_forecasts(fit: NetworkFit, *, ax: Axes | None = None) -> Axes:
    """Each study's contrasts against what the other studies predict, give or take 1.96 SD.

    Parameters
    ----------
    fit
        From `Network.fit`. A contrast outside its interval is drawn in red.
    ax
        Where to draw. By default, a new figure with a row for each contrast.

    Returns
    -------
    matplotlib.axes.Axes
    """
    forecasts = fit.forecasts()
    if not forecasts:
        raise ValueError("no study can be predicted from the others")
    observed = np.array([own.observed for own in forecasts])
    mean = np.array([own.mean for own in forecasts])
    reach = _Z * np.array([own.sd for own in forecasts])
    outside = np.abs(observed - mean) > reach

    ax, rows = axes(ax, len(forecasts) + 1), np.arange(len(forecasts))
    lower, upper = mean - reach, mean + reach
    ax.hlines(rows, lower, upper, color="0.75", linewidth=3, label="held-out prediction")
    ax.plot(mean, rows, "|", color=GREY)
    dots = {"marker": "o", "linestyle": "", "markersize": 4}
    ax.plot(observed[~outside], rows[~outside], color=BLUE, label="observed", **dots)
    ax.plot(observed[outside], rows[outside], color=RED, label="observed, outside", **dots)
    name_rows(ax, [f"{own.study}: {own.treatment} vs {own.baseline}" for own in forecasts])
    ax.set(xlabel=_SCALES[fit.family])
    ax.legend(frameon=False, loc="lower right", bbox_to_anchor=(1, 1), ncols=3, fontsize=8)
    return ax
