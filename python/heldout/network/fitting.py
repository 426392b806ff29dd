"""From a network's studies and the options of `Network.fit` to its posterior."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .. import _core
from .._base.core_networks import Diagnostics, Posterior, Summary
from .._base.text import listing
from ..results.reliability import warn_unreliable
from . import averaging, cautions
from .assembly import build_design, with_points
from .covariates import Covariate, read_covariate
from .fitted import NetworkFit
from .populations import integration_error
from .prior import Given, Spread, choose_priors
from .regression import Design
from .solver import Solver
from .summaries import SCALES, Parameter
from .tables.study import Study
from .terms import Formula

FIRST_POINTS = 128
"""For five covariates, enough for most arms of a few hundred patients."""
MAX_POINTS = 8192
POINTS_FACTOR = 4
"""The check takes this many times the points, and so does the next attempt if it fails."""
MAX_INTEGRATION_ERROR = 0.05
"""In SEs of an arm's proportion. No estimate then moves by more than that share of its own SD."""


class Options(NamedTuple):
    """Those of `Network.fit`, checked."""

    effects: str
    link: str
    is_link_given: bool
    is_reference_given: bool
    covariates: Sequence[str]
    """With the modifiers."""
    distributions: Mapping[str, str]
    formula: Formula
    given: Given
    n_draws: int
    seed: int
    threads: int | None


class _Remarks(NamedTuple):
    notes: list[str]
    warnings: list[str]


def fit_model(
    studies: Sequence[Study], family: str, options: Options, description: Sequence[str]
) -> NetworkFit:
    """`description` says what the data are, and opens the notes."""
    remarks, threads = _Remarks([], []), options.threads
    covariates = _read_covariates(studies, options, remarks)
    design = build_design(studies, covariates, options.formula, options.link)
    # Without covariates, being connected is enough.
    if covariates:
        _require_identified(design, threads)
    priors = choose_priors(design, covariates, options.given, has_counts=family != "normal")
    solver = Solver(options.link, design, priors, options.n_draws, options.seed)
    if family == "binomial":
        solver = _averaged(solver, studies, covariates, threads, remarks)
    core_fit = solver.core_fit(threads)
    posterior = core_fit.posterior(threads)
    order = _shown_order(design)
    parameters = _parameters(solver, posterior, order, options.effects)
    if isinstance(core_fit, _core.CountNetwork):
        _check_sampling(core_fit.diagnostics(), remarks)
    _check_model(solver, studies, parameters, options, remarks)

    is_random = options.effects == "random"
    on_priors = priors.describe(design, is_random=is_random, has_sigma=solver.has_sigma)
    notes = [*description, on_priors, *_model_notes(solver, covariates), *remarks.notes]
    warn_unreliable(*remarks.warnings)
    return NetworkFit(
        options.effects,
        family,
        design.terms.reference,
        parameters,
        posterior["covariance"].reshape(len(order), -1)[np.ix_(order, order)],
        design.terms.centres,
        design.arms,
        (*notes, *remarks.warnings),
        solver,
    )


def _read_covariates(
    studies: Sequence[Study], options: Options, remarks: _Remarks
) -> list[Covariate]:
    covariates = []
    for name in options.covariates:
        given = options.distributions.get(name)
        covariate, doubts = read_covariate(
            studies,
            name,
            is_modifier=name in options.formula.modifiers,
            is_categorical=given == "categorical",
        )
        if options.link not in ("identity", "log"):
            covariate = replace(covariate, variable=averaging.with_distribution(covariate, given))
        covariates.append(covariate)
        remarks.warnings.extend(doubts)
    return covariates


def _require_identified(design: Design, threads: int | None) -> None:
    position = _core.unidentified_coefficient(design, threads)
    if position is None:
        return
    own = design.terms.coefficients[position]
    if own.treatment is None and not own.shared:
        raise ValueError(
            f"the covariate {own.covariate} is not identified: within studies it varies only with "
            "treatment or other covariates; drop it"
        )
    remedy = "" if own.shared else 'share interactions by classes or interactions="shared", '
    raise ValueError(
        f"the modifier {own.covariate} is not identified for {own.treatment or 'the treatments'}: "
        f"that needs patient rows, or trials of it at different values; {remedy}add such data or "
        "drop it"
    )


