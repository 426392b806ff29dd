"""What an adapter reads from a fit, and the refusals that all adapters word alike."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..._base.text import listing
from ..._base.types import Array, Floats
from ...sources.draws import Draws
from .model import Model


class Record(NamedTuple):
    """The log density at some points, by the sampler's own account."""

    points: Floats
    log_density: Floats


class Fitted(NamedTuple):
    model: Model
    points: Floats
    """Draws x unconstrained parameters, chain by chain."""
    draws: Draws
    record: Record | None
    log_proposal: Floats | None = None
    """If the draws are from an approximation whose density is known, its log at each."""


def as_points(unconstrained: Mapping[str, Array]) -> Floats:
    """From each variable's draws, along its first axis."""
    if not unconstrained:
        raise ValueError("the model has no parameters")
    for name, values in unconstrained.items():
        is_bad = ~np.isfinite(values).reshape(len(values), -1).all(1)
        if is_bad.any():
            raise ValueError(
                f"draw {is_bad.argmax()} of {name} is not inside its support, so these draws are "
                "not from this model"
            )
    return np.hstack([own.reshape(len(own), -1) for own in unconstrained.values()], dtype=float)


def discrete_refusal(name: str) -> ValueError:
    return ValueError(
        f"{name} is a discrete latent variable, which cannot be integrated, moved or refitted by "
        "NUTS. Marginalise it out of the model, or pass the log-likelihood in place of the model"
    )


def missing_refusal(name: str, present: list[str]) -> ValueError:
    return ValueError(
        f"the model has the parameter {name}, but there are draws only of {listing(present, 20)}. "
        "Pass the draws of this model, with every parameter"
    )


def shape_refusal(name: str, drawn: tuple[int, ...], wanted: tuple[int, ...]) -> ValueError:
    return ValueError(
        f"{name} has shape {wanted} in the model, but its draws have shape {drawn}, so they are "
        "not from this model and data"
    )
