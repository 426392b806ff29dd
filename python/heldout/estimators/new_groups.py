"""The draws x that go with an integrated log-likelihood, whose weights are for a new group."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._base.types import Floats
from ..results.alignment import pair_argument
from ..results.axis_pairing import Rules
from ..results.units import Units
from ..sources.description import Description, GroupEffects
from ..sources.readers.concatenated import Concatenated
from ..sources.readers.reader import Reader, selected
from ..sources.source import Source
from . import own_effects
from .own_effects import Sample, draws_at

_RULES = Rules(surplus=True)
_SAME_VALUE = 1e-5
"""Relative to the largest response. It allows for a y that went through float32 or a CSV file."""

_CAUSE = "which the weights of an integrated log-likelihood cannot remove"
_REDRAW = "Compute x with a new effect from N(0, tau^2) for each group in each draw"
_WAY_OUT = "If x is right as it is, pass check_x=False"
REPLACED = (
    "x was not used: it lies nearer y than predictions for a new group do, so it holds each "
    f"group's own effect, {_CAUSE}. The result is for a new group, from the source's own "
    "predictions. Pass x=None to ask for those."
)


def own_predictions(source: Source, seed: int) -> Source:
    """Draws x observations, for new groups."""
    about = source.description
    if not about.effects:
        raise ValueError(
            "x=None needs a log_lik from integrated_log_lik, which can draw its own predictions. "
            "Pass the posterior predictive draws as x"
        )
    if sum(len(effects.observed) for effects in about.effects) < about.observations.size:
        raise ValueError(
            "only the variables from integrated_log_lik can draw their own predictions. Pass "
            "predictions of every variable as x, or choose the integrated ones with var_name"
        )
    return _as_x([effects.predictions(seed) for effects in about.effects], about)


def _as_x(parts: Sequence[Reader], about: Description) -> Source:
    reader = parts[0] if len(parts) == 1 else Concatenated(parts)
    own = Description("x", about.draws, about.observations, variables=about.variables)
    return Source(reader, own)


def require_own_scale(predictor: Description, source: Description, y: Floats) -> None:
    """Refuses a y, in the order of `source`, that the predictor's own predictions are not of."""
    observed = np.concatenate([effects.observed for effects in predictor.effects])
    order = pair_argument(source.observations, predictor.observations, _RULES).order
    if not are_same_values(y, observed if order is None else observed[order]):
        raise ValueError(
            "y differs from the responses given to integrated_log_lik, and the source's own "
            f"predictions are of those. Pass the same y, or your own x on this scale. {_REDRAW}"
        )


def are_same_values(y: Floats, observed: Floats) -> bool:
    return bool(np.abs(y - observed).max() <= _SAME_VALUE * np.abs(observed).max())


@dataclass(frozen=True)
class GivenDraws:
    """A user's x, in the order of a source, and what it is said to be."""

    x: Reader
    source: Source
    y: Floats | None
    """The values that x predicts, a value per column. None if they were not given."""
    is_predictions: bool
    """Whether the call or the input says that x is posterior predictions."""
    threads: int | None

    def for_new_groups(self, seed: int) -> Source | None:
        """For a column per observation: x with any variable that holds its own effects replaced.

        None if no variable does. Raises `ValueError` if one does and cannot be replaced.
        """
        about = self.source.description
        fitted = [effects for effects in about.effects if self._must_replace(effects)]
        if not fitted:
            return None
        parts, done = [], 0
        for effects in fitted:
            parts += [*_between(self.x, done, effects.first), effects.predictions(seed)]
            done = effects.observations.stop
        return _as_x([*parts, *_between(self.x, done, self.x.n_columns)], about)

    def require_new_groups(self, units: Units) -> None:
        """For a column per unit, which nothing can replace. Units that merge groups all pass."""
        about = self.source.description
        if units.unit_of is None or len(units) != about.columns.size:
            return
        for effects in about.effects:
            if (sample := Sample.of(effects, self.threads)) is not None:
                columns = units.unit_of[effects.first + sample.observations[sample.starts]]
                x = draws_at(self.x, columns, self.threads)
                if own_effects.group_quantity_holds_effects(x, sample):
                    raise _quantity_refusal()

    def _must_replace(self, effects: GroupEffects) -> bool:
        sample = Sample.of(effects, self.threads)
        if sample is None:
            return False
        columns = effects.first + sample.observations
        x = draws_at(self.x, columns, self.threads)
        if not np.isfinite(x).all():
            return False  # The summary refuses it, and names the place.
        if self.y is not None and not are_same_values(
            self.y[effects.observations], effects.observed
        ):
            if own_effects.rescaled_predictions_hold_effects(x, self.y[columns], sample):
                raise _other_scale_refusal()
            return False
        if self.is_predictions and own_effects.predictions_hold_effects(x, sample):
            return True
        # Without y, even predictions may be on any scale.
        if self.y is None and own_effects.quantity_holds_effects(x, sample):
            raise _quantity_refusal()
        return False


def _between(reader: Reader, start: int, stop: int) -> list[Reader]:
    return [selected(reader, None, np.arange(start, stop))] if start < stop else []


def _quantity_refusal() -> ValueError:
    return ValueError(
        f"x follows each group's own fitted effect, {_CAUSE}, so the result would not be for a new "
        f"group. {_REDRAW}, or pass x=None for predictions of the response. {_WAY_OUT}"
    )


def _other_scale_refusal() -> ValueError:
    return ValueError(
        f"x holds each group's own fitted effect, {_CAUSE}. The source's own predictions for a new "
        "group cannot stand in, since y is on another scale than the responses given to "
        f"integrated_log_lik. {_REDRAW}, or pass that y with x=None. {_WAY_OUT}"
    )
