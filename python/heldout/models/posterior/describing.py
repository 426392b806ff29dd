"""The description of a model's outcomes, as a source has one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..._base.text import listing
from ...results.layout import Layout
from ...sources.description import Description, Gaps, combined
from ...sources.draws import Draws
from ...sources.roles import FLAT, LOG_LIK, Request, VarName, choose
from .model import Outcome, offsets

NAME = "the model"


def chosen_outcomes(outcomes: Mapping[str, Outcome], var_name: VarName) -> list[str]:
    """Those that were named, or else every observed variable."""
    if var_name is not None:
        return choose({FLAT: list(outcomes)}, Request(LOG_LIK, var_name), NAME).names
    is_default = {
        name: not (own.is_potential or own.is_covariate) for name, own in outcomes.items()
    }
    if observed := [name for name, own in outcomes.items() if is_default[name] and own.n_obs]:
        return observed
    # With nothing else observed, the likelihood must be among the potentials.
    return [name for name, own in outcomes.items() if own.n_obs > 1]


def unclear_likelihood(outcomes: Mapping[str, Outcome], names: Sequence[str]) -> str | None:
    """Why `names`, as chosen by default, cannot be taken for the likelihood."""
    if not names:
        return (
            "the model has no observed variable, and no potential or factor with a term for each "
            "observation. Pass it the data that it was fitted to"
        )
    if len(names) > 1 and outcomes[names[0]].is_potential:
        return (
            f"the model has no observed variable, and any of {listing(names)} could be its "
            "likelihood. Choose with var_name"
        )
    return None


def describe(outcomes: Mapping[str, Outcome], names: Sequence[str], draws: Draws) -> Description:
    parts = {name: _of_one(name, outcomes[name], draws) for name in names}
    about = parts[names[0]] if len(names) == 1 else combined(parts)
    chosen = [outcomes[name] for name in names]
    if all(own.kept is None for own in chosen):
        return about
    runs = offsets([own.layout.size for own in chosen])
    kept = [
        np.arange(run.start, run.stop) if own.kept is None else run.start + own.kept
        for own, run in zip(chosen, runs, strict=True)
    ]
    layouts = {name: outcomes[name].layout for name in names}
    whole = Layout.of_parts(layouts) if len(names) > 1 else chosen[0].layout
    return replace(about, gaps=Gaps(whole, np.concatenate(kept)))


def _of_one(name: str, outcome: Outcome, draws: Draws) -> Description:
    layout, groupings = outcome.layout, dict(outcome.groupings)
    if outcome.kept is not None:
        layout = Layout.of_labels(layout.labels_or_positions[outcome.kept])
        groupings = {key: partial(_kept, key, own, outcome) for key, own in groupings.items()}
    return Description(
        NAME, draws, layout, variables=(name,), groupings=groupings, observed=outcome.values
    )


def _kept(name: str, grouping: Callable[[], object], outcome: Outcome) -> object:
    assert outcome.kept is not None
    return Gaps(outcome.layout, outcome.kept).closed(name, grouping(), "label")
