"""`NetworkFit`: a network's posterior, and its cross-validation."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import _core
from .._base.arguments import one_of
from .._base.formats import FORMAT_VERSION, Versioned, jsonable
from .._base.text import Part, Summarised, Table, listing
from .._base.types import Array, Floats
from ..results.elpd import Elpd, exact_result, warned
from ..results.estimates import NOT_ESTIMABLE
from ..results.layout import Layout
from ..results.reliability import warn_unreliable
from ..results.units import Units
from .design import Design
from .priors import Priors

if TYPE_CHECKING:
    from .model import Network

_NO_TREATMENT_UNIT = (
    'there is no unit="treatment": without a treatment\'s arms nothing informs its effect, so any '
    'prediction for them would come from the prior alone. Use unit="study" to ask how well a new '
    "trial of these treatments is predicted"
)


class Parameter(NamedTuple):
    """A posterior summary, with a central 95% interval."""

    mean: float
    sd: float
    lower: float
    median: float
    upper: float
    mcse: float
    """Of the mean; zero where no draws are involved."""


class Forecast(NamedTuple):
    """An arm's difference from its baseline arm, and what the other studies predict for it."""

    study: str
    treatment: str
    baseline: str
    observed: float
    mean: float
    sd: float


@dataclass(frozen=True, eq=False)
class _Solver:
    """What rebuilds the core's fit, which is not itself stored in a pickle."""

    family: str
    design: Design
    sizes: list[float]
    priors: Priors
    n_draws: int
    seed: int

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_built"}

    def built(self, threads: int | None) -> _core.ContinuousNetwork | _core.CountNetwork:
        if "_built" not in self.__dict__:
            self.__dict__["_built"] = (
                _core.ContinuousNetwork(self.design, self.priors, threads)
                if self.family == "normal"
                else _core.CountNetwork(
                    self.design,
                    self.sizes,
                    self.family == "poisson",
                    self.priors,
                    self.n_draws,
                    self.seed,
                    threads,
                )
            )
        built: _core.ContinuousNetwork | _core.CountNetwork = self.__dict__["_built"]
        return built


