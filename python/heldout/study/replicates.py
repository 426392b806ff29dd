"""One cell's simulated networks, and what each estimator gave on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .. import _core
from .._base.progress import Advance
from .._base.types import Floats, Indices
from .grid import Cell, Plan

TRUE_MODEL = "M1"
MODELS = ("M0", TRUE_MODEL)
REGISTERED_METHOD = "psis"
BATCH = 50  # Networks per call: enough to keep threads busy, few enough for a bar that moves.


class Estimator(NamedTuple):
    unit: str
    method: str


ESTIMATORS = [Estimator(**names) for names in _core.STUDY_ESTIMATORS]
UNITS = [unit for unit, method in ESTIMATORS if method == REGISTERED_METHOD]
STUDY_METHODS = [method for unit, method in ESTIMATORS if unit == "study"]
METHODS_KEPT_BY_STUDY = (REGISTERED_METHOD, "integrated")


class Totals(NamedTuple):
    """Sums over a network's held-out units. The fields are stored in this order."""

    terms: Floats
    elpd_exact: Floats
    elpd: Floats
    n_high_k: Floats
    error_flagged: Floats
    """Of the absolute errors of units with a high k."""
    error_unflagged: Floats


class StudyTerms(NamedTuple):
    """Single held-out studies. The fields are stored in this order."""

    error: Floats
    """The estimate minus the exact value."""
    pareto_k: Floats


@dataclass(frozen=True)
class Replicates:
    """The networks of one cell. Those that failed appear only in `failures`."""

    indices: Indices
    totals: Totals
    """Each field is network x model x estimator."""
    studies: StudyTerms
    """Each field is network x model x `METHODS_KEPT_BY_STUDY` x study."""
    failures: dict[int, str]
    """The cause, by the replicate's index."""

    def totals_of(self, model: str, unit: str, method: str = REGISTERED_METHOD) -> Totals:
        """One value per network in each field."""
        where = np.s_[:, MODELS.index(model), ESTIMATORS.index(Estimator(unit, method))]
        return Totals(*(field[where] for field in self.totals))

    def studies_of(self, model: str, method: str) -> StudyTerms:
        """Network x study in each field."""
        where = np.s_[:, MODELS.index(model), METHODS_KEPT_BY_STUDY.index(method)]
        return StudyTerms(*(field[where] for field in self.studies))


def simulate(plan: Plan, cell: Cell, threads: int | None, advance: Advance) -> Replicates:
    totals, studies = [], []
    failures: dict[int, str] = {}
    for start in range(0, plan.replicates, BATCH):
        stop = min(start + BATCH, plan.replicates)
        batch = _core.study_replicates(cell, plan.seed, start, stop, plan.draws, threads)
        totals.append(Totals(**batch["totals"]))
        studies.append(StudyTerms(**batch["studies"]))
        failures |= batch["failures"]
        advance(stop - start)
    return Replicates(
        indices=np.delete(np.arange(plan.replicates), list(failures)),
        totals=Totals(*_join_each_field(totals)),
        studies=StudyTerms(*_join_each_field(studies)),
        failures=failures,
    )


def _join_each_field(batches: Sequence[Sequence[Floats]]) -> list[Floats]:
    return [np.concatenate(parts) for parts in zip(*batches, strict=True)]
