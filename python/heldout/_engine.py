"""One pass of the Rust criteria engine over a source, and its output as `Elpd` results."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from . import _core
from ._base.arguments import floats, whole_number
from ._base.types import Array, Floats, Indices
from .elpd import Elpd
from .sources import Source
from .units import Units


@dataclass(frozen=True)
class Tails:
    """How tails are chosen. Unlike the core's rule, this can be sent to another process."""

    r_eff: float | Floats | None
    """None means that it is estimated from the chains."""
    n_chains: int
    tail_len: int | None = None
    drop_ties: bool = False

    @classmethod
    def of(cls, source: Source, r_eff: Any, tail_len: int | None = None) -> "Tails":
        if tail_len is not None:
            tail_len = whole_number("tail_len", tail_len, 0)
        if type(r_eff) is float:
            return cls(r_eff, 1, tail_len)
        if not isinstance(r_eff, str):
            values = floats("r_eff", source.aligned(r_eff))
            return cls(float(values) if values.ndim == 0 else values.flatten(), 1, tail_len)
        if r_eff != "auto":
            raise ValueError(
                f'r_eff must be a number, one number per unit or "auto"; got {r_eff!r}'
            )
        return cls(
            None, source.require_chains("use r_eff=relative_eff(log_lik, chain_id)"), tail_len
        )

    def of_units(self, units: slice | Indices) -> "Tails":
        """For a part of the job."""
        return (
            replace(self, r_eff=self.r_eff[units]) if isinstance(self.r_eff, np.ndarray) else self
        )

    def rule(self, n_draws: int, n_units: int) -> _core.TailRule:
        return _core.TailRule(
            n_draws, n_units, self.r_eff, self.n_chains, self.tail_len, self.drop_ties
        )


@dataclass(frozen=True)
class Scores:
    """The per-unit arrays of one pass."""

    source: Source
    units: Units
    tails: Tails | None
    fields: dict[str, Array]

    def loo(self) -> Elpd:
        assert self.tails is not None
        return self._result(
            self.source.method,
            self.fields["elpd_loo"],
            p_i=self.fields["p_loo"],
            mcse_i=self.fields["mcse"],
            pareto_k=self.fields["pareto_k"],
            n_eff=self.fields["n_eff"],
            status_codes=self.fields["status"],
            r_eff=self.fields.get("r_eff", self.tails.r_eff),
            r_eff_estimated=self.tails.r_eff is None,
        )

    def waic(self) -> Elpd:
        return self._result(
            "waic", self.fields["lppd"] - self.fields["p_waic"], p_i=self.fields["p_waic"]
        )

    def _result(self, method: str, elpd_i: Floats, **fields: Any) -> Elpd:
        coords = self.source.obs_coords if self.units.unit_of is None else None
        return Elpd(
            self.units, method, elpd_i, n_draws=self.source.n_draws, obs_coords=coords, **fields
        )


def score(
    source: Source,
    group: Any,
    tails: Tails | None,
    *,
    waic: bool = False,
    mean: bool = False,
    chunk_size: int | None = None,
    threads: int | None = None,
) -> Scores:
    """PSIS-LOO is computed if there are `tails`."""
    source, units, group_of = source.held_out(group)
    rule = None if tails is None else tails.rule(source.n_draws, len(units))
    if (lazy := source.dask_array()) is not None:
        from ._distributed import score_in_place

        return Scores(
            source, units, tails, score_in_place(lazy, group_of, tails, waic, mean, threads)
        )
    scorer = _core.Scorer(source.n_draws, source.n_obs, group_of, rule, waic, mean, 0)
    for _, block in source.blocks(chunk_size, threads):
        scorer.push(block, threads)
        del block  # So that two blocks are never held at once.
    return Scores(source, units, tails, scorer.finish())
