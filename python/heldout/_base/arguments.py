"""Checks of plain arguments, with messages that name the argument and the place."""

import operator
from collections.abc import Sequence
from typing import SupportsIndex, cast

import numpy as np

from .extras import is_masked_array
from .types import Flags, Floats


def whole_number(name: str, value: object, minimum: int, maximum: int = 2**63 - 1) -> int:
    try:
        number = operator.index(cast(SupportsIndex, value))
    except TypeError:
        raise TypeError(f"{name} must be a whole number, got {value!r}") from None
    if number < minimum:
        raise ValueError(f"{name} must be at least {minimum}, got {number}")
    if number > maximum:
        raise ValueError(f"{name} must be at most {maximum:,}, got {number:,}")
    return number


def seed_value(seed: SupportsIndex) -> int:
    return whole_number("seed", seed, 0, 2**64 - 1)


def one_of(name: str, value: object, choices: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")
    return value


def floats(name: str, value: object) -> Floats:
    """`value` as C-ordered float64 of its own shape; copied only if it is not that."""
    if is_masked_array(value):
        masked = np.ma.asarray(value)
        require_all(name, masked.data, ~np.ma.getmaskarray(masked), "free of masked values")
    try:
        array = np.asarray(value)
        if value is None or array.dtype.kind in "cmM":
            raise TypeError(f"got {'None' if value is None else array.dtype}")
        return np.asarray(array, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must hold real numbers: {error}") from None


def require_all(name: str, values: Floats, valid: Flags, rule: str, item: str = "position") -> None:
    """Refuse `values` unless all are `valid`, naming the first that is not."""
    if not valid.all():
        index = tuple(map(int, np.unravel_index(np.argmin(valid), valid.shape)))
        place = f" at {item} {index[0] if len(index) == 1 else index}" if index else ""
        raise ValueError(f"{name} must be {rule}, got {values[index]}{place}")


def finite(name: str, value: object, item: str = "position") -> Floats:
    values = floats(name, value)
    require_all(name, values, np.isfinite(values), "finite", item)
    return values


def positive(name: str, value: object, item: str = "position") -> Floats:
    values = floats(name, value)
    require_all(name, values, np.isfinite(values) & (values > 0), "finite and positive", item)
    return values
