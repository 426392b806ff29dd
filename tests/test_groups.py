import heldout as ho
import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import assert_identical, normal_log_lik

LOG_LIK = normal_log_lik(200, 6)
LETTERS = ["b", "a", "c", "a", "b", "a"]


def summed(log_lik, codes):
    sums = np.zeros((codes.max() + 1, len(log_lik)))
    np.add.at(sums, codes, log_lik.T)
    return sums.T


@pytest.mark.parametrize(
    "group",
    [
        LETTERS,
        np.array(LETTERS),
        np.array(LETTERS, "S"),
        np.array(LETTERS, object),
        pd.Series(LETTERS, index=[5, 4, 3, 2, 1, 0]),
        pd.Categorical(LETTERS, categories=["unused", "c", "b", "a"]),
        pl.Series(LETTERS, dtype=pl.Categorical),
        [7, -3, 10**12, -3, 7, -3],
        [0.5, 0.25, 1, 0.25, 0.5, 0.25],
        [(ord(letter), "x") for letter in LETTERS],
        ["1", 1, "z", 1, "1", 1],
        np.array([2, 1, 3, 1, 2, 1], "datetime64[D]"),
    ],
)
def test_any_labels(group):
    got = ho.loo(LOG_LIK, group=group)
    assert_identical(got, ho.loo(summed(LOG_LIK, np.array([1, 0, 2, 0, 1, 0]))))
    assert got.labels.tolist() == [
        np.asarray(group, object)[at] if not isinstance(group, list) else group[at]
        for at in (1, 0, 2)
    ]
    assert (got.unit, got.n_obs, got.n_units) == ("group", 6, 3)


@pytest.mark.parametrize(
    "group",
    [
        ["a", "b", None, "a", "b", "a"],
        ["a", "b", np.nan, "a", "b", "a"],
        pd.Series([1, 2, pd.NA, 1, 2, 1], dtype="Int64"),
        pd.Series(["a", "b", pd.NA, "a", "b", "a"], dtype="string"),
        pd.Categorical(["a", "b", None, "a", "b", "a"]),
        pl.Series(["a", "b", None, "a", "b", "a"]),
        np.array([1, 2, "NaT", 1, 2, 1], "datetime64[D]"),
        np.ma.array([1, 2, 3, 1, 2, 1], mask=[0, 0, 1, 0, 0, 0]),
    ],
)
def test_missing_labels_are_refused(group):
    with pytest.raises(ValueError, match="missing group label at observation 2"):
        ho.loo(LOG_LIK, group=group)


def test_groups_of_one_give_the_ungrouped_numbers_to_the_bit():
    log_lik = normal_log_lik(300, 500)
    labels = np.random.default_rng(0).permutation(500)
    got, want = ho.criteria(log_lik, group=labels), ho.criteria(log_lik)
    np.testing.assert_array_equal(got.pareto_k[labels], want.pareto_k)
    for field in ("elpd_loo", "p_loo", "elpd_waic", "lppd", "dbar", "se_elpd_loo"):
        assert getattr(got, field) == getattr(want, field)


@pytest.mark.parametrize("chunk_size", [None, 333])
def test_more_groups_than_one_sweep_holds(chunk_size):
    log_lik = normal_log_lik(4001, 1500)
    codes = np.random.default_rng(0).permutation(1500) // 2
    assert_identical(
        ho.loo(log_lik, group=codes, chunk_size=chunk_size), ho.loo(summed(log_lik, codes))
    )


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("draw", [7, 202])
def test_a_bad_cell_is_named_by_observation_and_not_by_group(order, draw):
    log_lik = np.array(normal_log_lik(203, 6), order=order)
    log_lik[draw, 3], log_lik[draw, 5] = -np.inf, np.inf
    with pytest.raises(ValueError, match=f"-inf at draw {draw}, observation 3"):
        ho.loo(log_lik, group=LETTERS, chunk_size=2)


def test_other_refusals():
    with pytest.raises(ValueError, match="5 labels for 6 observations"):
        ho.loo(LOG_LIK, group=LETTERS[:5])
    with pytest.raises(ValueError, match="6 values for 3 held-out units"):
        ho.loo(LOG_LIK, group=LETTERS, r_eff=np.ones(6))
    with pytest.raises(ValueError, match="overflows when summed"):
        ho.loo(np.full((50, 6), -1e308), group=LETTERS)
