"""K-fold and leave-future-out against marginal likelihoods by quadrature or in closed form."""

import both_libraries as models
import exact_models as exact
import heldout
import numpy as np
import pandas as pd
import pytest
from both_libraries import LIBRARIES
from exact_models import assert_right
from scipy import special, stats
from support import assert_identical

CASE = exact.independent(shift=8)
LINEAR = exact.Linear(np.eye(8)[CASE.group], np.eye(8))


def given_other_folds(unit_of, fold_of):
    """Each unit's density given the rows of the other folds."""
    densities = []
    for unit, fold in enumerate(fold_of):
        fitted = fold_of[unit_of] != fold
        with_unit = LINEAR.log_evidence(CASE.y, fitted | (unit_of == unit))
        densities.append(with_unit - LINEAR.log_evidence(CASE.y, fitted))
    return np.array(densities)


@pytest.fixture(scope="module")
def schools():
    return models.InNumPyro().posterior(models.centred, CASE)


@LIBRARIES
def test_grouped_folds_score_each_group_jointly(library):
    result = heldout.kfold(library().posterior(models.centred, CASE), 4, group=CASE.group)
    assert np.bincount(result.fold_i).tolist() == [2] * 4
    assert_right(result, given_other_folds(CASE.group, result.fold_i))


def test_stratified_folds_spread_each_stratum(schools):
    result = heldout.kfold(schools, 3, stratify=CASE.group)
    assert (pd.crosstab(CASE.group, result.fold_i) == 2).all(axis=None)
    assert_right(result, given_other_folds(np.arange(48), result.fold_i))
    assert_identical(heldout.kfold(schools, 3, stratify=CASE.group, threads=1), result)
    assert "without each of 3 folds" in str(heldout.Elpd.from_dict(result.to_dict()))

    notes = heldout.compare({"kfold": result, "loo": schools}).cautions
    assert any("Only kfold used K-fold" in note for note in notes)
    notes = heldout.compare({"a": result, "b": heldout.kfold(schools, 3, seed=1)}).cautions
    assert any("different folds" in note for note in notes)


def test_given_folds_of_whole_groups_score_single_observations(schools):
    halves = np.where(CASE.group % 2, "odd", "even")
    result = heldout.kfold(schools, halves)
    assert result.fold_i.tolist() == halves.tolist()
    assert_right(result, given_other_folds(np.arange(48), halves))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "folds must be at least 2"),
        ({"folds": 9, "group": CASE.group}, "only 8 groups"),
        ({"folds": [0] * 48}, "the one fold 0"),
        ({"folds": [0, 1]}, "folds has 2 labels for 48"),
        ({"folds": [0.0, np.nan] * 24}, "missing folds label at observation 1"),
        ({"folds": [0, 1] * 24, "group": CASE.group}, "gives group 0 both 0 and 1"),
        ({"folds": CASE.group, "stratify": CASE.group}, "stratify is for random folds"),
    ],
)
def test_bad_folds_are_refused_by_place(schools, options, message):
    with pytest.raises(ValueError, match=message):
        heldout.kfold(schools, **options)


def test_a_log_likelihood_cannot_be_refitted():
    with pytest.raises(TypeError, match="needs a Posterior"):
        heldout.kfold(np.zeros((100, 20)))


def regression(x, y, labels=None):
    """y ~ N(x b, 1), with b ~ N(0, I)."""
    covariance = np.linalg.inv(x.T @ x + np.eye(x.shape[1]))
    draws = np.random.default_rng(0).multivariate_normal(
        covariance @ x.T @ y, covariance, (4, 1000)
    )
    return heldout.Posterior(
        draws,
        log_prior=lambda b: -0.5 * b**2,
        log_lik=lambda b: -0.5 * ((y - b @ x.T) ** 2 + np.log(2 * np.pi)),
        gradient=lambda b, weights: (y - b @ x.T) * weights @ x - b,
        y=y,
        labels=labels,
    )


