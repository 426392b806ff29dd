"""Plots of a network of trials and its fit."""

import math

import numpy as np

from ..network import Network, NetworkFit
from .canvas import BLUE, GREY, RED, Axes, axes, name_rows, text

_SCALES = {"normal": "mean difference", "binomial": "log odds ratio", "poisson": "log rate ratio"}
_Z = 1.96


def plot_network(network: Network, *, ax: Axes | None = None) -> Axes:
    """Treatments on a circle, joined by lines that widen with the number of trials."""
    ax, edges, count = axes(ax), network.comparisons(), len(network.treatments)
    angles = math.pi / 2 - 2 * math.pi * np.arange(count) / count
    place = dict(
        zip(network.treatments, np.column_stack([np.cos(angles), np.sin(angles)]), strict=True)
    )
    for (a, b), n_studies in edges.items():
        ax.plot(
            *np.transpose([place[a], place[b]]),
            color="0.65",
            linewidth=0.5 + 5 * n_studies / max(*edges.values(), 3),
            zorder=1,
        )
        if len(edges) <= 30:
            # Off the middle, where the chords of a circle cross.
            ax.text(
                *(0.6 * place[a] + 0.4 * place[b]),
                n_studies,
                fontsize=8,
                ha="center",
                va="center",
                bbox={"color": "white", "pad": 1},
            )
    for name, (x, y) in place.items():
        ax.plot(
            x,
            y,
            "o",
            markersize=14 if count <= 15 else 7,
            color=RED if name == network.reference else BLUE,
        )
        sideways = "center" if abs(x) < 0.1 else "left" if x > 0 else "right"
        ax.text(
            1.14 * x,
            1.14 * y,
            text(name),
            ha=sideways,
            va="center",
            fontsize=None if count <= 15 else 7,
        )
    ax.set(xlim=(-1.9, 1.9), ylim=(-1.3, 1.3), aspect="equal")
    ax.set_axis_off()
    return ax


def plot_forest(fit: NetworkFit, *, ax: Axes | None = None) -> Axes:
    """Each treatment's effect against the reference, with its 95% interval."""
    effects = {name[2:-1]: own for name, own in fit.parameters.items() if name.startswith("d[")}
    ax, rows = axes(ax, len(effects) + 1), range(len(effects))
    ax.hlines(
        rows,
        [own.lower for own in effects.values()],
        [own.upper for own in effects.values()],
        color=BLUE,
    )
    ax.plot([own.mean for own in effects.values()], rows, "o", color=BLUE)
    ax.axvline(0, color=GREY, linewidth=1)
    name_rows(ax, list(effects))
    ax.set(
        xlabel=f"{_SCALES[fit.family]} against {text(fit.reference)}, with 95% interval",
        title=f"{fit.effects.capitalize()} effects",
    )
    return ax


def plot_forecasts(fit: NetworkFit, *, ax: Axes | None = None) -> Axes:
    """Each study's contrasts against what the other studies predict, give or take 1.96 SD."""
    forecasts = fit.forecasts()
    if not forecasts:
        raise ValueError("no study can be predicted from the others")
    observed, mean, sd = np.array([own[3:] for own in forecasts]).T
    ax, rows, outside = (
        axes(ax, len(forecasts) + 1),
        np.arange(len(forecasts)),
        np.abs(observed - mean) > _Z * sd,
    )
    ax.hlines(
        rows, mean - _Z * sd, mean + _Z * sd, color="0.75", linewidth=3, label="held-out prediction"
    )
    ax.plot(mean, rows, "|", color=GREY)
    for chosen, colour, label in (
        (~outside, BLUE, "observed"),
        (outside, RED, "observed, outside"),
    ):
        ax.plot(observed[chosen], rows[chosen], "o", markersize=4, color=colour, label=label)
    name_rows(ax, [f"{own.study}: {own.treatment} vs {own.baseline}" for own in forecasts])
    ax.set(xlabel=_SCALES[fit.family])
    ax.legend(frameon=False, loc="lower right", bbox_to_anchor=(1, 1), ncols=3, fontsize=8)
    return ax
