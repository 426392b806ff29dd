"""Plots of diagnostics, comparisons and calibration."""

import math
from typing import Any

import numpy as np

from .._base.arguments import floats, require_all
from .._base.text import listing
from ..comparison import Comparison, compare
from .canvas import BLUE, GREY, RED, annotate, axes, name_rows, name_units, points, text


def plot_k(result: Any, *, ax: Any = None, max_labels: int = 12) -> Any:
    """Pareto k by unit, with the worst flagged units named.

    An infinite k is a triangle at the top.
    """
    if getattr(result, "pareto_k", None) is None:
        raise ValueError(
            "this result has no Pareto k, since it does not come from importance sampling"
        )
    k, flagged, ax = result.pareto_k, result.flagged, axes(ax)
    labels = getattr(result, "labels", np.arange(len(k)))
    shown = np.where(np.isposinf(k), 1.1 * max(k[np.isfinite(k)].max(initial=0), 1), k)
    for chosen, style in (
        (~flagged & ~np.isnan(k), {"color": BLUE}),
        (flagged & np.isfinite(k), {"color": RED}),
        (np.isposinf(k), {"color": RED, "marker": "^"}),
    ):
        points(
            ax,
            np.flatnonzero(chosen),
            shown[chosen],
            int(chosen.sum()) if style["color"] == RED else len(k),
            **style,
        )
    ax.axhline(result.k_threshold, color=RED, linestyle="--", linewidth=1)
    ax.set(
        ylabel="Pareto k", title=f"{flagged.sum():,} of {len(k):,} above {result.k_threshold:.2f}"
    )
    name_units(ax, labels, getattr(result, "unit", "column"))
    worst = np.flatnonzero(flagged)
    annotate(ax, worst[np.argsort(-shown[worst], kind="stable")], shown, labels, max_labels)
    return ax


def _comparison(models: Any) -> Comparison:
    return models if isinstance(models, Comparison) else compare(models, weights=None)


def plot_compare(comparison: Any, *, ax: Any = None) -> Any:
    """Each model's difference from the best, with one and two paired standard errors."""
    table = _comparison(comparison)
    ax, rows = axes(ax, len(table.names) + 2), np.flatnonzero(np.isfinite(table.elpd_diff))
    for width, linewidth in ((2, 1), (1, 3)):
        ax.errorbar(
            table.elpd_diff[rows],
            rows,
            xerr=width * table.se_diff[rows],
            fmt="o",
            color=BLUE,
            elinewidth=linewidth,
        )
    ax.axvline(0, color=GREY, linewidth=1)
    notes = np.where(
        np.isfinite(table.elpd), np.where(table.n_flagged > 0, " (flagged)", ""), " (-inf)"
    )
    name_rows(ax, [f"{name}{note}" for name, note in zip(table.names, notes, strict=True)])
    ax.set(
        xlabel="elpd difference from the best, with 1 and 2 SE",
        title=text(f"Held-out unit: {table.unit}"),
    )
    return ax


def plot_differences(
    comparison: Any, first: Any = None, second: Any = None, *, ax: Any = None, max_labels: int = 6
) -> Any:
    """The per-unit elpd of one model minus another's; by default, of the best two.

    `comparison` is a `Comparison`, or the mapping that `compare` takes.
    """
    table = _comparison(comparison)
    names = table.names.tolist()
    first = next(name for name in names if name != second) if first is None else first
    second = next(name for name in names if name != first) if second is None else second
    for name in (first, second):
        if name not in names:
            raise ValueError(f"there is no model {name!r}; choose from {listing(names, 30)}")
    with np.errstate(invalid="ignore"):
        differences = table.elpd_i[:, names.index(first)] - table.elpd_i[:, names.index(second)]
    ax, shown = axes(ax), np.flatnonzero(np.isfinite(differences))
    points(ax, shown, differences[shown], len(shown), color=BLUE)
    ax.axhline(0, color=GREY, linewidth=1)
    hidden = (
        f" ({len(differences) - len(shown)} infinite, not shown)"
        if len(shown) < len(differences)
        else ""
    )
    ax.set(ylabel="elpd difference", title=f"{text(first)} minus {text(second)}{hidden}")
    name_units(ax, table.labels, table.unit)
    annotate(
        ax, shown[np.argsort(-np.abs(differences[shown]))], differences, table.labels, max_labels
    )
    return ax


def plot_pit(pit: Any, *, ax: Any = None) -> Any:
    """The distribution function of LOO-PIT values, minus the uniform one.

    The band holds 95% of such curves for independent uniform values (Kolmogorov's limit).
    """
    values = floats("pit", pit).ravel()
    require_all("pit", values, (values >= 0) & (values <= 1), "between 0 and 1")
    if not values.size:
        raise ValueError("pit is empty")
    ax, grid = axes(ax), np.linspace(0, 1, 1001)
    below = np.bincount(np.ceil(values * 1000).astype(np.intp), minlength=len(grid)).cumsum() / len(
        values
    )
    # Stephens' finite-sample form of the 95% point.
    limit = 1.358 / (math.sqrt(len(values)) + 0.12 + 0.11 / math.sqrt(len(values)))
    ax.fill_between(
        grid,
        np.maximum(-limit, -grid),
        np.minimum(limit, 1 - grid),
        color="0.9",
        label="95% band if calibrated",
    )
    ax.axhline(0, color=GREY, linewidth=1)
    ax.plot(grid, below - grid, color=BLUE, label=f"{len(values):,} LOO-PIT values")
    ax.set(xlabel="LOO-PIT", ylabel="ECDF minus uniform", xlim=(0, 1))
    ax.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    return ax
