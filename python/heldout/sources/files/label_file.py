"""A file with a group label for each observation."""

import re
from pathlib import Path

import numpy as np

from ... import _core
from ..._base.text import listing
from ..._base.types import Array, Indices
from ...results.labelled import Labelled
from ...results.layout import Axis, Layout
from ..roles import FLAT, LOG_LIK, Request, choose
from .compression import naming_damage
from .delimited import DelimitedFile, read_text
from .heading import Expected
from .names import canonical, key

_HEADERS = ("group", "label")
_GROUPS = LOG_LIK._replace(
    argument="group", meaning="the groups", usual_names="group", remedy="Name one of them group"
)
_MAX_HEADING_LINES = 3


def read_labels(path: Path, count: int) -> Array | Labelled:
    """From .npy or .npz; text with one label per line; or a table with a column named group."""
    if path.suffix.lower() in (".npy", ".npz"):
        return _saved_array(path)
    file = DelimitedFile(path, read_text(path), Expected(known=_HEADERS))
    if file.names is None and len(file.rows) == 1 and file.width == count:
        return _as_labels(file.cells(0), path)
    texts, text_of = file.texts(column := _label_column(file))
    n_heading = 0 if file.names else _unrecognised_heading(file, texts, text_of, count)
    if len(text_of) - n_heading != count:
        raise ValueError(
            f"{path} has {len(text_of) - n_heading} labels for {count} observations; give one per "
            "observation, and call any header group"
        )
    if (missing := np.array(list(map(_core.is_missing_name, texts)))[text_of]).any():
        raise ValueError(f"{file.place(int(missing.argmax()))}: missing group label")
    used, label_of = np.unique(text_of[n_heading:], return_inverse=True)
    labels: Array = _as_labels([texts[at] for at in used], path)[label_of]
    return Labelled(labels, _rows(file, column)) if file.names else labels


def _rows(file: DelimitedFile, label_column: int) -> Layout:
    """The other columns may say which observation each row is."""
    coordinates = {}
    for at, name in enumerate(file.names or ()):
        texts, text_of = file.texts(at)
        if at != label_column and len(texts) == len(text_of):
            coordinates[name or "index"] = np.array(texts)
    return Layout((Axis(len(file.rows), coordinates=coordinates),))


def _saved_array(path: Path) -> Array:
    with naming_damage(path, "group labels"):
        saved = np.load(path)
    if isinstance(saved, np.ndarray):
        return saved
    with saved:
        [name] = choose({FLAT: saved.files}, Request(_GROUPS), str(path)).names
        return np.asarray(saved[name])


def _label_column(file: DelimitedFile) -> int:
    names = list(map(key, file.names or file.cells(0)))
    named = [at for at, name in enumerate(names) if name]
    if file.names is not None and "group" in names:
        return names.index("group")
    if len(named) != 1:
        raise ValueError(
            f"{file.path} has several columns ({listing(names)}); keep one, or name one of them "
            "group"
        )
    return named[0]


def _unrecognised_heading(
    file: DelimitedFile, texts: list[str], text_of: Indices, count: int
) -> int:
    """Above labels that are text, a title and header show only as lines to spare."""
    n_spare = len(text_of) - count
    if 0 < n_spare <= _MAX_HEADING_LINES:
        are_labels_too = np.isin(text_of[:n_spare], text_of[n_spare:]).any()
        last = texts[text_of[n_spare - 1]]
        is_number = _form(last) == "9" and last != "0"  # pandas heads a nameless Series 0.
        return 0 if are_labels_too or is_number else n_spare
    if n_spare == 0 and text_of[0] not in text_of[1:] and _stands_out(texts[0], texts[1:]):
        raise ValueError(
            f"{file.place(0)}: {texts[0]!r} is unlike the labels below it. If it is a header, one "
            f"of the {count} labels is missing; if it is a label, put the line group above it"
        )
    return 0


def _form(text: str) -> str:
    """Such as "Aa 9" for "School 12", and "9" for any number."""
    if re.fullmatch(r"[-+]?[\d.,]+(e[-+]?\d+)?", text):
        return "9"
    classes = (
        "9" if c.isdigit() else "A" if c.isupper() else "a" if c.isalpha() else c for c in text
    )
    return re.sub(r"(.)\1+", r"\1", "".join(classes))


def _stands_out(first: str, others: list[str]) -> bool:
    """Whether the others all have one form, or one length, and the first has another."""
    return len(others) > 1 and any(
        len({trait(text) for text in others}) == 1 and trait(first) != trait(others[0])
        for trait in (_form, len)
    )


def _as_labels(texts: list[str], path: Path) -> Array:
    """Whole numbers if they all are, so that they sort as numbers."""
    names = canonical(texts, f"group labels in {path}")
    are_whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in names)
    return np.array(list(map(int, names)) if are_whole else names)
