"""Predictions from a `Posterior`, each from the posterior without its unit as the ladder found
it."""

from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from ... import _core
from ..._base.core_results import Repair
from ..._base.types import Array, Floats, Group, Indices
from ...engine.tails import Tails
from ...engine.weighting import GroupColumns, Summaries, WeightedColumns
from ...models.posterior import Posterior
from ...models.posterior.readers import prediction_reader
from ...sources.description import Description
from ...sources.inputs import DrawsLike, ObservedLike
from ...sources.readers.reader import Reader
from ...sources.source import Source, held_out
from ..new_groups import are_same_values
from ..weighted_draws import WeightedDraws, Weighting
from .approximate import is_approximate, sampled_exactly
from .leave_out import Integrated, LeaveOut
from .repairs import Effort

_NEGLIGIBLE = 700.0
"""A weight this many nats below the largest counts for nothing, so it stands for zero."""
REPLACED = (
    "x was not used, since predictions from a fit hold each unit's own fitted parameters. The "
    "result is from the model's predictions with those drawn anew. Pass the Posterior alone to "
    "ask for those."
)


class _IntegratedReader(Reader):
    """The log-likelihood, with each integrated unit's spread evenly over its observations."""

    def __init__(self, plain: Reader, integrated: Integrated, unit_of: Indices) -> None:
        super().__init__(plain.n_draws, plain.n_columns, plain.name)
        self._plain, self._log_lik, self._sizes = (
            plain,
            integrated.log_lik,
            np.bincount(unit_of)[unit_of],
        )
        row_of_unit = np.full(unit_of.max() + 1, -1)
        row_of_unit[integrated.units] = np.arange(len(integrated.units))
        self._row_of = row_of_unit[unit_of]

    def read(self, columns: slice, threads: int | None) -> Array:
        rows = self._row_of[columns]
        if (rows < 0).all():
            return self._plain.block(columns, threads)
        shares: Array = (self._log_lik[rows] / self._sizes[columns, None]).T[None]
        return (
            shares
            if (rows >= 0).all()
            else np.where(rows < 0, self._plain.block(columns, threads), shares)
        )


class _Redone(NamedTuple):
    """A unit whose predictions come from other draws than the fit's."""

    members: Indices
    x: Floats
    log_lik: Floats
    """Minus the log weights."""


class _RepairedColumns(WeightedColumns):
    """Weighted columns, with those of repaired units taken from their own draws."""

    def __init__(
        self, x: Source, source: Source, weighting: Weighting, leave_out: LeaveOut
    ) -> None:
        super().__init__(
            x, source, weighting.group, weighting.r_eff, weighting.chunk_size, weighting.threads
        )
        self.is_new_group, self.ledger = leave_out.has_own_parameters, leave_out.ledger
        self.redone: dict[int, _Redone] = {}

    def summarise(
        self, kind: str, probabilities: Floats | None = None, y: Floats | None = None, seed: int = 0
    ) -> Summaries:
        found = super().summarise(kind, probabilities, y, seed)
        for members, x, log_lik in self.redone.values():
            own = _core.summarise(
                kind,
                x[None],
                GroupColumns(log_lik[None], np.zeros(len(members), np.intp)),
                first=int(members[0]),
                tail=Tails().rule(len(x), len(members)),
                probabilities=probabilities,
                y=None if y is None else y[members],
                seed=seed,
                threads=self._threads,
            )
            found.values[:, members] = own["values"].reshape(len(members), -1).T
            found.pareto_k[members] = own["pareto_k"]
        unit_of = np.arange(len(found.pareto_k)) if self.unit_of is None else self.unit_of
        # Only k can flag a column, so one whose unit is in doubt gets an infinite one.
        limit = _core.k_threshold(self.n_draws)
        is_doubted = ~self.ledger.is_settled | (self.ledger.pareto_k > limit)
        found.pareto_k[is_doubted[unit_of] & ~(found.pareto_k > limit)] = np.inf
        return found._replace(unmixed=self.ledger.unmixed[unit_of])


