"""The later steps of the ladder, for the units that importance sampling left in doubt."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np

from ... import _core
from ..._base.arguments import seed_value, whole_number
from ..._base.core_results import Repair
from ..._base.progress import Advance, progress
from .ledger import Ledger


@dataclass(frozen=True)
class Effort:
    """The arguments that say how a ladder is climbed."""

    seed: int = 0
    max_refits: int | None = None
    show_progress: bool = True
    threads: int | None = None

    def __post_init__(self) -> None:
        seed_value(self.seed)
        if self.max_refits is not None:
            whole_number("max_refits", self.max_refits, 0)

    def progress(self, task: str, total: int, unit: str) -> AbstractContextManager[Advance]:
        return progress(total, unit, force=self.show_progress and total > 0, task=task)


class Repairs:
    """It remembers what it has tried, so that after an interrupt it goes on from there."""

    def __init__(self, ladder: _core.Ladder, ledger: Ledger) -> None:
        self._ladder, self._ledger = ladder, ledger
        self.on_repair: Callable[[int, Repair], None] | None = None
        """Is told of each repair that is kept."""
        self._was_matched, self._was_refitted = np.zeros((2, len(ledger.elpd)), bool)

    @property
    def n_refits(self) -> int:
        return int(self._was_refitted.sum())

    def finish(self, effort: Effort) -> None:
        ledger = self._ledger
        doubted = np.flatnonzero(~ledger.is_settled & ~self._was_matched)
        with effort.progress("Moment matching", len(doubted), "units") as advance:
            for unit in doubted.tolist():
                self._match(unit, effort.threads)
                advance(1)

        doubted = np.flatnonzero(~ledger.is_settled & ~self._was_refitted)
        worst_first = doubted[np.argsort(-ledger.pareto_k[doubted], kind="stable")]
        if effort.max_refits is not None:
            worst_first = worst_first[: max(effort.max_refits - self.n_refits, 0)]
        with effort.progress("Refitting", len(worst_first), "units") as advance:
            for unit in worst_first.tolist():
                self._refit(unit, effort.threads)
                advance(1)

    def _match(self, unit: int, threads: int | None) -> None:
        found = self._ladder.match_moments(unit, threads)
        if found is not None:
            k = found["score"]["pareto_k"]
            # An estimate that is not trusted may replace a worse one, but may not clear its flag.
            is_flagged_but_better = (
                _core.k_threshold(self._ledger.n_draws) < k < self._ledger.pareto_k[unit]
            )
            if found["is_trusted"] or is_flagged_but_better:
                self._enter(unit, found, "moment_matching")
        self._was_matched[unit] = True

    def _refit(self, unit: int, threads: int | None) -> None:
        if (found := self._ladder.refit(unit, threads)) is not None:
            self._enter(unit, found, "refit")
        self._was_refitted[unit] = True

    def _enter(self, unit: int, found: Repair, method: str) -> None:
        if self.on_repair is not None:
            self.on_repair(unit, found)
        self._ledger.enter_repair(unit, found, method)
