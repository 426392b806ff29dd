"""`compare`: models ranked by elpd, with the standard errors of their paired differences."""

import math
from collections.abc import Hashable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._base.text import count, listing
from .._base.types import Array, Floats, Group
from ..engine.tails import REff
from ..estimators.loo import loo
from ..results.elpd import Elpd
from ..results.labels import Mismatch
from ..results.methods import method_named
from ..results.reliability import warn_unreliable
from ..sources.roles import VarName
from .inputs import Model, as_results, holds_draws
from .table import Comparison
from .units import AS_THEY_ARE, UnitPairing, pair_units
from .weights import weigh, weights_method

FEW_UNITS = 100
SMALL_DIFFERENCE = 4
"""Below either of these, the normal approximation is poor (Sivula and others, 2025)."""


def compare(
    results: Mapping[Any, Model],
    *,
    weights: str | None = "stacking",
    n_bootstrap: int = 1000,
    seed: int = 0,
    group: Group = None,
    r_eff: REff | None = None,
    var_name: VarName = None,
    check_data: bool = True,
    threads: int | None = None,
) -> Comparison:
    """Rank models by elpd, with the standard errors of their paired differences.

    Units are paired by label. Results whose units, grouping or observed values differ are refused.

    Parameters
    ----------
    results
        For each model's name: an `Elpd`; a trace or anything else that `loo` takes; a result of
        ArviZ; a network fit (compared by study); or a vector with an elpd per observation.
    weights
        "stacking", "pseudo-bma", "pseudo-bma+" or None.
    n_bootstrap, seed
        For the Bayesian bootstrap of "pseudo-bma+". The seed also serves the repair of a
        `Posterior`.
    group, r_eff, var_name
        As for `loo`, for the models that are given as a log-likelihood.
    check_data
        Whether to refuse results that are known to score different observed values.

    Returns
    -------
    Comparison

    References
    ----------
    Sivula, Magnusson, Matamoros and Vehtari (2025). Uncertainty in Bayesian leave-one-out
    cross-validation based model comparison. Bayesian Analysis.

    Examples
    --------
    >>> import heldout
    >>> table = heldout.compare({"a": [-1.0, -2.0, -1.5], "b": [-1.2, -1.1, -1.0]})
    >>> table.names.tolist(), table.elpd_diff.round(1).tolist()
    (['b', 'a'], [0.0, -1.2])
    """
    if not isinstance(results, Mapping) or len(results) < 2:
        error = ValueError if isinstance(results, Mapping) else TypeError
        raise error('compare needs at least two named results, as in {"a": loo_a, "b": loo_b}')
    method = weights_method(weights)
    unscored = [name for name, value in results.items() if holds_draws(value)]
    is_default_r_eff = r_eff is None or np.array_equal(r_eff, 1)  # type: ignore[arg-type]
    if not unscored and not (group is var_name is None and is_default_r_eff):
        raise ValueError(
            "group, r_eff and var_name apply to a log-likelihood, but every model is already "
            "scored, and a result cannot be regrouped"
        )
    score = partial(loo, group=group, seed=seed, r_eff=r_eff, var_name=var_name, threads=threads)
    models = as_results(results, score, threads)
    aligned = _aligned(models, check_data)

    ranked = dict(sorted(models.items(), key=lambda item: -item[1].elpd))
    by_model = np.array([aligned.values[name] for name in ranked])
    elpd_diff, se_diff = _differences(
        by_model, max(model.units.overlap for model in models.values())
    )
    weighed = weigh(by_model.T, method, n_bootstrap, seed, threads)
    names, each = np.fromiter(ranked, object, len(ranked)), list(ranked.values())
    n_refitted = np.array([model.refitted.sum() for model in each])
    concerns = {name: _concerns(name, model) for name, model in ranked.items()}
    warn_unreliable(*(text for name in unscored for text in concerns[name]))
    return Comparison(
        names=names.astype(str) if all(isinstance(name, str) for name in names) else names,
        elpd=np.array([model.elpd for model in each]),
        se=np.array([model.se for model in each]),
        elpd_diff=elpd_diff,
        se_diff=se_diff,
        p_worse=_probability_worse(elpd_diff, se_diff),
        weight=weighed.values,
        weights_method=method,
        stacking_gap=weighed.stacking_gap,
        methods=np.array([model.method for model in each]),
        n_flagged=np.array([model.flagged.sum() for model in each]),
        n_refitted=n_refitted,
        unit=each[0].unit,
        labels=aligned.labels,
        elpd_i=by_model.T,
        cautions=(
            *_approximation_cautions(names, elpd_diff, len(aligned.labels)),
            *(text for own in concerns.values() for text in own),
            *aligned.notes,
        ),
    )


class _Aligned(NamedTuple):
    labels: Array
    values: dict[Hashable, Floats]
    """Each model's, for the units that can be predicted."""
    notes: list[str]


