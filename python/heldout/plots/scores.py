"""Plots of diagnostics, comparisons and calibration."""

from collections.abc import Hashable, Mapping

import numpy as np

from .._base.text import count, listing
from .._base.types import Numbers
from ..comparison import Comparison, MeasureComparison, compare
from ..comparison.inputs import Model
from ..estimators.calibration import Uniformity, pit_uniformity
from ..estimators.psis import Psis
from ..estimators.weighted import Weighted
from ..results.elpd import Elpd
from .canvas import BLUE, GREY, RED, Axes, annotate, axes, name_rows, name_units, points, text


def plot_k(result: Elpd | Psis | Weighted, *, ax: Axes | None = None, max_labels: int = 12) -> Axes:
    """Pareto k by unit, with up to `max_labels` of the worst flagged units named.

    Flagged units are red. An infinite k is a triangle at the top, and a refit's own k is a square.
    """
    k, threshold = getattr(result, "pareto_k", None), getattr(result, "k_threshold", None)
    if k is None or threshold is None:
        raise ValueError(
            "this result has no Pareto k, since it does not come from importance sampling"
        )
    flagged, ax = result.flagged, axes(ax)
    labels = np.arange(len(k)) if isinstance(result, Psis) else result.labels
    refitted = result.refitted if isinstance(result, Elpd) else np.zeros(len(k), bool)
    top = 1.1 * max(k[np.isfinite(k)].max(initial=0), 1)
    # A refit that needs no k, such as that of a constant, is still shown.
    shown = np.where(np.isposinf(k), top, np.where(refitted & np.isnan(k), 0, k))
    markers = {"o": np.isfinite(k) & ~refitted, "^": np.isposinf(k) & ~refitted, "s": refitted}
    for marker, has_marker in markers.items():
        for colour, has_colour in ((BLUE, ~flagged), (RED, flagged)):
            chosen = np.flatnonzero(has_marker & has_colour)
            crowd = len(k) if (colour, marker) == (BLUE, "o") else len(chosen)
            if len(chosen):
                points(ax, chosen, shown[chosen], crowd, color=colour, marker=marker)
    ax.axhline(threshold, color=RED, linestyle="--", linewidth=1)
    title = f"{np.sum(k > threshold):,} of {len(k):,} above {threshold:.2f}"
    if refitted.any():
        title += f"; squares: {count(int(refitted.sum()), 'refit')}"
    ax.set(ylabel="Pareto k", title=title)
    name_units(ax, labels, "column" if isinstance(result, Psis) else result.unit)
    worst = np.flatnonzero(flagged & ~np.isnan(shown))
    annotate(ax, worst[np.argsort(-shown[worst], kind="stable")], shown, labels, max_labels)
    return ax


def _comparison(models: Comparison | Mapping[Hashable, Model]) -> Comparison:
    return models if isinstance(models, Comparison) else compare(models, weights=None)


def _model_name(table: Comparison, model: int) -> str:
    notes = {
        "-inf": np.isneginf(table.elpd[model]),
        "refitted": table.n_refitted is not None and table.n_refitted[model],
        "flagged": table.n_flagged[model],
    }
    shown = ", ".join(note for note, applies in notes.items() if applies)
    return f"{table.names[model]} ({shown})" if shown else str(table.names[model])


def plot_compare(
    comparison: Comparison | MeasureComparison | Mapping[Hashable, Model], *, ax: Axes | None = None
) -> Axes:
    """Each model's difference from the best, with one and two paired standard errors."""
    table: Comparison | MeasureComparison
    if isinstance(comparison, MeasureComparison):
        table, measure, differences = comparison, comparison.measure, comparison.diff
        names = [
            f"{name}{' (flagged)' * bool(n)}"
            for name, n in zip(table.names, table.n_flagged, strict=True)
        ]
    else:
        table = _comparison(comparison)
        measure, differences = "elpd", table.elpd_diff
        names = [_model_name(table, model) for model in range(len(table.names))]
    ax, rows = axes(ax, len(names) + 2), np.flatnonzero(np.isfinite(differences))
    for width, linewidth in ((2, 1), (1, 3)):
        ax.errorbar(
            differences[rows],
            rows,
            xerr=width * table.se_diff[rows],
            fmt="o",
            color=BLUE,
            elinewidth=linewidth,
        )
    ax.axvline(0, color=GREY, linewidth=1)
    name_rows(ax, names)
    ax.set(
        xlabel=f"{measure} difference from the best, with 1 and 2 SE",
        title=text(f"Held-out unit: {table.unit}"),
    )
    return ax


def plot_differences(
    comparison: Comparison | Mapping[Hashable, Model],
    first: Hashable = None,
    second: Hashable = None,
    *,
    ax: Axes | None = None,
    max_labels: int = 6,
) -> Axes:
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
    n_hidden = len(differences) - len(shown)
    hidden = f" ({n_hidden} infinite, not shown)" if n_hidden else ""
    ax.set(ylabel="elpd difference", title=f"{text(first)} minus {text(second)}{hidden}")
    name_units(ax, table.labels, table.unit)
    annotate(
        ax, shown[np.argsort(-np.abs(differences[shown]))], differences, table.labels, max_labels
    )
    return ax


def plot_pit(pit: Numbers | Uniformity, *, ax: Axes | None = None) -> Axes:
    """The distribution function of LOO-PIT values, minus the uniform one.

    The band is that of `pit_uniformity`: 95% of calibrated models stay inside it everywhere. Points
    outside it are red.
    """
    found = pit if isinstance(pit, Uniformity) else pit_uniformity(pit)
    ax, grid = axes(ax), found.grid
    ax.fill_between(grid, found.lower - grid, found.upper - grid, color="0.9", label="95% band")
    ax.axhline(0, color=GREY, linewidth=1)
    if found.outside.any():
        outside = (grid[found.outside], (found.below - grid)[found.outside])
        ax.plot(*outside, "o", color=RED, markersize=4, zorder=3, clip_on=False, label="outside")
    label = f"{found.n_values:,} values, {found.verdict}"
    ax.plot(grid, found.below - grid, color=BLUE, label=label)
    ax.set(xlabel="LOO-PIT", ylabel="ECDF minus uniform", xlim=(-0.01, 1.01))
    ax.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, fontsize=8)
    return ax
