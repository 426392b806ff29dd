"""Streaming draws of a quantity beside the log-likelihood that weights each of its columns."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from . import _core
from ._base.arguments import finite, one_per
from ._base.types import Floats, Indices
from ._engine import Tails
from .sources import VarName, as_source, companion, observed
from .sources.base import BLOCK_CELLS
from .units import last_members


class WeightedColumns:
    """`x` has a column per observation or per unit, and so, independently, has the source."""

    def __init__(
        self,
        x: Any,
        log_lik: Any,
        group: Any,
        r_eff: Any,
        var_name: VarName,
        chunk_size: int | None,
        threads: int | None,
    ) -> None:
        source = as_source(log_lik, var_name)
        self.x, self._tails = companion(x, source, "x"), Tails.of(source, r_eff)
        self._source, self.units, self._group_of = source.held_out(group)
        self._width = (
            min(source.block_width(), self.x.block_width()) if chunk_size is None else chunk_size
        )
        self._threads = threads
        n_obs, n_units = self.units.n_obs, len(self.units)
        self._tails.rule(source.n_draws, n_units)
        if self.x.n_draws != source.n_draws or self.x.n_obs not in (n_obs, n_units):
            per_group = f", or one column per group ({n_units})" if n_units != n_obs else ""
            raise ValueError(
                f"x has shape {self.x.shape}, and must have the {source.n_draws} draws and "
                f"{n_obs} observations of log_lik{per_group}"
            )
        self.unit_of = self.units.unit_of if self.x.n_obs == n_obs else None
        """The unit of each column of x; None if the columns are the units."""
        labels = self.units.labels if self.unit_of is None else self.units.obs_labels
        self.labels = np.arange(self.x.n_obs) if labels is None else labels

    def observed(self, y: Any) -> Floats:
        values = finite("y", observed(y, self.x), "observation")
        return one_per("y", values, self.x.n_obs, "column of x", scalar=False)

    def summarise(
        self, kind: str, probabilities: Floats | None = None, y: Floats | None = None, seed: int = 0
    ) -> Floats:
        """The summary's values, and then k, x columns."""
        parts, shared = [], np.empty(0) if probabilities is None else probabilities
        for columns, log_lik, units in self._weightings():
            width, given = columns.stop - columns.start, shared if y is None else y[columns]
            rule = self._tails.of_units(units).rule(self.x.n_draws, width)
            x = self.x.block(columns, self._threads)
            flat = _core.summarise(
                kind, x, log_lik, columns.start, rule, given, seed, self._threads
            )
            parts.append(flat.reshape(width, -1))
        return np.concatenate(parts).T.copy()

    def _weightings(self) -> Iterator[tuple[slice, Any, slice | Indices]]:
        """Spans of x, each with its log-likelihood and the units that this belongs to."""
        source, group_of = self._source, self._group_of
        if group_of is None and self.unit_of is None:
            for columns in self.x.spans(self._width):
                yield columns, source.block(columns, self._threads), columns
        elif group_of is None or self.unit_of is None:
            each_unit = np.arange(len(self.units))
            sums = self._sums(slice(0, source.n_obs), each_unit if group_of is None else group_of)
            unit_of = each_unit if self.unit_of is None else self.unit_of
            for columns in self.x.spans(self._width):
                yield columns, (sums, unit_of[columns]), unit_of[columns]
        else:
            for stretch in _closed_stretches(group_of, BLOCK_CELLS // source.n_draws):
                groups, local = np.unique(group_of[stretch], return_inverse=True)
                sums = self._sums(stretch, local)
                for columns in self.x.spans(self._width, stretch):
                    yield (
                        columns,
                        (sums, np.searchsorted(groups, group_of[columns])),
                        group_of[columns],
                    )

    def _sums(self, stretch: slice, group_of: Indices) -> Floats:
        source, threads = self._source, self._threads
        adder = _core.GroupSums(source.n_draws, group_of)
        sums = np.empty((group_of.max() + 1, source.n_draws))
        for columns in source.spans(self._width, stretch):
            adder.push(source.block(columns, threads), columns.start, sums, threads)
        return sums


def _closed_stretches(group_of: Indices, length: int) -> Iterator[slice]:
    """Runs of about `length` observations that no group straddles, so few sums are held at once."""
    reach = np.maximum.accumulate(last_members(group_of)[group_of])
    ends = np.flatnonzero(reach == np.arange(len(group_of))) + 1
    ends = ends[np.append(np.diff(ends // max(length, 1)) > 0, True)]
    return itertools.starmap(slice, itertools.pairwise([0, *ends.tolist()]))
