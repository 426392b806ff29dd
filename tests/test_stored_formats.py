"""What an earlier version stored must open, whole.

Never regenerate these files: add a new folder.
"""

import json
import pickle
import pickletools
import shutil

import heldout as ho
import numpy as np
import pytest
import xarray as xr
from support import DATA, ROOT, run_python

FOLDER = DATA / "format_1"
STORED = json.loads((FOLDER / "every_kind.json").read_text())
RESTRUCTURED = {"format_version", "units", "obs_coords"}


def every_kind():
    return pickle.loads((FOLDER / "every_kind.pickle").read_bytes())


def assert_holds(now, then):
    """Every value that was stored is still there."""
    assert {name: now[name] for name in then.keys() - RESTRUCTURED} == {
        name: then[name] for name in then.keys() - RESTRUCTURED
    }
    if "units" in then:
        for name in ("unit_of", "rows", "target", "name"):
            assert now["units"][name] == then["units"][name]


def test_json():
    stored = json.loads((FOLDER / "elpd.json").read_text())
    assert_holds(ho.Elpd.from_dict(stored).to_dict(), stored)


@pytest.mark.parametrize("name", STORED)
def test_every_kind_of_result(name):
    from_json, pickled = ho.Elpd.from_dict(STORED[name]), every_kind()["results"][name]
    for result in (from_json, pickled):
        stored = STORED[name] | {"labels": result.to_dict()["labels"]} if name == "grid" else None
        assert_holds(result.to_dict(), stored or STORED[name])
        assert str(result) == str(ho.Elpd.from_dict(result.to_dict())) or name == "grid"
    assert ho.compare({"json": from_json, "pickle": pickled}, weights=None).se_diff[1] == 0


def test_old_results_pair_with_new_ones_by_label():
    saved = every_kind()
    named = xr.DataArray(saved["log_lik"], dims=["chain", "draw", "obs"])
    named = named.assign_coords(obs=list("uvwxyz"))[..., ::-1]
    dates = np.arange("2020-01-06", "2020-01-09", dtype="M8[D]").astype("M8[ns]")
    grid = xr.DataArray(
        saved["log_lik"].reshape(2, 30, 3, 2),
        dims=["chain", "draw", "date", "site"],
        coords={"date": dates, "site": ["n", "s"]},
    )
    new = {
        "named": ho.loo(named),
        "groups": ho.loo(named, group=list("ccbbaa")),
        "grid": ho.loo(grid.transpose()),
    }
    for name, result in new.items():
        for old in (saved["results"][name], ho.Elpd.from_dict(STORED[name])):
            assert ho.compare({"new": result, "old": old}).se_diff[1] < 1e-12


def test_pickles():
    results = pickle.loads((FOLDER / "results.pickle").read_bytes())
    for result, as_stored in results.values():
        assert_holds(result.to_dict(), as_stored)
    assert results["fit"][0].leave_out().n_units == 14


def test_pickles_of_other_results():
    saved = every_kind()
    for result, fields in saved["others"].values():
        for name, value in fields.items():
            np.testing.assert_array_equal(getattr(result, name), value)
        assert str(result)
    fit, _ = saved["others"]["fit"]
    # The first study has the only patient rows, and nothing else tells their slope.
    want = [np.nan, *STORED["studies"]["elpd_i"][1:]]
    np.testing.assert_allclose(fit.leave_out().elpd_i, want, atol=1e-9)
    assert [own[:4] for own in fit.forecasts()] == [own[:4] for own in saved["forecasts"][1:]]
    assert fit.league()[fit.arms[1][1], fit.reference][:2] == pytest.approx(
        next(iter(fit.parameters.values()))[:2]
    )


def test_a_stored_score_of_counts_is_not_compared_with_a_new_one():
    results = pickle.loads((FOLDER / "results.pickle").read_bytes())
    fit = results["fit"][0]
    new = fit.leave_out()
    fresh = ho.Network(arms=ROOT / "examples" / "trials.csv").fit(fit.effects).leave_out()
    np.testing.assert_allclose(new.elpd_i, fresh.elpd_i, atol=0.05)
    old = ho.Elpd.from_dict(json.loads((FOLDER / "count_studies.json").read_text()))
    with pytest.raises(ValueError, match="compute that again"):
        ho.compare({"old": old, "new": new})


def test_a_pickle_opens_before_heldout_is_imported():
    path = FOLDER / "every_kind.pickle"
    code = f"import pickle; print(pickle.load(open({str(path)!r}, 'rb'))['results']['waic'].method)"
    assert run_python(code) == "waic"


def test_new_pickles_name_only_public_paths():
    saved = every_kind()
    fit = ho.Network(arms=ROOT / "examples" / "trials.csv").fit("fixed")
    data = pickle.dumps([saved, fit, fit.forecasts(), ho.ReliabilityWarning("text")], protocol=2)
    named = {text for op, text, _ in pickletools.genops(data) if op.name == "GLOBAL"}
    public = {f"heldout {name}" for name in ho.__all__}
    public |= {f"heldout.network {name}" for name in ho.network.__all__}
    assert {name for name in named if name.startswith("heldout")} <= public
    assert str(pickle.loads(data)[1]) == str(fit)


def test_a_study_folder_resumes_without_running_again(tmp_path, monkeypatch):
    monkeypatch.setattr(
        ho._core, "study_replicates", lambda *_, **__: pytest.fail("a cell was run again")
    )
    out = shutil.copytree(FOLDER / "study", tmp_path / "study")
    want = json.loads((out / "decision.json").read_text())
    assert_holds(ho.run_study(out, **want["plan"]).decision, want)


def test_a_stored_refit_says_that_it_has_no_diagnostic():
    refitted = [own for own in every_kind()["results"].values() if own.refitted.any()]
    assert refitted
    for result in refitted:
        assert "without a diagnostic" in str(result)
        checked = result.refit(lambda _: np.linspace(-2, -1, 500), units=result.refitted)
        assert "without a diagnostic" not in str(checked)
        assert np.isfinite(checked.pareto_k[result.refitted]).all()
