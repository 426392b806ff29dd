"""From the arguments of an expectation to the draws that are weighted, and their diagnostics."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .. import _core
from .._base import extras
from .._base.types import Floats, Group, Numbers
from ..engine.tails import REff
from ..engine.weighting import Summaries, WeightedColumns
from ..results.reliability import unless_none, warn_unreliable
from ..sources.function import LogLik
from ..sources.inputs import DrawsLike, ObservedLike, as_source, holds_variables, is_same_input
from ..sources.roles import LOG_LIK, PREDICTIONS, Request, VarName
from ..sources.source import Source, weighted
from .new_groups import REPLACED, GivenDraws, own_predictions, require_own_scale
from .weighted import Weighted


class WeightedDraws(NamedTuple):
    """Draws that are paired with their weights, and ready to be summarised."""

    columns: WeightedColumns
    y: Floats | None
    """A value per column, if y was given."""
    cautions: tuple[str, ...] = ()

    def diagnosed(self, found: Summaries) -> Weighted:
        """The diagnostics that every such result has, after one warning if they are bad."""
        shared = Weighted(
            self.columns.layout.labels_or_positions,
            found.pareto_k,
            _core.k_threshold(self.columns.n_draws),
            self.columns.units.noun,
            unmixed=unless_none(found.unmixed),
            cautions=(*self.cautions, *self.columns.cautions),
            unit_of=self.columns.unit_of,
            n_draws=self.columns.n_draws,
        )
        warn_unreliable(*shared.concerns())
        return shared


@dataclass(frozen=True)
class Weighting:
    """The keyword arguments that all expectations share."""

    group: Group
    seed: int
    check_x: bool
    r_eff: REff
    var_name: VarName
    chunk_size: int | None
    threads: int | None
    log_weights: Numbers | None

    def source(self, log_lik: DrawsLike) -> Source:
        return weighted(as_source(log_lik, Request(LOG_LIK, self.var_name)), self.log_weights)

    def require_weights_of(self, x: Source, source: Source) -> None:
        """Weights that only x has would otherwise go unused."""
        has_none = source.description.draws.weights is None and self.log_weights is None
        if has_none and x.description.draws.weights is not None:
            raise ValueError("x has weighted or approximate draws, so log_lik needs log_weights")

    def prepare(
        self, x: DrawsLike | None, log_lik: DrawsLike, y: ObservedLike | None = None
    ) -> WeightedDraws:
        """With `y`, x is predictions of it. Without, x can be any quantity."""
        source = self.source(log_lik)
        if x is None or (source.description.effects and is_same_input(x, log_lik)):
            return self._own(source, source, y)
        variables = source.description.variables
        taken = variables if is_same_input(x, log_lik) else ()
        # Without y, x can be any quantity, another outcome's predictions among them.
        others = () if y is None else source.description.other_outcomes
        draws = as_source(x, Request(PREDICTIONS, like=variables, taken=taken, unlike=others))
        self.require_weights_of(draws, source)
        if draws.description.effects:
            return self._own(draws, source, y)
        # The expectation of the log-likelihood itself is fair, if that is what was passed.
        if (y is not None or holds_variables(x)) and _start_alike(draws, source):
            raise ValueError("x must be the predictions, but it holds the values of log_lik")
        paired = self._paired(draws, source, y)
        if not (self.check_x and source.description.effects):
            return paired
        is_predictions = y is not None or _says_predictions(x, draws)
        given = GivenDraws(paired.columns.x, source, paired.y, is_predictions, self.threads)
        return self._for_new_groups(given, paired)

    def _paired(self, x: Source, source: Source, y: ObservedLike | None) -> WeightedDraws:
        columns = WeightedColumns(x, source, self.group, self.r_eff, self.chunk_size, self.threads)
        return WeightedDraws(columns, None if y is None else columns.outcome.values(y))

    def _own(self, predictor: Source, source: Source, y: ObservedLike | None) -> WeightedDraws:
        """The predictions that `predictor` draws, under the weights of `source`."""
        x = own_predictions(predictor, self.seed)
        paired = self._paired(x, source, y)
        if paired.y is not None:
            require_own_scale(predictor.description, source.description, paired.y)
        return paired

    def _for_new_groups(self, given: GivenDraws, paired: WeightedDraws) -> WeightedDraws:
        units = paired.columns.units
        if paired.columns.layout is not units.observations:
            given.require_new_groups(units)
            return paired
        replaced = given.for_new_groups(self.seed)
        if replaced is None:
            return paired
        columns = self._paired(replaced, given.source, None).columns
        return WeightedDraws(columns, paired.y, (REPLACED,))


def _says_predictions(x: DrawsLike, draws: Source) -> bool:
    """Whether a trace's group or the variables' names say that x is posterior predictions."""
    if extras.is_data_tree(x) or extras.is_inference_data(x):
        return True
    names = draws.description.variables
    return bool(names) and all(map(PREDICTIONS.claims, names))


def _start_alike(x: Source, source: Source) -> bool:
    """Whether their first columns are equal, and not merely constant."""
    is_computed = any(isinstance(own, LogLik) for own in (x, source))
    if x.shape != source.shape or is_computed or np.any(source.description.method != "psis"):
        return False
    first, second = (own.reader.block(slice(0, 1), 1).ravel() for own in (x, source))
    return np.array_equal(first, second) and first.min() < first.max()
