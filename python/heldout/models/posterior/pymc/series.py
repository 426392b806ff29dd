"""A term for each step of a series that PyMC scores as a whole."""

import pytensor.tensor as pt
from pymc.distributions.timeseries import (
    GARCH11RV,
    AutoRegressiveRV,
    EulerMaruyamaRV,
    RandomWalkRV,
)
from pytensor.tensor.math import Sum

from ...._base.types import Foreign


def by_step(variable: Foreign, log_density: Foreign) -> Foreign | None:
    """Each value's log density given those before it, with time last. None if it is no series.

    PyMC's graph ends by adding those up, so they are taken from just before that.
    """
    match variable.owner.op:
        case RandomWalkRV():
            return _summands(log_density)
        case GARCH11RV():
            return pt.moveaxis(_summands(log_density), 0, -1)
        case EulerMaruyamaRV():
            first, later = log_density.owner.inputs
            return pt.concatenate([first[..., None], _summands(later)], axis=-1)
        # Initial values with a joint density have no term each.
        case AutoRegressiveRV() if variable.owner.inputs[2].owner.op.ndim_supp == 0:
            return pt.concatenate(list(map(_summands, log_density.owner.inputs)), axis=-1)
    return None


def _summands(total: Foreign) -> Foreign:
    if not isinstance(total.owner.op, Sum):
        raise ValueError("this version of PyMC scores a series in a way that cannot be split")
    return total.owner.inputs[0]
