import csv
import json

import heldout as ho
import numpy as np
import pandas as pd
import pytest
from heldout import _core
from heldout.study import decision
from support import SHARED, needs_shared

SMALL = {"replicates": 4, "draws": 100, "ipd_studies": [1], "tau": [0.3]}
KEYS = ["ipd_studies", "tau", "leverage", "unit", "model", "method"]


@pytest.fixture
def _no_figures(monkeypatch):
    monkeypatch.setattr("heldout.study.figures.draw_all", lambda *_: {})


@pytest.fixture(scope="module")
def reduced(tmp_path_factory):
    return ho.run_study(tmp_path_factory.mktemp("study"), replicates=40)


@pytest.mark.parametrize(
    ("error", "agreement", "want"),
    [
        (0.5, 0.95, "adequate"),
        (0.51, 1, "intermediate"),
        (0.1, 0.949, "intermediate"),
        (0.99, 0.90, "intermediate"),
        (1, 1, "refit_required"),
        (0.1, 0.899, "refit_required"),
    ],
)
def test_verdict_rule(error, agreement, want):
    assert decision.verdict(error, agreement) == want


def test_control_rules():
    assert [
        decision.null_control_passes(*case) for case in [(0.24, 0.009), (0.25, 0), (0, 0.01)]
    ] == [True, False, False]
    assert [decision.positive_control_passes(share) for share in (0.25, 0.249)] == [True, False]
    assert [decision.falsifier_holds(share) for share in (0.95, 0.949)] == [True, False]


def test_findings_and_files(reduced):
    stored = json.loads((reduced.out / "decision.json").read_text())
    assert stored["primary"]["verdict"] == "refit_required"
    assert (
        stored["null_control"]["passed"],
        stored["positive_control"]["passed"],
        stored["falsifier"]["holds"],
    ) == (True, True, False)
    assert (
        stored["repair"]["integrated_refit"]["mean_abs_error"]
        < stored["repair"]["integrated"]["mean_abs_error"]
        < 0.5
    )
    page, markdown = ((reduced.out / name).read_text() for name in ("report.html", "report.md"))
    assert (
        page.count('src="data:image/png')
        == markdown.count("](figures/")
        == len(list(reduced.out.glob("figures/*.png")))
        == 5
    )
    assert "not the registered run: replicates 40, not 400" in markdown
    assert [line[3:] for line in markdown.splitlines() if line.startswith("## ")] == [
        "Verdict",
        "Aims",
        "Data",
        "Estimands",
        "Methods",
        "Performance",
    ]


def test_summary_follows_from_the_networks(reduced):
    networks, summary = (
        pd.read_csv(reduced.out / name) for name in ("networks.csv", "summary.csv")
    )
    errors = (
        (networks["elpd"] - networks["elpd_exact"])
        .abs()
        .groupby([networks[key] for key in KEYS])
        .agg(["mean", "sem"])
    )
    np.testing.assert_allclose(
        summary.set_index(KEYS).loc[errors.index, ["mean_abs_error", "mean_abs_error_mcse"]],
        errors,
        atol=1e-12,
    )
    assert sorted(set(summary["terms"])) == [6, 12, 210, 606, 1200, 1800]


@needs_shared
def test_agrees_with_an_independent_run(reduced):
    both = pd.read_csv(SHARED / "expected" / "study_summary.csv").merge(
        pd.DataFrame(reduced.summary), on=KEYS, suffixes=("", "_ours")
    )
    assert len(both) == 36
    for measure, spread in (("elpd_exact", "elpd_exact_sd"), ("mean_abs_error", "abs_error_sd")):
        z = (both[measure] - both[f"{measure}_ours"]) / (
            both[spread] * np.sqrt(1 / both["networks"] + 1 / 40)
        )
        assert z.abs().max() < 4


@pytest.mark.usefixtures("_no_figures")
def test_a_replicate_depends_on_seed_cell_and_index_alone(tmp_path):
    def rows(name, **options):
        ho.run_study(tmp_path / name, **SMALL | options)
        return {
            tuple(row)
            for row in csv.reader((tmp_path / name / "networks.csv").read_text().splitlines()[1:])
        }

    base = rows("a", threads=1)
    assert base < rows("b", replicates=6, tau=[0.0, 0.3], threads=2)
    assert not base & rows("c", seed=1)


@pytest.mark.usefixtures("_no_figures")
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


@pytest.mark.parametrize("n_failed", [1, 4])
def test_failed_replicates_are_counted_and_reported(tmp_path, monkeypatch, n_failed):
    real = _core.study_replicates

    def failing(cell, seed, indices, *rest):
        return *real(cell, seed, (n_failed, indices[1]), *rest)[:2], [
            (index, "<no luck>") for index in range(n_failed)
        ]

    monkeypatch.setattr(_core, "study_replicates", failing)
    result = ho.run_study(tmp_path, **SMALL, leverage=["one"])
    assert (result.decision["failed_replicates"], result.summary[0]["networks"]) == (
        n_failed,
        4 - n_failed,
    )
    assert result.decision["null_control"]["passed"] is None
    assert (result.decision["primary"]["verdict"] is None) == (n_failed == 4)
    assert "&lt;no luck&gt;" in (tmp_path / "report.html").read_text()