def log_evidence(x, y, rows):
    return stats.multivariate_normal.logpdf(y[rows], cov=x[rows] @ x[rows].T + np.eye(rows.sum()))


def series(n_rows=60):
    rng, y = np.random.default_rng(0), np.zeros(n_rows + 1)
    for at in range(1, len(y)):
        y[at] = 0.5 + 0.6 * y[at - 1] + rng.normal() + 9 * (at == 30)
    return np.column_stack([np.ones(n_rows), y[:-1]]), y[1:]


def test_random_folds_follow_labels_and_not_rows():
    (x, y), order = series(12), np.random.default_rng(0).permutation(12)
    labels = np.array(list("abcdefghijkl"))
    first = heldout.kfold(regression(x, y, labels), 3)
    second = heldout.kfold(regression(x[order], y[order], labels[order]), 3)
    assert second.fold_i.tolist() == first.fold_i[order].tolist()


@pytest.mark.parametrize("horizon", [1, 4])
def test_forecasts_are_joint_densities_given_the_past(horizon):
    (x, y), rows = series(), np.arange(60)
    result = heldout.lfo(regression(x, y), start=10, horizon=horizon)
    assert result.labels.tolist() == list(range(10, 61 - horizon))
    expected = [
        log_evidence(x, y, rows < t + horizon) - log_evidence(x, y, rows < t) for t in result.labels
    ]
    assert_right(result, np.array(expected))
    assert result.fitted_at[0] == 10
    assert len(result.fitted_at) < result.n_units / 3
    stored = heldout.Elpd.from_dict(result.to_dict())
    assert (stored.se, stored.fitted_at.tolist()) == (result.se, result.fitted_at.tolist())


@pytest.mark.parametrize("horizon", [1, 3])
def test_moved_draws_serve_until_the_data_have_doubled(horizon):
    rng, rows = np.random.default_rng(0), np.arange(130)
    x = rng.normal(size=(130, 10))
    y = x @ rng.normal(size=10) + rng.normal(size=130)
    result = heldout.lfo(regression(x, y), start=40, horizon=horizon)
    evidence = np.array([log_evidence(x, y, rows < end) for end in range(40, 131)])
    assert_right(result, evidence[horizon:] - evidence[:-horizon])
    assert result.fitted_at.tolist() == [40, 105]


def drifting(rng):
    y = rng.normal(size=90) + np.clip(np.arange(90) - 30, 0, None) / 10
    return lambda mean: stats.norm.logpdf(y - mean)


def heavy_tailed(rng):
    y = rng.standard_cauchy(90)
    return lambda centre: stats.cauchy.logpdf(y - centre)


def rare_counts(rng):
    y = rng.poisson(0.1, 90)
    return lambda log_rate: stats.poisson.logpmf(y, np.exp(3 * log_rate))


def by_quadrature(log_lik):
    """A posterior of one standard normal parameter, and the density of each step from the tenth."""
    grid = np.linspace(-5, 5, 10_001)[:, None]
    log_joint = np.cumsum(log_lik(grid), axis=1) - 0.5 * grid**2
    draws = np.random.default_rng(0).choice(grid, (4, 1000), p=special.softmax(log_joint[:, -1]))
    posterior = heldout.Posterior(draws, log_prior=lambda at: -0.5 * at**2, log_lik=log_lik)
    return posterior, np.diff(special.logsumexp(log_joint, axis=0))[9:]


@pytest.mark.parametrize("kind", [drifting, heavy_tailed, rare_counts])
def test_forecasts_of_one_parameter_match_quadrature(kind):
    posterior, expected = by_quadrature(kind(np.random.default_rng(1)))
    assert_right(heldout.lfo(posterior, start=10), expected)


