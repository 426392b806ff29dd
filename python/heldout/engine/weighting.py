"""Streaming draws of a quantity beside the log-likelihood that weights each of its columns."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .. import _core
from .._base.types import Array, Flags, Floats, Group, Indices
from ..results.alignment import labelled_layouts, pair_argument, require_one_order
from ..results.axis_pairing import Pairing, Rules, SizeMismatch
from ..results.labels import Mismatch
from ..results.layout import Layout
from ..results.units import Units, last_members
from ..sources.draws import pair_draws
from ..sources.readers.reader import BLOCK_CELLS, selected
from ..sources.source import Source, held_out
from .observed import Outcome
from .tails import REff, Tails
from .unit_blocks import group_sums

_RULES = Rules(surplus=True)


class GroupColumns(NamedTuple):
    """The log-likelihood of some groups, and the group of each column of x. Read by the core."""

    sums: Floats
    """Groups x draws."""
    group_of: Indices


class _Span(NamedTuple):
    """Some columns of x, with the log-likelihood that weights them and the units that it is of."""

    columns: slice
    log_lik: Array | GroupColumns
    units: slice | Indices


class Summaries(NamedTuple):
    values: Floats
    """The summary's values x columns."""
    pareto_k: Floats
    unmixed: Flags


class WeightedColumns:
    """`x` has a column per observation or per unit, and so, independently, has the source."""

    def __init__(
        self,
        x: Source,
        source: Source,
        group: Group,
        r_eff: REff,
        chunk_size: int | None,
        threads: int | None,
    ) -> None:
        self.units, self._log_lik, self._group_of, *_ = held_out(source, group)
        self.is_new_group = bool(source.description.effects)
        """Whether the weights are for groups whose own effects are drawn anew."""
        self._tails = Tails.of(source.description, self.units.layout, r_eff)
        self._tails.rule(source.n_draws, len(self.units))  # Checks r_eff as a whole.
        self.cautions = (*source.description.cautions, *self._tails.cautions(source.n_draws))
        draws = draws_of_x(source, x)
        self.layout, pairing = _pair_columns(self.units, x)
        """Of the columns of x, once they are in the order of the log-likelihood."""
        self.unit_of = self.units.unit_of if self.layout is self.units.observations else None
        """The unit of each column of x; None if the columns are the units."""
        self.x = selected(x.reader, draws, pairing.order)
        """In the order of the log-likelihood, on both axes."""
        about, of_x = source.description, x.description
        require_one_order(self.layout, {"x": of_x.columns, **labelled_layouts(group=group)})
        self.outcome = Outcome(
            layout=_layout_for_y(self.layout, of_x.columns, pairing),
            variables=about.variables or of_x.variables,
            other_outcomes=about.other_outcomes,
            fitted=about.observed if self.layout is self.units.observations else None,
            group=group,
        )
        widths = (self._log_lik.block_width(), self.x.block_width())
        self._width, self._threads = min(widths) if chunk_size is None else chunk_size, threads

    @property
    def n_draws(self) -> int:
        return self.x.n_draws

    def summarise(
        self, kind: str, probabilities: Floats | None = None, y: Floats | None = None, seed: int = 0
    ) -> Summaries:
        parts = [
            _core.summarise(
                kind,
                self.x.block(columns, self._threads),
                log_lik,
                first=columns.start,
                tail=self._tails.of_units(units).rule(self.n_draws, columns.stop - columns.start),
                probabilities=probabilities,
                y=None if y is None else y[columns],
                seed=seed,
                threads=self._threads,
            )
            for columns, log_lik, units in self._spans()
        ]
        values = np.concatenate([part["values"] for part in parts]).reshape(self.x.n_columns, -1)
        return Summaries(
            values.T.copy(),
            np.concatenate([part["pareto_k"] for part in parts]),
            np.concatenate([part["unmixed"] for part in parts]),
        )

    def _spans(self) -> Iterator[_Span]:
        if self._group_of is None and self.unit_of is None:
            return self._column_by_column()
        if self._group_of is not None and self._group_of is self.unit_of:
            return self._stretch_by_stretch(self._group_of)
        return self._from_all_sums()

    def _column_by_column(self) -> Iterator[_Span]:
        for columns in self.x.spans(self._width):
            yield _Span(columns, self._log_lik.block(columns, self._threads), columns)

    def _stretch_by_stretch(self, group_of: Indices) -> Iterator[_Span]:
        """Both have a column per observation, so only the groups in hand need their sums."""
        for stretch in _closed_stretches(group_of, BLOCK_CELLS // self.n_draws):
            groups, local = np.unique(group_of[stretch], return_inverse=True)
            sums = self._sums(stretch, local)
            for columns in self.x.spans(self._width, stretch):
                own = GroupColumns(sums, np.searchsorted(groups, group_of[columns]))
                yield _Span(columns, own, group_of[columns])

    def _from_all_sums(self) -> Iterator[_Span]:
        each_unit = np.arange(len(self.units))
        group_of = each_unit if self._group_of is None else self._group_of
        sums = self._sums(slice(0, self._log_lik.n_columns), group_of)
        unit_of = each_unit if self.unit_of is None else self.unit_of
        for columns in self.x.spans(self._width):
            yield _Span(columns, GroupColumns(sums, unit_of[columns]), unit_of[columns])

    def _sums(self, stretch: slice, group_of: Indices) -> Floats:
        return group_sums(self._log_lik, stretch, group_of, self._width, self._threads)


def draws_of_x(source: Source, x: Source) -> Indices | None:
    """For each draw of the log-likelihood, its position in x."""
    try:
        return pair_draws(source.description.draws, x.description.draws)
    except Mismatch as mismatch:
        raise ValueError(
            f"cannot pair the draws of log_lik and x: {mismatch}. Both must come from one fit; "
            "if they are only numbered differently, drop the labels of x"
        ) from None


def _layout_for_y(layout: Layout, of_x: Layout, pairing: Pairing) -> Layout:
    """Where only x has labels, they are what y can be paired with."""
    is_by_position = pairing.order is None and not pairing.by_label
    return of_x if is_by_position and not layout.is_labelled and not of_x.is_bare else layout


def _pair_columns(units: Units, x: Source) -> tuple[Layout, Pairing]:
    """Whether x has a column per observation or per group, and which column goes with each."""
    own = x.description.columns
    is_by_group = len(units) != units.n_obs and own.size == len(units)
    layout = units.layout if is_by_group else units.observations
    try:
        return layout, pair_argument(layout, own, _RULES)
    except SizeMismatch:
        per_group = f", or one column per group ({len(units)})" * (len(units) != units.n_obs)
        raise ValueError(
            f"x has shape {x.shape}, and must have the {units.n_obs} observations of "
            f"log_lik{per_group}"
        ) from None
    except Mismatch as mismatch:
        raise ValueError(f"cannot pair the columns of log_lik and x: {mismatch}") from None


def _closed_stretches(group_of: Indices, length: int) -> Iterator[slice]:
    """Runs of about `length` observations that no group straddles, so few sums are held at once."""
    reach = np.maximum.accumulate(last_members(group_of)[group_of])
    possible_ends = np.flatnonzero(reach == np.arange(len(group_of))) + 1
    is_last_in_its_length = np.append(np.diff(possible_ends // max(length, 1)) > 0, True)
    ends = possible_ends[is_last_in_its_length].tolist()
    return itertools.starmap(slice, itertools.pairwise([0, *ends]))