def from_posterior(
    weighting: Weighting,
    effort: Effort,
    x: DrawsLike | None,
    log_lik: DrawsLike,
    y: ObservedLike | None,
    *,
    needs_y: bool,
) -> WeightedDraws:
    posterior = cast(Posterior, weighting.source(log_lik))
    if is_approximate(posterior) and (x is None or needs_y):
        posterior, x = sampled_exactly(posterior, effort), None
    about, weighting = posterior.description, replace(weighting, var_name=None, log_weights=None)
    if needs_y:
        y = _observed(about, None if y is log_lik else y)
    plan = held_out(posterior, weighting.group)
    leave_out = LeaveOut(
        posterior, plan, Tails.of(about, plan.units.layout, weighting.r_eff), effort
    )
    if x is None:
        return _own_predictions(posterior, leave_out, weighting, effort, y)
    if not (leave_out.has_own_parameters and weighting.check_x):
        return weighting.prepare(
            x, _weights(posterior, leave_out, leave_out.integrate(redraw=False)), y
        )
    if y is None:
        raise ValueError(
            "the held-out units have parameters of their own, and x may hold their fitted values. "
            "Pass the Posterior alone for predictions with those drawn anew, or check_x=False if x "
            "does not depend on them"
        )
    return _own_predictions(posterior, leave_out, weighting, effort, y)._replace(
        cautions=(REPLACED,)
    )


def _observed(about: Description, y: ObservedLike | None) -> ObservedLike:
    if y is None and about.observed is None:
        raise ValueError(
            "predictions are compared with one observed number for each term of the likelihood, "
            "which a multivariate outcome, a potential or a Posterior without y= lacks"
        )
    given = about.observed if y is None else y
    return cast(ObservedLike, about.without_gaps("y", given))


def _weights(posterior: Posterior, leave_out: LeaveOut, integrated: Integrated) -> Source:
    return Source(
        _IntegratedReader(leave_out.plan.reader, integrated, leave_out.unit_of),
        posterior.description,
    )


def shared_log_lik(
    posterior: Posterior, group: Group, seed: int, threads: int | None
) -> tuple[Source, Indices]:
    """With each unit's own parameters integrated out, and the units for which that failed."""
    plan, effort = held_out(posterior, group), Effort(seed, threads=threads)
    leave_out = LeaveOut(posterior.for_units(plan.group_of), plan, Tails(), effort)
    if not leave_out.has_own_parameters:
        return posterior, np.empty(0, np.intp)
    leave_out.require_estimable()
    integrated = leave_out.integrate(redraw=False)
    return _weights(posterior, leave_out, integrated), integrated.units[~integrated.is_sound]


def _own_predictions(
    posterior: Posterior,
    leave_out: LeaveOut,
    weighting: Weighting,
    effort: Effort,
    y: ObservedLike | None,
) -> WeightedDraws:
    about, density = posterior.description, posterior.density
    leave_out.require_estimable()
    density.predict(posterior.points[:1], [0])  # If it cannot, say so before the long work.
    integrated = leave_out.integrate(redraw=True)
    points = posterior.points if integrated.redrawn is None else integrated.redrawn
    x = Source(
        prediction_reader(density, points, effort.seed),
        Description("x", about.draws, about.observations),
    )
    source = _weights(posterior, leave_out, integrated)
    columns = _RepairedColumns(x, source, weighting, leave_out)
    values = None if y is None else columns.outcome.values(y)
    if not (values is None or about.observed is None or are_same_values(values, about.observed)):
        raise ValueError(
            "y differs from the values that the model was fitted to, and predicts. Leave y out"
        )

    def redo(unit: int, found: Repair) -> None:
        members = np.flatnonzero(leave_out.unit_of == unit)
        below_largest = found["log_weights"].max() - found["log_weights"]
        # A point of no weight may lie where the model cannot predict.
        counts = below_largest < _NEGLIGIBLE
        block, at = prediction_reader(density, found["points"][counts], effort.seed).take(
            members, effort.threads
        )
        columns.redone[unit] = _Redone(members, block[0][:, at], below_largest[counts])

    leave_out.weigh(integrated, weighting.chunk_size)
    leave_out.repairs.on_repair = redo
    leave_out.repairs.finish(effort)
    return WeightedDraws(columns, values)
