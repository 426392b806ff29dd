"""A long table, with a row for each draw and observation, as arrays of draws x observations."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..._base.arguments import floats
from ..._base.text import listing
from ..._base.types import Array, Floats, Indices
from ...results.labelled import Labelled
from ...results.labels import counts_from, encode, zipped
from ...results.layout import Axis, Layout
from ..description import Description
from ..draws import draws_of
from ..readers.memory import MemoryReader
from ..roles import FLAT, LOG_LIK, OBSERVED, Choice, Request
from ..source import Source
from ..weights import stated_weights
from .bookkeeping import Bookkeeping, has_fractions
from .container import Container
from .elements import element
from .frames import Frame


def joint_codes(columns: Sequence[Array], what: str) -> Indices:
    """Each row's position among the distinct combinations of these labels, in sorted order."""
    joint = np.zeros(len(columns[0]), np.intp)
    for values in columns:
        labels, codes = encode(values, what, "row")
        _, joint = encode(joint * len(labels) + codes, what, "row")
    return joint


class LongTable(Container):
    """A column that has the same values in every draw describes the observations."""

    def __init__(
        self, frame: Frame, columns: Bookkeeping, draw_labels: Mapping[str, Array], where: str
    ) -> None:
        super().__init__(where)
        draw_of = joint_codes(list(draw_labels.values()), "draw label")
        if np.ptp(sizes := np.bincount(draw_of)):
            raise ValueError(
                f"{where} has several rows for a draw, but from {sizes.min()} to {sizes.max()} of "
                "them; a long table needs one row for every draw and observation"
            )
        rows = np.argsort(draw_of, kind="stable").reshape(len(sizes), -1)
        table = {
            str(frame.names[at]): frame.column(at) for at in (*columns.row_labels, *columns.rest)
        }
        row_labels = {str(frame.names[at]) for at in columns.row_labels}
        self._labels = [name for name, values in table.items() if _describes(values[rows])]
        self._values = [name for name in table if name not in {*self._labels, *row_labels}]
        self._keys = [name for name in self._labels if not OBSERVED.claims(name)]
        by_label = self._by_observation(table, rows)
        # Where every draw lists the observations in one order, plain arrays will follow that.
        is_in_one_order = bool((np.argsort(by_label) == np.argsort(by_label[0])).all())
        self._table, self._rows = table, rows if is_in_one_order else by_label
        self._layout = Layout((self._observation_axis(is_in_one_order),))
        first_rows = self._rows[:, 0]
        coordinates = {name: labels[first_rows] for name, labels in draw_labels.items()}
        draws = draws_of(Layout((Axis(len(rows), coordinates=coordinates),)))
        in_order = self._rows if draws.rows is None else self._rows[draws.rows]

        def of_draws(name: str) -> Floats:
            values = floats(name, frame.column(columns.weights[name]))[in_order]
            if (values != values[:, :1]).any():
                raise ValueError(f"{name} in {where} differs between the rows of one draw")
            return values[:, 0].copy()

        self._draws = replace(draws, weights=stated_weights(columns.weights, of_draws, where))

    def _by_observation(self, table: Mapping[str, Array], rows: Indices) -> Indices:
        """The row of each draw and observation."""
        has_elements = any(element(name).subscript is not None for name in self._values)
        if self._keys and not has_elements:
            observation_of = joint_codes([table[name] for name in self._keys], "label")[rows]
            order = np.argsort(observation_of, axis=1)
            in_order = np.take_along_axis(observation_of, order, axis=1)
            if (in_order == np.arange(rows.shape[1])).all():
                return np.take_along_axis(rows, order, axis=1)
        raise ValueError(
            f"{self.where} has {rows.shape[1]} rows for each draw, and no column that tells their "
            "observations apart. If they are different chains, add a chain column"
        )

    def sections(self) -> Mapping[str, Sequence[str]]:
        return {FLAT: [*self._values, *(name for name in self._labels if name not in self._keys)]}

    def data(self, section: str, name: str) -> object:
        if name not in self._labels:
            return super().data(section, name)
        return self._of_observations(name)

    def _of_observations(self, name: str) -> Labelled:
        return Labelled(self._table[name][self._rows[0]], self._layout)

    def _observation_axis(self, is_in_one_order: bool) -> Axis:
        keys = {name: self._table[name][self._rows[0]] for name in self._keys}
        size = self._rows.shape[1]
        name = next((name for name, own in keys.items() if len(set(own.tolist())) == size), None)
        labels = zipped(list(keys.values())) if name is None else keys[name]
        others = {other: own for other, own in keys.items() if other != name}
        are_numbered = counts_from(labels, 0, 1)
        is_ordered = is_in_one_order or are_numbered
        return Axis(size, name, labels, are_numbered, coordinates=others, is_ordered=is_ordered)

    def sources(self, choice: Choice, request: Request) -> dict[str, Source]:
        for name in self._keys:
            _require_one_variable(name, self._of_observations(name).values, self.where)
        groupings = {name: partial(self._of_observations, name) for name in self._keys}
        about = Description(self.where, self._draws, self._layout, groupings=groupings)
        return {
            name: Source(MemoryReader(self._table[name][self._rows], 1, self.where), about)
            for name in choice.names
        }


def _describes(by_draw: Array) -> bool:
    """Whether a column, as draws x rows, has the same values in each draw."""
    if by_draw.dtype.kind == "f" and (np.isnan(by_draw).any() or by_draw.min() == by_draw.max()):
        return not has_fractions(by_draw) and not np.isnan(by_draw).any()
    codes = np.sort(encode(by_draw, "label", "row")[1].reshape(by_draw.shape), axis=1)
    return bool((codes == codes[0]).all())


def _require_one_variable(name: str, labels: Array, where: str) -> None:
    """A melted table of all parameters has the log-likelihood in only some of its rows."""
    if labels.dtype.kind not in "OUT":
        return
    variables = list(dict.fromkeys(element(label).variable for label in labels))
    if len(variables) > 1 and any(map(LOG_LIK.claims, variables)):
        raise ValueError(
            f"the column {name} of {where} names several variables ({listing(variables)}); keep "
            "the rows of one"
        )
