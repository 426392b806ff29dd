import re

import heldout as ho
import numpy as np
import pytest
import reference
from scipy import stats
from support import DATA, REAL, assert_close, cases, load, needs_shared, normal_log_lik

RNG = np.random.default_rng(0)
LOG_LIK, X, Y = normal_log_lik(501, 12), RNG.normal(size=(501, 12)), RNG.normal(size=12)


def weights_of(log_lik):
    return np.exp([reference.psis(-column)[0] for column in log_lik.T]).astype(float).T


@pytest.mark.parametrize("name", cases("e_loo"))
@pytest.mark.parametrize("kind", ["mean", "variance"])
def test_awkward(name, kind):
    arrays, case = load(DATA / "awkward", name)
    got = ho.expectation(arrays["x"], arrays["log_lik"], kind=kind)
    assert_close(got.value, case["expected"][kind], case["tolerance"], kind)
    assert got.flagged.all() or name != "e_loo_dominant_draw"


def test_nan_in_x_is_refused():
    arrays, case = load(DATA / "refused", "e_loo_nan_x")
    with pytest.raises(ValueError, match=re.escape(case["error_must_name"])):
        ho.expectation(arrays["x"], arrays["log_lik"])


@needs_shared
def test_matches_r():
    arrays, stored = load(REAL / "loglik", "centered_eight")
    for r_eff, kinds in stored["e_loo"].items():
        for kind, want in kinds.items():
            got = ho.expectation(
                arrays["x"],
                arrays["log_lik"],
                kind=kind,
                probs=want.get("probs"),
                r_eff=1 if r_eff == "reff_one" else "auto",
            )
            np.testing.assert_allclose(got.value, want["value"], atol=1e-8, rtol=0)
            np.testing.assert_allclose(got.pareto_k, want["pareto_k"], atol=1e-8, rtol=0)


@pytest.mark.usefixtures("simd_level")
@pytest.mark.parametrize("x", [X, np.round(X), 1 + X * 1e-14], ids=["smooth", "tied", "close"])
def test_quantiles_and_errors_match_plain_code(x):
    weights, probs = weights_of(LOG_LIK), [0, 0.03, 0.5, 0.9, 1]
    quantiles, errors = (
        ho.expectation(x, LOG_LIK, kind="quantile", probs=probs).value,
        ho.predictive_error(x, Y, LOG_LIK),
    )
    for at, (column, weight) in enumerate(zip(x.T, weights.T, strict=True)):
        order = np.argsort(column, kind="stable")
        np.testing.assert_allclose(
            quantiles[:, at],
            np.interp(probs, weight[order].cumsum(), column[order]),
            atol=1e-9 * np.ptp(column) + 3e-16,
            rtol=0,
        )
        crps = (
            weight @ np.abs(column - Y[at])
            - 0.5 * weight @ np.abs(column[:, None] - column) @ weight
        )
        assert errors.crps_i[at] == pytest.approx(crps, abs=1e-12)
    residuals = (weights * x).sum(axis=0) - Y
    assert (errors.mae, errors.se_mae) == pytest.approx(
        (np.abs(residuals).mean(), stats.sem(np.abs(residuals)))
    )
    assert (errors.rmse, errors.se_rmse) == pytest.approx(
        (np.sqrt((residuals**2).mean()), stats.sem(residuals**2) / (2 * errors.rmse))
    )


def test_k_sees_the_tail_of_the_function():
    heavy = np.random.default_rng(1).pareto(0.6, size=(4000, 3))
    log_lik = normal_log_lik(4000, 3, spread=0.05)
    assert ho.expectation(heavy, log_lik).flagged.all()
    assert not ho.expectation(heavy, log_lik, kind="quantile", probs=0.5).flagged.any()


@pytest.mark.parametrize("group", [np.arange(12) // 3, np.arange(12) % 4])
@pytest.mark.parametrize("chunk_size", [None, 5])
def test_by_group(group, chunk_size, monkeypatch):
    monkeypatch.setattr("heldout.engine.weighting.BLOCK_CELLS", 501 * 4)
    weights = weights_of(LOG_LIK @ np.eye(4)[group])
    asked = []
    source = ho.LogLik(
        lambda at: asked.extend(range(12)[at]) or LOG_LIK[:, at], n_draws=501, n_obs=12
    )
    by_observation = ho.expectation(X, source, group=group, chunk_size=chunk_size)
    np.testing.assert_allclose(
        by_observation.value, (weights[:, group] * X).sum(axis=0), atol=1e-12
    )
    assert asked == list(range(12))
    by_group = ho.expectation(X[:, :4], LOG_LIK, group=group, chunk_size=chunk_size)
    np.testing.assert_allclose(by_group.value, (weights * X[:, :4]).sum(axis=0), atol=1e-12)


@pytest.mark.parametrize("group", [np.arange(12) % 4, np.roll(np.arange(12), 5)])
def test_weights_from_an_integrated_source(group):
    source = ho.integrated_log_lik("normal", Y, X / 9, tau=1, sigma=1, group=group)
    want = (weights_of(np.asarray(source))[:, group] * X).sum(axis=0)
    np.testing.assert_allclose(ho.expectation(X, source).value, want, atol=1e-12)


def test_pit_is_the_weight_below_y():
    np.testing.assert_allclose(
        ho.loo_pit(X, Y, LOG_LIK).value, (weights_of(LOG_LIK) * (X < Y)).sum(axis=0), atol=1e-12
    )


def test_pit_of_counts_is_uniform_and_seeded():
    rng = np.random.default_rng(2)
    y = rng.poisson(0.8, 3000)
    rate = rng.gamma(y.sum(), 1 / 3000, size=(500, 1))
    x, log_lik = rng.poisson(rate, (500, 3000)), stats.poisson.logpmf(y, rate)
    pit = ho.loo_pit(x, y, log_lik).value
    assert stats.kstest(pit, "uniform").pvalue > 0.01
    np.testing.assert_array_equal(pit, ho.loo_pit(x, y, log_lik, chunk_size=7, threads=1).value)
    assert (pit != ho.loo_pit(x, y, log_lik, seed=1).value).mean() > 0.99


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ho.expectation(X[:, :5], LOG_LIK), "12 observations of log_lik"),
        (lambda: ho.expectation(X, LOG_LIK, kind="quantile"), "give probs"),
        (lambda: ho.expectation(X, LOG_LIK, kind="quantile", probs=[0.5, 2]), "between 0 and 1"),
        (lambda: ho.expectation(X, LOG_LIK, kind="mode"), "'mode'"),
        (lambda: ho.loo_pit(X, Y[:5], LOG_LIK), r"column of x \(12\)"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
