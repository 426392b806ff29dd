"""Where a table's heading ends, and which of its lines names the columns."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from .names import key

_ROW_LABEL = re.compile(r"|\.?(chain|draw|iter|iteration|sample|index)_?")
_MIN_COUNTING = 3
"""A row of counts may be 0, 1 by chance, but hardly 0, 1, 2 and on to its end."""


class Line(NamedTuple):
    """One of the first rows of a file."""

    row: int
    cells: list[str]
    kinds: list[str]
    """Of each cell: "missing", "error", "number" or "text"."""

    @property
    def numbers(self) -> list[str]:
        return [cell for cell, kind in zip(self.cells, self.kinds, strict=True) if kind == "number"]

    @property
    def has_only_counts(self) -> bool:
        """Whether its numbers, if any, are all whole and not negative."""
        return all(map(str.isdigit, self.numbers))


class Expected(NamedTuple):
    """What a caller knows of a table beforehand."""

    required: Sequence[str] = ()
    """Its header has all of these names."""
    known: Sequence[str] = ()
    """A line with any of these names is its header."""
    of_numbers: bool = False
    """Its cells are numbers, so spaces may separate them and its names may be numbers too."""
    meaning: Callable[[str], str] = key
    """The name that a cell of the header stands for."""


class Heading(NamedTuple):
    header: Line | None
    n_lines: int
    """How many of the first lines are titles or the header."""
    upper_levels: Sequence[Line] = ()
    """The lines above the header that also name every column, as pandas writes a MultiIndex."""


def find_heading(lines: list[Line], expected: Expected) -> Heading | None:
    """None if no line has the required names."""
    for at, line in enumerate(lines if expected.required or expected.known else ()):
        names = set(map(expected.meaning, line.cells))
        if names.issuperset(expected.required) if expected.required else names & {*expected.known}:
            return Heading(line, at + 1)
    if expected.required:
        return None
    # The most telling of the later lines stands for the body.
    body = max(
        lines[len(lines) // 2 :], key=lambda own: (len(own.numbers), not own.has_only_counts)
    )
    header, n_lines = None, 0
    for at, line in enumerate(lines[:-1]):
        is_all_names = header is None and set(line.kinds) == {"text"}
        heads_numbers = expected.of_numbers and (is_all_names or _numbers_columns(line, body))
        if heads_numbers or _names_columns(line, body):
            # Of several such lines, the last that spans the table is the header.
            spans_table = len(line.cells) >= len(body.cells) - 1
            header = line if spans_table or header is None else header
        elif not _is_title(line, body):
            break
        n_lines = at + 1
    if header is None or 2 * len(header.cells) < len(body.cells):
        return Heading(None, n_lines)
    above = lines[: lines.index(header)]
    return Heading(header, n_lines, [own for own in above if len(own.cells) == len(header.cells)])


def _is_title(line: Line, body: Line) -> bool:
    return len(line.cells) < len(body.cells) and "text" in line.kinds and line.has_only_counts


def _names_columns(line: Line, body: Line) -> bool:
    """Whether it has a name, or an index's blank, above one of the body's numbers."""
    # R leaves out the cell above its row names.
    below = body.kinds[1:] if len(line.cells) == len(body.cells) - 1 else body.kinds
    is_index_blank = line.cells[0] == "" and body.cells[0] != "" and "." not in body.cells[0]
    names = [
        cell
        for cell, kind, kind_below in zip(line.cells, line.kinds, below, strict=False)
        if kind == "text" and kind_below == "number"
    ]
    if len(line.cells) == len(body.cells) - 1 and "text" in line.kinds and line.has_only_counts:
        return True
    if line.has_only_counts:
        return bool(names) or is_index_blank
    # Text among measurements is a damaged row, unless it heads a column of row labels.
    are_row_labels = all(_ROW_LABEL.fullmatch(key(name)) for name in names)
    return are_row_labels and (bool(names) or (is_index_blank and body.cells[0].isdigit()))


def _numbers_columns(line: Line, body: Line) -> bool:
    """Whether it is whole numbers that label the columns, as pandas' 0, 1, 2 or IDs do."""
    cells = line.cells
    if not all(map(str.isdigit, cells)) or (len(cells) > 1 and len(set(cells)) == 1):
        return False
    if not body.has_only_counts:
        return True
    counting = [str(int(cells[0]) + at) for at in range(len(cells))]
    return len(cells) >= _MIN_COUNTING and cells[0] in "01" and cells == counting
