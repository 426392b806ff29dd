"""What the plots share: axes, users' labels as plain text, and points that scale to millions."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._base.extras import import_extra
from .._base.text import printable
from .._base.types import Array, Floats, Foreign, Indices

Axes: TypeAlias = Foreign
"""Matplotlib's."""

BLUE, RED, GREY = "#1f5fa8", "#c8372d", "0.45"
MAX_NAMED_TICKS = 30
MAX_NAMED_ROWS = 80
MAX_LABEL_LENGTH = 48
_GRID = (700, 400)
"""About the pixels of a plot."""
_FEW_POINTS, _RASTER_POINTS, _MANY_POINTS = 200, 5000, 20_000
"""Past these, markers shrink, are stored as pixels, and are thinned to one per pixel."""
_CHARACTER_WIDTH, _LINE_HEIGHT = 0.012, 0.04
"""Of a label, as shares of the axes."""


def axes(ax: Axes | None, rows: int | None = None) -> Axes:
    """`ax`, or new axes; with `rows`, tall enough to list that many."""
    if ax is not None:
        return ax
    height = 4.2 if rows is None else 1.5 + 0.24 * min(rows, MAX_NAMED_ROWS)
    pyplot = import_extra("matplotlib.pyplot", "plot")
    _, ax = pyplot.subplots(figsize=(7.5, height), layout="constrained")
    return ax


def text(label: object) -> str:
    """Matplotlib would typeset whatever lies between dollar signs."""
    plain = printable(str(label))
    if len(plain) > MAX_LABEL_LENGTH:
        plain = plain[: MAX_LABEL_LENGTH - 3] + "..."
    return plain.replace("$", r"\$")


def _pixel(values: Array, n_pixels: int) -> Indices:
    share: Floats = (values - values.min()) / (np.ptp(values) or 1)
    return (share * (n_pixels - 1)).astype(np.intp)


def points(ax: Axes, x: Array, y: Floats, n_units: int, **style: Any) -> None:
    """Where many points would cover one pixel, only one of them is drawn."""
    if len(x) > _MANY_POINTS:
        on_top = np.full(_GRID, -1)
        on_top[_pixel(x, _GRID[0]), _pixel(y, _GRID[1])] = np.arange(len(x))
        kept = on_top[on_top >= 0]
        x, y = x[kept], y[kept]
    size = 5 if n_units <= _FEW_POINTS else 3 if n_units <= _MANY_POINTS else 1.5
    defaults = {"marker": "o", "linestyle": "", "markersize": size, "markeredgewidth": 0}
    ax.plot(x, y, rasterized=len(x) > _RASTER_POINTS, **defaults | style)


def name_units(ax: Axes, labels: Array, noun: str) -> None:
    if len(labels) > MAX_NAMED_TICKS:
        ax.set_xlabel(text(f"{noun} (position)"))
        return
    names = [text(label) for label in labels]
    fit_side_by_side = sum(map(len, names)) * _CHARACTER_WIDTH < 0.73
    ax.set_xlabel(text(noun))
    ax.set_xticks(range(len(labels)), names, rotation=0 if fit_side_by_side else 90)


class _Box(NamedTuple):
    """Where a label is, in shares of the axes."""

    middle: float
    height: float
    width: float

    def overlaps(self, other: "_Box") -> bool:
        is_beside = abs(self.middle - other.middle) > (self.width + other.width) / 2
        return not is_beside and abs(self.height - other.height) <= _LINE_HEIGHT


def annotate(ax: Axes, ranked: Indices, y: Floats, labels: Array, limit: int) -> None:
    """Labels the first of the `ranked` units, skipping any that would overlap."""
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    placed: list[_Box] = []
    for unit in ranked[: 5 * limit]:
        name = text(labels[unit])
        across, width = (unit - left) / (right - left), _CHARACTER_WIDTH * (len(name) + 1)
        side = -1 if across + width > 1 else 1
        box = _Box(across + side * width / 2, (y[unit] - bottom) / (top - bottom), width)
        if len(placed) < limit and not any(map(box.overlaps, placed)):
            placed.append(box)
            style = {"fontsize": 8, "va": "center", "ha": "left" if side > 0 else "right"}
            ax.annotate(name, (unit, y[unit]), (4 * side, 0), textcoords="offset points", **style)


def name_rows(ax: Axes, names: Sequence[object]) -> None:
    """Rows run from the top."""
    shown = range(0, len(names), math.ceil(len(names) / MAX_NAMED_ROWS))
    size = 8 if len(names) > 20 else None
    ax.set_yticks(shown, [text(names[row]) for row in shown], fontsize=size)
    ax.set_ylim(len(names) - 0.4, -0.6)
