"""Agreement with R's loo 2.9, whose values for simulated posteriors are stored."""

import json

import heldout as ho
import numpy as np
import pytest
from support import DATA

FOLDER = DATA / "r_loo"
R = json.loads((FOLDER / "values.json").read_text())
MODELS = {name: FOLDER / f"{name}.npz" for name in R["observations"]}


def assert_fields(got, want):
    for field, value in want.items():
        np.testing.assert_allclose(getattr(got, field), value, rtol=0, atol=1e-8, err_msg=field)


@pytest.mark.usefixtures("simd_level")
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(("level", "group"), [("observations", None), ("groups", "group")])
def test_loo_and_waic(name, level, group):
    want = R[level][name]
    assert_fields(ho.loo(MODELS[name], group=group), want["independent"])
    assert_fields(ho.loo(MODELS[name], group=group, r_eff="auto"), want["auto"])
    assert_fields(ho.waic(MODELS[name], group=group), want["waic"])


def test_the_stored_values_cover_good_and_bad_tails():
    k = np.concatenate([own["independent"]["pareto_k"] for own in R["observations"].values()])
    assert k.min() < 0.1
    assert k.max() > 0.7


def test_comparison():
    table, want = ho.compare(MODELS, weights="pseudo-bma"), R["comparison"]
    assert table.names.tolist() == want["names"]
    assert_fields(table, {name: want[name] for name in ("elpd_diff", "se_diff")})
    weights = dict(zip(table.names, table.weight, strict=True))
    np.testing.assert_allclose([weights[name] for name in MODELS], want["pseudo_bma"], atol=1e-8)


def test_weights():
    got = ho.psis(-np.load(MODELS["slope"])["log_lik"]).log_weights[..., 5].ravel()
    np.testing.assert_allclose(got, R["log_weights_of_outlier"], rtol=0, atol=1e-8)


@pytest.mark.parametrize("kind", R["expectations"])
def test_expectations(kind):
    probs = [0.1, 0.9] if kind == "quantile" else None
    got = ho.expectation(MODELS["slope"], MODELS["slope"], kind=kind, probs=probs)
    assert_fields(got, R["expectations"][kind])


@pytest.mark.usefixtures("simd_level")
def test_an_approximate_posterior():
    flat = np.load(MODELS["flat"])["log_lik"].astype(float)
    assert_fields(ho.loo(MODELS["slope"], log_weights=flat[..., 0] - flat[..., 1]), R["weighted"])


def test_subsamples():
    results = {name: ho.loo(path, subsample=R["sampled"]) for name, path in MODELS.items()}
    for name, want in R["subsamples"].items():
        assert_fields(results[name], want)
    table, want = ho.compare(results), dict(R["paired"])
    assert table.names.tolist() == want.pop("names")
    assert_fields(table, want)
