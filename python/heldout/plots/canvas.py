"""What the plots share: axes, users' labels as plain text, and points that scale to millions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._base.extras import import_extra
from .._base.text import printable
from .._base.types import Array, Floats, Indices

BLUE, RED, GREY = "#1f5fa8", "#c8372d", "0.45"
MAX_NAMED_TICKS = 30
MAX_NAMED_ROWS = 80
_GRID = (700, 400)


def axes(ax: Any, rows: int | None = None) -> Any:
    """`ax`, or new axes; with `rows`, tall enough to list that many."""
    if ax is not None:
        return ax
    height = 4.2 if rows is None else 1.5 + 0.24 * min(rows, MAX_NAMED_ROWS)
    return import_extra("matplotlib.pyplot", "plot").subplots(
        figsize=(7.5, height), layout="constrained"
    )[1]


def text(label: object) -> str:
    """Matplotlib would typeset whatever lies between dollar signs."""
    plain = printable(str(label))
    return (plain if len(plain) <= 48 else plain[:45] + "...").replace("$", r"\$")


def points(ax: Any, x: Array, y: Floats, n_units: int, **style: Any) -> None:
    """Where many points would cover one pixel, only one of them is drawn."""
    if len(x) > 20_000:
        cells = [
            ((values - values.min()) / (np.ptp(values) or 1) * (size - 1)).astype(np.intp)
            for values, size in zip((x, y), _GRID, strict=True)
        ]
        kept = np.full(_GRID, -1)
        kept[cells[0], cells[1]] = np.arange(len(x))
        x, y = x[kept[kept >= 0]], y[kept[kept >= 0]]
    size = 5 if n_units <= 200 else 3 if n_units <= 20_000 else 1.5
    ax.plot(
        x,
        y,
        **{
            "marker": "o",
            "linestyle": "",
            "markersize": size,
            "markeredgewidth": 0,
            "rasterized": len(x) > 5000,
        }
        | style,
    )


def name_units(ax: Any, labels: Array, noun: str) -> None:
    ax.set_xlabel(text(noun if len(labels) <= MAX_NAMED_TICKS else f"{noun} (position)"))
    if len(labels) <= MAX_NAMED_TICKS:
        names = [text(label) for label in labels]
        ax.set_xticks(range(len(labels)), names, rotation=90 if sum(map(len, names)) > 60 else 0)


def annotate(ax: Any, ranked: Indices, y: Floats, labels: Array, limit: int) -> None:
    """Labels the first of the `ranked` units, skipping any that would overlap."""
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    placed: list[tuple[float, float, float]] = []
    for unit in ranked[: 5 * limit]:
        name = text(labels[unit])
        across, up, width = (
            (unit - left) / (right - left),
            (y[unit] - bottom) / (top - bottom),
            0.012 * len(name) + 0.01,
        )
        side = -1 if across + width > 1 else 1
        middle = across + side * width / 2
        if len(placed) < limit and all(
            abs(middle - x) > (width + other) / 2 or abs(up - height) > 0.04
            for x, height, other in placed
        ):
            placed.append((middle, up, width))
            ax.annotate(
                name,
                (unit, y[unit]),
                (4 * side, 0),
                textcoords="offset points",
                fontsize=8,
                va="center",
                ha="left" if side > 0 else "right",
            )


def name_rows(ax: Any, names: Sequence[object]) -> None:
    """Rows run from the top."""
    shown = range(0, len(names), -(-len(names) // MAX_NAMED_ROWS))
    ax.set_yticks(
        shown, [text(names[row]) for row in shown], fontsize=8 if len(names) > 20 else None
    )
    ax.set_ylim(len(names) - 0.4, -0.6)
