"""The rows of one trial table, with checks that name the study and the row."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from ... import _core
from ..._base.text import count, listing
from ..._base.types import Flags, Floats, Indices
from ...sources.files.names import canonical
from .view import TrialSheet

_COUNTS = ("r", "n")
"""The columns in which 1,234 can only mean thousands."""
_EXACT_WHOLE_LIMIT = 2**53
"""From here on a float skips whole numbers."""
_MEANT_AS_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?[\d.,]+(e[-+]?\d+)?\s*(%|\*|[(±].*)?|#.*")
"""A column with such a cell is not one of categories, and its first bad cell is an error."""
_LEAVE_OUT = "; to leave such patients out, use complete_cases or --complete-cases"
_YES_OR_NO = {"false": 0.0, "true": 1.0, "no": 0.0, "yes": 1.0}


class Rows:
    """A table's study and treatment labels, and the columns of numbers that have been loaded."""

    def __init__(self, sheet: TrialSheet) -> None:
        self.kind, self.sheet = sheet.names.kind, sheet
        """Which argument of `Network` it was: "ipd", "arms" or "contrasts"."""
        # An error about the studies' own names has no study to name.
        self.studies: list[str] = []
        self.studies, self.study_of = self.labels("study")
        if not self.studies:
            raise ValueError(f"{self.sheet.name} has no rows")
        self.treatments, self.treatment_of = self.labels("treatment")
        self.columns: dict[str, Floats] = {}
        self._derived: set[str] = set()

    def __len__(self) -> int:
        return len(self.study_of)

    def labels(self, column: str) -> tuple[list[str], Indices]:
        """A column's distinct names as they first appear, and each row's position among them."""
        texts, codes = self.sheet.texts(column)
        tidy = canonical(texts, f"{column} names in {self.sheet.name}")
        is_missing = np.array([_core.is_missing_name(name) for name in tidy], bool)
        self.refuse(is_missing[codes], f"the {column} is missing; fill in every row")
        # Tidying can make two texts one name.
        position = {name: at for at, name in enumerate(tidy)}
        codes = np.array([position[name] for name in tidy], np.intp)[codes]
        first_rows, positions = by_first_appearance(codes)
        return [tidy[at] for at in codes[first_rows]], positions

    def treatment(self, row: int) -> str:
        return self.treatments[int(self.treatment_of[row])]

    def has(self, *columns: str) -> bool:
        return set(columns) <= set(self.sheet.columns)

    def needs(self, layouts: str) -> ValueError:
        """The error for a table that has none of these sets of columns."""
        if cased := [own[1:] for own in self.sheet.source.columns if own.startswith("=")]:
            return ValueError(
                f"{self.sheet.name} needs the columns {layouts}, and its {listing(cased)} differ "
                'only in case. Name each, as in columns={"r": "n", "n": "N"} or --column r=n '
                "--column n=N"
            )
        return ValueError(
            f"{self.sheet.name} needs the columns {layouts}; it has "
            f"{listing(self.sheet.source.columns, 30)}. If they have other names, say so, as in "
            'columns={"r": "deaths"} or --column r=deaths'
        )

    def load(self, columns: Sequence[str]) -> None:
        """Reads the columns that exist together, so that they share one decimal mark."""
        wanted = dict.fromkeys([*self.columns, *columns])
        present = [name for name in wanted if self.has(name) and name not in self._derived]
        self.columns |= self.sheet.numbers(present, _COUNTS)

    def load_or_levels(self, column: str) -> tuple[list[str], Indices] | None:
        """Loads numbers, or TRUE and FALSE, or yes and no. Other words come back as `labels`."""
        try:
            self.load([column])
        except ValueError:
            if any(_MEANT_AS_NUMBER.fullmatch(text) for text in self.sheet.texts(column)[0]):
                raise
        else:
            return None
        self.refuse(self.sheet.is_blank(column), f"{column} is missing")
        texts, codes = self.sheet.texts(column)
        answers = [_YES_OR_NO.get(text.strip().casefold()) for text in texts]
        if None in answers:
            return self.labels(column)
        self.derive(**{column: np.array(answers, float)[codes]})
        return None

    def derive(self, **columns: Floats) -> None:
        """Takes these as loaded, whatever the sheet has under their names."""
        self.columns |= columns
        self._derived.update(columns)

    def is_missing(self, column: str) -> Flags:
        """For a column of numbers or of words."""
        self.sheet.position(column)
        try:
            return np.isnan(self.sheet.numbers([column])[column])
        except ValueError:
            return self.sheet.is_blank(column)

    def optional(self, column: str) -> Floats:
        """A loaded column, or NaN in every row."""
        return self.columns.get(column, np.full(len(self), np.nan))

    def checked(
        self,
        column: str,
        rule: str = "finite",
        holds: Callable[[Floats], Flags] = np.isfinite,
        *,
        where: Flags | bool = True,
    ) -> Floats:
        """A loaded column. In the rows `where`, it must be finite and meet the rule."""
        values = self.optional(column)
        is_missing = np.isnan(values) & where
        others = f", as in {count(n - 1, 'other row')}" if (n := int(is_missing.sum())) > 1 else ""
        remedy = _LEAVE_OUT if self.kind == "ipd" else ""
        self.refuse(is_missing, f"{column} is missing{others}{remedy}")
        bad = ~(np.isfinite(values) & holds(values)) & where
        self.refuse(bad, f"{column} must be {rule}, got {values[bad.argmax()]:g}")
        return values

    def positive(self, column: str, *, where: Flags | bool = True) -> Floats:
        return self.checked(column, "positive", lambda values: values > 0, where=where)

    def whole(self, column: str, minimum: int, *, where: Flags | bool = True) -> Floats:
        def holds(values: Floats) -> Flags:
            is_whole: Flags = values == np.floor(values)
            return is_whole & (values >= minimum) & (values < _EXACT_WHOLE_LIMIT)

        return self.checked(column, f"a whole number from {minimum}", holds, where=where)

    def refuse(self, bad: Flags, problem: str) -> None:
        """Raises for the first row that is `bad`."""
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
