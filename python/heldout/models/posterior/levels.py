"""The group of each observation, where a model only says which dimension its effects run along."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from ..._base.types import Array, Floats


class Effect(NamedTuple):
    """A variable with an axis that runs over the groups."""

    value: Floats
    """In one draw."""
    axis: int
    log_density: Callable[[Floats], Array]
    """Of an outcome's entries, flat, for each of several values of the variable."""


def labels_by_effect(name: str, labels: Array, effects: Iterable[Effect]) -> Array:
    """The label of the one level that each entry depends on, by the first effect that has one."""
    for effect in effects:
        # Half of the levels move for each bit of their number, and then the other half.
        n_bits = max((len(labels) - 1).bit_length(), 1)
        has_bit = (np.arange(len(labels)) >> np.arange(n_bits)[:, None]) % 2 == 1
        is_moved = np.concatenate([has_bit, ~has_bit, np.zeros((1, len(labels)), bool)])
        along_axis = [len(labels) if at == effect.axis else 1 for at in range(effect.value.ndim)]
        # Uneven, so that moves within a level do not cancel.
        move = np.random.default_rng(0).uniform(0.1, 0.5, effect.value.shape) * (
            np.abs(effect.value) + 0.1
        )
        moved = effect.value + is_moved.reshape(-1, *along_axis) * move
        # One at a time, so that all are rounded alike.
        *after, before = (effect.log_density(value[None])[0] for value in moved)
        with_bit, without_bit = np.split(np.array(after) != before, 2)
        if (with_bit != without_bit).all():
            found: Array = labels[(1 << np.arange(n_bits)) @ with_bit]
            return found
    raise ValueError(
        f"group={name!r} is a dimension of the model's parameters, but the observations do not "
        "each depend on just one of its levels. Pass a label per observation"
    )
