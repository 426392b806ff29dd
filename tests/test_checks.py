"""Measures of predictions, influence, the uniformity of PIT values, and leads by chance."""

import pickle

import both_libraries as models
import exact_models as exact
import heldout as ho
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

RNG = np.random.default_rng(0)


def errors_of(x, y, **options):
    """With nothing to reweight, so that the draws are the predictive distribution itself."""
    return ho.predictive_error(x, y, np.zeros(x.shape), **options)


def test_scaled_crps_and_r2_of_normal_predictions():
    mean, sd = RNG.normal(size=40), RNG.uniform(0.2, 3, 40)
    y = RNG.normal(mean, sd)
    found = errors_of(mean + sd * stats.norm.ppf((np.arange(4000) + 0.5) / 4000)[:, None], y)
    z = (y - mean) / sd
    distance = sd * (2 * stats.norm.pdf(z) + z * (2 * stats.norm.cdf(z) - 1))
    spread = 2 * sd / np.pi**0.5
    scrps = distance / spread + np.log(spread) / 2
    assert (found.scrps, found.se_scrps) == pytest.approx(
        (scrps.mean(), stats.sem(scrps)), abs=1e-3
    )
    assert found.r2 == pytest.approx(1 - np.mean((y - mean) ** 2) / y.var())
    assert found.accuracy is found.brier is None


def test_binary_measures():
    probability, y = np.array([0.9, 0.2, 0.5, 0.3, 1.0]), np.array([1, 0, 1, 1, 1])
    found = errors_of((np.arange(100)[:, None] < 100 * probability).astype(int), y)
    assert found.accuracy == pytest.approx(3.5 / 5)
    assert found.brier == pytest.approx(np.mean((probability - y) ** 2))
    assert found.scrps is None
    assert "Brier" in str(pickle.loads(pickle.dumps(found)))


@pytest.mark.parametrize("measure", ["rmse", "mae", "crps", "scrps", "r2", "accuracy", "brier"])
def test_standard_errors_match_the_spread_over_data_sets(measure):
    rng, group, tables = np.random.default_rng(1), np.arange(300) // 3, []
    wobble = np.linspace(0.8, 1.2, 20)[:, None]
    for _ in range(200):
        probability = rng.uniform(0.1, 0.8, 100)
        y = (rng.uniform(size=100) < probability).astype(float)[group]
        guesses = {"good": probability, "poor": (probability + rng.uniform(0.1, 0.8, 100)) / 2}
        results = {
            name: errors_of(wobble * own[group], y, group=group) for name, own in guesses.items()
        }
        table, good = ho.compare(results, measure=measure), results["good"]
        difference = getattr(results["poor"], measure) - getattr(good, measure)
        assert table.diff[1] == pytest.approx(
            difference if table.names[0] == "good" else -difference
        )
        assert (table.diff[1] <= 0) if measure in ("r2", "accuracy") else (table.diff[1] >= 0)
        tables.append(
            [getattr(good, measure), difference, getattr(good, f"se_{measure}"), table.se_diff[1]]
        )
    tables = np.array(tables)
    np.testing.assert_allclose(
        tables[:, :2].std(0), np.sqrt((tables[:, 2:] ** 2).mean(0)), rtol=0.17
    )


def test_measures_are_paired_by_label_and_need_the_same_data():
    y = pd.Series(RNG.normal(size=6), list("abcdef"))
    x = xr.DataArray(RNG.normal(size=(50, 6)), {"row": y.index}, ["draw", "row"])
    first = ho.predictive_error(x, y, 0 * x)
    turned = ho.predictive_error(x[:, ::-1], y, 0 * x[:, ::-1])
    table = ho.compare({"a": first, "b": turned}, measure="mae")
    assert table.se_diff[1] == 0
    assert table.to_frame().shape == (2, 6)
    assert table.to_dict()["measure"] == "mae"
    with pytest.raises(ValueError, match="different observed values"):
        ho.compare({"a": first, "b": ho.predictive_error(x, y + 1, 0 * x)}, measure="mae")
    with pytest.raises(ValueError, match="different units"):
        ho.compare(
            {"a": first, "b": ho.predictive_error(x, y, 0 * x, group=[0, 1] * 3)}, measure="r2"
        )
    with pytest.raises(ValueError, match="brier needs an outcome of 0 and 1"):
        ho.compare({"a": first, "b": turned}, measure="brier")
    with pytest.raises(TypeError, match="choose a measure"):
        ho.compare({"a": first, "b": turned})
    with pytest.raises(TypeError, match="no predictions"):
        ho.compare({"a": first, "b": ho.loo(x)}, measure="mae")
    trace = {"log_lik": 0 * x, "y_rep": x, "y": y}
    assert ho.compare({"a": first, "b": trace}, measure="crps").diff.tolist() == [0, 0]


