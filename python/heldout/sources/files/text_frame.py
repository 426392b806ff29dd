"""Delimited text as a `Frame` of draws."""

import re
from pathlib import Path

import numpy as np

from ... import _core
from ..._base.types import Array, Floats
from ...results.labels import label_array
from ..containers.frames import Frame
from .delimited import DelimitedFile, NumberColumn, read_text
from .heading import Expected

_INTEGER = re.compile(r"-?\d{1,18}")
_MIN_ROWS = 10
"""With fewer rows, the first may lie far from the rest by chance."""


class TextFrame(Frame):
    is_read_whole = True

    def __init__(self, path: Path) -> None:
        self._file = file = DelimitedFile(path, read_text(path), Expected(of_numbers=True))
        super().__init__(file.full_names() or range(file.width), len(file.rows))
        self._first_row = file.cells(0) if self.n_rows else []
        self._parsed: dict[tuple[int, ...], Floats] = {}

    def column(self, position: int) -> Array:
        # Listing the distinct texts of a column of values would take longer than parsing it.
        if all(map(_INTEGER.fullmatch, self._first_row[position : position + 1])):
            texts, text_of = self._file.texts(position)
            if all(map(_INTEGER.fullmatch, texts)):
                return np.array(list(map(int, texts)))[text_of]
        try:
            return self._file.numbers([NumberColumn(position, str(self.names[position]))])[:, 0]
        except ValueError:
            texts, text_of = self._file.texts(position)
            labels = [None if _core.is_missing_name(text) else text for text in texts]
            return label_array(labels)[text_of]

    def numbers(self, positions: list[int]) -> Array:
        if (wanted := tuple(positions)) not in self._parsed:
            values = self._file.numbers([NumberColumn(at, str(self.names[at])) for at in positions])
            if self._file.names is None and _first_row_stands_apart(values):
                raise ValueError(
                    f"{self._file.place(0)} is unlike the rows below it, and may be a header of "
                    "numbers. If so, give the columns names such as t0.5; if it is a draw, add a "
                    "header above it"
                )
            self._parsed[wanted] = values
        return self._parsed[wanted]

    def integer_columns(self) -> list[int]:
        return [at for at, cell in enumerate(self._first_row) if cell.isdigit()]


def _first_row_stands_apart(values: Floats) -> bool:
    """As times or doses do that head their columns: evenly spaced, or far above every draw."""
    if len(values) < _MIN_ROWS:
        return False
    first, rest = values[0], values[1:]

    def is_evenly_spaced(row: Floats) -> bool:
        steps = np.diff(row)
        return len(steps) > 1 and steps[0] != 0 and np.allclose(steps, steps[0], 1e-6, 0)

    # A log-likelihood has a long tail downwards only.
    lowest, highest = rest.min(axis=0), rest.max(axis=0)
    is_far_above = (first > 2 * highest - lowest) | ((first > 0) & (highest < 0))
    is_a_series = is_evenly_spaced(first) and not any(map(is_evenly_spaced, rest[:_MIN_ROWS]))
    return bool(is_far_above.mean() > 0.5) or is_a_series
