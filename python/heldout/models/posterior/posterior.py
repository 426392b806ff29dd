"""`Posterior`: draws, and the model that they are from."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from ... import _core
from ..._base.arguments import floats, require_all
from ..._base.text import count, listing
from ..._base.types import Floats, Indices, Labels, Numbers
from ...sources.draws import Draws
from ...sources.roles import LOG_LIK, UNDECIDED, Request, VarName
from ...sources.source import Source, check_size
from .describing import chosen_outcomes, describe, unclear_likelihood
from .functions import FunctionModel, Functions, OfDraws, OfRows, Predictor, WeightedGradient
from .joint import ConditionalDensity
from .model import Density, Model, keep_batches_on_the_heap
from .readers import LogLikReader

DOUBTFUL_MISFIT = 1.0
"""In posterior standard deviations, beyond what chance explains."""
GROSS_MISFIT = 4.0
"""No sampler that had begun to converge would leave its draws this far off."""


class Posterior(Source):
    """Draws from a posterior, with the model itself, so that `loo` can repair what PSIS cannot.

    `from_pymc` and `from_numpyro` give one. For any other model, give its functions. Each takes
    any number of draws as rows, and is called on the calling thread.

    Parameters
    ----------
    draws
        Draws x parameters, or chains x draws x parameters, on an unconstrained scale.
    log_prior
        Gives one value per draw, with the Jacobian of any transform. If it gives draws x terms that
        add up to that, the units' own parameters are integrated much sooner.
    log_lik
        Gives draws x observations.
    gradient
        `gradient(draws, weights)` gives draws x parameters, for the log prior plus the
        log-likelihood with a weight on each observation. Without it, refits take differences.
    predict
        `predict(draws, rng)` gives draws x new observations, for `predictive_error` and the like.
    log_lik_of
        `log_lik_of(draws, rows)` gives draws x the observations at those positions. With it, a
        `subsample` computes no others.
    y
        The observed values.
    labels
        A label per observation.

    Examples
    --------
    >>> import numpy as np, heldout
    >>> y = np.array([-0.3, 0.1, 0.4, 9.0])  # y ~ N(mean, 1), and mean ~ N(0, 1)
    >>> draws = np.random.default_rng(0).normal(y.sum() / 5, 5**-0.5, size=(4000, 1))
    >>> posterior = heldout.Posterior(
    ...     draws,
    ...     log_prior=lambda mean: -0.5 * mean**2,
    ...     log_lik=lambda mean: -0.5 * (y - mean) ** 2 - 0.5 * np.log(2 * np.pi),
    ... )
    >>> result = heldout.loo(posterior)
    >>> str(result.method_i[3]), round(float(result.elpd_i[3]))
    ('moment_matching', -33)
    """

    def __init__(
        self,
        draws: Numbers,
        *,
        log_prior: OfDraws,
        log_lik: OfDraws,
        gradient: WeightedGradient | None = None,
        predict: Predictor | None = None,
        log_lik_of: OfRows | None = None,
        y: Numbers | None = None,
        labels: Labels | None = None,
    ) -> None:
        values = floats("draws", draws)
        if values.ndim not in (2, 3) or not values.shape[-1]:
            raise ValueError(
                "draws must be draws x parameters, or chains x draws x parameters; got shape "
                f"{values.shape}"
            )
        require_all("draws", values, np.isfinite(values), "finite")
        check_size("draws", values.shape[:-1], values.shape[-1:])
        points = values.reshape(-1, values.shape[-1]).copy()
        model = FunctionModel(
            Functions(log_prior, log_lik, gradient, predict, log_lik_of), points, y, labels
        )
        self._set_up(model, points, Draws(values.shape[:-1]), None, ())
        self._check_draws("Is log_prior missing a Jacobian, or are the draws constrained?")

    @classmethod
    def _of_model(
        cls,
        model: Model,
        points: Floats,
        draws: Draws,
        var_name: VarName = None,
        cautions: tuple[str, ...] = (),
    ) -> Posterior:
        posterior = cls.__new__(cls)
        posterior._set_up(model, points, draws, var_name, cautions)
        return posterior

    def _set_up(
        self,
        model: Model,
        points: Floats,
        draws: Draws,
        var_name: VarName,
        cautions: tuple[str, ...],
    ) -> None:
        names = chosen_outcomes(model.outcomes, var_name)
        self._unclear = None if var_name is not None else unclear_likelihood(model.outcomes, names)
        if not names:
            raise ValueError(self._unclear)
        keep_batches_on_the_heap()
        self.model, self.points, self.density = model, points, _density(model, names, points)
        self._dependence: _core.Dependence | None = None
        self._selections: dict[tuple[str, ...], Posterior] = {}
        self.unfinished: dict[bytes, Any] = {}
        """What an interrupted call had done, by what it was asked."""
        reader = LogLikReader(model, names, self.density, points)
        super().__init__(reader, describe(model.outcomes, names, draws))
        self._add_cautions(cautions)

    def reopen(self, request: Request) -> Posterior:
        """With the outcomes that `request` names as the likelihood, and the others as given."""
        if request.role not in (LOG_LIK, UNDECIDED):
            raise TypeError(
                f"{request.role.argument} must be {request.role.meaning}, not a Posterior"
            )
        if request.var_name is None:
            if self._unclear:
                raise ValueError(self._unclear)
            return self
        names = tuple(chosen_outcomes(self.model.outcomes, request.var_name))
        about = self.description
        if names == about.variables and not self._unclear:
            return self
        if names not in self._selections:
            self._selections[names] = self._of_model(
                self.model, self.points, about.draws, names, about.cautions
            )
        return self._selections[names]

    def with_draws(self, points: Floats, cautions: tuple[str, ...]) -> Posterior:
        """The same model and likelihood, with other chains x draws x parameters."""
        flat, draws = points.reshape(-1, points.shape[-1]), Draws(points.shape[:-1])
        return self._of_model(self.model, flat, draws, self.description.variables, cautions)

    def for_units(self, unit_of: Indices | None, stage_of: Indices | None = None) -> Posterior:
        """With terms that can be dropped for each of these units, which most models' can be."""
        if unit_of is None or self.density.is_additive:
            return self
        regrouped = copy.copy(self)
        regrouped.density = self.density.for_units(unit_of, stage_of)
        regrouped._dependence = None
        return regrouped

    @property
    def fit(self) -> _core.Fit:
        return _core.Fit(self.density, self.points, self.n_chains or 1)

    def dependence(self, threads: int | None) -> _core.Dependence:
        """The terms that each parameter enters, which are found once."""
        if self._dependence is None:
            self._dependence = _core.Dependence(self.fit, threads)
        return self._dependence

    def _add_cautions(self, cautions: tuple[str, ...]) -> None:
        self.description = replace(
            self.description, cautions=(*self.description.cautions, *cautions)
        )

    def _check_draws(self, hint: str) -> None:
        """For draws that come with no record of their density."""
        distance = self.fit.misfit(None)
        if np.isinf(distance):
            raise ValueError(f"the model gives some of these draws no density. {hint}")
        finding = f"they lie at least {distance:.1f} standard deviations from its posterior. {hint}"
        if distance > GROSS_MISFIT:
            raise ValueError(f"these draws are not from this model and data: {finding}")
        if distance > DOUBTFUL_MISFIT:
            self._add_cautions((f"These draws may not be from this model and data: {finding}",))

    def __repr__(self) -> str:
        names, outcomes = self.description.variables, self.model.outcomes
        given = [name for name in outcomes if name not in names]
        return (
            f"<Posterior: {self.n_draws:,} draws of {count(self.points.shape[1], 'parameter')}; "
            f"{count(self.n_obs, 'observation')} of {listing(names)}"
            f"{f'; never held out: {listing(given)}' if given else ''}>"
        )


def _density(model: Model, names: list[str], points: Floats) -> Density:
    outcomes = [model.outcomes[name] for name in names]
    if all(own.vector is None for own in outcomes):
        return model.density(names)
    parts = [own.n_obs if own.vector is None else own.vector for own in outcomes]
    return ConditionalDensity(model.density(names), parts, points.shape[1])
