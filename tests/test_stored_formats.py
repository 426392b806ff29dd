"""What an earlier version stored must open, whole.

Never regenerate these files: add a new folder.
"""

import json
import pickle
import shutil

import heldout as ho
import pytest
from support import DATA

FOLDER = DATA / "format_1"


def test_json():
    stored = json.loads((FOLDER / "elpd.json").read_text())
    assert ho.Elpd.from_dict(stored).to_dict() == stored


def test_pickles():
    results = pickle.loads((FOLDER / "results.pickle").read_bytes())
    for result, as_stored in results.values():
        assert result.to_dict() == as_stored
    assert results["fit"][0].leave_out().n_units == 14


def test_a_study_folder_resumes_without_running_again(tmp_path, monkeypatch):
    monkeypatch.setattr(
        ho._core, "study_replicates", lambda *_: pytest.fail("a cell was run again")
    )
    out = shutil.copytree(FOLDER / "study", tmp_path / "study")
    want = json.loads((out / "decision.json").read_text())
    assert ho.run_study(out, **want["plan"]).decision == want
