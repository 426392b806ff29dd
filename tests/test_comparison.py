import json
import re

import heldout as ho
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import optimize, special, stats
from support import DATA, REAL, assert_close, cases, load, needs_shared, normal_log_lik


def log_score(elpd, weights):
    return special.logsumexp(elpd, b=weights, axis=1).sum()


def optimality_gap(elpd, weights):
    densities = np.exp(elpd.astype(np.longdouble) - elpd.max(axis=1, keepdims=True))
    return float((densities / (densities @ weights)[:, None] - 1).sum(axis=0).max())


@pytest.mark.parametrize("name", cases("stacking"))
def test_awkward_stacking(name):
    arrays, case = load(DATA / "awkward", name)
    elpd, want = arrays["elpd_pointwise"], case["expected"]
    assert_close(weights := ho.stacking_weights(elpd), want["weights"], case["tolerance"])
    assert_close(log_score(elpd, weights), want["log_score"], case["tolerance"])
    assert_close(ho.stacking_weights(elpd[:, ::-1])[::-1], want["weights"], case["tolerance"])
    np.testing.assert_array_equal(weights == 0, np.array(want["weights"]) < 1e-12)


@pytest.mark.parametrize("seed", range(60))
def test_stacking_reaches_the_optimum(seed):
    rng = np.random.default_rng(seed)
    n_units, n_models = rng.choice([1, 3, 20, 700, 5000]), rng.choice([2, 5, 40])
    elpd = rng.standard_t(rng.choice([1, 30]), (n_units, n_models)) * rng.choice(
        [1e-7, 1e-3, 1, 300]
    )
    if seed % 3 == 0:
        elpd[:, -1] = np.logaddexp(elpd[:, 0], elpd[:, n_models // 2]) - np.log(2)
    if seed % 4 == 0:
        elpd[:, 1:][rng.random((n_units, n_models - 1)) < 0.3] = -np.inf
    weights = ho.stacking_weights(elpd)
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1, abs=1e-14)
    assert optimality_gap(elpd, weights) < 1e-9 * n_units
    np.testing.assert_array_equal(weights, ho.stacking_weights(elpd, threads=1))


def test_two_model_stacking_matches_a_line_search():
    elpd = np.random.default_rng(0).normal(size=(200, 2))
    best = optimize.minimize_scalar(
        lambda w: -log_score(elpd, [w, 1 - w]), bounds=(0, 1), options={"xatol": 1e-10}
    )
    assert ho.stacking_weights(elpd)[0] == pytest.approx(best.x, abs=1e-6)


@pytest.mark.parametrize("name", cases("compare"))
def test_awkward_comparison(name):
    arrays, case = load(DATA / "awkward", name)
    labels, want = arrays.get("labels", np.tile(np.arange(20), (2, 1)).T), case["expected"]
    table = ho.compare(
        {at: pd.Series(arrays["elpd_pointwise"][:, at], labels[:, at]) for at in (0, 1)}
    )
    by_name = table.to_frame().sort_index()
    assert_close(by_name["elpd"], want["elpd"], case["tolerance"])
    assert_close(
        by_name["elpd_diff"][1] - by_name["elpd_diff"][0],
        want["elpd_diff_1_minus_0"],
        case["tolerance"],
    )
    assert_close(table.se_diff[1], want["se_diff"], case["tolerance"])


@pytest.mark.parametrize("name", cases("stacking", "compare", folder="refused"))
def test_refusal_names_the_place(name):
    arrays, case = load(DATA / "refused", name)
    call = (
        ho.compare
        if case["kind"] == "compare"
        else lambda a: ho.stacking_weights(a["elpd_pointwise"])
    )
    with pytest.raises(ValueError, match=re.escape(case["error_must_name"])):
        call(arrays)


@needs_shared
def test_real_comparisons_match_r():
    for about in json.loads((REAL / "loglik" / "compare.json").read_text())["sets"].values():
        for kind in ("reff_one", "reff_mcmc"):
            results, want = {}, about[kind]
            for name in about["models"]:
                arrays, stored = load(REAL / "loglik", name)
                group = arrays["group"] if about["level"] == "group" else None
                results[name] = ho.loo(
                    arrays["log_lik"],
                    group=group,
                    r_eff=stored[about["level"]]["loo"][kind]["r_eff_used"],
                )
            table = ho.compare(results)
            assert table.names.tolist() == want["loo_compare"]["model"]
            np.testing.assert_allclose(
                [table.elpd_diff, table.se_diff],
                [want["loo_compare"][name] for name in ("elpd_diff", "se_diff")],
                atol=1e-8,
            )
            for method, key in (("stacking", "stacking_optimum"), ("pseudo-bma", "pseudo_bma")):
                weights = ho.compare(results, weights=method).to_frame()["weight"][about["models"]]
                np.testing.assert_allclose(weights, want[key], atol=1e-6, rtol=0)


def test_pseudo_bma_plus_matches_a_plain_bootstrap():
    rng = np.random.default_rng(0)
    elpd = rng.normal(size=(3, 700)) * 0.1 + np.array([[0.004], [0.0], [-0.003]]) - 900
    want = special.softmax(700 * rng.dirichlet(np.ones(700), 20_000) @ elpd.T, axis=1).mean(axis=0)
    options = {"weights": "pseudo-bma+", "n_bootstrap": 20_000}
    table = ho.compare(dict(enumerate(elpd)), **options)
    # Each estimate has a standard error under 0.5 / sqrt(20,000).
    np.testing.assert_allclose(table.weight, want[table.names.astype(int)], atol=0.02)
    np.testing.assert_array_equal(
        table.weight, ho.compare(dict(enumerate(elpd)), threads=1, **options).weight
    )
    assert table.weight[0] != ho.compare(dict(enumerate(elpd)), seed=1, **options).weight[0]


A, B = normal_log_lik(600, 12, 1, 0.1), normal_log_lik(600, 12, 2, 0.1)
GROUPS = np.arange(12) // 3


def labelled(values, labels):
    return xr.DataArray(values, dims=["draw", "site"], coords={"site": labels})


def test_probability_of_being_worse_and_cautions():
    table = ho.compare({"a": ho.loo(A), "b": ho.loo(A - np.linspace(-0.1, 0.3, 12))})
    assert table.p_worse[1] == pytest.approx(
        stats.norm.cdf(0, table.elpd_diff[1], table.se_diff[1])
    )
    assert [
        word
        for word in ("few units", "small difference", "flagged")
        if word in " ".join(table.cautions)
    ] == ["few units", "small difference"]
    assert "flagged" in " ".join(ho.compare({"a": ho.loo(A), "b": ho.loo(A * 90)}).cautions)
    assert ho.compare({"a": np.zeros(100), "b": np.full(100, -0.05)}).cautions == ()
    json.dumps(table.to_dict(), allow_nan=False)


def test_labels_pair_units_whatever_their_order():
    names, order = np.array(list("abcdefghijkl")), np.random.default_rng(0).permutation(12)
    for group, moved in ((None, None), (GROUPS, GROUPS[order])):
        want = ho.compare({"a": ho.loo(A, group=group), "b": ho.loo(B, group=group)})
        got = ho.compare(
            {
                "a": ho.loo(labelled(A, names), group=group),
                "b": ho.loo(labelled(B[:, order], names[order]), group=moved),
            }
        )
        np.testing.assert_allclose(got.se_diff, want.se_diff, atol=1e-12)
    grid = xr.DataArray(A.reshape(600, 3, 4), dims=["draw", "row", "column"])
    assert ho.compare({"a": ho.loo(grid), "b": ho.loo(grid.transpose())}).se_diff[1] == 0
    assert (
        "by position" in ho.compare({"a": ho.loo(A), "b": ho.loo(labelled(B, names))}).cautions[-1]
    )


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (ho.loo(B), "different units, group"),
        (ho.loo(B, group=np.arange(12) // 4), "into 4 and 3 groups"),
        (ho.loo(B, group=np.arange(12) % 4), "group 0 does not hold the same observations"),
        (ho.loo(B, group=GROUPS + 1), "only the first has 0, and only the second has 4"),
        (ho.loo(B[:, :11], group=GROUPS[:11]), "12 and 11 observations"),
        (
            ho.GaussianModel(np.ones((12, 1)), B[0], noise_var=1, prior_var=1).leave_out(
                GROUPS, target="mean"
            ),
            "joint density and the other its mean",
        ),
    ],
)
def test_different_units_are_refused(other, message):
    with pytest.raises(ValueError, match=f"cannot compare 'a' with 'b': .*{message}"):
        ho.compare({"a": ho.loo(A, group=GROUPS), "b": other})


def test_methods_compare_freely_on_the_same_units():
    y = B[0]
    model = ho.GaussianModel(np.ones((12, 1)), y, noise_var=1, prior_var=1)
    draws = model.sample(2000)
    integrated = ho.integrated_log_lik(
        "normal", y, draws + np.zeros(12), tau=0.0, sigma=1.0, group=GROUPS
    )
    sets = [np.flatnonzero(group == GROUPS) for group in range(4)]
    table = ho.compare(
        {
            "exact": model.leave_out(sets),
            "psis": ho.loo(model.log_lik(draws), group=GROUPS),
            "integrated": ho.loo(integrated),
        }
    )
    assert sorted(table.methods) == sorted(table.names)
    assert table.elpd_diff.min() > -0.1
