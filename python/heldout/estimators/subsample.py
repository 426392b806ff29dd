"""Scoring a random sample of the units, and a cheap surrogate of them all."""

import numbers
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from .._base.arguments import finite, seed_value, whole_number
from .._base.extras import is_posterior
from .._base.types import Array, Floats, Indices, Labels, Numbers
from ..engine.job import Job
from ..engine.scan import score_columns
from ..engine.tails import Tails
from ..results.alignment import aligned_numbers
from ..results.elpd import Elpd
from ..results.estimates import NOT_SAMPLED
from ..results.layout import Layout
from ..results.units import Units, positions_of, shuffled_ranks
from ..sources.readers.reader import Reader
from ..sources.source import HeldOut, Source

if TYPE_CHECKING:
    from ..models.posterior import Posterior

_WHERE_NOT_SAMPLED: dict[str, Any] = {
    **dict.fromkeys(("elpd_i", "p_i", "mcse_i", "pareto_k", "n_eff", "r_eff"), np.nan),
    **dict.fromkeys(("unmixed", "unsettled"), False),
    "refit_draws": 0,
}


class Subsample(NamedTuple):
    whole: HeldOut
    chosen: Indices
    """Ascending."""

    @classmethod
    def of(cls, subsample: int | Labels, whole: HeldOut, seed: int) -> Subsample:
        """With one seed, a smaller sample is a part of a larger one."""
        if isinstance(subsample, bool | np.bool_):
            raise TypeError(f"subsample must be a number of units or their labels, got {subsample}")
        if isinstance(subsample, numbers.Number):
            size = whole_number("subsample", subsample, 2)
            return cls(whole, np.flatnonzero(shuffled_ranks(whole.units, seed_value(seed)) < size))
        chosen = positions_of("subsample", cast(Labels, subsample), whole.units)
        if len(chosen) < 2:
            raise ValueError(f"subsample must have at least 2 units, got {len(chosen)}")
        return cls(whole, chosen)

    @property
    def is_everything(self) -> bool:
        return len(self.chosen) == len(self.whole.units)

    def narrowed(self, whole: HeldOut, tails: Tails) -> tuple[HeldOut, Tails]:
        """How to score the chosen units alone."""
        chosen, group_of = self.chosen, None
        columns = chosen
        if whole.group_of is not None:
            columns = np.flatnonzero(np.isin(whole.group_of, chosen))
            group_of = np.searchsorted(chosen, whole.group_of[columns])
        labels = whole.units.layout.labels_or_positions[chosen]
        part = HeldOut(
            Units(whole.units.kind, Layout.of_labels(labels)),
            _Checked(whole.reader.subset(columns), columns),
            group_of,
            whole.method if isinstance(whole.method, str) else whole.method[chosen],
            columns,
        )
        return part, tails.of_units(chosen)

    def surrogate(
        self,
        given: Numbers | None,
        source: Source,
        chunk_size: int | None,
        threads: int | None,
    ) -> Floats:
        """For every unit. Zeros stand for none."""
        whole, about = self.whole, source.description
        if given is not None:
            values = aligned_numbers(
                "surrogate", about.without_gaps("surrogate", given), about.columns
            )
            finite("surrogate", values, "observation")
            if about.groups is None and whole.units.unit_of is not None:
                return np.bincount(whole.units.unit_of, values).astype(float)
            return _by_unit(values, None if len(values) == len(whole.units) else whole.group_of)
        if is_posterior(source):
            posterior = cast("Posterior", source).for_units(whole.group_of)
            [at_mean] = posterior.density.log_lik(posterior.points.mean(0, keepdims=True))
            if np.isfinite(at_mean).all():
                return _by_unit(at_mean, whole.group_of)
        elif not whole.reader.is_costly:
            job = Job(Tails.of(about, whole.units.layout), waic=True)
            scores = score_columns(whole.reader, whole.group_of, job, chunk_size, threads)
            if np.isfinite(scores["p_waic"]).all():
                return scores["lppd"] - scores["p_waic"]
        return np.zeros(len(whole.units))

    def expanded(self, part: Elpd, surrogate: Floats) -> Elpd:
        """The result for all units, from that for the chosen ones."""

        def spread(values: Array, absent: Any) -> Array:
            whole = np.full(len(surrogate), absent, np.result_type(values, np.array(absent)))
            whole[self.chosen] = values
            return whole

        fields: dict[str, Any] = {
            name: spread(values, absent)
            for name, absent in _WHERE_NOT_SAMPLED.items()
            if isinstance(values := getattr(part, name), np.ndarray)
        }
        if not part.estimable.all():
            raise ValueError(
                f"{part.labels[~part.estimable][0]} cannot be predicted from the other data, so "
                "a subsample cannot stand for all the units; leave subsample out"
            )
        status = (
            np.zeros(part.n_units, np.uint8) if part.status_codes is None else part.status_codes
        )
        return replace(
            part,
            **fields,
            units=self.whole.units,
            status_codes=spread(status, np.uint8(NOT_SAMPLED)),
            unit_methods=None if part.unit_methods is None else spread(part.method_i, part.method),
            surrogate_i=surrogate,
            joint_mcse=None,
        )


def _by_unit(values: Array, group_of: Indices | None) -> Floats:
    return (values if group_of is None else np.bincount(group_of, values)).astype(float)


class _Checked(Reader):
    """The core would name a bad value's place within the sample, which the user does not know."""

    def __init__(self, inner: Reader, columns: Indices) -> None:
        super().__init__(inner.n_draws, inner.n_columns, inner.name)
        self._inner, self._columns = inner, columns

    def block_width(self) -> int:
        return self._inner.block_width()

    def read(self, columns: slice, threads: int | None) -> Array:
        block = self._inner.block(columns, threads)
        if not np.isfinite(block).all():
            values = block.reshape(self.n_draws, -1)
            draw, at = np.argwhere(~np.isfinite(values))[0]
            raise ValueError(
                f"log_lik must be finite, got {values[draw, at]} at draw {draw}, observation "
                f"{self._columns[columns][at]}"
            )
        return block
