"""`NetworkFit`: a network's posterior, and all that is read from it."""

from dataclasses import dataclass
from typing import Any

from .._base.arguments import whole_number
from .._base.formats import FORMAT_VERSION, Versioned, jsonable, public
from .._base.text import Part, Summarised
from .._base.types import Floats, Json
from ..results.elpd import Elpd, warned
from . import checks, effects, outcomes, scores
from .listings import Deviance, Effects, League, NodeSplits, Ranks, Studies, parameter_table
from .outcomes import Baseline, Setting
from .populations import Population
from .solver import Solver
from .summaries import SCALES, Contrast, Forecast, Parameter

MAX_DRAWS = 10**6
"""By then the Monte Carlo error is near the quadrature's own, which more draws cannot cut."""


@public
@dataclass(frozen=True, eq=False, repr=False)
class NetworkFit(Versioned, Summarised):
    """The posterior of a network's model, as `Network.fit` returns it.

    Effects are differences from the reference, on the scale of the link. Every method takes
    `threads`: by default every core, and no result depends on it.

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

    @property
    def link(self) -> str:
        """One of "identity", "logit", "probit", "cloglog" and "log"."""
        return self._solver.link

    @property
    def is_consistent(self) -> bool:
        """False for a model of unrelated mean effects."""
        return self._solver.design.terms.is_consistent

    @property
    def fullest_study(self) -> str | None:
        """Of the studies that can give `absolute` its baseline, the one with the most arms, and
        then the most patients. None if none can."""
        return outcomes.fullest_study(self._solver)

    def contrast(
        self,
        treatment: str,
        versus: str,
        at: Population | None = None,
        *,
        new_study: bool = False,
        threads: int | None = None,
    ) -> Contrast:
        """One treatment's effect minus another's.

        Parameters
        ----------
        treatment, versus
            Any two of the network's treatments, whether or not a trial compared them.
        at
            Covariate values, such as `{"age": 60}`; any others stay at `centres`. A study's name or
            a data frame of people gives the mean of their conditional effects.
        new_study
            Whether to predict the true effect in a new study, which adds a random effect.

        Returns
        -------
        Contrast
            The posterior's mean and SD, with its quantiles as attributes.
        """
        pairs = [(treatment, versus)]
        return Contrast(*effects.differences(self._solver, pairs, at, new_study, threads))

    def relative(
        self,
        versus: str | None = None,
        at: Population | None = None,
        *,
        new_study: bool = False,
        threads: int | None = None,
    ) -> Effects:
        """The `contrast` of every other treatment with `versus`, by default the reference."""
        versus = self.reference if versus is None else versus
        return effects.relative(self._solver, versus, at, new_study, threads)

    def league(
        self, at: Population | None = None, *, new_study: bool = False, threads: int | None = None
    ) -> League:
        """The `contrast` of every pair of treatments."""
        return effects.league(self._solver, at, new_study, threads)

    def ranks(
        self, better: str, at: Population | None = None, *, threads: int | None = None
    ) -> Ranks:
        """Each treatment's rank and SUCRA, with intervals.

        Parameters
        ----------
        better
            Whether a "lower" or a "higher" outcome is better.
        at
            As for `contrast`.

        References
        ----------
        Salanti, Ades and Ioannidis (2011). Graphical methods and numerical summaries for presenting
        results from multiple-treatment meta-analysis. Journal of Clinical Epidemiology 64, 163-171.
        """
        return effects.ranks(self._solver, better, at, threads)

    def absolute(
        self,
        population: Population | None = None,
        baseline: Baseline | None = None,
        *,
        time: float | None = None,
        threads: int | None = None,
    ) -> Effects:
        """Each treatment's probability, rate or mean, averaged over a population.

        Parameters
        ----------
        population
            A study's name; a data frame or file with a row per person; or a dict that gives each
            covariate as a value, a proportion, a tuple of its mean and SD, or a dict of its
            categories' shares. By default, one person at `centres`.
        baseline
            The reference's probability, rate or mean in that population; a tuple of the mean and SD
            of a normal for it on the scale of the link; or the name of a study whose intercept to
            take. By default, that of the study that is the population.
        time
            Under cloglog, the follow-up at which a study's baseline applies. By default, its own.
        """
        return outcomes.absolute(self._solver, Setting(population, baseline, time), threads)

    def marginal(
        self,
        population: Population | None = None,
        baseline: Baseline | None = None,
        *,
        time: float | None = None,
        versus: str | None = None,
        measure: str = "link",
        threads: int | None = None,
    ) -> Effects:
        """Population-average marginal effects: contrasts between the values of `absolute`.

        Parameters
        ----------
        population, baseline, time
            As for `absolute`.
        versus
            By default, the reference.
        measure
            "link", as for a log odds ratio; "difference", as for a risk difference; or "ratio",
            for the log of a risk ratio.
        """
        versus = self.reference if versus is None else versus
        setting = Setting(population, baseline, time)
        return outcomes.marginal(self._solver, setting, versus, measure, threads)

    def draws(self, n_draws: int = 4000, *, threads: int | None = None) -> dict[str, Floats]:
        """Equally weighted posterior draws of each of `parameters`, in random order.

        For counts they are resampled from the fit's own, so some repeat.
        """
        count, solver = whole_number("n_draws", n_draws, 1, MAX_DRAWS), self._solver
        drawn = solver.draws(count, threads)
        names = [own.name for own in solver.design.terms.coefficients]
        columns = dict(zip(names, drawn["coefficients"].T, strict=True))
        columns |= {"tau": drawn["tau"], "sigma": drawn["sigma"]}
        order = solver.shuffled(count)
        return {name: columns[name][order] for name in self.parameters}

    def leave_out(self, unit: str = "study", *, threads: int | None = None) -> Elpd:
        """The expected log predictive density (elpd) of held-out studies, comparisons or rows.

        Parameters
        ----------
        unit
            "study" scores the differences between a study's arms, or the split of its events given
            their total. "comparison" scores the same for two treatments, in all the studies that
            have both. "arm" scores each arm's mean or count, and "pointwise" each row.

        Returns
        -------
        Elpd
            One term per unit. It is exact for a continuous outcome, and has a Monte Carlo error
            and a Pareto k for counts. A unit that the other data cannot predict is `not_estimable`.

        References
        ----------
        Vehtari, Gelman and Gabry (2017). Practical Bayesian model evaluation using leave-one-out
        cross-validation and WAIC. Statistics and Computing 27, 1413-1432.
        """
        return warned(scores.leave_out(self._solver, unit, threads))

    def forecasts(self, *, threads: int | None = None) -> list[Forecast]:
        """Each non-baseline arm against its leave-study-out prediction.

        Returns
        -------
        list of Forecast
            In the order of `arms`, without the studies that are not estimable. For counts these
            are on the scale of the link, with half an event added for display.
        """
        return checks.forecasts(self._solver, threads)

    def studies(self, *, threads: int | None = None) -> Studies:
        """Each study's leave-out predictive p-value, elpd, influence and residual deviance."""
        return checks.studies(self._solver, threads)

    def node_splits(self, *, threads: int | None = None) -> NodeSplits:
        """The direct evidence on each comparison against the indirect. Each takes a fit of its own.

        References
        ----------
        Dias, Welton, Caldwell and Ades (2010). Checking consistency in mixed treatment comparison
        meta-analysis. Statistics in Medicine 29, 932-944.
        """
        return checks.node_splits(self._solver, threads)

    def deviance(self, *, threads: int | None = None) -> Deviance:
        """The residual deviance, pD and DIC."""
        return checks.deviance(self._solver, threads)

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
            "link": self.link,
            "reference": self.reference,
            "centres": self.centres,
            "cov": self.cov,
            "notes": self.notes,
            "parameters": {name: own._asdict() for name, own in self.parameters.items()},
        }
        return {"format_version": FORMAT_VERSION, **jsonable(stored)}

    def summary_parts(self) -> list[Part]:
        description, *notes = self.notes
        title = f"{self.effects.capitalize()}-effects fit. {description}"
        scale = f"Each effect is a {SCALES[self.link].difference}."
        return [f"{title} {scale}", parameter_table(self.parameters), *notes]

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state["fields"]["_solver"] = self._solver.to_record()
        return state

    def _restore(self, fields: dict[str, Any]) -> None:
        super()._restore(fields | {"_solver": Solver.from_record(fields["_solver"])})
