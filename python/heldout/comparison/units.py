"""Pairing the units of two results, or saying how they differ."""

from typing import NamedTuple

import numpy as np

from .._base.text import count
from .._base.types import Indices
from ..results.axis_pairing import Ambiguous, Pairing, Rules, SizeMismatch
from ..results.labels import Mismatch
from ..results.pairing import pair
from ..results.units import NETWORK_KINDS, Units


class UnitPairing(NamedTuple):
    order: Indices | None
    """For each unit of the first, its position in the second. None if that is its own."""
    is_assumed: bool
    """Whether they were paired by position although one of them has labels."""
    is_reordered_by_label: bool = False


AS_THEY_ARE = UnitPairing(None, is_assumed=False)


def pair_units(first: Units, second: Units, check_data: bool) -> UnitPairing:
    _require_same_question(first, second)
    if check_data:
        _require_same_values(first, second)
    if first.unit_of is not None and second.unit_of is not None:
        order = pair(first.layout, second.layout, Rules(first.noun)).order
        _require_same_members(first, second, order)
        return UnitPairing(order, is_assumed=False)
    pairing = _pair_observations(first, second, Rules(first.noun))
    if check_data and pairing.order is None and first.unit_of is second.unit_of is None:
        _require_same_order(first, second)
    has_labels = any(units.layout.is_labelled for units in (first, second))
    shapes_differ = first.layout.shape != second.layout.shape
    return UnitPairing(
        pairing.order,
        is_assumed=not pairing.by_label and (has_labels or shapes_differ),
        is_reordered_by_label=pairing.by_label and pairing.order is not None,
    )


def _require_same_question(first: Units, second: Units) -> None:
    if first.kind != second.kind:
        raise Mismatch(
            f"they hold out different units, {first.describe()} and {second.describe()}. An elpd "
            "answers a question about its own unit, so compute both with the same one, or wrap "
            "values for such units with Elpd.from_pointwise(values, labels=..., unit=...)"
        )
    if first.given != second.given:
        raise Mismatch(
            f"one predicts each unit from {first.given}, and the other from {second.given}"
        )
    if first.kind == "forecast" and len(first) != len(second):
        raise Mismatch(
            f"they have {len(first)} and {len(second)} forecasts; give both the same start and "
            "times"
        )
    # Values from elsewhere say which groups they are for, but not what those groups hold.
    are_members_known = (first.unit_of is None) == (second.unit_of is None)
    if are_members_known and first.n_obs != second.n_obs:
        raise Mismatch(
            f"they have {first.n_obs} and {second.n_obs} observations, and must score the same data"
        )
    if len(first) != len(second):
        raise Mismatch(
            f"they group the observations differently, into {len(first)} and "
            f"{count(len(second), second.noun)}"
        )
    if first.target != second.target and "split" in (first.target, second.target):
        raise Mismatch(
            "only one scores the split of each trial's events given their total. The other is of "
            "continuous data, or is a score of counts that heldout 0.1 stored; compute that again"
        )
    if first.target != second.target:
        raise Mismatch(
            f"one scores each unit's {first.target} density and the other its {second.target} "
            "density"
        )


def _require_same_values(first: Units, second: Units) -> None:
    ours, theirs = first.fingerprint, second.fingerprint
    if ours is None or theirs is None or ours.has_same_values(theirs):
        return
    if first.kind in NETWORK_KINDS:
        raise Mismatch(
            "their trials' outcomes differ in value, unit or labels, and an elpd ranks only models "
            "of the same data. If they differ by rounding alone, pass check_data=False"
        )
    raise Mismatch(
        f"their observed values differ (mean {ours.mean:.4g} and SD {ours.sd:.4g}, against "
        f"{theirs.mean:.4g} and {theirs.sd:.4g}). A density of log y is not one of y: give loo "
        "the log Jacobian, as log_jacobian. If it is already in the log-likelihood, or the "
        "outcome is only coded differently, pass check_data=False"
    )


def _are_in_one_order(first: Units, second: Units) -> bool | None:
    """By the observed values. None if those are not known."""
    ours, theirs = first.fingerprint, second.fingerprint
    if ours is None or theirs is None or not ours.has_same_values(theirs):
        return None
    return ours.has_same_order(theirs)


def _require_same_order(first: Units, second: Units) -> None:
    if _are_in_one_order(first, second) is False:
        raise Mismatch(
            "they score the same observed values in different orders. Label the observations, or "
            "use one order"
        )


def _pair_observations(first: Units, second: Units, rules: Rules) -> Pairing:
    try:
        return pair(first.layout, second.layout, rules)
    except Ambiguous:
        if _are_in_one_order(first, second):
            return Pairing(None, by_label=False)
        raise


def _require_same_members(first: Units, second: Units, order: Indices | None) -> None:
    assert first.unit_of is not None
    assert second.unit_of is not None
    ours, theirs = (np.arange(u.n_obs) if u.rows is None else u.rows for u in (first, second))
    try:
        observations = pair(first.observations, second.observations, Rules())
    except Ambiguous, SizeMismatch:
        observations = Pairing(None, by_label=False)  # The groups themselves put that to the test.
    if first.kind == "study" and observations.by_label:
        return  # An arm's label names its study.
    if observations.order is not None:
        ours = observations.order[ours]
    elif not observations.by_label and len(ours) == len(theirs) == len(first) == first.n_obs:
        return  # With groups of one, the group labels are what identifies the observations.

    def memberships(unit_of: Indices, rows: Indices) -> Indices:
        return unit_of.astype(np.int64) * first.n_obs + rows

    our_units = first.unit_of if order is None else order[first.unit_of]
    differing = np.setxor1d(
        memberships(our_units, ours), memberships(second.unit_of, theirs), assume_unique=True
    )
    if len(differing):
        label = second.layout.labels_or_positions[differing[0] // first.n_obs]
        raise Mismatch(
            f"they group the observations differently: {first.noun} {label} does not hold the "
            "same observations in both. If the data were only sorted differently, label the "
            "observations or use one order"
        )
