"""What the plots share: axes, users' labels as plain text, and points that scale to millions."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base.extras import import_extra
from .._base.text import printable
from .._base.types import Array, Floats, Foreign, Indices

type Axes = Foreign
"""Matplotlib's."""

BLUE, RED, GREY = "#1f5fa8", "#c8372d", "0.45"
MAX_NAMED_TICKS = 30
MAX_NAMED_ROWS = 1000
"""A figure with more would pass the largest image that Matplotlib can save."""
MAX_LABEL_LENGTH = 64
_GRID = (700, 400)
"""About the pixels of a plot."""
_FEW_POINTS, _RASTER_POINTS, _MANY_POINTS = 200, 5000, 20_000
"""Past these, markers shrink, are stored as pixels, and are thinned to one per pixel."""
_NARROW_RATIOS, _WIDE_RATIOS = 6, 1000
"""Over less than the first, ticks at 1, 2 and 5 are too few; over the second, too many."""
_CHARACTER_WIDTH, _LINE_HEIGHT = 0.012, 0.04
"""Of a label, as shares of the axes."""


def axes(ax: Axes | None, rows: int | None = None, size: tuple[float, float] | None = None) -> Axes:
    """`ax`, or new axes: of that size in inches, or with `rows`, tall enough to list that many."""
    if ax is not None:
        return ax
    if rows is not None:
        size = (9, 1.5 + 0.22 * min(rows, MAX_NAMED_ROWS))
    pyplot = import_extra("matplotlib.pyplot", "plot")
    _, ax = pyplot.subplots(figsize=size or (7.5, 4.2), layout="constrained")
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

    def overlaps(self, other: _Box) -> bool:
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
    _label_rows(ax, names)
    ax.set_ylim(len(names) - 0.4, -0.6)


def beside_rows(ax: Axes, notes: Sequence[str]) -> None:
    """A column of text on the right, such as each row's numbers."""
    side = ax.secondary_yaxis("right")
    _label_rows(side, notes)
    side.tick_params(length=0)


def _label_rows(ax: Axes, labels: Sequence[object]) -> None:
    shown = range(0, len(labels), math.ceil(len(labels) / MAX_NAMED_ROWS))
    size = 8 if len(labels) > 20 else None
    ax.set_yticks(shown, [text(labels[row]) for row in shown], fontsize=size)


def ratio_axis(ax: Axes) -> None:
    """A log axis for what is already drawn, with ticks such as 0.5, 1 and 2."""
    ticker = import_extra("matplotlib.ticker", "plot")
    ax.set_xscale("log")
    low, high = ax.get_xlim()
    if high / low < _NARROW_RATIOS:
        ax.xaxis.set_major_locator(ticker.MaxNLocator(6))
    else:
        ax.xaxis.set_major_locator(
            ticker.LogLocator(subs=(1, 2, 5) if high / low < _WIDE_RATIOS else (1,))
        )
    ax.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    ax.xaxis.set_minor_locator(ticker.NullLocator())
