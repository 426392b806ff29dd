"""Tables with a row per draw: data frames, Parquet, Feather and delimited text."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..._base.arguments import floats
from ..._base.text import listing
from ..._base.types import Array
from ...results.labels import label_array
from ...results.layout import Axis, Layout
from ..description import Description
from ..draws import draws_of
from ..readers.memory import MemoryReader
from ..readers.reader import Reader, selected
from ..roles import FLAT, LOG_LIK, Choice, Request
from ..source import Source
from ..weights import stated_weights
from .bookkeeping import (
    Bookkeeping,
    find_bookkeeping,
    observation_columns,
    row_axis,
    sampler_columns,
)
from .container import Container
from .data_table import DataTable
from .elements import MAY_BE_ELEMENT, element, elements_of, variables_of
from .frames import Frame
from .long_table import LongTable, joint_codes

_CHAIN_AND_VARIABLE = re.compile(r"X?\d+\.[A-Za-z].*")
_DEFAULT_COLUMN = re.compile(r"[VX]1|f0|column_[01]")
"""What R, Arrow and polars call a first column that has no name. The 0 of pandas may be a label."""


def open_frame(frame: Frame, where: str, n_obs: int | None = None) -> Container:
    """With `n_obs`, the table is wanted for the observed values of that many observations."""
    # Only a long table of draws has a whole number of rows for each.
    if n_obs is not None and (frame.n_rows <= n_obs or frame.n_rows % n_obs):
        return DataTable(frame, where)
    columns = find_bookkeeping(frame, where)
    rows = row_axis(frame, columns)
    if "draw" in rows.coordinates and frame.n_rows:
        n_distinct = int(joint_codes(list(rows.coordinates.values()), "draw label").max()) + 1
        if n_distinct < frame.n_rows:
            if "chain" in rows.coordinates or not _are_stacked_chains(frame, columns, n_distinct):
                return LongTable(frame, columns, rows.coordinates, where)
            rows = replace(rows, coordinates={})
    return _WideTable(frame, columns, rows, where) if n_obs is None else DataTable(frame, where)


def _are_stacked_chains(frame: Frame, columns: Bookkeeping, n_distinct: int) -> bool:
    """Draw numbers also repeat in chains end to end. There, no other column repeats with them."""
    others = (
        frame.column(at) for at in (*columns.row_labels, *columns.rest[:3], *columns.rest[-3:])
    )
    return all(len(set(values.tolist())) > frame.n_rows // n_distinct for values in others)


class _WideTable(Container):
    def __init__(self, frame: Frame, columns: Bookkeeping, rows: Axis, where: str) -> None:
        super().__init__(where)
        self._frame, self._columns = frame, columns.rest
        draws = draws_of(Layout((rows,)))
        in_order = slice(None) if draws.rows is None else draws.rows
        weights = stated_weights(
            columns.weights,
            lambda name: floats(name, frame.column(columns.weights[name]))[in_order],
            where,
        )
        self._draws = replace(draws, weights=weights)

    @cached_property
    def _variables(self) -> dict[str, list[int]]:
        return variables_of(self._frame.names, self._columns)

    def sections(self) -> Mapping[str, Sequence[str]]:
        return {FLAT: list(self._variables)}

    def _has_only_observations(self) -> bool:
        """Whether nothing in the names says that the columns are variables of a posterior."""
        suspects = self._names(self._among_columns(self._frame.named(MAY_BE_ELEMENT.match)))
        mention = re.compile(LOG_LIK.usual_names, re.IGNORECASE).search
        if sum(mention(str(name)) is not None for name in suspects) not in (0, len(self._columns)):
            return False
        if not suspects:
            return True
        # pandas reads a repeated name a as a, a.1 and a.2, and no variable is also its own element.
        names = {str(name).strip() for name in self._names(self._columns)}
        return all(element(name).variable in names for name in suspects)

    def _among_columns(self, positions: list[int]) -> list[int]:
        return sorted(set(positions).intersection(self._columns)) if positions else []

    def _has_chains_side_by_side(self) -> bool:
        variables = (element(self._frame.names[at]).variable for at in self._columns)
        return all(map(_CHAIN_AND_VARIABLE.fullmatch, variables)) and len(self._variables) > 1

    def _refuse_other_tables(self, is_plain: bool) -> None:
        if self._has_chains_side_by_side():
            names = listing(self._names(self._columns), 3)
            raise ValueError(
                f"{self.where} has its chains side by side ({names}), as R writes a draws_array; "
                "save as_draws_df() of it"
            )
        if is_plain and (found := self._names(self._among_columns(sampler_columns(self._frame)))):
            raise ValueError(
                f"{self.where} has the column {found[0]}, so its other columns may be parameters. "
                "If they are observations, drop that column, or rename it if it is one too"
            )

    def select(self, request: Request) -> Source:
        is_plain = request.var_name is None and self._has_only_observations()
        self._refuse_other_tables(is_plain)
        if not is_plain:
            return super().select(request)
        is_log_lik = request.role == LOG_LIK
        positions = observation_columns(self._frame, self._columns, is_log_lik, self.where)
        axis = self._frame.column_levels(positions) or _plain_axis(self._names(positions))
        groupings = {name: labels.copy for name, labels in axis.coordinates.items()}
        about = Description(
            self.where, self._draws, Layout((axis,)), groupings=groupings, may_be_transposed=True
        )
        return Source(self._reader(positions), about)

    def sources(self, choice: Choice, request: Request) -> dict[str, Source]:
        sources = {}
        for name in choice.names:
            positions = self._variables[name]
            layout, groupings = elements_of(name, self._names(positions))
            about = Description(self.where, self._draws, layout, groupings=groupings)
            sources[name] = Source(self._reader(positions), about)
        return sources

    def _names(self, positions: list[int]) -> list[object]:
        return [self._frame.names[at] for at in positions]

    def _reader(self, positions: list[int]) -> Reader:
        reader: Reader = _FrameReader(self._frame, positions, self.where)
        if self._frame.is_read_whole and positions:
            reader = MemoryReader(self._frame.numbers(positions), 1, self.where)
        return selected(reader, self._draws.rows)


def _plain_axis(names: list[object]) -> Axis:
    counts = bool(names) and _only_count(names)
    return Axis(
        len(names),
        "column",
        label_array(names),
        counts,
        automatic=counts and _DEFAULT_COLUMN.fullmatch(str(names[0])) is not None,
    )


def _only_count(names: list[object]) -> bool:
    """Whether the names are 0, 1, 2 or 1, 2, 3, after any one prefix such as R's V."""
    first = re.fullmatch(r"(\D*)([01])", str(names[0]))
    if first is None:
        return False
    return all(str(name) == f"{first[1]}{at}" for at, name in enumerate(names, int(first[2])))


class _FrameReader(Reader):
    def __init__(self, frame: Frame, positions: list[int], name: str) -> None:
        super().__init__(frame.n_rows, len(positions), name)
        self._frame, self._positions = frame, positions

    def read(self, columns: slice, threads: int | None) -> Array:
        positions = self._positions[columns]
        block = self._frame.numbers(positions)
        if block.dtype.kind in "OUT":
            block = np.column_stack(list(map(self._converted, positions, block.T, strict=True)))
        return block[None]

    def _converted(self, position: int, values: Array) -> Array:
        try:
            return values.astype(float)
        except (TypeError, ValueError) as error:
            raise TypeError(
                f"the column {self._frame.names[position]} of {self.name} does not hold numbers: "
                f"{error}"
            ) from None