@pytest.mark.parametrize(("seed", "n_rows"), [(2, 90), (5, 90), (5, 58)])
def test_forecasts_that_miss_a_new_mode_are_flagged(seed, n_rows):
    noise = 0.3 * np.random.default_rng(seed).standard_t(3, 90)
    y = (noise + 2 * (np.arange(90) > 25))[:n_rows]
    posterior, expected = by_quadrature(lambda level: stats.t.logpdf(y, 3, level, 0.3))
    with pytest.warns(heldout.ReliabilityWarning, match="several modes"):
        result = heldout.lfo(posterior, start=10, max_refits=0)
    is_wrong = np.abs(result.elpd_i - expected) > 0.2
    assert is_wrong.any()
    assert result.flagged[is_wrong].all()


@pytest.mark.parametrize("change", [0, 2])
def test_a_new_mode_is_flagged_where_each_step_has_its_own_effect(change):
    rng, n_rows, spread = np.random.default_rng(5), 58, 0.1
    y = 0.3 * rng.standard_t(3, n_rows) + change * (np.arange(n_rows) > 25)
    nodes, weights = np.polynomial.hermite_e.hermegauss(15)

    def integrated(level):
        terms = stats.t.pdf((y - level)[..., None], 3, spread * nodes, 0.3)
        return np.log(terms @ weights / weights.sum())

    marginal, expected = by_quadrature(integrated)
    level, candidates = marginal.points, rng.normal(size=(4000, n_rows, 20))
    fits = stats.t.logpdf((y - level)[..., None], 3, spread * candidates, 0.3)
    chosen = (fits + rng.gumbel(size=fits.shape)).argmax(axis=2, keepdims=True)
    effects = np.take_along_axis(candidates, chosen, axis=2)[..., 0]

    def residuals(at):
        return (y - at[:, :1] - spread * at[:, 1:]) / 0.3

    def gradient(at, weights):
        slopes = weights * 4 * residuals(at) / (3 + residuals(at) ** 2) / 0.3
        return np.column_stack([slopes.sum(axis=1), spread * slopes]) - at

    posterior = heldout.Posterior(
        np.column_stack([level, effects]).reshape(4, 1000, -1),
        log_prior=lambda at: -0.5 * at**2,
        log_lik=lambda at: stats.t.logpdf(0, 3, 0, 0.3) - 2 * np.log1p(residuals(at) ** 2 / 3),
        gradient=gradient,
    )
    if not change:
        return assert_right(heldout.lfo(posterior, start=10), expected)
    with pytest.warns(heldout.ReliabilityWarning, match="several modes"):
        result = heldout.lfo(posterior, start=10, max_refits=0)
    is_wrong = np.abs(result.elpd_i - expected) > 0.2
    assert is_wrong.any()
    assert result.flagged[is_wrong].all()


def test_rows_may_share_a_date_and_come_in_any_order():
    (x, y), order = series(36), np.random.default_rng(1).permutation(36)
    day = np.arange(36) // 3
    dates = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(day[order], "D"))
    posterior = regression(x[order], y[order])
    result = heldout.lfo(posterior, start="2024-01-05", horizon=2, time=dates)
    assert result.labels[0] == np.datetime64("2024-01-05")
    assert_right(
        result,
        np.array(
            [log_evidence(x, y, day < t + 2) - log_evidence(x, y, day < t) for t in range(4, 11)]
        ),
    )
    with pytest.raises(ValueError, match="2 steps at a time, and the other from the past, 1 step"):
        heldout.compare(
            {"two": result, "one": heldout.lfo(posterior, start="2024-01-06", time=dates)}
        )
    with pytest.raises(ValueError, match="different units"):
        heldout.compare({"two": result, "loo": posterior})


@pytest.mark.parametrize(
    ("model", "root"), [(models.random_walk, np.tril(np.ones((6, 6)))), (models.centred, np.eye(6))]
)
def test_each_steps_latent_state_is_forecast_and_not_seen(model, root):
    case = exact.effects_case(root, size=2)
    linear = exact.Linear(np.eye(6)[case.group], root)
    result = heldout.lfo(models.InNumPyro().posterior(model, case), start=3, time=case.group)
    evidence = [linear.log_evidence(case.y, case.group < t) for t in range(3, 7)]
    assert_right(result, np.diff(evidence))