def _aligned(models: dict[Hashable, Elpd], check_data: bool) -> _Aligned:
    lead_name = max(models, key=lambda name: _how_well_described(models[name]))
    lead, values, pairings = models[lead_name], {}, {}
    kept = slice(None) if lead.estimable.all() else lead.estimable
    for name, model in models.items():
        try:
            pairing = (
                AS_THEY_ARE if model is lead else pair_units(lead.units, model.units, check_data)
            )
            order = slice(None) if pairing.order is None else pairing.order
            if (differing := lead.estimable != model.estimable[order]).any():
                raise Mismatch(f"only one of them can predict {listing(lead.labels[differing])}")
        except Mismatch as mismatch:
            raise ValueError(f"cannot compare {lead_name!r} with {name!r}: {mismatch}") from None
        values[name] = model.elpd_i[order][kept]
        pairings[name] = pairing
    notes = [*_position_notes(pairings, lead_name), *_fold_notes(models, pairings)]
    _require_all_pairs(models, lead_name, check_data)
    if not lead.estimable.any():
        raise ValueError(
            f"no {lead.units.noun} can be predicted from the others, so there is nothing to compare"
        )
    if len(left_out := lead.labels[~lead.estimable]):
        notes.append(f"Not estimable under any model, and left out: {listing(left_out)}.")
    return _Aligned(lead.labels[kept], values, notes)


def _position_notes(pairings: dict[Hashable, UnitPairing], lead_name: Hashable) -> list[str]:
    assumed = [name for name, pairing in pairings.items() if pairing.is_assumed]
    reordered = [name for name, pairing in pairings.items() if pairing.is_reordered_by_label]
    if assumed and reordered:
        raise ValueError(
            f"cannot compare {assumed[0]!r} by position, since {lead_name!r} and {reordered[0]!r} "
            "have their units in different orders, and it might follow either; label its units"
        )
    return [
        f"{name} and {lead_name} share no labels, so they were paired by position."
        for name in assumed
    ]


def _fold_notes(models: dict[Hashable, Elpd], pairings: dict[Hashable, UnitPairing]) -> list[str]:
    folds = {}
    for name, model in models.items():
        if model.fold_i is not None:
            order = pairings[name].order
            folds[name] = (model.fold_i if order is None else model.fold_i[order]).tolist()
    if folds and len(folds) < len(models):
        return [
            f"Only {listing(list(folds))} used K-fold. Its fits have less data than those that "
            "leave out one unit, which tends to lower its elpd, the more so if folds hold whole "
            "groups."
        ]
    # Two sets of labels make the same folds if each label of one goes with just one of the other.
    if folds and len(set(zip(*folds.values(), strict=True))) > min(
        len(set(own)) for own in folds.values()
    ):
        return ["The models were scored on different folds, which adds noise to their differences."]
    return []


def _how_well_described(result: Elpd) -> tuple[bool, ...]:
    """The best described result sets the order, so that every labelled one is paired by label."""
    units = result.units
    return (
        units.unit_of is not None,
        units.observations.is_labelled,
        not units.observations.is_bare,
    )


def _require_all_pairs(models: dict[Hashable, Elpd], lead_name: Hashable, check_data: bool) -> None:
    """Two results may know their observed values, and differ in them, where the lead does not."""
    if models[lead_name].units.fingerprint is not None or not check_data:
        return
    known = [name for name, model in models.items() if model.units.fingerprint is not None]
    for name in known[1:]:
        try:
            pair_units(models[known[0]].units, models[name].units, check_data)
        except Mismatch as mismatch:
            raise ValueError(f"cannot compare {known[0]!r} with {name!r}: {mismatch}") from None


def _differences(by_model: Floats, overlap: int) -> tuple[Floats, Floats]:
    """Of each model's total from that of the first, and their standard errors."""
    best, *others = by_model
    with np.errstate(invalid="ignore"):
        totals, se = np.array(
            [(0.0, 0.0), *(_core.sum_and_se(row - best, overlap) for row in others)]
        ).T
    return np.minimum(totals, 0), se


def _probability_worse(elpd_diff: Floats, se_diff: Floats) -> Floats:
    with np.errstate(invalid="ignore", divide="ignore"):
        z = np.where(np.isneginf(elpd_diff), -np.inf, elpd_diff / se_diff)
    return np.array([0.5 * math.erfc(score / math.sqrt(2)) for score in z])


def _approximation_cautions(names: Array, elpd_diff: Floats, n_units: int) -> list[str]:
    cautions = []
    if n_units < FEW_UNITS:
        cautions.append(
            f"Caution: with few units ({n_units}, under {FEW_UNITS}), se_diff tends to be too "
            "small and p_worse too sure."
        )
    if len(close := names[1:][elpd_diff[1:] > -SMALL_DIFFERENCE]):
        cautions.append(
            f"Caution: a small difference (under {SMALL_DIFFERENCE}) from {names[0]} means similar "
            f"predictions, whatever p_worse says: {listing(close)}."
        )
    return cautions


def _concerns(name: Hashable, model: Elpd) -> list[str]:
    concerns = [f"Caution for {name}: {text}" for text in model.cautions]
    for method_name, failed in model.failures.items():
        method, units = method_named(method_name), count(int(failed.sum()), model.units.noun)
        assert method.rule is not None
        after = " after a refit" if method_name == "refit" else ""
        concerns.append(
            f"Caution: {name} has {units} flagged for a high {method.rule.shown_as}{after}, so its "
            f"elpd {method.effect}."
        )
    if model.unmixed is not None:
        units = count(int(model.unmixed.sum()), model.units.noun)
        concerns.append(f"Caution: {name} has {units} flagged for chains that have not mixed.")
    if model.unsettled is not None:
        units = count(int(model.unsettled.sum()), model.units.noun)
        concerns.append(f"Caution: {name} has {units} that no method could be trusted for.")
    return concerns
