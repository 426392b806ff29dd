"""One pass of the criteria kernel over a source, and its output as `Elpd` results."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .. import _core
from .._base.core_results import Scores
from .._base.types import Array, Indices
from ..results.elpd import Elpd
from ..results.reliability import unless_none
from ..sources.axes import transposition_cautions
from ..sources.readers.reader import Reader
from ..sources.source import HeldOut, Source
from .job import Job

_CONSTANT = _core.STATUS_NAMES.index("constant")


def score_columns(
    reader: Reader, group_of: Indices | None, job: Job, chunk_size: int | None, threads: int | None
) -> Scores:
    if reader.dask_array is not None:
        from .distributed import score_in_place

        return score_in_place(reader.dask_array, group_of, job, threads)
    scorer = job.scorer(reader.n_draws, reader.n_columns, group_of)
    for _, block in reader.blocks(chunk_size, threads):
        scorer.push(block, threads)
        del block  # So that two blocks are never held at once.
    return scorer.finish()


class Scan(NamedTuple):
    source: Source
    held_out: HeldOut
    job: Job
    scores: Scores

    def loo(self) -> Elpd:
        scores, method, tails = self.scores, self.held_out.method, self.job.tails
        is_estimated = tails.r_eff is None
        return self._checked_for_transposition(
            Elpd(
                self.held_out.units,
                "mixture" if tails.is_mixture else _overall(method),
                scores["elpd_loo"],
                p_i=scores["p_loo"],
                mcse_i=scores["mcse"],
                pareto_k=None if tails.is_mixture else scores["pareto_k"],
                approximation_k=tails.approximation_k,
                n_eff=scores["n_eff"],
                n_draws=self.source.n_draws,
                r_eff=scores["r_eff"] if is_estimated else tails.r_eff,
                r_eff_estimated=is_estimated,
                status_codes=None if tails.is_mixture else scores["status"],
                unit_methods=None if isinstance(method, str) or tails.is_mixture else method,
                unmixed=unless_none(scores["unmixed"]),
                cautions=(
                    *self.source.description.cautions,
                    *tails.cautions(self.source.n_draws),
                    *_motionless_cautions(scores),
                ),
            )
        )

    def waic(self) -> Elpd:
        scores, tails = self.scores, self.job.tails
        return self._checked_for_transposition(
            Elpd(
                self.held_out.units,
                "waic",
                scores["lppd"] - scores["p_waic"],
                p_i=scores["p_waic"],
                n_draws=self.source.n_draws,
                unmixed=unless_none(scores["unmixed"]),
                approximation_k=tails.approximation_k,
                cautions=(*self.source.description.cautions, *tails.cautions(self.source.n_draws)),
            )
        )

    def _checked_for_transposition(self, result: Elpd) -> Elpd:
        if not self.source.description.may_be_transposed or self.held_out.group_of is not None:
            return result
        if _could_be_draws(result) and (found := transposition_cautions(self.source)):
            return replace(result, cautions=(*found, *result.cautions))
        return result


def _motionless_cautions(scores: Scores) -> tuple[str, ...]:
    """One constant column is exact. If all are, although they differ, the sampler never moved."""
    status = scores["status"]
    if status[0] != _CONSTANT or (status != _CONSTANT).any() or not np.ptp(scores["elpd_loo"]):
        return ()
    return ("Every draw is the same. Unless the model has no parameters, the sampler never moved.",)


def _overall(method: str | Array) -> str:
    """Where units differ in method, the result takes the name of any that is not plain PSIS."""
    if isinstance(method, str):
        return method
    return next((name for name in np.unique(method).tolist() if name != "psis"), "psis")


def _could_be_draws(result: Elpd) -> bool:
    """Whether the units are so alike, or fail so often, that the values deserve a second look.

    Real observations differ from each other far more than each varies over the draws.
    """
    assert result.p_i is not None
    (_, se), (p, _) = _core.sum_and_se(result.elpd_i), _core.sum_and_se(result.p_i)
    n_failed = sum(int(failed.sum()) for failed in result.failures.values())
    return se * se < p or 2 * n_failed > result.n_units


def scan(
    source: Source, held_out: HeldOut, job: Job, chunk_size: int | None, threads: int | None
) -> Scan:
    scores = score_columns(held_out.reader, held_out.group_of, job, chunk_size, threads)
    return Scan(source, held_out, job, scores)
