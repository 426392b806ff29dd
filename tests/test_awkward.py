"""Inputs that break other tools. The expected values come from 60-digit arithmetic."""

import re

import heldout as ho
import numpy as np
import pytest
from support import DATA, assert_close, cases, load


def check_criteria(log_lik, expected, tolerance, **options):
    got = ho.criteria(log_lik, pointwise=True, **options)
    for field, want in expected["total"].items():
        assert_close(
            getattr(got, "dbar" if field == "mean_deviance" else field), want, tolerance, field
        )
    loo, want = ho.loo(log_lik, **options), expected["pointwise"]
    waic = ho.waic(log_lik, group=options.get("group"))
    for field in ("elpd_loo", "p_loo", "pareto_k", "lppd", "p_waic", "elpd_waic"):
        assert_close(got.pointwise[field], want[field], tolerance, field)
    assert_close(waic.elpd_i, want["elpd_waic"], tolerance, "elpd_waic")
    assert_close(loo.n_eff, want["n_eff"], tolerance, "n_eff")
    assert_close(loo.mcse_i, want["mcse_elpd_loo"], tolerance, "mcse_elpd_loo")
    assert loo.status.tolist() == want["k_status"]
    np.testing.assert_array_equal(loo.flagged, np.array(want["pareto_k"], float) > loo.k_threshold)
    return loo


@pytest.mark.usefixtures("simd_level")
@pytest.mark.parametrize("name", cases("loo"))
def test_loo(name):
    arrays, case = load(DATA / "awkward", name)
    r_eff = arrays.get("r_eff", 1.0)
    check_criteria(arrays["log_lik"], case["expected"], case["tolerance"], r_eff=r_eff)
    tail_len = ho.psis(-arrays["log_lik"], r_eff=r_eff).tail_len
    assert tail_len.tolist() == case["expected"]["pointwise"]["tail_len"]


def test_few_draws():
    arrays, case = load(DATA / "awkward", "few_draws")
    for n_draws, expected in case["expected"].items():
        check_criteria(arrays["log_lik"][: int(n_draws)], expected, case["tolerance"])


def test_unsorted_groups():
    arrays, case = load(DATA / "awkward", "groups_unsorted")
    loo = check_criteria(
        arrays["log_lik"], case["expected"], case["tolerance"], group=arrays["groups"]
    )
    assert loo.labels.tolist() == case["expected"]["labels"]


def test_log_ratios():
    arrays, case = load(DATA / "awkward", "psis_ratios")
    got, want = ho.psis(arrays["log_ratios"]), case["expected"]
    assert_close(got.pareto_k, want["pareto_k"], case["tolerance"])
    assert_close(got.log_weights.T, want["log_weights_by_column"], case["tolerance"])
    assert got.status.tolist() == want["k_status"]


@pytest.mark.parametrize("name", cases("relative_eff"))
def test_relative_eff(name):
    arrays, case = load(DATA / "awkward", name)
    got = ho.relative_eff(arrays["log_lik"], arrays["chain_id"])
    assert_close(got, case["expected"]["r_eff"], case["tolerance"])


CALLS = {
    "loo": lambda a: ho.loo(
        np.ma.array(a["log_lik"], mask=a.get("mask", False)), r_eff=a.get("r_eff", 1)
    ),
    "logo": lambda a: ho.loo(a["log_lik"], group=a["groups"]),
    "psis": lambda a: ho.psis(a["log_ratios"]),
    "relative_eff": lambda a: ho.relative_eff(a["log_lik"], a["chain_id"]),
}


@pytest.mark.parametrize("name", cases(*CALLS, folder="refused"))
def test_refusal_names_the_place(name):
    arrays, case = load(DATA / "refused", name)
    with pytest.raises(ValueError, match=re.escape(case["error_must_name"])):
        CALLS[case["kind"]](arrays)
