"""A run's folder, which holds the results of one plan and is written by one run at a time.

A run keeps the operating system's lock on `run.lock` from its first write to its last, and the
system releases it however the process ends. For writers that ignore the lock, `run.json` and each
finished cell in `cells/` also say which plan they belong to.
"""

import io
import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .._base.formats import FORMAT_VERSION, check_version, write_atomically
from .figures import FIGURES
from .grid import Cell, Plan
from .replicates import Replicates, StudyTerms, Totals

MANIFEST = "run.json"
LOCK = "run.lock"
CELLS_FOLDER = "cells"
FIGURES_FOLDER = "figures"
SUMMARY = "summary.csv"
NETWORKS = "networks.csv"
DECISION = "decision.json"
MARKDOWN_REPORT = "report.md"
HTML_REPORT = "report.html"
RESULT_FILES = (SUMMARY, NETWORKS, DECISION, MARKDOWN_REPORT, HTML_REPORT)

_REMEDY = "choose another folder, or pass overwrite"


class Manifest(NamedTuple):
    plan: Plan
    cells_name_their_plan: bool
    """False in a folder that version 0.1 wrote."""


class StoredCell(NamedTuple):
    replicates: Replicates
    owner: object
    """The plan and cell that the file names, as JSON values. None if version 0.1 wrote it."""


class Folder:
    """The folder of a run that holds its lock. Get one from `claim`."""

    def __init__(self, path: Path, plan: Plan) -> None:
        self.path = path
        self.plan = plan

    def load(self, cell: Cell) -> Replicates | None:
        """None if the cell must be run: its file is missing, damaged or from another plan."""
        stored = _read_cell(self.path / _cell_file(cell))
        if stored is None or stored.owner != self._owner(cell):
            return None
        return stored.replicates

    def save(self, cell: Cell, replicates: Replicates) -> None:
        self.write(_cell_file(cell), _cell_bytes(replicates, self._owner(cell)))

    def write(self, name: str, content: str | bytes) -> None:
        # The lock does not survive someone deleting the folder and starting a run in a new one.
        manifest = _read_manifest(self.path)
        if manifest is None or manifest.plan != self.plan:
            raise ValueError(
                f"{self.path} was removed or taken by another run while this one was using it; "
                "choose another folder"
            )
        (self.path / name).parent.mkdir(exist_ok=True)
        write_atomically(self.path / name, content)

    def adopt_unnamed_cells(self) -> None:
        """Have cells that name no plan name this one, whose manifest vouches for them."""
        for cell in self.plan.cells:
            stored = _read_cell(self.path / _cell_file(cell))
            if stored is not None and stored.owner is None:
                self.save(cell, stored.replicates)

    def _owner(self, cell: Cell) -> object:
        # As it will read back, with lists in place of tuples.
        return json.loads(json.dumps({"plan": vars(self.plan), "cell": cell._asdict()}))


@contextmanager
def claim(path: Path, plan: Plan, *, overwrite: bool) -> Iterator[Folder]:
    """Lock the folder for a run of `plan`, or refuse it if it is in use or holds something else."""
    if not overwrite and not (path / LOCK).exists():
        # Refusing before locking leaves no lock file among someone else's files.
        _resumable_manifest(path, plan)
    path.mkdir(parents=True, exist_ok=True)
    with _locked(path):
        folder = Folder(path, plan)
        if overwrite:
            _remove_results(path)
        else:
            manifest = _resumable_manifest(path, plan)
            if manifest is not None and not manifest.cells_name_their_plan:
                folder.adopt_unnamed_cells()
        _write_manifest(path, plan)
        yield folder


def figure_file(name: str) -> str:
    return f"{FIGURES_FOLDER}/{name}.png"


def _cell_file(cell: Cell) -> str:
    return f"{CELLS_FOLDER}/ipd{cell.ipd_studies}_tau{cell.tau}_{cell.leverage}.npz"


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    import filelock

    try:
        held = filelock.FileLock(path / LOCK).acquire(blocking=False)
    except filelock.Timeout:
        raise ValueError(
            f"{path} is in use by another run; wait for it, stop it, or choose another folder"
        ) from None
    with held:
        yield


def _remove_results(path: Path) -> None:
    """Reports go too, or an interrupted run would leave the old verdict beside the new plan."""
    for name in (*RESULT_FILES, *map(figure_file, FIGURES)):
        (path / name).unlink(missing_ok=True)
    for cell_file in (path / CELLS_FOLDER).glob("ipd*_tau*.npz"):
        cell_file.unlink()


def _resumable_manifest(path: Path, plan: Plan) -> Manifest | None:
    """The manifest of an earlier run of `plan`, or None for a free folder. Refuses any other."""
    manifest = _read_manifest(path)
    if manifest is None:
        for name in (*RESULT_FILES, CELLS_FOLDER, FIGURES_FOLDER):
            if (path / name).exists():
                raise ValueError(
                    f"{path} already has {name}, which this run would replace; {_REMEDY}"
                )
    elif differences := manifest.plan.departures(plan):
        raise ValueError(f"{path} holds another run ({'; '.join(differences)}); {_REMEDY}")
    return manifest


def _read_manifest(path: Path) -> Manifest | None:
    try:
        stored = json.loads((path / MANIFEST).read_bytes())
        check_version(stored, "it")
        return Manifest(Plan(**stored["plan"]), stored.get("cells_name_their_plan", False))
    except FileNotFoundError:
        return None
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise ValueError(
            f"{path / MANIFEST} is not a run that can be resumed ({error}); {_REMEDY}"
        ) from None


def _write_manifest(path: Path, plan: Plan) -> None:
    stored = {"format_version": FORMAT_VERSION, "plan": vars(plan), "cells_name_their_plan": True}
    write_atomically(path / MANIFEST, json.dumps(stored, indent=2))


def _cell_bytes(replicates: Replicates, owner: object) -> bytes:
    about = {
        "format_version": FORMAT_VERSION,
        "owner": owner,
        "failures": list(replicates.failures.items()),
    }
    buffer = io.BytesIO()
    np.savez(
        buffer,
        about=json.dumps(about),
        indices=replicates.indices,
        totals=np.stack(replicates.totals, axis=-1),
        studies=np.stack(replicates.studies, axis=-1),
    )
    return buffer.getvalue()


def _read_cell(file: Path) -> StoredCell | None:
    """None if the file is missing or damaged."""
    try:
        with file.open("rb") as stream, np.lib.npyio.NpzFile(stream) as archive:
            arrays = dict(archive)
        about = json.loads(arrays["about"].item())
    except FileNotFoundError, zipfile.BadZipFile, KeyError:
        return None
    check_version(about, str(file))
    replicates = Replicates(
        indices=arrays["indices"],
        totals=Totals(*np.moveaxis(arrays["totals"], -1, 0)),
        studies=StudyTerms(*np.moveaxis(arrays["studies"], -1, 0)),
        failures=dict(about["failures"]),
    )
    return StoredCell(replicates, about.get("owner"))
