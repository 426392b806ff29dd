"""The columns of a table of draws that say which draw a row is, or that it is not a plain draw."""

import re
from typing import NamedTuple

import numpy as np

from ..._base.types import Array
from ...results.labelled import are_positions
from ...results.layout import Axis
from ..weights import WEIGHT_NAMES
from .frames import Frame, name_key

_CHAIN = re.compile(r"\.?chain(__|_id)?")
_DRAW_IN_CHAIN = re.compile(r"\.?iter(ation)?(__)?")
_DRAW = re.compile(r"\.?(draw|sample)(__|_id)?")
_NAMELESS = re.compile(r"|unnamed: \d+|__index_level_\d+__|\.\.\.\d+")
_ROW_NUMBER = re.compile(r"index|level_\d+|row(_?(id|nr|number|names?))?")
_STATED_WEIGHT = re.compile("|".join(map(re.escape, WEIGHT_NAMES)))
_WEIGHT = re.compile(r"(log_?|importance_)?weights?|lw")
_WARM_UP = re.compile(r"(is_)?warm_?up(__)?|tune|tuning")
_SAMPLER = re.compile(
    r".*__|lp|lprior|deviance|total|diverging|energy|step_size|tree_depth|n_steps|acceptance_rate"
)
_EDGE = 3
"""Row numbers are put before or after the data, so this many columns at each end are looked at."""
_MIN_RISING = 20
"""Counts are not in rising order by chance over this many draws."""


def sampler_columns(frame: Frame) -> list[int]:
    return frame.named(_SAMPLER.fullmatch)


def is_nameless(name: object) -> bool:
    """Whether it is what pandas or R call an index that has no name."""
    return _NAMELESS.fullmatch(name_key(name)) is not None


def has_fractions(values: Array) -> bool:
    return values.dtype.kind == "f" and bool((values != np.floor(values))[values == values].any())


class Bookkeeping(NamedTuple):
    chain: int | None
    draw: int | None
    row_labels: list[int]
    """Other labels of the rows."""
    rest: list[int]
    weights: dict[str, int]
    """The columns that the draws' weights come from, by name."""


def find_bookkeeping(frame: Frame, where: str) -> Bookkeeping:
    """By name, unless the values deny it: an observation may be called "sample"."""
    found: dict[re.Pattern[str], list[int]] = {
        pattern: [] for pattern in (_CHAIN, _DRAW_IN_CHAIN, _DRAW, _NAMELESS, _ROW_NUMBER)
    }
    any_known = re.compile("|".join(own.pattern for own in (*found, _STATED_WEIGHT, _WARM_UP)))
    known = set(frame.named(any_known.fullmatch))
    index = [at for at in sorted(frame.index) if at not in known]
    not_data = known.union(index)
    weights: dict[str, int] = {}
    for at in sorted(known):
        name, values = name_key(frame.names[at]), frame.column(at)
        pattern = next((own for own in found if own.fullmatch(name)), None)
        if _STATED_WEIGHT.fullmatch(name):
            weights[name] = at
        elif has_fractions(values) and at not in frame.index and (at or pattern is not _NAMELESS):
            not_data.remove(at)
        elif pattern is None:
            _refuse_warm_up(values, frame.names[at], where)
        else:
            found[pattern].append(at)
    chains, draws = found[_CHAIN], found[_DRAW_IN_CHAIN] + found[_DRAW]
    if not chains:
        draws.reverse()  # Without chains, only a number that runs over them all tells draws apart.
    return Bookkeeping(
        chains[0] if chains else None,
        draws[0] if draws else None,
        [*found[_ROW_NUMBER], *found[_NAMELESS], *index],
        [at for at in range(len(frame.names)) if at not in not_data],
        weights,
    )


def refuse_weights(values: Array, name: object, where: str) -> None:
    if (values != values[:1]).any():
        raise ValueError(
            f"{where} has the column {name}, so its draws may be weighted. If so, drop it and "
            "pass the logs of the weights as log_weights"
        )


def _refuse_warm_up(values: Array, name: object, where: str) -> None:
    if any(str(value).lower() not in ("0", "0.0", "false") for value in set(values.tolist())):
        raise ValueError(f"{where} has warm-up rows, by its column {name}; drop those rows")


def row_axis(frame: Frame, columns: Bookkeeping) -> Axis:
    """Which draw each row is."""
    named = {"chain": columns.chain, "draw": columns.draw}
    coordinates = {name: frame.column(at) for name, at in named.items() if at is not None}
    for at in columns.row_labels:
        labels = frame.column(at)
        # R numbers rows from 1, which says no more than having no labels.
        if are_positions(labels, 1):
            continue
        if len(set(labels.tolist())) == frame.n_rows:
            return Axis(frame.n_rows, None, labels, are_positions(labels, 0), True, coordinates)
    return Axis(frame.n_rows, coordinates=coordinates)


def observation_columns(
    frame: Frame, positions: list[int], is_log_lik: bool, where: str
) -> list[int]:
    """Of a table with a column per observation: those that are not row numbers under some name."""
    candidates = {*positions[:_EDGE], *positions[-_EDGE:]}
    if is_log_lik:
        candidates |= set(frame.integer_columns()).intersection(positions)
    ignored = {
        at for at in frame.named(_WEIGHT.fullmatch) if at in positions and _holds_weights(frame, at)
    }
    for at in ignored:
        refuse_weights(frame.column(at), frame.names[at], where)
    doubtful = sorted(candidates - ignored)
    for at, values in zip(doubtful, frame.columns(doubtful), strict=True):
        if values.dtype.kind not in "iufb" or not _are_counts(values):
            continue
        if _are_row_numbers(values):
            ignored.add(at)
        elif is_log_lik:
            raise ValueError(
                f"the column {frame.names[at]} of {where} holds counts, which a log-likelihood "
                "does not. Drop it, or if it tells chains or draws apart, name it chain or draw"
            )
    return [at for at in positions if at not in ignored]


def _holds_weights(frame: Frame, position: int) -> bool:
    # An observation may be of somebody's weight, but a draw's weight is never negative.
    name, values = name_key(frame.names[position]), frame.column(position)
    return name.startswith("l") or values.dtype.kind not in "if" or not (values < 0).any()


def _are_counts(values: Array) -> bool:
    return bool(len(values) and values.min() >= 0 and values.max() > 0) and not has_fractions(
        values
    )


def _are_row_numbers(values: Array) -> bool:
    values = values.astype(float)
    if len(values) >= _MIN_RISING and (np.diff(values) > 0).all():
        return True
    return len(values) > _EDGE and bool((np.diff(np.sort(values)) == 1).all())