@dataclass(frozen=True, eq=False, repr=False)
class NetworkFit(Versioned, Summarised):
    """Effects are differences from the reference: in means, log odds or log rates."""

    effects: str
    family: str
    reference: str
    parameters: dict[str, Parameter]
    """`d[treatment]`, `beta[covariate]`, `beta[covariate:treatment]`, `tau` and `sigma`."""
    cov: Floats
    """Of the `d` and `beta` parameters, in their order."""
    centres: dict[str, float]
    """The covariate values at which the effects `d` apply."""
    arms: list[tuple[str, str]]
    """Each arm's study and treatment."""
    notes: tuple[str, ...]
    _solver: _Solver

    @classmethod
    def of(
        cls,
        network: Network,
        effects: str,
        design: Design,
        priors: Priors,
        n_draws: int,
        seed: int,
        threads: int | None,
    ) -> NetworkFit:
        sizes = [
            size
            for study in network._studies
            if study.sizes is not None
            for size in study.sizes.tolist()
        ]
        solver = _Solver(network.family, design, sizes, priors, n_draws, seed)
        built = solver.built(threads)
        rows, covariance, tau, sigma = built.posterior(threads)
        parameters = {
            own.name: Parameter(*row) for own, row in zip(design.coefficients, rows, strict=True)
        }
        for name, row, known, used in (
            ("tau", tau, priors.tau, effects == "random"),
            ("sigma", sigma, priors.sigma, bool(design.patients)),
        ):
            if used:
                parameters[name] = (
                    Parameter(*row)
                    if row
                    else Parameter(*(float(known or 0) * share for share in (1, 0, 1, 1, 1, 0)))
                )
        notes = [repr(network).replace("\n", " "), priors.describe(design, effects == "random")]
        if design.centres:
            notes.append(
                "Effects apply at "
                f"{listing([f'{name} = {value:.4g}' for name, value in design.centres.items()])}."
            )
        if design.absorbed:
            notes.append(
                "The baselines absorb the main effect of what varies only between studies: "
                f"{listing(design.absorbed)}."
            )
        if isinstance(built, _core.CountNetwork):
            n_taken, k, n_eff = built.diagnostics()
            notes.append(
                f"Importance sampling: {n_taken} draws, ESS {n_eff:.0f}, Pareto k {k:.2f}."
            )
            if k > _core.k_threshold(n_taken):
                notes.append(
                    "That k is too high, so this posterior is unreliable; try more draws or a "
                    "smaller prior_sd."
                )
                warn_unreliable(*notes[-2:])
        arms = [
            (study.name, treatment) for study in network._studies for treatment in study.treatments
        ]
        return cls(
            effects,
            network.family,
            network.reference,
            parameters,
            np.reshape(covariance, (len(rows), -1)),
            design.centres,
            arms,
            tuple(notes),
            solver,
        )

    def summary_parts(self) -> list[Part]:
        columns = Parameter._fields[: 5 if self.family == "normal" else 6]
        smallest = min((own.sd for own in self.parameters.values() if own.sd > 0), default=1.0)
        digits = min(max(2 - math.floor(math.log10(smallest)), 0), 12)
        rows = [
            [name, *(f"{value:.{digits}f}" for value in own[: len(columns)])]
            for name, own in self.parameters.items()
        ]
        header = ["", "mean", "sd", "2.5%", "50%", "97.5%", "mcse"][: len(columns) + 1]
        return [
            f"{self.effects.capitalize()}-effects fit. {self.notes[0]}",
            Table(header, rows),
            *self.notes[1:],
        ]

    def to_dict(self) -> dict[str, Any]:
        """The posterior summaries, as values that strict JSON can hold."""
        stored = {
            name: getattr(self, name)
            for name in ("effects", "family", "reference", "centres", "cov", "notes")
        }
        stored["parameters"] = {name: own._asdict() for name, own in self.parameters.items()}
        return {"format_version": FORMAT_VERSION, **jsonable(stored)}

    def contrast(self, treatment: str, versus: str) -> tuple[float, float]:
        """The posterior mean and SD of one treatment's effect minus another's."""
        names, weights = list(self.parameters)[: len(self.cov)], np.zeros(len(self.cov))
        for name, sign in ((str(treatment), 1), (str(versus), -1)):
            if (
                one_of("treatment", name, list(dict.fromkeys(arm[1] for arm in self.arms)))
                != self.reference
            ):
                weights[names.index(f"d[{name}]")] += sign
        mean = float(weights @ [self.parameters[name].mean for name in names])
        variance = float(weights @ self.cov @ weights)
        return mean, math.sqrt(max(variance, 0.0))

    def leave_out(self, unit: str = "study", *, threads: int | None = None) -> Elpd:
        """The elpd of held-out studies, arms or rows.

        "study" scores the non-baseline arms' means (or counts) jointly, given the baseline arm and
        all other studies. "arm" scores each arm's mean, and "pointwise" each row. A unit that holds
        the only evidence on a parameter is `not_estimable`.
        """
        if unit == "treatment":
            raise ValueError(_NO_TREATMENT_UNIT)
        unit = one_of("unit", unit, ("study", "arm", "pointwise"))
        built, design = self._solver.built(threads), self._solver.design
        spans = self._non_baseline_spans()
        if isinstance(built, _core.CountNetwork):
            if unit != "study":
                raise ValueError(
                    f'a {self.family} network supports unit="study" only, not {unit!r}'
                )
            return _count_result(self._study_units(), built, threads)
        if unit == "study":
            return exact_result(self._study_units(), built.leave_out(spans, threads))
        # A study of contrasts reports no mean for its baseline arm.
        arms = [
            arm
            for (start, end), level in zip(spans, design.has_levels, strict=True)
            for arm in range(start - level, end)
        ]
        labels, densities = self._arm_labels(), []
        per_row: list[Array] = []
        if unit == "pointwise" and design.patients:
            per_row = [
                np.char.add(
                    f"{labels[arm]} #",
                    np.arange(1, len(columns[-1]) + 1).astype(f"U{len(str(len(columns[-1])))}"),
                )
                for arm, columns, _ in design.patients
            ]
            # Studies with patient rows come first.
            arms, densities = arms[len(design.patients) :], [built.leave_patients_out(threads)]
        if arms:
            densities.append(built.leave_out([(arm, arm + 1) for arm in arms], threads))
        names = np.concatenate([*per_row, labels[arms]])
        return exact_result(Units(unit, Layout.of_labels(names)), np.concatenate(densities))

    def forecasts(self, *, threads: int | None = None) -> list[Forecast]:
        """Each non-baseline arm against its leave-study-out prediction, where that is estimable.

        For counts these are log odds ratios or log rate ratios, with half an event added for
        display.
        """
        built, spans = self._solver.built(threads), self._non_baseline_spans()
        if isinstance(built, _core.CountNetwork):
            found = [
                pair
                for (start, _), term in zip(spans, built.leave_out(threads)[0], strict=True)
                if term
                for pair in enumerate(term[2], start)
            ]
        else:
            found = built.forecasts(threads)
        baselines = dict(self.arms[start - 1] for start, _ in spans)
        return [
            Forecast(*self.arms[arm], baselines[self.arms[arm][0]], *values)
            for arm, values in found
        ]

    def _non_baseline_spans(self) -> list[tuple[int, int]]:
        ends = self._solver.design.ends
        return [(start + 1, end) for start, end in zip([0, *ends], ends, strict=False)]

    def _arm_labels(self) -> Array:
        seen: Counter[tuple[str, str]] = Counter()
        labels = []
        for arm in self.arms:
            seen[arm] += 1
            labels.append(f"{arm[0]}: {arm[1]}" + (f" ({seen[arm]})" if seen[arm] > 1 else ""))
        return np.array(labels)

    def _study_units(self) -> Units:
        """The observations of this unit are the arms, however each study reports them."""
        spans = self._non_baseline_spans()
        unit_of, rows = np.array(
            [(study, arm) for study, span in enumerate(spans) for arm in range(*span)]
        ).T
        return Units(
            "study",
            Layout.of_labels(self._arm_labels()),
            np.array([self.arms[start][0] for start, _ in spans]),
            unit_of,
            rows,
        )


def _count_result(units: Units, built: _core.CountNetwork, threads: int | None) -> Elpd:
    terms, total_mcse = built.leave_out(threads)
    elpd, mcse, k, n_eff = np.array(
        [term[0] if term else [math.nan] * 4 for term in terms]
    ).T.copy()
    result = Elpd(
        units,
        "integrated",
        elpd,
        mcse_i=mcse,
        joint_mcse=total_mcse,
        pareto_k=k,
        n_eff=n_eff,
        n_draws=built.diagnostics()[0],
        status_codes=np.array([0 if term else NOT_ESTIMABLE for term in terms], np.uint8),
        unit_methods=np.array(["refit" if term and term[1] else "integrated" for term in terms]),
    )
    return warned(result)
