"""Several results' values in one order, or why they cannot be compared."""

from collections.abc import Hashable
from typing import NamedTuple

from .._base.text import listing
from .._base.types import Array
from ..results.elpd import Elpd
from ..results.labels import Mismatch
from .subsamples import Scores
from .units import AS_THEY_ARE, UnitPairing, pair_units


class Aligned(NamedTuple):
    labels: Array
    scores: dict[Hashable, Scores]
    """Each model's, for the units that can be predicted."""
    notes: list[str]


def aligned_scores(models: dict[Hashable, Elpd], check_data: bool) -> Aligned:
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
        surrogate = None if model.surrogate_i is None else model.surrogate_i[order][kept]
        values[name] = Scores(model.elpd_i[order][kept], surrogate)
        pairings[name] = pairing
    notes = [*_position_notes(pairings, lead_name), *_fold_notes(models, pairings)]
    _require_all_pairs(models, lead_name, check_data)
    if not lead.estimable.any():
        raise ValueError(
            f"no {lead.units.noun} can be predicted from the others, so there is nothing to compare"
        )
    if len(left_out := lead.labels[~lead.estimable]):
        notes.append(f"Not estimable under any model, and left out: {listing(left_out)}.")
    return Aligned(lead.labels[kept], values, notes)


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
