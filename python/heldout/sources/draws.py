"""`Draws`: how many there are, in which chains, and which of another input's go with them."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np

from .._base.arguments import floats
from .._base.text import count
from .._base.types import Array, Floats, Indices
from ..results.alignment import is_scalar
from ..results.axis_pairing import Rules
from ..results.labelled import values_and_layout
from ..results.labels import Mismatch, counts_from, encode
from ..results.layout import Axis, Layout
from ..results.pairing import pair
from .weights import Weights

_RULES = Rules("draw", surplus=True, strict=True)


@dataclass(frozen=True, eq=False)
class Draws:
    """A source's draws in the order in which it reads them: chain by chain, if it has chains."""

    shape: tuple[int, ...]
    """(draws,), or (chains, draws per chain)."""
    layout: Layout | None = None
    """Their labels, if they have any."""
    rows: Indices | None = None
    """Each draw's row in the input, where reading puts the rows in another order."""
    given_as_rows: bool = False
    """Whether the input has one axis of draws, although its labels show chains."""
    only_chain: Hashable | None = None
    """The label of the chain that was selected, where that left no axis of chains."""
    weights: Weights | None = None
    """Unless they are from the posterior itself."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def n_chains(self) -> int | None:
        return self.shape[0] if len(self.shape) == 2 else None

    @property
    def has_one_axis(self) -> bool:
        return self.given_as_rows or len(self.shape) == 1

    def require_chains(self, name: str, remedy: str) -> int:
        """The number of chains, for an estimate that depends on the order of the draws."""
        if self.n_chains is None:
            raise ValueError(
                f"estimating r_eff needs chains: pass chains x draws x observations, or {remedy}"
            )
        if self.n_chains > self.shape[1]:
            raise ValueError(
                f"{name} has draws of shape {self.shape}, with more chains than draws. R's draws "
                f"x chains must be swapped; if these are short chains, {remedy}"
            )
        return self.n_chains


def draws_of(layout: Layout) -> Draws:
    """From one or two axes. One axis is sorted by its chain and draw coordinates, if it has any."""
    if len(layout.axes) != 1:
        return Draws(layout.shape, layout)
    [axis] = layout.axes
    codes = {
        name: encode(axis.coordinates[name], f"{name} label", "row")[1]
        for name in ("draw", "chain")
        if name in axis.coordinates
    }
    if not codes or not axis.size:
        return Draws(layout.shape, layout)
    shape = layout.shape
    if "chain" in codes and np.ptp(lengths := np.bincount(codes["chain"])) == 0:
        shape = (len(lengths), int(lengths[0]))
    rows = np.lexsort(list(codes.values()))
    in_order = replace(
        axis,
        # Chain and draw say which draw is which, better than any row label.
        labels=None if axis.labels is None or "draw" in codes else axis.labels[rows],
        counts=axis.counts and not (np.diff(rows) < 0).any(),
        coordinates={name: axis.coordinates[name][rows] for name in reversed(codes)},
    )
    return Draws(shape, Layout((in_order,)), rows if (np.diff(rows) < 0).any() else None, True)


def pair_draws(lead: Draws, other: Draws) -> Indices | None:
    """For each of the lead's draws, its position among the other's. None if that is its own."""
    if None not in (lead.only_chain, other.only_chain) and lead.only_chain != other.only_chain:
        raise Mismatch(f"they are of the chains {lead.only_chain} and {other.only_chain}")
    if lead.size < other.size and _may_be_renumbered(lead):
        raise Mismatch(
            f"they have {lead.size} and {other.size} draws, and the first's are numbered from 1, "
            "as R's posterior numbers them anew after thinning or subsetting. Select the same "
            "draws of both"
        )
    if lead.layout is not None and other.layout is not None and not _only_count(lead, other):
        pairing = pair(_named_alike(lead.layout, other.layout), other.layout, _RULES)
        if pairing.by_label or pairing.order is not None:
            return pairing.order
    if lead.size != other.size:
        raise Mismatch(f"they have {lead.size} and {count(other.size, 'draw')}")
    if lead.has_one_axis and other.has_one_axis:
        return _by_rows(lead, other)
    if lead.n_chains and other.n_chains and lead.shape != other.shape:
        raise Mismatch(f"their chains x draws differ, {lead.shape} and {other.shape}")
    for draws in (lead, other):
        if lead.shape != other.shape and draws.n_chains and draws.shape[0] > draws.shape[1]:
            raise Mismatch(f"{draws.shape} has more chains than draws; put the chains first")
    return None


def _may_be_renumbered(draws: Draws) -> bool:
    """Whether it is a table whose chains and draws both count from 1 with no gap."""
    if not draws.given_as_rows or draws.layout is None:
        return False
    numberings = map(np.unique, draws.layout.axes[0].coordinates.values())
    return all(counts_from(labels, 1) for labels in numberings)


def _only_count(lead: Draws, other: Draws) -> bool:
    """Whether a table and a grid both just number the same chains and draws, from 0 or from 1."""
    if lead.shape != other.shape or lead.given_as_rows == other.given_as_rows:
        return False
    table, grid = (lead, other) if lead.given_as_rows else (other, lead)
    assert table.layout is not None
    assert grid.layout is not None
    in_table = map(np.unique, table.layout.axes[0].coordinates.values())
    numberings = [*in_table, *(axis.labels_or_positions for axis in grid.layout.axes)]
    return all(counts_from(labels, 0, 1) for labels in numberings)


def _named_alike(layout: Layout, other: Layout) -> Layout:
    """A grid's axes are chains and draws by position, whatever each side calls them."""
    if len(layout.axes) != 2 or len(other.axes) != 2:
        return layout
    pairs = zip(layout.axes, other.axes, strict=True)
    return Layout(tuple(replace(own, name=theirs.name or own.name) for own, theirs in pairs))


def _by_rows(lead: Draws, other: Draws) -> Indices | None:
    """Row goes with row, as the inputs have them."""
    if other.rows is None:
        return lead.rows
    position_of_row = np.argsort(other.rows)
    return position_of_row if lead.rows is None else position_of_row[lead.rows]


def per_draw(name: str, given: object, lead: Draws) -> Array:
    """The argument `name`, with one entry for each draw, in the order of the draws."""
    values, layout = values_and_layout(given)
    axes = [axis for axis in layout.axes if axis.size != 1 or axis.name in ("chain", "draw")]
    if len(axes) > 2 or (layout.is_bare and layout.size != lead.size):
        raise ValueError(
            f"{name} must be one value per draw ({lead.size}), got shape {layout.shape}"
        )
    if len(axes) == 2 and (axes[1].name == "chain" or axes[0].name == "draw"):
        values, axes = values.reshape(axes[0].size, -1).T.ravel(), axes[::-1]
    own = draws_of(Layout(tuple(axes) or (Axis(1),)))
    values = values if own.rows is None else values[own.rows]
    try:
        order = pair_draws(lead, replace(own, layout=None) if layout.is_bare else own)
    except Mismatch as mismatch:
        raise ValueError(f"cannot pair each draw with a value of {name}: {mismatch}") from None
    return values if order is None else values[order]


def numbers_per_draw(name: str, given: object, lead: Draws) -> Floats:
    """A single number stands for every draw."""
    if is_scalar(given):
        return np.full(lead.size, floats(name, given))
    return floats(name, per_draw(name, given, lead)).copy()
