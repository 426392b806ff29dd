"""Tables whose columns are known by name, from a file or from memory."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ... import _core
from ..._base.arguments import floats
from ..._base.extras import is_arrow_table
from ..._base.text import listing
from ..._base.types import Array, FilePath, Flags, Floats, Foreign, Indices, Labels, SupportsArray
from ...results.labels import as_list, encode, is_missing, label_array
from . import workbook
from .delimited import DelimitedFile, NumberColumn, read_text
from .heading import Expected
from .names import exact_key, key

type TableLike = FilePath | SupportsArray | Mapping[str, Labels] | Sequence[Mapping[str, object]]
"""A path, a data frame, a dict of columns or a list of rows."""


class Sheet:
    """Named columns of one table. Errors name a row by `place`."""

    def __init__(self, name: str, columns: Sequence[object]) -> None:
        self.name = name
        spellings = Counter(key(own) for own in set(map(str, columns)))
        self.columns = [exact_key(own) if spellings[key(own)] > 1 else key(own) for own in columns]

    def position(self, column: str) -> int:
        found = [at for at, own in enumerate(self.columns) if own == column]
        if len(found) > 1:
            raise ValueError(f"{self.name} has {len(found)} columns named {column}")
        if not found and any(own.casefold() == f"={column}" for own in self.columns):
            raise ValueError(f"{self.name} has columns named {column} that differ only in case")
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


class StorableSheet(Sheet):
    def to_record(self) -> dict[str, Any]:
        """Built-in values and arrays, for `sheet_from_record`."""
        raise NotImplementedError


def sheet_from_record(record: Mapping[str, Any], expected: Expected) -> StorableSheet:
    if "text" in record:
        return _FileSheet(record["name"], record["text"], expected)
    return _MemorySheet(record["name"], record["columns"], record["values"])


def open_sheet(table: Foreign, name: str, expected: Expected) -> StorableSheet:
    if isinstance(table, str | os.PathLike):
        in_workbook = workbook.read_sheet(os.fspath(table), expected)
        return _FileSheet(*(in_workbook or (str(table), read_text(Path(table)))), expected)
    if is_arrow_table(table):
        table = table.to_pydict()
    if isinstance(table, list | tuple) and table and all(isinstance(row, Mapping) for row in table):
        table = {
            column: [row.get(column) for row in table]
            for column in dict.fromkeys(column for row in table for column in row)
        }
    if not (isinstance(table, Mapping) or hasattr(table, "columns")):
        raise TypeError(
            f"{name} must be a path, a data frame or a dict of columns, got {type(table).__name__}"
        )
    names = list(table if isinstance(table, Mapping) else table.columns)
    return _MemorySheet(name, names, [label_array(table[column]) for column in names])


class _FileSheet(StorableSheet):
    def __init__(self, name: str, text: str, expected: Expected) -> None:
        self._text, self._file = text, DelimitedFile(name, text, expected)
        super().__init__(name, self._file.names or ())

    def to_record(self) -> dict[str, Any]:
        return {"name": self.name, "text": self._text}

    def place(self, row: int) -> str:
        return self._file.place(row)

    def texts(self, column: str) -> tuple[list[str], Indices]:
        return self._file.texts(self.position(column))

    def numbers(self, columns: Sequence[str], counts: Sequence[str] = ()) -> dict[str, Floats]:
        wanted = [NumberColumn(self.position(name), name, name in counts) for name in columns]
        return dict(zip(columns, self._file.numbers(wanted).T.copy(), strict=True))


class _MemorySheet(StorableSheet):
    def __init__(self, name: str, columns: Sequence[object], values: list[Array]) -> None:
        super().__init__(name, columns)
        self._names, self._values = list(map(str, columns)), values
        if len(lengths := {len(values) for values in self._values}) > 1:
            raise ValueError(f"the columns of {name} differ in length: {listing(sorted(lengths))}")

    def to_record(self) -> dict[str, Any]:
        return {"name": self.name, "columns": self._names, "values": self._values}

    def place(self, row: int) -> str:
        return f"{self.name}, row {row}"

    def texts(self, column: str) -> tuple[list[str], Indices]:
        values = self._values[self.position(column)]
        is_given = ~_are_missing(values)
        distinct, given_codes = encode(values[is_given], f"{column} in {self.name}", "row")
        codes = np.full(len(values), len(distinct), np.intp)
        codes[is_given] = given_codes
        return [*map(str, as_list(distinct)), *([] if is_given.all() else [""])], codes

    def numbers(self, columns: Sequence[str], counts: Sequence[str] = ()) -> dict[str, Floats]:
        return {name: self._numbers(name) for name in columns}

    def _numbers(self, column: str) -> Floats:
        values = self._values[self.position(column)]
        if values.dtype.kind not in "OUT":
            return floats(f"column {column} of {self.name}", values).copy()
        numbers = np.full(len(values), np.nan)
        for row, value in enumerate(values.tolist()):
            is_worded_missing = isinstance(value, str) and _core.is_missing_number(value.strip())
            try:
                numbers[row] = np.nan if is_worded_missing or is_missing(value) else float(value)
            except TypeError, ValueError:
                raise ValueError(
                    f'{self.place(row)}, column {column}: "{value}" is not a number'
                ) from None
        return numbers


def _are_missing(values: Array) -> Flags:
    if values.dtype.kind != "O":
        missing: Flags = np.ma.filled(values != values, True)
        return missing
    items = values.tolist()
    # Most columns have none, which their few distinct values show.
    if not any(map(is_missing, dict.fromkeys(items))):
        return np.zeros(len(items), bool)
    return np.array(list(map(is_missing, items)), bool)
