"""Refits without many units at once, and the ladder for the units that they did not see."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from ... import _core
from ..._base.extras import is_posterior
from ..._base.text import count
from ..._base.types import Flags, Floats, Indices
from ...models.posterior import Posterior
from ...models.posterior.model import Density
from ...sources.inputs import as_source
from ...sources.roles import LOG_LIK, Request, VarName
from .ledger import Ledger
from .repairs import Effort, Repairs

GIVEN, ABSENT = -1, -2
"""In place of a unit's number: an observation that the refit has, and one that nothing uses."""


def as_posterior(value: object, var_name: VarName, estimator: str) -> Posterior:
    if not is_posterior(value):
        raise TypeError(
            f"{estimator} refits the model, so it needs a Posterior, from heldout.from_pymc, "
            f"from_numpyro or Posterior; got {type(value).__name__}"
        )
    return cast(Posterior, as_source(value, Request(LOG_LIK, var_name)))


def task_name(task: str, density: Density) -> str:
    """For a progress bar, with a hint where the wait is avoidable."""
    return task if density.has_gradient else f"{task} (quicker with gradient=)"


class Refit(NamedTuple):
    draws: Floats
    """Chains x draws x parameters."""
    density: Density
    has_diverged: bool
    dependence: _core.Dependence

    @classmethod
    def of_all(cls, posterior: Posterior, threads: int | None) -> Refit:
        """The user's own fit, to all the data."""
        draws = posterior.points.reshape(posterior.n_chains or 1, -1, posterior.points.shape[1])
        return cls(draws, posterior.density, False, posterior.dependence(threads))

    @property
    def points(self) -> Floats:
        """The draws of one chain after another."""
        return self.draws.reshape(-1, self.draws.shape[2])

    def ladder(self, unit_of: Indices, effort: Effort) -> _core.Ladder:
        fit = _core.Fit(self.density, self.points, len(self.draws))
        return _core.Ladder(
            fit, self.dependence, unit_of.astype(np.intp), are_fitted=False, seed=effort.seed
        )


class Progress:
    """What a call has done, which outlasts an interrupt."""

    def __init__(self, n_units: int, method: str) -> None:
        self.ledger, self.method = Ledger(n_units, _core.REFIT_DRAWS), method
        self.n_done = 0
        """In the caller's own steps."""
        self.fitted: list[int] = []
        self._n_repairing_refits = 0

    def report_on(self, error: BaseException) -> None:
        kept = count(len(self.fitted), "finished refit")
        error.add_note(f"heldout kept {kept}: make the same call to go on.")

    def score(self, refit: Refit, unit_of: Indices, units: Indices, effort: Effort) -> None:
        """Enters `units`, which `unit_of` numbers from 0."""
        ladder, part = refit.ladder(unit_of, effort), Ledger(len(units), _core.REFIT_DRAWS)
        part.enter_unseen(
            slice(None), ladder.score_unseen(effort.threads), self.method, refit.has_diverged
        )
        part.give_up(np.flatnonzero(ladder.own_parameters()["are_improper"]))
        if effort.max_refits is not None:
            effort = replace(effort, max_refits=effort.max_refits - self._n_repairing_refits)
        repairs = Repairs(ladder, part)
        repairs.finish(effort)
        self._n_repairing_refits += repairs.n_refits
        self.ledger.absorb(units, part)


def refits(
    posterior: Posterior,
    kept: Sequence[Flags],
    numbers: Sequence[int],
    effort: Effort,
    n_together: int = 1,
) -> list[Refit]:
    """One for each set of observations. Its number keys its random stream."""
    dependence = posterior.dependence(effort.threads)
    seeds = [
        int(np.random.SeedSequence([effort.seed, own]).generate_state(1, np.uint64)[0])
        for own in numbers
    ]
    sampled = _core.sample_each(
        posterior.fit, dependence, np.array(kept, float), seeds, n_together, effort.threads
    )
    return [
        Refit(
            own["draws"].reshape(own["n_chains"], -1, posterior.points.shape[1]),
            posterior.density,
            own["has_diverged"],
            dependence,
        )
        for own in sampled
    ]
