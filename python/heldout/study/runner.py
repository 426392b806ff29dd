"""Running the study into a folder, resuming where an earlier run stopped."""

import csv
import io
import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from .._base.formats import jsonable
from .._base.progress import progress as progress_bar
from .._base.text import Part, Summarised
from . import report
from .decision import Decision, decide
from .folder import DECISION, HTML_REPORT, NETWORKS, SUMMARY, Folder, claim
from .grid import Cell, Plan
from .measures import NETWORK_COLUMNS, Row, Summary, network_rows, summary_rows
from .replicates import Replicates, simulate


@dataclass(frozen=True, repr=False)
class StudyResult(Summarised):
    """A finished run. Printing it gives the report's verdict."""

    out: Path
    plan: Plan
    summary: list[Row]
    """The rows of summary.csv."""
    decision: Decision
    """The contents of decision.json."""
    figures_missing: str | None
    """Why the report has no figures, if it has none."""

    def summary_parts(self) -> list[Part]:
        # Decided afresh, since the decision in a pickle from version 0.1 lacks some findings.
        parts = report.verdict(decide(self.plan, Summary(self.summary)))
        parts.append(f"Report: {self.out / HTML_REPORT}")
        if self.figures_missing:
            parts.append(self.figures_missing)
        return parts


def run_study(
    out: str | os.PathLike[str],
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
    """Run the simulation study, and write its tables, decision and report to a folder.

    The defaults are the registered run. A cell is one combination of the levels of `ipd_studies`,
    `tau` and `leverage`.

    Parameters
    ----------
    out
        The run's folder. Cells that it already holds for the same plan are not run again.
    replicates
        Simulated networks per cell.
    draws
        Posterior draws per model and network.
    seed
        A network depends only on this, its cell's levels and its index.
    ipd_studies
        Levels of the number of studies that report individual patient data.
    tau
        Levels of the SD of the studies' deviations from the common treatment effect.
    leverage
        Levels among "none" and "one". With "one", a study is large and far from the others on the
        covariate.
    overwrite
        Replace whatever run the folder holds, unless that run is still going.
    progress
        Show a progress bar.
    threads
        By default, every core. Results do not depend on it.

    Returns
    -------
    StudyResult
        `decision` holds the findings, as in decision.json. `summary` has a dict per cell, unit,
        model and method, as in summary.csv.

    Raises
    ------
    ValueError
        If another run is using the folder, or it holds other results and `overwrite` is not set.
    """
    plan = Plan(replicates, draws, seed, ipd_studies, tau, leverage)
    with claim(Path(out), plan, overwrite=overwrite) as folder:
        results = _finish_cells(folder, threads, progress)
        rows = [row for cell in plan.cells for row in summary_rows(cell, results[cell])]
        summary = Summary(rows)
        decision = decide(plan, summary)
        _write_tables(folder, results, rows)
        folder.write(DECISION, json.dumps(decision, indent=2, allow_nan=False) + "\n")
        figures_missing = report.write(folder, results, summary, decision)
    return StudyResult(folder.path, plan, rows, decision, figures_missing)


def _finish_cells(folder: Folder, threads: int | None, progress: bool) -> dict[Cell, Replicates]:
    plan = folder.plan
    results = {}
    with progress_bar(len(plan.cells) * plan.replicates, "networks", force=progress) as advance:
        for cell in plan.cells:
            replicates = folder.load(cell)
            if replicates is None:
                replicates = simulate(plan, cell, threads, advance)
                folder.save(cell, replicates)
            else:
                advance(plan.replicates)
            results[cell] = replicates
    return results


def _write_tables(folder: Folder, results: dict[Cell, Replicates], summary: list[Row]) -> None:
    # A NaN becomes None, which is written as an empty field.
    summary_values = (jsonable(row).values() for row in summary)
    folder.write(SUMMARY, _as_csv(summary[0].keys(), summary_values))
    networks = (row for cell in results for row in network_rows(cell, results[cell]))
    folder.write(NETWORKS, _as_csv(NETWORK_COLUMNS, networks))


def _as_csv(header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(rows)
    return text.getvalue()
