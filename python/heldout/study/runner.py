"""Running the study into a folder, resuming where an earlier run stopped."""

import csv
import io
import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._base.formats import jsonable, write_atomically
from .._base.progress import progress as progress_bar
from .._base.text import Part, Summarised
from . import report
from .cells import Folder, simulate
from .decision import decide
from .grid import Plan
from .measures import NETWORK_COLUMNS, Row, network_rows, summarise


@dataclass(frozen=True, repr=False)
class StudyResult(Summarised):
    out: Path
    plan: Plan
    summary: list[Row]
    """The rows of summary.csv."""
    decision: dict[str, Any]
    """The contents of decision.json."""
    figures_missing: str | None
    """Why the report has no figures, if it has none."""

    def summary_parts(self) -> list[Part]:
        missing = [self.figures_missing] if self.figures_missing else []
        return [*report.verdict(self.decision), f"Report: {self.out / 'report.html'}", *missing]


def run_study(
    out: "str | os.PathLike[str]",
    *,
    replicates: int = Plan.replicates,
    draws: int = Plan.draws,
    seed: int = Plan.seed,
    ipd_studies: Sequence[int] = Plan.ipd_studies,
    tau: Sequence[float] = Plan.tau,
    leverage: Sequence[str] = Plan.leverage,
    overwrite: bool = False,
    progress: bool = False,
    threads: int | None = None,
) -> StudyResult:
    """Run the simulation study, and write its tables, decision and report to the folder `out`.

    The defaults are the registered run. Cells that the folder already holds are not run again, and
    a folder with a different run is refused unless `overwrite` is set.
    """
    levels: tuple[Any, ...] = (ipd_studies, tau, leverage)
    plan = Plan(replicates, draws, seed, *levels)
    folder, results = Folder(Path(out), plan, overwrite), {}
    with progress_bar(len(plan.cells) * plan.replicates, "networks", force=progress) as advance:
        for cell in plan.cells:
            if (finished := folder.load(cell)) is None:
                folder.save(cell, finished := simulate(plan, cell, threads, advance))
            else:
                advance(plan.replicates)
            results[cell] = finished
    summary = {
        key: row for cell, own in results.items() for key, row in summarise(cell, own).items()
    }
    rows, decision = list(summary.values()), jsonable(decide(plan, summary))
    _write_csv(folder.path / "summary.csv", rows[0], (jsonable(row).values() for row in rows))
    _write_csv(
        folder.path / "networks.csv",
        NETWORK_COLUMNS,
        (row for cell, own in results.items() for row in network_rows(cell, own)),
    )
    write_atomically(
        folder.path / "decision.json", json.dumps(decision, indent=2, allow_nan=False) + "\n"
    )
    return StudyResult(
        folder.path,
        plan,
        rows,
        decision,
        report.write(folder.path, plan, results, summary, decision),
    )


def _write_csv(path: Path, header: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(rows)
    write_atomically(path, text.getvalue())
