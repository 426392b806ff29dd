"""Labels: as arrays, as codes, and when two of them are the same.

Two labels are equal if they spell the same value, however each is stored. So 7, 7.0 and "7" are one
label, and so is a date at any resolution, as a Python or pandas object, or as ISO text.
"""

import datetime
import re
from collections.abc import Hashable
from typing import Any

import numpy as np

from .._base.extras import is_masked_array
from .._base.text import listing
from .._base.types import Array, Flags, Indices

_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d(:\d\d(:\d\d(\.\d+)?)?)?([+-]\d\d:\d\d|Z)?)?")
_WHOLE_WITH_POINT = re.compile(r"(-?\d+)\.0")
_STORED_DURATION = re.compile(r"(-?\d+) (days|hours|minutes|(?:milli|micro|nano)?seconds)")
_DURATION_UNITS = {
    "days": "D",
    "hours": "h",
    "minutes": "m",
    "seconds": "s",
    "milliseconds": "ms",
    "microseconds": "us",
    "nanoseconds": "ns",
}


class Mismatch(ValueError):
    """How "the first" and "the second" differ. The caller says which two things they are."""


def shaped_labels(values: Any) -> Array:
    """Labels as an array. Unlike `np.asarray`, this never changes a value to fit the others.

    A list or array inside a list is a row, and a tuple is one label of several parts.
    """
    if isinstance(values, str | bytes | set | dict) or not np.iterable(values):
        raise TypeError(f"expected a sequence of labels, got {values!r:.60}")
    if hasattr(values, "__array__"):
        return np.ma.asarray(values) if is_masked_array(values) else np.asarray(values)
    items = list(values)
    types = set(map(type, items))
    if types and types <= {list, np.ndarray}:
        rows = [shaped_labels(row) for row in items]
        if len({row.shape for row in rows}) > 1:
            raise ValueError("its rows differ in length")
        return concatenate([row.ravel() for row in rows]).reshape(len(rows), *rows[0].shape)
    if len(types) == 1 and issubclass(only := types.pop(), str | int | float | np.generic):
        array = np.array(items)
        # NumPy rounds whole numbers to floats if no one integer type holds them all.
        if not (issubclass(only, int) and array.dtype.kind == "f"):
            return array
    return np.fromiter(items, object, len(items))


def label_array(values: Any) -> Array:
    """Labels as a flat array."""
    return shaped_labels(values).reshape(-1)


def as_list(labels: Array) -> list[Any]:
    """Python values. Unlike `tolist`, this never turns a time in nanoseconds into a number."""
    if labels.dtype.kind in "mM" and np.datetime_data(labels.dtype)[0] == "ns":
        coarser = labels.astype(f"{labels.dtype.kind}8[us]")
        if not np.array_equal(coarser, labels):
            return list(labels)
        labels = coarser
    values: list[Any] = labels.tolist()
    return values


def concatenate(parts: list[Array]) -> Array:
    """One array, in which each label keeps its value."""
    if any(map(is_masked_array, parts)):
        masked: Array = np.ma.concatenate(parts)
        return masked
    if len({part.dtype.kind for part in parts}) == 1:
        return np.concatenate(parts)
    items = [item for part in parts for item in as_list(part)]
    return np.fromiter(items, object, len(items))


def zipped(parts: list[Array]) -> Array:
    """One label of several parts for each position."""
    if len(parts) == 1:
        return parts[0]
    return np.fromiter(zip(*map(as_list, parts), strict=True), object, len(parts[0]))


def counts_from(labels: Array, *firsts: int) -> bool:
    """Whether the labels go up in ones from any of `firsts`."""
    return any(np.array_equal(labels, first + np.arange(len(labels))) for first in firsts)


def plain_values(labels: Array) -> list[Any]:
    """Each label's value as a number, as text, or as a tuple of those, which JSON can hold."""
    if labels.dtype.kind in "iubU":
        return as_list(labels)
    if labels.dtype.kind == "M":
        return as_list(np.datetime_as_string(labels, unit="auto"))
    return [label if type(label) is str else _plain(label) for label in labels]


def _plain(label: Any) -> Hashable:
    if isinstance(label, tuple):
        return tuple(map(_plain, label))
    if isinstance(label, np.datetime64 | datetime.date):
        return _time_text(label)
    if isinstance(label, np.timedelta64 | datetime.timedelta):
        duration = getattr(label, "asm8", label)  # pandas keeps nanoseconds there.
        return str(np.timedelta64(duration).astype("m8[ns]"))
    if isinstance(label, np.float32 | np.float16) and not label.is_integer():
        # The shortest decimal that it stands for: 0.1, not 0.10000000149.
        return float(str(label))
    if isinstance(label, np.generic):
        label = label.item()
    if isinstance(label, bytes):
        return label.decode(errors="backslashreplace")
    return label if isinstance(label, int | float | str) else str(label)


def _time_text(time: Any) -> str:
    """The shortest ISO form, in UTC if it has a time zone."""
    time = getattr(time, "asm8", time)
    if getattr(time, "tzinfo", None) is not None:
        time = time.astimezone(datetime.UTC).replace(tzinfo=None)
    return str(np.datetime_as_string(np.datetime64(time), unit="auto"))


