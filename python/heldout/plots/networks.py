"""Plots of a network of trials and its fit."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._base.types import Floats
from ..network import Network, NetworkFit, Parameter
from ..network.listings import SURPRISING, as_interval, as_p_value, as_ratio, decimals_for
from ..network.populations import Population, describe
from ..network.summaries import SCALES
from .canvas import BLUE, GREY, RED, Axes, axes, beside_rows, name_rows, ratio_axis, text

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
_NAME_RADIUS, _CROWDED_NAME_RADIUS = 1.14, 1.05
"""Just clear of the markers on the unit circle."""
_CENTRED_WITHIN = 0.1
"""A name this near the vertical axis is centred on its marker. The others run outwards."""
_MAX_RATIO_SHOWN = 1000.0
"""An interval that only the prior bounds would otherwise squeeze all the others into a dot."""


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
    n_treatments = len(network.treatments)
    is_crowded = n_treatments > _MAX_LARGE_NODES
    side = max(9.0, n_treatments / 7)
    ax = axes(ax, size=(side, side) if is_crowded else None)
    angles = math.pi / 2 - 2 * math.pi * np.arange(n_treatments) / n_treatments
    points = np.column_stack([np.cos(angles), np.sin(angles)])
    places = dict(zip(network.treatments, points, strict=True))
    _draw_comparisons(ax, network.comparisons(), places)
    _draw_treatments(ax, places, network.reference)
    ax.set(xlim=(-1.9, 1.9), ylim=(-1.9, 1.9) if is_crowded else (-1.3, 1.3), aspect="equal")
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
    is_crowded = len(places) > _MAX_LARGE_NODES
    for name, (x, y) in places.items():
        colour = RED if name == reference else BLUE
        ax.plot(x, y, "o", markersize=7 if is_crowded else 14, color=colour)
        style: dict[str, Any] = {"ha": "left" if x >= 0 else "right", "va": "center"}
        if is_crowded:
            # Along its radius a name is clear of its neighbours, however long it is.
            angle = math.degrees(math.atan2(y, x)) + (180 if x < 0 else 0)
            style |= {"rotation": angle, "rotation_mode": "anchor", "fontsize": 8}
        elif abs(x) < _CENTRED_WITHIN:
            style["ha"] = "center"
        radius = _CROWDED_NAME_RADIUS if is_crowded else _NAME_RADIUS
        ax.text(radius * x, radius * y, text(name), **style)


def plot_forest(
    fit: NetworkFit,
    *,
    versus: str | None = None,
    at: Population | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Each treatment's effect with its 95% interval, in order and with the numbers beside them.

    Odds, hazard and rate ratios are on a log axis. Random effects add a prediction interval.

    Parameters
    ----------
    fit
        From `Network.fit`.
    versus, at
        As for `NetworkFit.relative`.
    ax
        Where to draw. By default, a new figure with a row for each treatment.

    Returns
    -------
    matplotlib.axes.Axes
    """
    scale, against = SCALES[fit.link], ""
    effects = {name[2:-1]: own for name, own in fit.parameters.items() if name.startswith("d[")}
    if fit.is_consistent:
        effects = dict(fit.relative(versus, at))
        against = f" against {text(fit.reference if versus is None else versus)}"
    names = sorted(effects, key=lambda name: effects[name].median)
    ax, rows = axes(ax, len(names) + 2), np.arange(len(names))

    limit = math.log(_MAX_RATIO_SHOWN)

    def ends(summaries: Mapping[str, Parameter]) -> Floats:
        values = np.array([summaries[name][2:5] for name in names]).T
        return np.exp(values.clip(-limit, limit)) if scale.ratio else values

    if fit.is_consistent and fit.effects == "random":
        lower, _, upper = ends(fit.relative(versus, at, new_study=True))
        ax.hlines(rows, lower, upper, color="0.8", linewidth=4, label="95% prediction interval")
    lower, median, upper = ends(effects)
    ax.hlines(rows, lower, upper, color=BLUE, label="95% interval")
    is_inside = (
        (np.array([abs(effects[name].median) < limit for name in names]))
        if scale.ratio
        else np.full(len(rows), True)
    )
    ax.plot(median[is_inside], rows[is_inside], "s", color=BLUE, markersize=4)
    ax.axvline(1 if scale.ratio else 0, color=GREY, linewidth=1)
    if scale.ratio:
        for end, marker, is_cut in (
            (lower, "<", lower <= math.exp(-limit)),
            (upper, ">", upper >= math.exp(limit)),
        ):
            ax.plot(end[is_cut], rows[is_cut], marker, color=BLUE)
        ratio_axis(ax)
    name_rows(ax, names)
    decimals = max(decimals_for(effects.values()) - 1, 0)
    shown = [effects[name] for name in names]
    beside_rows(ax, [as_ratio(own) if scale.ratio else as_interval(own, decimals) for own in shown])
    ax.set_xlabel(f"{scale.ratio or scale.difference}{against}")
    ax.set_title(text(f"{fit.effects.capitalize()} effects{describe(at)}"), loc="left", pad=20)
    ax.legend(
        frameon=False, loc="lower left", bbox_to_anchor=(0, 1), borderpad=0, ncols=2, fontsize=8
    )
    return ax


def plot_forecasts(fit: NetworkFit, *, ax: Axes | None = None) -> Axes:
    """Each study's contrasts against what the other studies predict, give or take 1.96 SD.

    Parameters
    ----------
    fit
        From `Network.fit`. Each row has its study's exact p-value, and is red if it is `outlying`.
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
    studies = fit.studies()
    p_values = np.array([studies[own.study].p_value for own in forecasts])
    is_odd = np.isin([own.study for own in forecasts], studies.outlying)

    ax, rows = axes(ax, len(forecasts) + 1), np.arange(len(forecasts))
    lower, upper = mean - reach, mean + reach
    ax.hlines(rows, lower, upper, color="0.75", linewidth=3, label="predicted")
    ax.plot(mean, rows, "|", color=GREY)
    dots = {"marker": "o", "linestyle": "", "markersize": 4}
    ax.plot(observed[~is_odd], rows[~is_odd], color=BLUE, label="observed", **dots)
    ax.plot(observed[is_odd], rows[is_odd], color=RED, label=f"p of {SURPRISING} or less", **dots)
    name_rows(ax, [f"{own.study}: {own.treatment} vs {own.baseline}" for own in forecasts])
    beside_rows(ax, [f"p {as_p_value(p)}" for p in p_values])
    ax.set(xlabel=SCALES[fit.link].difference)
    ax.legend(frameon=False, loc="lower right", bbox_to_anchor=(1, 1), ncols=3, fontsize=8)
    return ax
