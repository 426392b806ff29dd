"""Several variables scored together keep all that is known of each."""

import heldout as ho
import numpy as np
import pytest
from scipy import stats
from support import normal_log_lik

Y, GROUP = np.random.default_rng(1).normal(size=12), np.arange(12) // 3
COV = 0.2 * np.eye(3) + 0.8
BLOCKS = [(np.flatnonzero(group == GROUP), COV) for group in range(4)]
MODEL = ho.GaussianModel(np.ones((12, 1)), Y, prior_var=10, noise_blocks=BLOCKS)
DRAWS = MODEL.sample(500)
OTHER = normal_log_lik(500, 2, spread=0.05)


def joint_densities():
    return np.column_stack(
        [stats.multivariate_normal.logpdf(Y[rows] - DRAWS, cov=COV) for rows, _ in BLOCKS]
    )


def test_correlated_noise():
    both = {"rows": MODEL.log_lik(DRAWS), "other": OTHER}
    got = ho.loo(both, var_name=["other", "rows"], group={"rows": GROUP, "other": [0, 9]})
    want = np.column_stack([joint_densities(), OTHER[:, 1]])
    want[:, 0] += OTHER[:, 0]
    np.testing.assert_allclose(got.elpd_i, ho.loo(want).elpd_i, atol=1e-10)
    x = np.random.default_rng(0).normal(size=(500, 14))
    means = ho.expectation(x, both, var_name=["other", "rows"], group=[0, 9, *GROUP]).value
    np.testing.assert_allclose(means[2:], ho.expectation(x[:, 2:], want[:, GROUP]).value, atol=1e-9)


@pytest.mark.parametrize("group", [None, GROUP, np.arange(12) % 2])
def test_dic_uses_the_joint_density(group):
    got = ho.criteria(MODEL.log_lik(DRAWS), "dic", group=group)
    assert got.dbar == pytest.approx(-2 * joint_densities().sum(axis=1).mean(), abs=1e-10)


def test_units_and_methods():
    integrated = ho.integrated_log_lik("normal", Y, DRAWS + 0 * Y, tau=0.3, sigma=1, group=GROUP)
    both, names = {"a": integrated, "b": OTHER}, ["a", "b"]
    got = ho.loo(both, var_name=names)
    assert (got.unit, got.n_obs, got.n_units, got.method) == ("group", 14, 6, "integrated")
    assert got.method_i.tolist() == ["integrated"] * 4 + ["psis"] * 2
    assert ho.loo({"a": integrated}).to_dict() == ho.loo(integrated).to_dict()

    want = np.column_stack([np.asarray(integrated).reshape(500, 2, 2).sum(axis=2), OTHER.sum(1)])
    for labels in (GROUP // 2, [0, 0, 1, 1]):
        regions = ho.loo(both, var_name=names, group={"a": labels, "b": [2, 2]})
        np.testing.assert_allclose(regions.elpd_i, ho.loo(want).elpd_i, atol=1e-10)
        assert regions.method_i.tolist() == ["integrated", "integrated", "psis"]
    with pytest.raises(ValueError, match="would split"):
        ho.loo(integrated, group=np.arange(12) % 2)
