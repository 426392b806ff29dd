"""Tables whose columns are known by name, from a file or from memory."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .. import _core
from .._base.arguments import floats
from .._base.text import listing
from .._base.types import Floats, Indices
from ..units import encode, is_missing, label_array
from .cells import DELIMITERS, HEADER_SEARCH_ROWS, numbers, read_text
from .names import key


class Sheet:
    """Named columns of one table. Errors name a row by `place`."""

    def __init__(self, name: str, columns: Sequence[object]) -> None:
        self.name = name
        self.columns = [key(column) for column in columns]

    def position(self, column: str) -> int:
        found = [at for at, own in enumerate(self.columns) if own == column]
        if len(found) > 1:
            raise ValueError(f"{self.name} has {len(found)} columns named {column}")
        if not found:
            raise ValueError(
                f"{self.name} has no column {column}; it has {listing(self.columns, 20)}"
            )
        return found[0]

    def place(self, row: int) -> str:
        raise NotImplementedError

    def texts(self, column: str) -> tuple[list[str], Indices]:
        """The distinct texts, and each row's position among them. A missing value is empty."""
        raise NotImplementedError

    def numbers(self, columns: Sequence[str], counts: Sequence[str] = ()) -> dict[str, Floats]:
        """Missing values are NaN. `counts` names the columns that hold whole numbers."""
        raise NotImplementedError


def open_sheet(table: Any, name: str, required: Sequence[str]) -> Sheet:
    """From a path, a data frame, a dict of columns or a list of rows."""
    if isinstance(table, str | os.PathLike):
        return _FileSheet(Path(table), required)
    if isinstance(table, list | tuple) and table and all(isinstance(row, Mapping) for row in table):
        table = {
            column: [row.get(column) for row in table]
            for column in dict.fromkeys(column for row in table for column in row)
        }
    if not (isinstance(table, Mapping) or hasattr(table, "columns")):
        raise TypeError(
            f"{name} must be a path, a data frame or a dict of columns, got {type(table).__name__}"
        )
    return _MemorySheet(name, table)


class _FileSheet(Sheet):
    def __init__(self, path: Path, required: Sequence[str]) -> None:
        text, nearest = read_text(path), (0, [""])
        for delimiter in DELIMITERS:
            head = _core.Cells(text, delimiter, HEADER_SEARCH_ROWS)
            rows = [head.row(row) for row in range(len(head.lines()))]
            matches = [len(set(required) & set(map(key, row))) for row in rows]
            if len(required) in matches:
                header = matches.index(len(required))
                break
            nearest = max(
                [nearest, *zip(matches, rows, strict=True)],
                key=lambda pair: (pair[0], len(pair[1])),
            )
        else:
            raise ValueError(
                f"{path} has no header row with the columns {' and '.join(required)}; the nearest "
                f"is: {listing(nearest[1])}"
            )
        super().__init__(str(path), rows[header])
        self._cells = _core.Cells(text, delimiter, None)
        self._lines, widths = self._cells.lines(), self._cells.widths()
        self._rows = np.arange(header + 1, len(widths))
        # Comments, and the header again where files were joined, are not data.
        first_texts, first_of = self._cells.labels(self._rows, 0)
        own_texts, own_of = self._cells.labels(self._rows, self.position(required[-1]))
        is_comment = np.array([cell.startswith("#") for cell in first_texts], bool)[first_of] & (
            widths[self._rows] == 1
        )
        self._rows = self._rows[
            ~(
                is_comment
                | np.array([key(cell) == required[-1] for cell in own_texts], bool)[own_of]
            )
        ]
        if (too_wide := widths[self._rows] > len(self.columns)).any():
            raise ValueError(
                f"{self.place(int(too_wide.argmax()))} has more cells than the header; is there a "
                "separator or decimal comma inside an unquoted cell?"
            )

    def place(self, row: int) -> str:
        return f"{self.name}, line {self._lines[self._rows[row]]}"

    def texts(self, column: str) -> tuple[list[str], Indices]:
        return self._cells.labels(self._rows, self.position(column))

    def numbers(self, columns: Sequence[str], counts: Sequence[str] = ()) -> dict[str, Floats]:
        flat = numbers(
            self.name,
            self._cells,
            self._rows,
            [(self.position(name), name, name in counts) for name in columns],
        )
        return dict(zip(columns, flat.T.copy(), strict=True))


class _MemorySheet(Sheet):
    def __init__(self, name: str, table: Any) -> None:
        names = list(table if isinstance(table, Mapping) else table.columns)
        super().__init__(name, names)
        self._values = [label_array(table[column]) for column in names]
        if len(lengths := {len(values) for values in self._values}) > 1:
            raise ValueError(f"the columns of {name} differ in length: {listing(sorted(lengths))}")

    def place(self, row: int) -> str:
        return f"{self.name}, row {row}"

    def texts(self, column: str) -> tuple[list[str], Indices]:
        distinct, codes = encode(
            self._values[self.position(column)], f"{column} in {self.name}", "row"
        )
        return list(map(str, distinct.tolist())), codes

    def numbers(self, columns: Sequence[str], counts: Sequence[str] = ()) -> dict[str, Floats]:
        def column(name: str) -> Floats:
            values: Any = self._values[self.position(name)]
            if values.dtype.kind in "OU":
                values = [
                    np.nan if is_missing(value) or value == "" else value
                    for value in values.tolist()
                ]
            return floats(f"column {name} of {self.name}", values).copy()

        return {name: column(name) for name in columns}
