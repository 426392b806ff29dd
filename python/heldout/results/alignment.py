"""Arguments that hold a value for each item of a layout, put in the order of those items."""

import itertools
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from .._base.arguments import floats
from .._base.extras import is_data_array, is_series
from .._base.text import count, listing
from .._base.types import Array, Floats
from .axis_pairing import Ambiguous, Pairing, Rules, SizeMismatch
from .labelled import Labelled, layout_of, values_and_layout
from .labels import Mismatch, concatenate
from .layout import Layout
from .pairing import is_flat, pair


def pair_argument(lead: Layout, own: Layout, rules: Rules) -> Pairing:
    """As `pair`, but a grid of values is never flattened by guessing which way it runs."""
    pairing = pair(lead, own, rules)
    if is_flat(lead) and not is_flat(own) and not pairing.by_label:
        raise Mismatch(
            f"their shapes differ, {lead.shape} and {own.shape}. Flatten the second in the order "
            "of the first"
        )
    return pairing


def aligned(
    name: str, given: object, lead: Layout, item: str = "observation", what: str = "value"
) -> Array:
    """The argument `name` as one entry per item. A mapping gives each variable's entries."""
    if type(given) is np.ndarray and given.shape == lead.shape and lead.is_bare:
        return given.reshape(-1)  # The usual case, in which pairing would outlast a small job.
    if isinstance(given, Mapping) and lead.parts:
        return _by_variable(name, given, lead, item, what)
    try:
        values, own = values_and_layout(given)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{name} must hold one {what} per {item}: {error}") from None
    try:
        rules = Rules(item, surplus=True, broadcast=bool(own.axes))
        order = pair_argument(lead, own, rules).order
    except SizeMismatch:
        raise ValueError(
            f"{name} has {count(own.size, what)} for {count(lead.size, item)}; give one {what} "
            f"per {item} ({lead.size})"
        ) from None
    except Mismatch as mismatch:
        raise ValueError(f"cannot pair each {item} with a {what} of {name}: {mismatch}") from None
    return values if order is None else values[order]


def _by_variable(
    name: str, given: Mapping[str, object], lead: Layout, item: str, what: str
) -> Array:
    if missing := [variable for variable in lead.parts if variable not in given]:
        raise ValueError(f"{name} has no variable {missing[0]!r}; it holds {listing(list(given))}")
    return concatenate(
        [
            aligned(f"{name}[{variable!r}]", given[variable], part, item, what)
            for variable, part in lead.parts.items()
        ]
    )


def require_one_order(lead: Layout, layouts: Mapping[str, Layout]) -> None:
    """Arguments that pair with `lead` by position must not say that their own orders differ."""
    if len(layouts) < 2:
        return
    by_position = []
    for name, layout in layouts.items():
        with suppress(Mismatch):  # Pairing the argument itself reports that.
            if not pair(lead, layout, Rules(surplus=True)).by_label:
                by_position.append(name)
    for first, second in itertools.combinations(by_position, 2):
        if _are_in_different_orders(layouts[first], layouts[second]):
            raise ValueError(
                f"{first} and {second} are labelled in different orders, and the draws have no "
                "labels to say which is theirs. Put both in the order of the draws"
            )


def _are_in_different_orders(first: Layout, second: Layout) -> bool:
    try:
        return pair(first, second, Rules()).order is not None
    except Mismatch as mismatch:
        return isinstance(mismatch, Ambiguous)


def labelled_layouts(**arguments: object) -> dict[str, Layout]:
    """Of those that are xarray or pandas objects."""
    return {
        name: layout_of(given)
        for name, given in arguments.items()
        if is_data_array(given) or is_series(given)
    }


def is_scalar(given: object) -> bool:
    return not np.iterable(given) or isinstance(given, str)


def aligned_numbers(
    name: str, given: object, lead: Layout, item: str = "observation", *, scalar: bool = False
) -> Floats:
    """With `scalar`, a single number stands for every item."""
    if scalar and is_scalar(given):
        return np.full(lead.size, floats(name, given))
    if isinstance(given, list | tuple) and not isinstance(given, Labelled):
        given = floats(name, given)
    return floats(name, aligned(name, given, lead, item))
