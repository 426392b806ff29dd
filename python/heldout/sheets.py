"""Tables as people save or type them: any usual separator and encoding, titles, empty rows."""

import os
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from . import _core
from ._arguments import floats
from ._text import listing
from ._types import Array, Floats, Indices
from .units import encode, is_missing, label_array

_DELIMITERS = b",;\t|"
_HEADER_SEARCH_ROWS = 50
_WHOLE_WITH_POINT = re.compile(r"-?[0-9]{1,15}([.,]0{1,2}|\.[0-9]+e\+[0-9]{2})")


def key(name: object) -> str:
    """A column's name, whatever its case and spacing."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFC", str(name)).strip().casefold())


def _text(path: Path) -> str:
    from ftfy import guess_bytes

    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise ValueError(f"{path} is a workbook; save the sheet as CSV")
    return guess_bytes(path.read_bytes())[0]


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
        text, nearest = _text(path), (0, [""])
        for delimiter in _DELIMITERS:
            head = _core.Cells(text, delimiter, _HEADER_SEARCH_ROWS)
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
        flat = _numbers(
            self.name,
            self._cells,
            self._rows,
            [(self.position(name), name, name in counts) for name in columns],
        )
        return dict(zip(columns, flat.T.copy(), strict=True))


def _numbers(
    name: object, cells: _core.Cells, rows: Indices, columns: list[tuple[int, str, bool]]
) -> Floats:
    try:
        return cells.numbers(rows, columns).reshape(len(rows), len(columns))
    except ValueError as error:
        raise ValueError(f"{name}, {error}") from None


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


def _split(path: Path) -> tuple[_core.Cells, Indices]:
    """For a table whose column names are unknown: its cells, and the rows after any title."""
    text = _text(path)

    def width(delimiter: int) -> int:
        return int(
            _core.Cells(text, delimiter, _HEADER_SEARCH_ROWS).widths()[-3:].min(initial=2**62)
        )

    # A comma comes last, since it may be a decimal mark in a file with another separator.
    cells = _core.Cells(
        text, next((mark for mark in _DELIMITERS[::-1] if width(mark) > 1), ord(",")), None
    )
    widths = cells.widths()
    if not len(widths):
        raise ValueError(f"{path} is empty")
    rows = np.arange(np.argmax(widths >= np.sort(widths)[len(widths) // 2]), len(widths))
    return cells, rows


def read_draws(path: Path) -> tuple[list[Any], int, Callable[[list[int]], Array]]:
    """The column names of a draws x observations table, its length, and a reader of columns."""
    cells, rows = _split(path)
    firsts, first_of = cells.labels(rows, 0)
    rows = rows[
        ~np.array([cell.startswith("#") for cell in firsts])[first_of] | (np.arange(len(rows)) == 0)
    ]
    names: list[Any] = cells.row(rows[0])
    counting = [[str(at) for at in range(start, start + len(names))] for start in (0, 1)]
    has_header = not all(cells.are_numbers(rows[0])) or names in counting
    if (
        has_header
        and len(rows) > 1
        and any(
            number and "." in name
            for name, number in zip(names, cells.are_numbers(rows[0]), strict=True)
        )
        and "" not in names[:1]
    ):
        has_header = False
    names, rows = (names, rows[1:]) if has_header else (list(range(len(names))), rows)
    if (too_wide := cells.widths()[rows] > len(names)).any():
        raise ValueError(
            f"{path}, line {cells.lines()[rows[too_wide.argmax()]]} has more cells than the first "
            "row"
        )
    return (
        names,
        len(rows),
        lambda positions: _numbers(
            path, cells, rows, [(at, str(names[at]), False) for at in positions]
        ),
    )


def read_labels(path: Path, count: int) -> Array:
    """One label per line, after any title and header; or a table with a column named group."""
    cells, rows = _split(path)
    header = list(map(key, cells.row(rows[0])))
    if len(header) > 1 and len(rows) == 1 and len(header) == count:
        return _as_labels(cells.row(rows[0]))
    named = [at for at, name in enumerate(header) if name]
    if len(named) > 1 and "group" not in header:
        raise ValueError(
            f"{path} has several columns ({listing(header)}); keep one, or name one of them group"
        )
    column = header.index("group") if "group" in header else named[0]
    distinct, codes = cells.labels(rows, column)
    # Lines above the labels are a title or header only if they are no label further down.
    extra = len(rows) - count
    is_header = header[column] in ("group", "label") and np.count_nonzero(codes == 0) == 1
    if (
        extra < is_header
        or extra > 3
        or (
            extra
            and (
                np.isin(codes[:extra], codes[extra:]).any()
                or cells.are_numbers(rows[extra - 1])[:1] == [True]
            )
        )
    ):
        raise ValueError(
            f"{path} has {len(rows) - is_header} labels for {count} observations; give one per "
            "observation"
        )
    for code, label in enumerate(distinct):
        if label in ("", "NA", "NaN", "nan", "#N/A"):
            raise ValueError(
                f"{path}, line {cells.lines()[rows[np.argmax(codes == code)]]}: missing group label"
            )
    used, codes = np.unique(codes[extra:], return_inverse=True)
    labels: Array = _as_labels(
        canonical([distinct[code] for code in used], f"group labels in {path}")
    )[codes]
    return labels


def _as_labels(texts: list[str]) -> Array:
    """Whole numbers if they all are, so that they sort and pair as numbers."""
    return np.array(
        list(map(int, texts))
        if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text) for text in texts)
        else texts
    )


def _whole(text: str) -> str:
    """1.0 is the label 1, and so is the 1.000e+00 that NumPy saves."""
    value = float(text.replace(",", "."))
    return str(int(value)) if value.is_integer() else text


def canonical(names: Sequence[str], what: str) -> list[str]:
    """Names with tidy spaces and accents.

    Two that still differ only in case or spacing are refused.
    """
    tidy = [" ".join(unicodedata.normalize("NFC", name).split()) for name in names]
    tidy = [_whole(name) if _WHOLE_WITH_POINT.fullmatch(name) else name for name in tidy]
    seen: dict[str, str] = {}
    for name in tidy:
        bare = unicodedata.normalize("NFKC", name).casefold().replace(" ", "").rstrip(".")
        if (other := seen.setdefault(bare, name)) != name:
            raise ValueError(
                f"the {what} {other!r} and {name!r} differ only in case or spacing, or a final "
                "dot; spell them alike, or clearly apart"
            )
    return tidy