@pytest.mark.usefixtures("simd_level")
@pytest.mark.parametrize("size", [1, 2])
def test_influence_on_a_regression(size):
    rng = np.random.default_rng(0)
    x, group = np.column_stack([np.ones(40), rng.normal(size=40)]), np.arange(40) // size
    y = x[:, 1] + rng.normal(size=40)

    def posterior(rows):
        covariance = np.linalg.inv(x[rows].T @ x[rows])
        return covariance @ x[rows].T @ y[rows], covariance

    mean, covariance = posterior(slice(None))
    sd, draws = np.diag(covariance) ** 0.5, rng.multivariate_normal(mean, covariance, (4, 5000))
    log_lik = stats.norm.logpdf(y, draws @ x.T)
    found = ho.influence({"b": draws}, log_lik, group=None if size == 1 else group)
    without = [posterior(group != own) for own in np.unique(group)]
    np.testing.assert_allclose(found.shift, [(own - mean) / sd for own, _ in without], atol=0.06)
    np.testing.assert_allclose(
        found.sd_ratio, [np.diag(own) ** 0.5 / sd for _, own in without], atol=0.06
    )
    assert found.to_frame().columns.tolist() == ["b[0]", "b[1]"]
    assert "b[" in str(found)
    assert found.to_dict()["shift"] == found.shift.tolist()

    labelled = xr.DataArray(
        draws, {"term": ["one", "x"]}, ["chain", "draw", "term"], "b"
    ).transpose()
    again = ho.influence(labelled, log_lik, group=None if size == 1 else group, chunk_size=7)
    np.testing.assert_array_equal(again.shift, found.shift)
    assert again.parameters.tolist() == ["b[one]", "b[x]"]
    with pytest.raises(ValueError, match="one value per draw"):
        ho.influence(draws[0], log_lik)


def test_influence_of_many_units_is_what_their_weights_give():
    rng = np.random.default_rng(0)
    draws, log_lik = rng.normal(size=(4000, 3)), rng.normal(0, 0.2, (4000, 301))
    weights = np.exp(ho.psis(-log_lik).log_weights)
    found = ho.influence(draws, log_lik)
    expected = (weights.T @ draws - draws.mean(axis=0)) / found.sd
    np.testing.assert_allclose(found.shift, expected, atol=1e-12, rtol=0)


def test_influence_of_a_group_integrates_its_own_effect():
    case = exact.independent(n_groups=12)
    linear = exact.Linear(np.eye(12)[case.group], np.eye(12))
    posterior = models.InNumPyro().posterior(models.centred, case)
    found = ho.influence(case.draws["tau"], posterior, group=case.group)
    weights = [np.exp(linear.log_joint(case.y, case.group != own)) for own in range(-1, 12)]
    means = np.array([np.average(exact.TAUS, weights=own) for own in weights])
    trusted, shifts = ~found.flagged, (means[1:] - means[0]) / found.sd
    assert trusted.sum() > 10 > (~ho.loo(posterior, group=case.group, repair=False).flagged).sum()
    np.testing.assert_allclose(found.shift[trusted, 0], shifts[trusted], atol=0.08)


def rejections(samples):
    found = [ho.pit_uniformity(own) for own in samples]
    assert all(own.outside.any() == (own.p_value <= 0.05) for own in found)
    return np.mean([own.outside.any() for own in found])


@pytest.mark.parametrize("n_values", [8, 250, 20_000])
def test_calibrated_values_from_finite_draws_pass(n_values):
    ranks = np.random.default_rng(0).integers(0, 4001, (150, n_values)) / 4000
    assert rejections(ranks) < 0.1  # Of 150 at 5%, 15 or more has a probability of 0.009.


def test_a_few_values_far_in_a_tail_are_seen_and_so_is_the_middle():
    values = np.random.default_rng(0).uniform(size=(30, 250))
    assert rejections(stats.beta.ppf(values, 1.6, 1.6)) > 0.9
    values[:, :10] = 0.999999
    assert rejections(values) == rejections(1 - values) == 1
    assert "10 are above 0.999" in str(ho.pit_uniformity(values[0]))


@pytest.mark.parametrize(("n_groups", "size", "tau"), [(15, 40, 1.5), (30, 10, 0.5), (60, 5, 0.0)])
def test_the_band_covers_calibrated_groups(n_groups, size, tau):
    rng, group = np.random.default_rng(0), np.repeat(np.arange(n_groups), size)

    def pit(seed):
        y = rng.normal(0, tau, n_groups)[group] + rng.normal(size=len(group))
        eta = np.zeros((200, len(group)))
        source = ho.integrated_log_lik("normal", y, eta, tau=tau, sigma=1, group=group)
        return ho.loo_pit(None, y, source, seed=seed)

    assert rejections(map(pit, range(100))) <= 0.1  # At 5%, more has a probability of 0.011.


def test_the_best_of_many_useless_covariates_is_said_to_lead_by_chance():
    def is_cautioned(seed, slope):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(20, 200))
        y = slope * x[0] + rng.normal(size=200)
        results = {
            at: ho.GaussianModel(own[:, None], y, noise_var=1, prior_var=1).leave_out()
            for at, own in enumerate(x)
        }
        return any("lead by chance" in text for text in ho.compare(results, weights=None).cautions)

    assert all(is_cautioned(seed, 0) for seed in range(10))
    assert not any(is_cautioned(seed, 0.8) for seed in range(10))
