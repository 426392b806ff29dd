"""A study's folder holds one plan's results, whatever other runs do."""

import json
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import heldout as ho
import pytest
from heldout import _core
from heldout.study import figures
from support import DATA

SMALL = {"replicates": 4, "draws": 100, "ipd_studies": [1], "tau": [0.3]}
PRIMARY_FILE = "cells/ipd1_tau0.3_one.npz"


@pytest.fixture(autouse=True)
def _no_figures(monkeypatch):
    monkeypatch.setattr(figures, "draw_all", lambda *_: {})


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != "run.lock")
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def forbid_simulating(monkeypatch):
    monkeypatch.setattr(_core, "study_replicates", lambda *_: pytest.fail("a cell was run again"))


def test_resumes_and_guards_its_folder(tmp_path, monkeypatch):
    real, cells = _core.study_replicates, []

    def interrupted(cell, *rest):
        cells.append(cell)
        if len(cells) == 2:
            raise KeyboardInterrupt
        return real(cell, *rest)

    want = ho.run_study(tmp_path / "whole", **SMALL)
    monkeypatch.setattr(_core, "study_replicates", interrupted)
    with pytest.raises(KeyboardInterrupt):
        ho.run_study(tmp_path / "run", **SMALL)
    assert ho.run_study(tmp_path / "run", **SMALL).decision == want.decision
    assert cells == [cells[0], cells[1], cells[1]]
    with pytest.raises(ValueError, match=r"another run \(seed 0, not 5\)"):
        ho.run_study(tmp_path / "run", **SMALL, seed=5)
    assert (
        ho.run_study(tmp_path / "run", **SMALL, seed=5, overwrite=True).decision["primary"]
        != want.decision["primary"]
    )
    (tmp_path / "report.md").write_text("mine")
    with pytest.raises(ValueError, match=r"already has report\.md"):
        ho.run_study(tmp_path, **SMALL)
    assert not (tmp_path / "run.lock").exists()


@pytest.mark.parametrize(
    ("module", "step"),
    [(_core, "study_replicates"), (figures, "draw_all")],
    ids=["simulating", "reporting"],
)
def test_a_folder_in_use_is_refused(tmp_path, monkeypatch, module, step):
    ho.run_study(tmp_path / "alone", **SMALL)
    real = getattr(module, step)

    def intruded_on(*arguments):
        monkeypatch.setattr(module, step, real)
        for options in ({}, {"seed": 5, "overwrite": True}):
            with pytest.raises(ValueError, match="in use by another run"):
                ho.run_study(tmp_path / "shared", **SMALL, **options)
        return real(*arguments)

    monkeypatch.setattr(module, step, intruded_on)
    ho.run_study(tmp_path / "shared", **SMALL)
    assert contents(tmp_path / "shared") == contents(tmp_path / "alone")


def test_of_runs_started_at_once_one_gets_the_folder(tmp_path):
    seeds = range(4)
    start = threading.Barrier(len(seeds))

    def run(seed):
        start.wait()
        return ho.run_study(tmp_path / "shared", **SMALL, seed=seed)

    with ThreadPoolExecutor(len(seeds)) as pool:
        runs = [pool.submit(run, seed) for seed in seeds]
    [winner] = [run.result() for run in runs if not isinstance(run.exception(), ValueError)]
    ho.run_study(tmp_path / "alone", **SMALL, seed=winner.plan.seed)
    assert contents(tmp_path / "shared") == contents(tmp_path / "alone")


def test_a_killed_run_leaves_the_folder_free(tmp_path):
    code = (
        "import sys, heldout as ho\n"
        "ho._core.study_replicates = lambda *_: (print(flush=True), sys.stdin.read())\n"
        f"ho.run_study(sys.argv[1], **{SMALL})"
    )
    command = [sys.executable, "-c", code, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        try:
            holder.stdout.readline()
            with pytest.raises(ValueError, match="in use by another run"):
                ho.run_study(tmp_path, **SMALL)
        finally:
            holder.kill()
    assert ho.run_study(tmp_path, **SMALL).decision["failed_replicates"] == 0


@pytest.mark.skipif(sys.platform == "win32", reason="Windows does not delete a locked file")
def test_a_run_stops_if_its_folder_is_replaced(tmp_path, monkeypatch):
    ho.run_study(tmp_path / "alone", **SMALL, seed=5)

    def replace_the_folder(*_):
        monkeypatch.setattr(figures, "draw_all", lambda *_: {})
        shutil.rmtree(tmp_path / "shared")
        ho.run_study(tmp_path / "shared", **SMALL, seed=5)
        return {}

    monkeypatch.setattr(figures, "draw_all", replace_the_folder)
    with pytest.raises(ValueError, match="taken by another run"):
        ho.run_study(tmp_path / "shared", **SMALL)
    assert contents(tmp_path / "shared") == contents(tmp_path / "alone")


def test_an_interrupted_overwrite_leaves_none_of_the_old_results(tmp_path, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(figures, "draw_all", lambda *_: {"error_by_cell": b"png"})
    ho.run_study(tmp_path, **SMALL)
    (tmp_path / "figures" / "mine.png").write_bytes(b"png")
    monkeypatch.setattr(_core, "study_replicates", interrupted)
    with pytest.raises(KeyboardInterrupt):
        ho.run_study(tmp_path, **SMALL, seed=5, overwrite=True)
    assert {path.name for path in tmp_path.rglob("*.*")} - {"run.lock"} == {"run.json", "mine.png"}


@pytest.mark.parametrize("kind", ["other seed", "other cell", "names no plan", "cut short"])
def test_a_foreign_cell_is_run_again(tmp_path, kind):
    own = ho.run_study(tmp_path / "own", **SMALL).out
    other = ho.run_study(tmp_path / "other", **SMALL, seed=5).out
    want = contents(own)
    foreign = {
        "other seed": (other / PRIMARY_FILE).read_bytes(),
        "other cell": (own / "cells/ipd1_tau0.3_none.npz").read_bytes(),
        "names no plan": (DATA / "format_1/study" / PRIMARY_FILE).read_bytes(),
        "cut short": (own / PRIMARY_FILE).read_bytes()[:500],
    }
    (own / PRIMARY_FILE).write_bytes(foreign[kind])
    ho.run_study(own, **SMALL)
    assert contents(own) == want


def test_cells_that_name_no_plan_resume_under_their_own_manifest(tmp_path, monkeypatch):
    forbid_simulating(monkeypatch)
    out = shutil.copytree(DATA / "format_1" / "study", tmp_path / "study")
    old = json.loads((out / "decision.json").read_text())
    del old["format_version"]
    for _ in ("as stored", "as rewritten"):
        new = ho.run_study(out, **old["plan"]).decision
        assert {name: new[name] for name in old} == old
