"""The rows of one trial table, with checks that name the study and the row."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import _core
from .._base.text import listing
from .._base.types import Flags, Floats, Indices
from ..sources.files.names import canonical
from ..sources.files.sheet import open_sheet

_COUNTS = ("r", "n")


class Rows:
    def __init__(self, table: Any, kind: str) -> None:
        self.kind = kind
        self.sheet = open_sheet(table, kind, ("study", "treatment"))
        self.studies: list[str] = []
        self.studies, self.study_of = self.labels("study")
        if not self.studies:
            raise ValueError(f"{self.sheet.name} has no rows")
        self.treatments, self.treatment_of = self.labels("treatment")
        self.columns: dict[str, Floats] = {}

    def __len__(self) -> int:
        return len(self.study_of)

    def labels(self, column: str) -> tuple[list[str], Indices]:
        """A column's distinct names in order of first appearance, and each row's position among
        them.
        """
        texts, codes = self.sheet.texts(column)
        tidy = canonical(texts, f"{column} names in {self.sheet.name}")
        self.refuse(
            np.array(list(map(_core.is_missing_name, tidy)), bool)[codes],
            f"the {column} is missing; fill in every row",
        )
        position = {name: at for at, name in enumerate(tidy)}
        codes = np.array([position[name] for name in tidy], np.intp)[codes]
        first_rows, positions = by_first_appearance(codes)
        return [tidy[at] for at in codes[first_rows]], positions

    def has(self, *columns: str) -> bool:
        return set(columns) <= set(self.sheet.columns)

    def needs(self, layouts: str) -> ValueError:
        return ValueError(
            f"{self.sheet.name} needs the columns {layouts}; it has "
            f"{listing(self.sheet.columns, 20)}"
        )

    def load(self, columns: Sequence[str]) -> None:
        """Reads the columns that exist together, so that they share one decimal mark."""
        self.columns |= self.sheet.numbers(
            [name for name in dict.fromkeys([*self.columns, *columns]) if self.has(name)], _COUNTS
        )

    def optional(self, column: str) -> Floats:
        return self.columns.get(column, np.full(len(self), np.nan))

    def checked(
        self,
        column: str,
        rule: str = "finite",
        holds: Callable[[Floats], Flags] = np.isfinite,
        *,
        where: Flags | bool = True,
    ) -> Floats:
        values = self.optional(column)
        self.refuse(np.isnan(values) & where, f"{column} is missing")
        bad = ~(np.isfinite(values) & holds(values)) & where
        self.refuse(bad, f"{column} must be {rule}, got {values[bad.argmax()]:g}")
        return values

    def positive(self, column: str, *, where: Flags | bool = True) -> Floats:
        return self.checked(column, "positive", lambda values: values > 0, where=where)

    def whole(self, column: str, minimum: int, *, where: Flags | bool = True) -> Floats:
        return self.checked(
            column,
            f"a whole number from {minimum}",
            lambda values: (values >= minimum) & (values == np.floor(values)) & (values < 2**53),
            where=where,
        )

    def refuse(self, bad: Flags, problem: str) -> None:
        if bad.any():
            raise self.error(int(bad.argmax()), problem)

    def error(self, row: int, problem: str) -> ValueError:
        study = f" (study {self.studies[self.study_of[row]]})" if self.studies else ""
        return ValueError(f"{self.sheet.place(row)}{study}: {problem}")


def by_first_appearance(codes: Indices) -> tuple[Indices, Indices]:
    """The first row of each distinct code, in order, and each row's position among those."""
    _, first_rows, inverse = np.unique(codes, return_index=True, return_inverse=True)
    order = np.argsort(first_rows)
    return first_rows[order], np.argsort(order)[inverse]


def split_by(codes: Indices) -> list[Indices]:
    """The rows of each code, in order."""
    return np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