def _averaged(
    solver: Solver,
    studies: Sequence[Study],
    covariates: Sequence[Covariate],
    threads: int | None,
    remarks: _Remarks,
) -> Solver:
    """With enough points in each aggregate arm that more would change nothing."""
    design = replace(solver.design, correlation=averaging.copula_correlation(studies, covariates))
    summaries, n_points = averaging.arm_summaries(studies, covariates), FIRST_POINTS
    solver = replace(solver, design=with_points(design, summaries, n_points, threads))
    if not solver.design.averaged:
        return solver
    while True:
        finer = with_points(design, summaries, POINTS_FACTOR * n_points, threads)
        error = integration_error(solver, finer, threads)
        if error <= MAX_INTEGRATION_ERROR or n_points >= MAX_POINTS:
            break
        solver, n_points = replace(solver, design=finer), POINTS_FACTOR * n_points
    shapes = [
        f"{own.name} {own.distribution}" + (f" on 0 to {own.upper:g}" if own.upper > 1 else "")
        for own in design.terms.variables
        if own.distribution
    ]
    joined = "with the patients' correlations" if design.patients else "taken to be independent"
    remarks.notes.append(
        f"Aggregate arms are averaged over {n_points} points: {listing(shapes, 30)}"
        f"{f', {joined}' if len(shapes) > 1 else ''}. The largest integration error is "
        f"{error:.3f} of an arm's SE."
    )
    if error > MAX_INTEGRATION_ERROR:
        remarks.warnings.append(
            f"The integration error of an aggregate arm is still {error:.2f} of its SE at "
            f"{n_points} points. Check the covariates' SDs, or use fewer covariates."
        )
    return solver


def _shown_order(design: Design) -> list[int]:
    """Of the coefficients: within each kind, treatments come as they first appear."""
    rank = {name: at for at, name in enumerate(design.treatments)}
    block = {name: at for at, name in enumerate([None, *design.terms.centres])}

    def place(position: int) -> tuple[int, int, int]:
        own = design.terms.coefficients[position]
        treatments = own.members or (own.treatment,)
        first = min(rank.get(name or "", -1) for name in treatments)
        return block[own.covariate], rank.get(own.versus or "", -1), first

    return sorted(range(len(design.terms.coefficients)), key=place)


def _parameters(
    solver: Solver, posterior: Posterior, order: Sequence[int], effects: str
) -> dict[str, Parameter]:
    coefficients = solver.design.terms.coefficients
    parameters = {coefficients[at].name: Parameter(**posterior["coefficients"][at]) for at in order}
    if effects == "random":
        parameters["tau"] = _spread(solver.priors.tau, posterior["tau"])
    if solver.has_sigma:
        parameters["sigma"] = _spread(solver.priors.sigma, posterior["sigma"])
    return parameters


def _spread(prior: Spread, summary: Summary | None) -> Parameter:
    if summary is not None:
        return Parameter(**summary)
    assert prior.known is not None
    return Parameter.known(prior.known)


def _model_notes(solver: Solver, covariates: Sequence[Covariate]) -> list[str]:
    design, notes = solver.design, []
    if not design.terms.is_consistent:
        notes.append(
            "Each comparison has its own, unrelated mean effect. A multi-arm trial gives those "
            f"against {design.terms.reference}, or else against its most studied treatment."
        )
    if solver.has_counts and not all(design.has_levels):
        notes.append(f"Each contrast is taken to be a {SCALES[solver.link].difference}.")
    if covariates:
        values = [
            f"{own.variable.name} = "
            + (own.variable.levels[0] if own.variable.levels else f"{own.centres[0]:.4g}")
            for own in covariates
        ]
        notes.append(f"Effects apply at {listing(values, 30)}.")
    if absorbed := [own.variable.name for own in covariates if not own.varies_within_studies]:
        notes.append(
            "The baselines absorb the main effect of what varies only between studies: "
            f"{listing(absorbed)}."
        )
    return notes


def _check_sampling(diagnostics: Diagnostics, remarks: _Remarks) -> None:
    n_draws, n_eff, k = diagnostics["n_draws"], diagnostics["n_eff"], diagnostics["pareto_k"]
    remarks.notes.append(
        f"Importance sampling: {n_draws} draws, ESS {n_eff:.0f}, Pareto k {k:.2f}."
    )
    if k > _core.k_threshold(n_draws):
        remarks.warnings.append(
            f"A Pareto k of {k:.2f} is too high, so this posterior is unreliable; try more draws "
            "or a smaller prior_sd."
        )


def _check_model(
    solver: Solver,
    studies: Sequence[Study],
    parameters: Mapping[str, Parameter],
    options: Options,
    remarks: _Remarks,
) -> None:
    if options.link not in ("identity", "log"):
        # Whoever names another link has chosen to do without the follow-up.
        is_chosen = options.is_link_given and options.link != "cloglog"
        unused = cautions.ignored_follow_up(studies, options.link, options.covariates)
        (remarks.notes if is_chosen else remarks.warnings).extend(unused)
    is_vague = options.given.prior_sd is None
    remarks.warnings.extend(cautions.pasted_patients(solver.design))
    remarks.warnings.extend(cautions.decided_by_prior(solver, parameters, is_vague=is_vague))
    if not (options.formula.consistency or options.is_reference_given):
        remarks.warnings.extend(cautions.splits_hang_on_reference(solver.design))
    if not (is_vague or options.is_reference_given):
        remarks.warnings.extend(cautions.prior_hangs_on_reference(solver, parameters))
