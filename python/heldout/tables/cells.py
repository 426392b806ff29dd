"""A file as text, and its cells as numbers."""

from pathlib import Path

from .. import _core
from .._base.types import Floats, Indices

DELIMITERS = b",;\t|"
HEADER_SEARCH_ROWS = 50


def read_text(path: Path) -> str:
    from ftfy import guess_bytes

    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise ValueError(f"{path} is a workbook; save the sheet as CSV")
    return guess_bytes(path.read_bytes())[0]


def numbers(
    name: object, cells: _core.Cells, rows: Indices, columns: list[tuple[int, str, bool]]
) -> Floats:
    try:
        return cells.numbers(rows, columns).reshape(len(rows), len(columns))
    except ValueError as error:
        raise ValueError(f"{name}, {error}") from None
