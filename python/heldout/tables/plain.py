"""Files whose column names are not known beforehand: a matrix of draws, or a list of labels."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from .. import _core
from .._base.text import listing
from .._base.types import Array, Indices
from .cells import DELIMITERS, HEADER_SEARCH_ROWS, numbers, read_text
from .names import MISSING, canonical, key

MAX_HEADING_LINES = 3


def _split(path: Path) -> tuple[_core.Cells, Indices]:
    """A table's cells, and the rows after any title."""
    text = read_text(path)

    def width(delimiter: int) -> int:
        return int(
            _core.Cells(text, delimiter, HEADER_SEARCH_ROWS).widths()[-3:].min(initial=2**62)
        )

    # A comma comes last, since it may be a decimal mark in a file with another separator.
    cells = _core.Cells(
        text, next((mark for mark in DELIMITERS[::-1] if width(mark) > 1), ord(",")), None
    )
    widths = cells.widths()
    if not len(widths):
        raise ValueError(f"{path} is empty")
    rows = np.arange(np.argmax(widths >= np.sort(widths)[len(widths) // 2]), len(widths))
    return cells, rows


def _is_header(cells: _core.Cells, rows: Indices) -> bool:
    """Names are text, or distinct whole numbers above a row that is not."""
    first, *below = (cells.row(row) for row in rows[:2])
    first_is_whole, *below_is_whole = (
        not "".join(row).strip("0123456789") for row in (first, *below)
    )
    if first_is_whole:
        return below_is_whole != [True] and len(set(first)) == len(first)
    numeric = [
        cell for cell, is_number in zip(first, cells.are_numbers(rows[0]), strict=True) if is_number
    ]
    return all(cell.isdigit() for cell in numeric)


def read_draws(path: Path) -> tuple[list[Any], int, Callable[[list[int]], Array]]:
    """The column names of a draws x observations table, its length, and a reader of columns."""
    cells, rows = _split(path)
    firsts, first_of = cells.labels(rows, 0)
    is_comment = np.array([cell.startswith("#") for cell in firsts])[first_of]
    # NumPy saves a header as a comment.
    is_comment[0] = False
    rows = rows[~is_comment]
    names: list[Any] = cells.row(rows[0])
    names, rows = (names, rows[1:]) if _is_header(cells, rows) else (list(range(len(names))), rows)
    if (too_wide := cells.widths()[rows] > len(names)).any():
        line = cells.lines()[rows[too_wide.argmax()]]
        raise ValueError(f"{path}, line {line} has more cells than the first row")

    def fetch(positions: list[int]) -> Array:
        return numbers(path, cells, rows, [(at, str(names[at]), False) for at in positions])

    return names, len(rows), fetch


def read_labels(path: Path, count: int) -> Array:
    """One label per line, after any title and header; or a table with a column named group."""
    cells, rows = _split(path)
    header = list(map(key, cells.row(rows[0])))
    if len(rows) == 1 and len(header) == count:
        return _as_labels(cells.row(rows[0]), path)
    named = [at for at, name in enumerate(header) if name]
    if len(named) > 1 and "group" not in header:
        raise ValueError(
            f"{path} has several columns ({listing(header)}); keep one, or name one of them group"
        )
    column = header.index("group") if "group" in header else named[0]
    distinct, codes = cells.labels(rows, column)
    surely_header = header[column] in ("group", "label") and np.count_nonzero(codes == 0) == 1
    extra = len(rows) - count
    fits = surely_header <= extra <= MAX_HEADING_LINES
    if fits and extra:
        # Spare lines are a title or header only if they do not look like labels.
        is_number = cells.are_numbers(rows[extra - 1]) == [True]
        fits = not (is_number or np.isin(codes[:extra], codes[extra:]).any())
    if not fits:
        raise ValueError(
            f"{path} has {len(rows) - surely_header} labels for {count} observations; give one "
            "per observation"
        )
    if (missing := np.isin(distinct, MISSING)[codes]).any():
        raise ValueError(
            f"{path}, line {cells.lines()[rows[missing.argmax()]]}: missing group label"
        )
    used, codes = np.unique(codes[extra:], return_inverse=True)
    labels: Array = _as_labels([distinct[code] for code in used], path)[codes]
    return labels


def _as_labels(texts: list[str], path: Path) -> Array:
    """Whole numbers if they all are, so that they sort and pair as numbers."""
    names = canonical(texts, f"group labels in {path}")
    are_whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in names)
    return np.array(list(map(int, names)) if are_whole else names)
