import csv
import json
import pickle
import pickletools
import sys

import heldout as ho
import numpy as np
import pandas as pd
import pytest
from heldout import _core
from heldout.study import figures, rules
from support import DATA, SHARED, needs_shared, run_python

SMALL = {"replicates": 4, "draws": 100, "ipd_studies": [1], "tau": [0.3]}
KEYS = ["ipd_studies", "tau", "leverage", "unit", "model", "method"]


@pytest.fixture
def _no_figures(monkeypatch):
    monkeypatch.setattr(figures, "draw_all", lambda *_: {})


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
    assert rules.verdict(error, agreement) == want


def test_control_rules():
    assert [rules.null_control_passes(*case) for case in [(0.24, 0.009), (0.25, 0), (0, 0.01)]] == [
        True,
        False,
        False,
    ]
    assert [rules.positive_control_passes(share) for share in (0.25, 0.249)] == [True, False]
    assert [rules.falsifier_holds(share) for share in (0.95, 0.949)] == [True, False]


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
        == 6
    )
    assert "not the registered run: replicates 40, not 400" in markdown
    assert [line[3:] for line in markdown.splitlines() if line.startswith("## ")] == [
        "Verdict",
        "Aims",
        "Data",
        "Estimands",
        "Methods",
        "Performance",
        "Departures and limits",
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


@pytest.mark.parametrize("n_failed", [1, 4])
def test_failed_replicates_are_counted_and_reported(tmp_path, monkeypatch, n_failed):
    real = _core.study_replicates

    def failing(cell, seed, start, *rest):
        failures = dict.fromkeys(range(n_failed), "<no luck>")
        return real(cell, seed, n_failed, *rest) | {"failures": failures}

    monkeypatch.setattr(_core, "study_replicates", failing)
    result = ho.run_study(tmp_path, **SMALL, leverage=["one"])
    assert (result.decision["failed_replicates"], result.summary[0]["networks"]) == (
        n_failed,
        4 - n_failed,
    )
    assert result.decision["null_control"]["passed"] is None
    assert (result.decision["primary"]["verdict"] is None) == (n_failed == 4)
    assert "&lt;no luck&gt;" in (tmp_path / "report.html").read_text()
    assert r"\<no luck\>" in (tmp_path / "report.md").read_text()


def study_rows(result, unit="study", method="psis"):
    summary = pd.DataFrame(result.summary).query("model == 'M1'")
    chosen = summary[(summary["unit"] == unit) & (summary["method"] == method)]
    return chosen.set_index(list(ho.study.Cell._fields))


def test_each_method_is_judged_over_all_cells(reduced):
    for method, overall in reduced.decision["all_cells"].items():
        rows = study_rows(reduced, method=method)
        verdicts = list(
            map(rules.verdict, rows["mean_abs_error"], rows["sign_agreement"], strict=True)
        )
        assert [judged["verdict"] for judged in overall["cells"]] == verdicts
        assert overall["n_cells"]["adequate"] == verdicts.count("adequate")
        assert (overall["verdict"] == "refit_required") == ("refit_required" in verdicts)
        assert overall["largest_error"]["mean_abs_error"] == rows["mean_abs_error"].max()
        assert overall["lowest_agreement"]["sign_agreement"] == rows["sign_agreement"].min()
    assert "The repair integrated falls short in" in " ".join(str(reduced).split())


def test_the_verdict_says_how_often_each_unit_finds_the_true_model(reduced):
    gap = study_rows(reduced, "pointwise")["exact_picks_m1"] - study_rows(reduced)["exact_picks_m1"]
    power = reduced.decision["picks_true_model"]
    assert power["study_less_often"] == (gap > 0).sum() > len(gap) / 2
    assert power["study_more_often"] == (gap < 0).sum()
    assert tuple(power["widest_gap"]["cell"].values()) == gap.idxmax()
    finding = f"less often than the pointwise unit in {(gap > 0).sum()} of 12 cells"
    assert finding in " ".join(str(reduced).split())
    for name in ("report.md", "report.html"):
        report = (reduced.out / name).read_text()
        assert finding in report
        assert "worse guide" in report
        assert "study 6, which compares A with B" in report


@pytest.mark.usefixtures("_no_figures")
def test_a_run_that_finds_no_gap_claims_none(tmp_path):
    """With leverage and no heterogeneity, every unit finds the interaction."""
    result = ho.run_study(tmp_path, **SMALL | {"tau": [0], "leverage": ["one"]})
    assert result.decision["picks_true_model"]["study_as_often"] == 1
    report = (tmp_path / "report.md").read_text()
    assert "worse guide" not in report
    assert "little power" not in report
    assert "does not settle" in report


def test_without_matplotlib_the_report_says_why_it_has_no_figures(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    result = ho.run_study(tmp_path, **SMALL)
    assert "pip install matplotlib" in result.figures_missing
    assert "The report has no figures" in (tmp_path / "report.html").read_text()


def test_the_lock_and_template_libraries_load_on_use():
    code = "import sys, heldout.study; print({'filelock', 'jinja2'} & set(sys.modules))"
    assert run_python(code) == "set()"


def test_pickles_name_only_public_paths(reduced):
    stored = pickle.dumps((reduced, reduced.plan.cells[0]))
    strings = {text for _, text, _ in pickletools.genops(stored) if isinstance(text, str)}
    assert {text for text in strings if text.startswith("heldout")} == {"heldout.study"}
    result, cell = pickle.loads(stored)
    assert (result.decision, result.plan.cells[0]) == (reduced.decision, cell)


def test_a_pickle_of_version_0_1_loads_and_prints():
    result = pickle.loads((DATA / "format_1" / "study_result.pickle").read_bytes())
    assert isinstance(result, ho.study.StudyResult)
    assert result.plan == ho.study.Plan(2, 50, 0, [1], [0.3], ["one"])
    assert result.decision["primary"]["verdict"] == "refit_required"
    assert "Over all cells" in str(result)
