"""`NetworkFit`: a network's posterior, and its cross-validation."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _core
from .._base.arguments import one_of
from .._base.core_networks import Diagnostics, Posterior, Summary
from .._base.formats import FORMAT_VERSION, Versioned, jsonable, public
from .._base.text import Part, Summarised, Table, listing
from .._base.types import Floats, Json
from ..results.elpd import Elpd
from ..results.reliability import warn_unreliable
from . import scores
from .prior import Spread
from .regression import Design
from .solver import Solver
from .summaries import Forecast, Parameter

_HEADER = ("mean", "sd", "2.5%", "50%", "97.5%", "mcse")
"""For the fields of a `Parameter`."""
_SD_DIGITS = 3
"""The summary shows the smallest SD to this many significant digits."""
_MAX_DECIMALS = 12
"""More would be rounding error."""


@public
@dataclass(frozen=True, eq=False, repr=False)
class NetworkFit(Versioned, Summarised):
    """The posterior of a network's model, as `Network.fit` returns it.

    Effects are differences from the reference: in means, log odds or log rates.

    Attributes
    ----------
    effects
        "fixed" or "random".
    family
        "normal", "binomial" or "poisson".
    reference
        The treatment that effects are relative to.
    parameters
        Summaries of `d[treatment]`, `beta[covariate]`, `beta[covariate:treatment]`, `tau` and
        `sigma`, where the model has them.
    cov
        The posterior covariance of the `d` and `beta` parameters, in their order.
    centres
        The covariate values at which the effects `d` apply.
    arms
        Each arm's study and treatment, study by study with the baseline arm first.
    notes
        What the summary says of the data, the priors and the sampling.
    """

    effects: str
    family: str
    reference: str
    parameters: dict[str, Parameter]
    cov: Floats
    centres: dict[str, float]
    arms: list[tuple[str, str]]
    notes: tuple[str, ...]
    _solver: Solver

    def contrast(self, treatment: str, versus: str) -> tuple[float, float]:
        """One treatment's effect minus another's, at the covariate values in `centres`.

        Parameters
        ----------
        treatment, versus
            Any two of the network's treatments, whether or not a trial compared them.

        Returns
        -------
        mean, sd : float
            Of the difference's posterior.
        """
        weights = self._effect_weights(treatment) - self._effect_weights(versus)
        means = [self.parameters[name].mean for name in self._coefficient_names()]
        variance = float(weights @ self.cov @ weights)
        return float(weights @ means), math.sqrt(max(variance, 0.0))

    def leave_out(self, unit: str = "study", *, threads: int | None = None) -> Elpd:
        """The expected log predictive density (elpd) of held-out studies, arms or rows.

        Parameters
        ----------
        unit
            "study" scores the non-baseline arms' means (or counts) jointly, given the baseline arm
            and all other studies. "arm" scores each arm's mean, and "pointwise" each row. Counts
            support "study" only.
        threads
            By default, every core. The result does not depend on it.

        Returns
        -------
        Elpd
            One term per unit. It is exact for a continuous outcome, and has a Monte Carlo error
            and a Pareto k for counts. A unit that holds the only evidence on a parameter is
            `not_estimable`.

        References
        ----------
        Vehtari, Gelman and Gabry (2017). Practical Bayesian model evaluation using leave-one-out
        cross-validation and WAIC. Statistics and Computing 27, 1413-1432.
        """
        return scores.leave_out(self._solver, self.arms, unit, threads)

    def forecasts(self, *, threads: int | None = None) -> list[Forecast]:
        """Each non-baseline arm against its leave-study-out prediction.

        Parameters
        ----------
        threads
            By default, every core. The result does not depend on it.

        Returns
        -------
        list of Forecast
            In the order of `arms`, without the studies that are not estimable. For counts these
            are log odds ratios or log rate ratios, with half an event added for display.
        """
        baseline_of: dict[str, str] = {}
        for study, treatment in self.arms:
            baseline_of.setdefault(study, treatment)
        forecasts = []
        for own in self._solver.core_fit(threads).forecasts(threads):
            study, treatment = self.arms[own["arm"]]
            values = own["observed"], own["mean"], own["sd"]
            forecasts.append(Forecast(study, treatment, baseline_of[study], *values))
        return forecasts

    def to_dict(self) -> Json:
        """The posterior summaries.

        Returns
        -------
        dict
            The format version and every attribute but `arms`, as values that strict JSON can hold.
        """
        stored = {
            "effects": self.effects,
            "family": self.family,
            "reference": self.reference,
            "centres": self.centres,
            "cov": self.cov,
            "notes": self.notes,
            "parameters": {name: own._asdict() for name, own in self.parameters.items()},
        }
        return {"format_version": FORMAT_VERSION, **jsonable(stored)}

    def summary_parts(self) -> list[Part]:
        # An exact fit has no Monte Carlo error to show.
        header = _HEADER[:-1] if self.family == "normal" else _HEADER
        decimals = self._decimals()
        rows = [
            [name, *(f"{value:.{decimals}f}" for value in own[: len(header)])]
            for name, own in self.parameters.items()
        ]
        description, *notes = self.notes
        title = f"{self.effects.capitalize()}-effects fit. {description}"
        return [title, Table(["", *header], rows), *notes]

    def _decimals(self) -> int:
        smallest_sd = min((own.sd for own in self.parameters.values() if own.sd > 0), default=1.0)
        decimals = _SD_DIGITS - 1 - math.floor(math.log10(smallest_sd))
        return min(max(decimals, 0), _MAX_DECIMALS)

    def _coefficient_names(self) -> list[str]:
        return list(self.parameters)[: len(self.cov)]

    def _effect_weights(self, treatment: str) -> Floats:
        """The combination of the coefficients that is a treatment's effect."""
        treatments = list(dict.fromkeys(own for _, own in self.arms))
        name = one_of("treatment", str(treatment), treatments)
        weights = np.zeros(len(self.cov))
        if name != self.reference:
            weights[self._coefficient_names().index(f"d[{name}]")] = 1
        return weights

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state["fields"]["_solver"] = self._solver.to_record()
        return state

    def _restore(self, fields: dict[str, Any]) -> None:
        super()._restore(fields | {"_solver": Solver.from_record(fields["_solver"])})


