"""`DelimitedFile`: the one reader of tables as people and programs save them.

Every line is a title, the header, a comment, empty, or a row of data. One that could be two of
those is refused by its number.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ... import _core
from ..._base.text import listing
from ..._base.types import Flags, Floats, Indices
from .compression import read_bytes
from .heading import Expected, Line, find_heading
from .names import key
from .workbook import is_workbook

_DELIMITERS = "|\t;, "
"""In order of preference: a comma may be a decimal mark, and a space part of a name."""
_HEAD_ROWS = 50
"""The heading and the separator are looked for in this many rows."""


class NumberColumn(NamedTuple):
    position: int
    name: str
    is_count: bool = False
    """If so, 1,234 cannot be a decimal."""


class DelimitedFile:
    names: list[str] | None
    """Those of the columns, if there is a header."""
    rows: Indices
    """The rows of data."""

    def __init__(self, path: Path | str, text: str, expected: Expected) -> None:
        self.path = path
        delimiter = _delimiter(text, expected)
        self._table = _core.TextTable(text, ord(delimiter), None)
        if (line := self._table.run_on_line()) is not None:
            raise ValueError(
                f"{path}, line {line} opens a quote that is not closed there, and that would "
                "swallow the rows after it"
            )
        self._lines, self._widths = self._table.lines(), self._table.widths()
        is_comment = self._comments()
        self.rows = np.flatnonzero(~is_comment)
        head = _head(self._table, self.rows)
        heading = find_heading(head, expected) if head else None
        if heading is None:
            raise ValueError(_no_header(path, text, expected))
        self.rows, self._upper_levels = self.rows[heading.n_lines :], heading.upper_levels
        self.names = None if heading.header is None else heading.header.cells
        if heading.header is None and expected.of_numbers:
            self.names = self._commented_header(is_comment)
        elif heading.header is not None:
            self._drop_repeats_of(heading.header)
            # With a comma between cells, an extra one may be a decimal comma. R quotes row names.
            may_have_row_names = delimiter != "," or text.count('\n"') >= len(self.rows)
            if may_have_row_names and self._has_row_names():
                self.names = ["", *heading.header.cells]
        self._require_fitting_rows(every_cell=delimiter == " ")

    @property
    def width(self) -> int:
        if self.names is not None:
            return len(self.names)
        return self._width_of_rows()

    def full_names(self) -> Sequence[object] | None:
        """If the names repeat, and lines above them tell them apart, each with all its levels."""
        names = self.names
        if names is None or not self._upper_levels or len(set(names)) == len(names):
            return names
        # A column of row names has no cell in any line.
        levels = [[""] * (len(names) - len(own.cells)) + own.cells for own in self._upper_levels]
        return list(zip(*levels, names, strict=True))

    def _width_of_rows(self) -> int:
        """The usual one. Empty cells at the end of a row do not count."""
        return int(np.sort(self._widths[self.rows])[len(self.rows) // 2]) if len(self.rows) else 0

    def place(self, row: int) -> str:
        """Of a row of data, counted from 0."""
        return f"{self.path}, line {self._lines[self.rows[row]]}"

    def cells(self, row: int) -> list[str]:
        return self._table.row(self.rows[row])

    def texts(self, column: int) -> tuple[list[str], Indices]:
        """A column's distinct texts, and each row's position among them."""
        return self._table.texts(self.rows, column)

    def numbers(self, columns: Sequence[NumberColumn]) -> Floats:
        """Rows x columns, with NaN where a cell is missing. They share one decimal mark."""
        try:
            return self._table.numbers(self.rows, columns).reshape(len(self.rows), len(columns))
        except ValueError as error:
            raise ValueError(f"{self.path}, {error}") from None

    def _comments(self) -> Flags:
        """A row that starts with # may also be data: a study called #12, or an error like #NUM!."""
        firsts, first_of = self._table.texts(np.arange(len(self._widths)), 0)
        is_comment = np.array([cell.startswith("#") for cell in firsts], bool)[first_of]
        full_width = np.median(self._widths[~is_comment]) if not is_comment.all() else 1
        for row in np.flatnonzero(is_comment).tolist():
            first, kinds = firsts[first_of[row]], self._table.kinds(row)
            is_marked = re.match(r"#+(\s|$)", first) is not None
            is_lone_note = len(kinds) == 1 < full_width and kinds == ["text"]
            is_comment[row] = is_marked or is_lone_note
        return is_comment

    def _commented_header(self, is_comment: Flags) -> list[str] | None:
        """NumPy saves a header as a comment just above the data."""
        if not len(self.rows) or not self.rows[0] or not is_comment[self.rows[0] - 1]:
            return None
        first, *others = self._table.row(self.rows[0] - 1)
        names = [first.lstrip("# "), *others] if first.strip("#") else others
        return names if len(names) == self._width_of_rows() else None

    def _drop_repeats_of(self, header: Line) -> None:
        """Where files were joined end to end."""
        names = list(map(key, header.cells))
        if "text" not in header.kinds or len(names) == 1:
            return
        column = header.kinds.index("text")
        texts, text_of = self.texts(column)
        suspects = np.flatnonzero(np.array([key(own) == names[column] for own in texts])[text_of])
        repeats = [row for row in suspects.tolist() if list(map(key, self.cells(row))) == names]
        self.rows = np.delete(self.rows, np.array(repeats, np.intp))

    def _has_row_names(self) -> bool:
        """R's write.table puts a name before each row, and no cell above those names."""
        if not len(self.rows) or self._width_of_rows() != self.width + 1:
            return False
        firsts, _ = self.texts(0)
        is_measurement = re.compile(r"-\d.*|\d+[.,]\d.*").fullmatch
        return len(firsts) == len(self.rows) and not any(map(is_measurement, firsts))

    def _require_fitting_rows(self, every_cell: bool) -> None:
        widths, first = self._widths[self.rows], "header" if self.names else "other rows"
        if (too_wide := widths > self.width).any():
            raise ValueError(
                f"{self.place(int(too_wide.argmax()))} has more cells than the {first}; is there "
                "a separator or decimal comma inside an unquoted cell?"
            )
        # Between spaces an empty cell leaves no trace, so the cells after it would shift.
        if every_cell and (too_narrow := widths < self.width).any():
            raise ValueError(
                f"{self.place(int(too_narrow.argmax()))} has fewer cells than the {first}; write "
                "NA for a missing value"
            )


