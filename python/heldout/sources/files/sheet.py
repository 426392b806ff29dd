"""Tables whose columns are known by name, from a file or from memory."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np

from ..._base.arguments import floats
from ..._base.extras import is_arrow_table
from ..._base.text import listing
from ..._base.types import FilePath, Floats, Foreign, Indices, Labels, SupportsArray
from ...results.labels import as_list, encode, is_missing, label_array
from .delimited import DelimitedFile, NumberColumn
from .heading import Expected
from .names import key

TableLike: TypeAlias = (
    FilePath | SupportsArray | Mapping[str, Labels] | Sequence[Mapping[str, object]]
)
"""A path, a data frame, a dict of columns or a list of rows."""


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


def open_sheet(table: Foreign, name: str, required: Sequence[str]) -> Sheet:
    if isinstance(table, str | os.PathLike):
        return _FileSheet(Path(table), required)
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
    return _MemorySheet(name, table)


class _FileSheet(Sheet):
    def __init__(self, path: Path, required: Sequence[str]) -> None:
        self._file = DelimitedFile(path, Expected(required))
        super().__init__(str(path), self._file.names or ())

    def place(self, row: int) -> str:
        return self._file.place(row)

    def texts(self, column: str) -> tuple[list[str], Indices]:
        return self._file.texts(self.position(column))

    def numbers(self, columns: Sequence[str], counts: Sequence[str] = ()) -> dict[str, Floats]:
        wanted = [NumberColumn(self.position(name), name, name in counts) for name in columns]
        return dict(zip(columns, self._file.numbers(wanted).T.copy(), strict=True))


class _MemorySheet(Sheet):
    def __init__(self, name: str, table: Foreign) -> None:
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
        return list(map(str, as_list(distinct))), codes

    def numbers(self, columns: Sequence[str], counts: Sequence[str] = ()) -> dict[str, Floats]:
        def column(name: str) -> Floats:
            values: Foreign = self._values[self.position(name)]
            if values.dtype.kind in "OU":
                values = [
                    np.nan if is_missing(value) or value == "" else value
                    for value in values.tolist()
                ]
            return floats(f"column {name} of {self.name}", values).copy()

        return {name: column(name) for name in columns}