def _spelling(value: Any) -> Hashable:
    """Of a plain value. Labels are equal if this is."""
    if isinstance(value, tuple):
        return tuple(map(_spelling, value))
    if not isinstance(value, str):
        return str(int(value)) if isinstance(value, int) or value.is_integer() else _decimal(value)
    if not (value.startswith("-") or value[:1].isdecimal()):
        return value  # It can match none of the patterns below.
    if whole := _WHOLE_WITH_POINT.fullmatch(value):
        return whole[1]
    if time := _ISO_TIME.fullmatch(value):
        try:
            return _time_text(datetime.datetime.fromisoformat(value) if time[5] else value)
        except ValueError:
            return value  # It only looks like a date.
    if duration := _STORED_DURATION.fullmatch(value):
        return _plain(np.timedelta64(int(duration[1]), _DURATION_UNITS[duration[2]]))  # type: ignore[call-overload]
    return value


def _decimal(value: float) -> str:
    """A number that float32 holds exactly may have come from there."""
    with np.errstate(over="ignore"):
        single = np.float32(value)
    return str(float(str(single)) if float(single) == value else value)


def spellings(labels: Array) -> list[Hashable]:
    return [_spelling(value) for value in plain_values(labels)]


def match(first: Array, second: Array, noun: str, *, surplus: bool = False) -> Indices | None:
    """For each of the `first` labels, its position in the `second`. None if that is its own.

    With `surplus`, the second may have more labels than the first.
    """
    same_type = first.dtype.kind == second.dtype.kind
    if same_type and first.dtype != object and np.array_equal(first, second):
        return None
    if same_type and first.dtype.kind in "iu":
        wanted, present = first.tolist(), second.tolist()
    else:
        wanted, present = spellings(first), spellings(second)
    if wanted == present:
        return None
    position = {label: at for at, label in enumerate(present)}
    distinct = set(wanted)
    if not distinct <= position.keys() or (len(distinct) < len(position) and not surplus):
        only_first = first[[label not in position for label in wanted]]
        only_second = second[[label not in distinct for label in present]]
        raise Mismatch(f"their {noun} labels differ: {_difference(only_first, only_second)}")
    if len(position) < len(present) or len(distinct) < len(wanted):
        raise Mismatch(
            f"their {noun} labels repeat and are in different orders, so they cannot be paired"
        )
    return np.array([position[label] for label in wanted], np.intp)


def _difference(only_first: Array, only_second: Array) -> str:
    sides = {"first": only_first, "second": only_second}
    return ", and ".join(
        f"only the {side} has {listing([repr(label) for label in plain_values(labels)], 4)}"
        for side, labels in sides.items()
        if len(labels)
    )


def encode(values: Any, what: str, item: str) -> tuple[Array, Indices]:
    """The distinct labels in sorted order, and each item's position among them."""
    flat = label_array(values)
    if is_masked_array(flat):
        _refuse_missing(np.ma.getmaskarray(flat), what, item)
        flat = np.asarray(flat)
    if flat.dtype.kind in "OUT":
        return _encode_objects(flat.tolist(), what, item)
    _refuse_missing(flat != flat, what, item)
    return _encode_numbers(flat)


def _refuse_missing(missing: Flags, what: str, item: str) -> None:
    if missing.any():
        raise ValueError(
            f"missing {what} at {item} {np.argmax(missing)}; label it, or drop that {item}"
        )


def _encode_objects(items: list[Any], what: str, item: str) -> tuple[Array, Indices]:
    # Hashing is several times quicker than sorting text, and copes with mixed types.
    distinct = list(dict.fromkeys(items))
    if any(map(is_missing, distinct)):
        _refuse_missing(np.array([is_missing(label) for label in items]), what, item)
    # One value may be stored in several ways, as a date may. The first way stands for all.
    values = distinct if set(map(type, distinct)) <= {str, int} else list(map(_plain, distinct))
    first_stored: dict[Hashable, Any] = {}
    for value, label in zip(values, distinct, strict=True):
        first_stored.setdefault(value, label)
    try:
        ordered = sorted(first_stored, key=first_stored.__getitem__)
    except TypeError:
        ordered = sorted(first_stored, key=lambda value: (type(value).__name__, str(value)))
    rank = {value: at for at, value in enumerate(ordered)}
    code = {label: rank[value] for label, value in zip(distinct, values, strict=True)}
    labels = label_array([first_stored[value] for value in ordered])
    return labels, np.fromiter(map(code.__getitem__, items), np.intp, len(items))


def _encode_numbers(flat: Array) -> tuple[Array, Indices]:
    if flat.dtype.kind == "i" and len(flat) and flat.min() >= 0 and flat.max() <= 2 * len(flat):
        # Small whole numbers are counted, which is several times quicker than sorting them.
        is_used = np.bincount(flat) > 0
        codes = is_used.cumsum(dtype=np.intp) - 1
        return np.flatnonzero(is_used).astype(flat.dtype), codes[flat]
    return np.unique(flat, return_inverse=True)


def is_missing(label: Any) -> bool:
    """None, NaN, NaT or pandas' NA, or a label of several parts with one of those."""
    if isinstance(label, tuple):
        return any(map(is_missing, label))
    unequal = label != label
    # pandas' NA answers a comparison with itself.
    return label is None or not isinstance(unequal, bool | np.bool_) or bool(unequal)
