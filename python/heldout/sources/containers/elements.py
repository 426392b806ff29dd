"""Columns that are elements of a variable, such as log_lik[2,1], log_lik.2.1 or R's log_lik.2.1."""

import math
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._base.types import Array
from ...results.labelled import Labelled
from ...results.labels import label_array
from ...results.layout import Axis, Layout
from ..roles import LOG_LIK, PREDICTIONS

_ELEMENT = re.compile(r"(?![-+]?[\d.]+$)(.+?)(?:\[([^\]]*)\]|((?:\.+\d+)+)\.?)")
_WHOLE_INDEX = re.compile(r"[\d,._ ]{1,40}")
_WHOLE_NUMBER = re.compile(r"\d{1,18}")
_NUMBERED = re.compile(
    rf"(?P<variable>{LOG_LIK.usual_names}|{PREDICTIONS.usual_names})_?(?P<index>\d+(_\d+)*)",
    re.IGNORECASE,
)
"""Such as log_lik_3. Under any other name, a column that ends in a number is a whole variable."""
MAY_BE_ELEMENT = re.compile(
    rf"{PREDICTIONS.usual_names}|.*([\[.]|{LOG_LIK.usual_names}|{PREDICTIONS.section})", re.DOTALL
)
"""Matches the start of every lower-case name that is an element or mentions the log-likelihood."""


class Element(NamedTuple):
    variable: str
    subscript: str | None
    """None for a column that is a whole variable."""


def element(column: object) -> Element:
    if isinstance(column, tuple) and column and column[0] in (LOG_LIK.section, PREDICTIONS.section):
        # ArviZ's frames name a column (group, variable[position], label).
        return Element(column[0], ",".join(map(str, column[2:] or column[1:])))
    name = str(column).strip()
    # The pattern is slow to fail, and a table may have a million columns.
    if ("[" in name or "." in name) and (found := _ELEMENT.fullmatch(name)):
        if found[3] is None:
            return Element(found[1], found[2])
        # R and Stan, which write an index after a point, put no space in a name like "dose 0.5".
        if " " not in found[1]:
            return Element(found[1], found[3])
    if found := _NUMBERED.fullmatch(name):
        return Element(found["variable"], found["index"])
    return Element(name, None)


def variables_of(columns: Sequence[object], positions: Sequence[int]) -> dict[str, list[int]]:
    """The positions of each variable's columns."""
    found: dict[str, list[int]] = {}
    for position in positions:
        found.setdefault(element(columns[position]).variable, []).append(position)
    return found


class Elements(NamedTuple):
    layout: Layout
    groupings: dict[str, Callable[[], object]]


def elements_of(variable: str, columns: Sequence[object]) -> Elements:
    """The columns stay in their order, and their names say where in the variable each one is."""
    names, texts = label_array(columns), [element(column).subscript for column in columns]
    indices = _whole_indices(texts)
    if indices is None:
        # The labels between the brackets are what this variable shares with others.
        labels = names if None in texts else np.array(texts)
        return Elements(Layout((Axis(len(names), labels=labels),), names=names), {})
    dims = [f"{variable}_dim_{axis}" for axis in range(indices.shape[1])]
    layout = _grid(indices, dims, names)
    groupings: dict[str, Callable[[], object]] = {
        dim: partial(Labelled, indices[:, axis], layout) for axis, dim in enumerate(dims)
    }
    return Elements(layout, groupings)


def _whole_indices(texts: list[str | None]) -> Array | None:
    """Columns x axes, if every index is a tuple of as many whole numbers."""
    if not all(text and _WHOLE_INDEX.fullmatch(text) for text in texts):
        return None
    indices = [_WHOLE_NUMBER.findall(str(text)) for text in texts]
    if len(set(map(len, indices))) > 1 or not indices[0]:
        return None
    return np.array(indices, np.int64)


def _grid(indices: Array, dims: list[str], names: Array) -> Layout:
    first = min(int(indices.min()), 1)  # Stan and R count from 1, and Python from 0.
    shape = tuple((indices.max(axis=0) - first + 1).tolist())
    if math.prod(shape) == len(names):
        cells = np.ravel_multi_index(tuple((indices - first).T), shape)
        if np.bincount(cells).max() == 1:
            axes = [Axis(size, dim) for size, dim in zip(shape, dims, strict=True)]
            if len(axes) == 1:
                labels = names[np.argsort(cells)]
                axes = [Axis(len(names), dims[0], labels, counts=True, automatic=True)]
            return Layout(tuple(axes), cells if (np.diff(cells) < 0).any() else None, names)
    # Some elements are absent or repeated, so their indices are labels like any others.
    labels = indices[:, 0] if len(dims) == 1 else label_array(list(map(tuple, indices.tolist())))
    return Layout((Axis(len(names), labels=labels),), names=names)
