"""Subsampled LOO, against the full result and the spread of repeated samples."""

import both_libraries as models
import exact_models as exact
import heldout as ho
import numpy as np
import pytest
from scipy import stats

RNG = np.random.default_rng(0)
X = RNG.normal(size=3000)
Y = 0.3 * X + RNG.standard_t(8, 3000)
SLOPE = RNG.normal(X @ Y / (X @ X), (X @ X) ** -0.5, (400, 1))
LOG_LIK = stats.norm.logpdf(Y, SLOPE * X)
AT_MEAN = stats.norm.logpdf(Y, SLOPE.mean() * X)
FULL = ho.loo(LOG_LIK)


def counted(log_lik, asked):
    def block(columns):
        asked.extend(range(columns.start, columns.stop))
        return log_lik[:, columns]

    return ho.LogLik(block, n_draws=len(log_lik), n_obs=log_lik.shape[1])


@pytest.mark.parametrize("surrogate", [None, AT_MEAN], ids=["none", "at mean"])
def test_only_the_sample_is_computed_and_its_se_is_honest(surrogate):
    asked = []
    source = counted(LOG_LIK, asked)
    results = [ho.loo(source, subsample=200, surrogate=surrogate, seed=seed) for seed in range(100)]
    assert len(asked) == 100 * 200
    errors = np.array([own.elpd - FULL.elpd for own in results])
    claimed = np.sqrt(np.mean([own.subsampling_se**2 for own in results]))
    assert 0.8 < errors.std() / claimed < 1.25
    assert abs(errors.mean()) < 0.3 * claimed
    assert np.sqrt(np.mean([own.se**2 for own in results])) == pytest.approx(FULL.se, rel=0.1)
    assert (claimed < 1) == (surrogate is not None)


def test_the_sampled_units_are_exact_and_the_others_unknown():
    result = ho.loo(LOG_LIK, subsample=150)
    for own in (result, ho.Elpd.from_dict(result.to_dict())):
        np.testing.assert_array_equal(own.elpd_i, np.where(own.sampled, FULL.elpd_i, np.nan))
        assert (own.elpd, own.sampled.sum()) == (result.elpd, 150)
        assert "subsample of 150 of 3,000 observations" in str(own).replace("\n", " ")
    assert abs(result.elpd - FULL.elpd) < 0.01
    assert ho.loo(LOG_LIK, subsample=5000).subsampling_se is None
    with pytest.raises(ValueError, match="outside the subsample"):
        result.refit(lambda label: LOG_LIK[:, label], units=result.labels[~result.sampled][:1])
    moved = ho.loo(LOG_LIK, subsample=150, log_jacobian=X)
    assert moved.elpd == pytest.approx(result.elpd + X.sum())


def test_groups_are_sampled_whole():
    asked, group = [], np.arange(3000) % 300
    result = ho.loo(counted(LOG_LIK, asked), group=group, subsample=40, surrogate=AT_MEAN)
    whole = ho.loo(LOG_LIK, group=group)
    assert len(asked) == 400
    np.testing.assert_array_equal(result.elpd_i[result.sampled], whole.elpd_i[result.sampled])
    assert abs(result.elpd - whole.elpd) < 4 * result.subsampling_se


def test_integrated_groups_are_sampled():
    group = np.arange(3000) // 10
    source = ho.integrated_log_lik("normal", Y, SLOPE * X, tau=0.1, sigma=1, group=group)
    result = ho.loo(source, subsample=30)
    np.testing.assert_array_equal(
        result.elpd_i[result.sampled], ho.loo(source).elpd_i[result.sampled]
    )


@pytest.mark.parametrize("weights", ["stacking", "pseudo-bma", "pseudo-bma+"])
def test_comparison_is_paired(weights):
    other = stats.norm.logpdf(Y, (SLOPE - 0.05) * X)
    whole = ho.compare({"a": LOG_LIK, "b": other}, weights=weights)
    a, b = (
        ho.loo(counted(own, []), subsample=size) for own, size in ((LOG_LIK, 900), (other, 600))
    )
    for first in (a, FULL):
        table = ho.compare({"a": first, "b": b}, weights=weights)
        sign = 1 if table.names[0] == "a" else -1
        assert (
            abs(sign * table.elpd_diff[1] - whole.elpd_diff[1]) < 3 * table.subsampling_se_diff[1]
        )
        assert table.subsampling_se_diff[1] < b.subsampling_se / 10
        assert table.se_diff[1] == pytest.approx(whole.se_diff[1], rel=0.2)
    stored = {"a": ho.loo(LOG_LIK, subsample=600), "b": ho.loo(other, subsample=600)}
    np.testing.assert_allclose(ho.compare(stored, weights=weights).weight, whole.weight, atol=0.15)
    with pytest.raises(ValueError, match="subsamples have different units"):
        ho.compare({"a": a, "b": ho.loo(other, subsample=600, seed=1)})


def test_a_posterior_computes_few_cells():
    n_cells = []

    def log_lik(slope, rows=slice(None)):
        n_cells.append(len(slope) * len(Y[rows]))
        return stats.norm.logpdf(Y[rows], slope * X[rows])

    draws = np.random.default_rng(1).normal(X @ Y / (X @ X), (X @ X) ** -0.5, (4, 1000, 1))
    posterior = ho.Posterior(draws, log_prior=lambda b: 0 * b, log_lik=log_lik, log_lik_of=log_lik)
    n_cells.clear()
    result = ho.loo(posterior, subsample=100)
    assert sum(n_cells) < 0.1 * 4000 * 3000
    assert abs(result.elpd - ho.loo(posterior).elpd) < 4 * result.subsampling_se < 2


@models.LIBRARIES
def test_sampled_units_climb_the_ladder(library):
    case = exact.independent(shift=8)
    posterior = library().posterior(models.centred, case)
    result = ho.loo(posterior, group=case.group, subsample=[0, 2, 5])
    assert not result.flagged.any()
    np.testing.assert_allclose(result.elpd_i[[0, 2, 5]], case.elpd[[0, 2, 5]], atol=0.2)
    rows = ho.loo(posterior, subsample=9, repair=False)
    plain = ho.loo(posterior, repair=False).elpd_i
    np.testing.assert_allclose(rows.elpd_i[rows.sampled], plain[rows.sampled], atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"subsample": 1}, "at least 2"),
        ({"subsample": [3, 9999]}, "got 9999"),
        ({"surrogate": AT_MEAN}, "pass subsample too"),
        ({"subsample": 9, "surrogate": AT_MEAN[:5]}, "surrogate"),
        ({"subsample": [5, 70]}, "nan at draw 3, observation 70"),
    ],
)
def test_bad_requests_are_refused(options, message):
    log_lik = LOG_LIK.copy()
    log_lik[3, 70] = np.nan
    with pytest.raises(ValueError, match=message):
        ho.loo(counted(log_lik, []), **options)