def test_the_se_of_overlapping_windows_matches_their_spread():
    sums = np.random.default_rng(0).normal(size=(2000, 83)).cumsum(1)
    windows = sums[:, 4:] - sums[:, :-4]
    totals, se = np.array([heldout._core.sum_and_se(own, 3) for own in windows]).T
    assert np.sqrt(np.mean(se**2)) == pytest.approx(totals.std(), rel=0.06)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": 0}, "leaves no data to fit"),
        (
            {"start": 10, "horizon": 3},
            "leaves no 3 steps to forecast, since the times run from 0 to 11",
        ),
        ({"start": "May"}, "without time is a row number"),
        ({"start": 3, "horizon": 0}, "horizon must be at least 1"),
        ({"start": "b", "time": list("ab") * 6}, "numbers or dates"),
        ({"start": 3, "time": [1.0, np.nan] * 6}, "missing time label at observation 1"),
    ],
)
def test_bad_times_are_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        heldout.lfo(regression(*series(12)), **options)


def test_an_interrupted_kfold_goes_on_from_its_last_fold(monkeypatch):
    posterior = regression(*series(12))
    expected, gradient, n_refits = (
        heldout.kfold(posterior, 12, threads=1),
        posterior.density.gradient,
        [],
    )

    def counted(weights):
        n_refits.append(1)
        if len(n_refits) == 3:
            raise KeyboardInterrupt
        return gradient(weights)

    monkeypatch.setattr(posterior.density, "gradient", counted)
    with pytest.raises(KeyboardInterrupt, match="kept 8 finished refits"):
        heldout.kfold(posterior, 12, threads=1)
    assert_identical(heldout.kfold(posterior, 12, threads=1), expected)
    assert len(n_refits) == 4


def test_a_jacobian_makes_a_model_of_log_y_one_of_y():
    x, log_y = series(12)
    posterior, y = regression(x, log_y), np.exp(log_y)
    lognormal = stats.lognorm.logpdf(y, 1, scale=np.exp(posterior.points @ x.T))
    pairs = np.arange(12) // 2
    for group in (None, pairs):
        found = heldout.loo(posterior, group=group, log_jacobian=-log_y, repair=False)
        expected = heldout.loo({"log_lik": lognormal, "y": y}, group=group)
        assert np.abs(heldout.compare({"log": found, "plain": expected}).elpd_diff).max() < 1e-9
    plain, moved = (
        heldout.lfo(posterior, start=8, horizon=2, log_jacobian=own) for own in (None, -log_y)
    )
    np.testing.assert_allclose(plain.elpd_i - moved.elpd_i, log_y[8:-1] + log_y[9:])
    with pytest.raises(ValueError, match="log_jacobian must be finite, got inf at observation 0"):
        heldout.waic(lognormal, log_jacobian=np.append(np.inf, y[1:]))


@pytest.mark.parametrize(
    "time",
    [
        pd.date_range("2020-01-01", periods=12, tz="Asia/Tokyo"),
        pd.period_range("2020-01-01", periods=12),
    ],
)
def test_a_start_is_read_in_the_zone_or_period_of_the_times(time):
    assert heldout.lfo(regression(*series(12)), start="2020-01-06", time=time).n_units == 7


def test_likely_slips_are_named():
    posterior = regression(*series(12))
    with pytest.raises(TypeError, match="row number"):
        heldout.lfo(posterior, start=0.5)
    with pytest.raises(ValueError, match="cut a measurement into bands"):
        heldout.kfold(posterior, 3, stratify=np.arange(12) / 7)
    with pytest.warns(heldout.ReliabilityWarning, match="wrong for a total"):
        heldout.loo(posterior, log_jacobian=-17.0)
    with pytest.raises(ValueError, match="same start"):
        heldout.compare({at: heldout.lfo(posterior, start=at) for at in (8, 9)})