def read_text(path: Path) -> str:
    from ftfy import guess_bytes

    if is_workbook(path):
        raise ValueError(f"{path} is a workbook; save the sheet as CSV")
    return guess_bytes(read_bytes(path))[0]


def _head(table: _core.TextTable, rows: Indices | None = None) -> list[Line]:
    chosen = range(len(table.lines())) if rows is None else rows[:_HEAD_ROWS].tolist()
    return [Line(row, table.row(row), table.kinds(row)) for row in chosen]


def _heads(text: str, delimiters: str) -> dict[str, list[Line]]:
    return {mark: _head(_core.TextTable(text, ord(mark), _HEAD_ROWS)) for mark in delimiters}


def _delimiter(text: str, expected: Expected) -> str:
    """The one that gives the required header, or else the most numbers in several columns."""
    # A name may have spaces in it. Only R's quotes show that a space separates two.
    spaces = expected.required or expected.of_numbers or re.search(r'^"[^"\n]*" ', text, re.M)
    heads = _heads(text, _DELIMITERS if spaces else _DELIMITERS.strip(" "))
    if expected.required:
        return next((mark for mark, head in heads.items() if find_heading(head, expected)), ",")

    def share_of_numbers(mark: str) -> float:
        last = [line for line in heads[mark] if not line.cells[0].startswith("#")][-3:]
        if not last or min(len(line.cells) for line in last) < 2:
            return -1
        n_cells = sum(len(line.cells) for line in last)
        return sum(len(line.numbers) for line in last) / n_cells if expected.of_numbers else 0

    best = max(heads, key=share_of_numbers)
    return best if share_of_numbers(best) >= 0 else ","


def _no_header(path: Path | str, text: str, expected: Expected) -> str:
    if not expected.required:
        return f"{path} is empty"

    def nearness(cells: list[str]) -> tuple[int, int]:
        return len(set(expected.required) & set(map(expected.meaning, cells))), len(cells)

    lines = [line.cells for head in _heads(text, _DELIMITERS).values() for line in head]
    return (
        f"{path} has no header row with the columns {' and '.join(expected.required)}; the "
        f"nearest is: {listing(max(lines, key=nearness, default=[]), 30)}. If they have other "
        'names, say so, as in columns={"study": "author"} or --column study=author'
    )