def fit_model(
    solver: Solver,
    *,
    effects: str,
    reference: str,
    arms: list[tuple[str, str]],
    description: str,
    threads: int | None,
) -> NetworkFit:
    """Runs the solver. `description` says what the data are, and opens the notes."""
    design, is_random = solver.design, effects == "random"
    core_fit = solver.core_fit(threads)
    posterior = core_fit.posterior(threads)
    notes = [description, solver.priors.describe(design, is_random=is_random)]
    notes += _covariate_notes(design)
    if isinstance(core_fit, _core.CountNetwork):
        notes += _check_sampling(core_fit.diagnostics())
    return NetworkFit(
        effects,
        solver.family,
        reference,
        _parameters(solver, posterior, is_random),
        posterior["covariance"].reshape(len(design.coefficients), -1),
        design.centres,
        arms,
        tuple(notes),
        solver,
    )


def _parameters(solver: Solver, posterior: Posterior, is_random: bool) -> dict[str, Parameter]:
    summaries = zip(solver.design.coefficients, posterior["coefficients"], strict=True)
    parameters = {coefficient.name: Parameter(**summary) for coefficient, summary in summaries}
    if is_random:
        parameters["tau"] = _spread(solver.priors.tau, posterior["tau"])
    if solver.design.patients:
        parameters["sigma"] = _spread(solver.priors.sigma, posterior["sigma"])
    return parameters


def _spread(prior: Spread, summary: Summary | None) -> Parameter:
    if summary is not None:
        return Parameter(**summary)
    assert prior.known is not None
    return Parameter.known(prior.known)


def _covariate_notes(design: Design) -> list[str]:
    notes = []
    if design.centres:
        values = [f"{name} = {value:.4g}" for name, value in design.centres.items()]
        notes.append(f"Effects apply at {listing(values)}.")
    if design.absorbed:
        notes.append(
            "The baselines absorb the main effect of what varies only between studies: "
            f"{listing(design.absorbed)}."
        )
    return notes


def _check_sampling(diagnostics: Diagnostics) -> list[str]:
    """Notes on the importance sampling, which are also a warning if it is unreliable."""
    n_draws, n_eff, k = diagnostics["n_draws"], diagnostics["n_eff"], diagnostics["pareto_k"]
    notes = [f"Importance sampling: {n_draws} draws, ESS {n_eff:.0f}, Pareto k {k:.2f}."]
    if k > _core.k_threshold(n_draws):
        notes.append(
            "That k is too high, so this posterior is unreliable; try more draws or a smaller "
            "prior_sd."
        )
        warn_unreliable(*notes)
    return notes
