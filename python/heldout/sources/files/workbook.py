"""A sheet of an Excel or OpenDocument workbook, as the text of a CSV file with a line per row."""

import csv
import io
from pathlib import Path

from ..._base.text import listing
from ..._base.types import Foreign
from .compression import content_suffix
from .heading import Expected

_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def is_workbook(path: Path) -> bool:
    return content_suffix(path) in _SUFFIXES


def read_sheet(address: str, expected: Expected) -> tuple[str, str] | None:
    """The sheet's name for errors, and its text. None if `address` is no workbook.

    "trials.xlsx#Arms" chooses a sheet. Otherwise only one may have the expected header.
    """
    file, mark, chosen = address.rpartition("#")
    if not (mark and is_workbook(Path(file))):
        file, chosen = address, ""
    if not is_workbook(Path(file)):
        return None
    sheets = _sheets(Path(file))
    if chosen and chosen not in sheets:
        raise ValueError(f"{file} has no sheet {chosen}; it has {listing(list(sheets), 20)}")
    names = [chosen] if chosen else [own for own in sheets if _has_header(sheets[own], expected)]
    if len(names) > 1:
        raise ValueError(
            f"{file} has such a table in each of the sheets {listing(names, 20)}; choose one, as "
            f'in "{file}#{names[0]}"'
        )
    # If none has the header, the error for the longest says what it has instead.
    name = names[0] if names else max(sheets, key=lambda own: len(sheets[own]))
    text = io.StringIO()
    csv.writer(text).writerows(sheets[name])
    return f"{file}#{name}", text.getvalue()


def _sheets(path: Path) -> dict[str, list[list[str]]]:
    from python_calamine import CalamineError, CalamineWorkbook

    # The reader does not report the merged cells of OpenDocument.
    has_merges = content_suffix(path) != ".ods"
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheets = (
                book.get_sheet_by_name(own, load_merged_cells=has_merges)
                for own in book.sheet_names
            )
            return {sheet.name: _rows(sheet, has_merges) for sheet in sheets}
    except CalamineError as error:
        raise ValueError(f"{path} could not be read as a workbook: {error}") from None


def _rows(sheet: Foreign, has_merges: bool) -> list[list[str]]:
    rows = [list(map(_cell, row)) for row in sheet.to_python(skip_empty_area=False)]
    # A cell that is merged down over a study's arms belongs to each of them.
    for (top, column), (bottom, _) in sheet.merged_cell_ranges if has_merges else ():
        for row in rows[top + 1 : bottom + 1]:
            row[column : column + 1] = rows[top][column : column + 1]
    return rows


def _cell(value: object) -> str:
    if isinstance(value, float):
        # With a fourth decimal, 1.234 cannot be taken for thousands.
        has_three_decimals = len(repr(value).partition(".")[2]) == 3
        return str(int(value)) if value.is_integer() else f"{value!r}{'0' * has_three_decimals}"
    return " ".join(str(value).split())


def _has_header(rows: list[list[str]], expected: Expected) -> bool:
    texts = ([cell for cell in row if not cell[:1].isdigit()] for row in rows)
    return any(set(map(expected.meaning, row)).issuperset(expected.required) for row in texts)
