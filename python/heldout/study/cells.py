"""One cell's replicates: computing them, and keeping them in the run's folder."""

import io
import json
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .. import _core
from .._base.formats import FORMAT_VERSION, check_version, write_atomically
from .._base.types import Floats, Indices
from .grid import MODELS, Cell, Plan

ESTIMATORS = [tuple(pair) for pair in _core.STUDY_ESTIMATORS]
_BATCH = 50


@dataclass(frozen=True)
class Replicates:
    """The networks of one cell that did not fail."""

    indices: Indices
    totals: Floats
    """Network x model x estimator x field."""
    studies: Floats
    """Network x model x (psis, integrated) x study x (error, k)."""
    failures: dict[int, str]

    def field(self, name: str, unit: str, method: str) -> Floats:
        """Model x network."""
        return self.totals[:, :, ESTIMATORS.index((unit, method)), _core.STUDY_FIELDS.index(name)].T


def simulate(
    plan: Plan, cell: Cell, threads: int | None, advance: Callable[[int], object]
) -> Replicates:
    levels = (cell.ipd_studies, cell.tau, cell.leverage == "one")
    totals, studies = [], []
    failures: dict[int, str] = {}
    for first in range(0, plan.replicates, _BATCH):
        last = min(first + _BATCH, plan.replicates)
        own_totals, own_studies, failed = _core.study_replicates(
            levels, plan.seed, (first, last), plan.draws, threads
        )
        totals.append(own_totals)
        studies.append(own_studies)
        failures |= dict(failed)
        advance(last - first)
    return Replicates(
        np.delete(np.arange(plan.replicates), list(failures)),
        np.concatenate(totals).reshape(-1, len(MODELS), len(ESTIMATORS), len(_core.STUDY_FIELDS)),
        np.concatenate(studies).reshape(-1, len(MODELS), 2, _core.STUDY_N_STUDIES, 2),
        failures,
    )


class Folder:
    """A run's folder. `run.json` says whose it is, and `cells/` holds the finished cells."""

    def __init__(self, path: Path, plan: Plan, overwrite: bool) -> None:
        self.path, self._cells = path, path / "cells"
        manifest = path / "run.json"
        if overwrite:
            for stale in self._cells.glob("ipd*_tau*.npz"):
                stale.unlink()
        elif manifest.exists():
            if differences := _read_plan(manifest).departures(plan):
                raise ValueError(
                    f"{path} holds another run ({'; '.join(differences)}); choose another folder, "
                    "or pass overwrite"
                )
        elif taken := [name for name in OUTPUTS if (path / name).exists()]:
            raise ValueError(
                f"{path} already has {taken[0]}, which this run would replace; choose another "
                "folder, or pass overwrite"
            )
        path.mkdir(parents=True, exist_ok=True)
        write_atomically(
            manifest, json.dumps({"format_version": FORMAT_VERSION, "plan": vars(plan)}, indent=2)
        )
        self._cells.mkdir(exist_ok=True)

    def _file(self, cell: Cell) -> Path:
        return self._cells / f"ipd{cell.ipd_studies}_tau{cell.tau}_{cell.leverage}.npz"

    def load(self, cell: Cell) -> Replicates | None:
        """None if the cell is not finished.

        A damaged one is as good as that, since it can be redone.
        """
        try:
            with self._file(cell).open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
                stored = dict(archive)
        except (FileNotFoundError, zipfile.BadZipFile):
            return None
        about = json.loads(stored.pop("about").item())
        check_version(about, str(self._file(cell)))
        return Replicates(**stored, failures=dict(about["failures"]))

    def save(self, cell: Cell, replicates: Replicates) -> None:
        about = json.dumps(
            {"format_version": FORMAT_VERSION, "failures": list(replicates.failures.items())}
        )
        buffer = io.BytesIO()
        np.savez(
            buffer,
            about=about,
            indices=replicates.indices,
            totals=replicates.totals,
            studies=replicates.studies,
        )
        write_atomically(self._file(cell), buffer.getvalue())


OUTPUTS = (
    "summary.csv",
    "networks.csv",
    "decision.json",
    "report.md",
    "report.html",
    "cells",
    "figures",
)


def _read_plan(manifest: Path) -> Plan:
    try:
        stored = json.loads(manifest.read_bytes())
        check_version(stored, "it")
        return Plan(**stored["plan"])
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise ValueError(
            f"{manifest} is not a run that can be resumed ({error}); choose another folder, or "
            "pass overwrite"
        ) from None
