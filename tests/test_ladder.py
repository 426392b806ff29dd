"""The ladder against exact leave-out densities, through each adapter and through plain
functions."""

import both_libraries as models
import exact_models as exact
import heldout
import numpy as np
import pytest
from both_libraries import LIBRARIES
from exact_models import assert_right
from scipy import special, stats
from support import assert_identical


@LIBRARIES
@pytest.mark.parametrize(
    ("model", "make_case"),
    [
        (models.centred, exact.independent),
        (models.non_centred, lambda: exact.independent(shift=25)),
        (models.random_walk, exact.random_walk),
        (models.gamma_effects, exact.gamma_effects),
        (models.heavy_effects(3), lambda: exact.heavy_effects(3)),
        (models.heavy_effects(1), lambda: exact.heavy_effects(1)),
    ],
    ids=["centred", "outlying", "random_walk", "gamma", "student", "cauchy"],
)
def test_own_effects_are_found_and_integrated(library, model, make_case):
    case = make_case()
    result = heldout.loo(library().posterior(model, case), group=case.group)
    assert_right(result, case.elpd)
    assert result.method == "integrated"
    assert (result.method_i == "integrated").mean() >= 0.75


@LIBRARIES
def test_effects_that_a_zero_sum_hides_come_out_right(library):
    case = exact.zero_sum(size=20)
    posterior = library().posterior(models.zero_sum, case)
    assert heldout.loo(posterior, group=case.group, repair=False).elpd > case.elpd.sum() + 4
    result = heldout.loo(posterior, group=case.group)
    assert_right(result, case.elpd)
    assert result.refitted.any()
    assert set(result.method_i) <= {"moment_matching", "refit"}


def as_functions(case, *, by_term=True, non_centred_zero_sum=False, **options):
    """A point is the mean, log tau, and then the effects."""
    n_groups = case.group.max() + 1
    basis = np.linalg.svd(np.eye(n_groups) - 1 / n_groups)[0][:, :-1]
    own = case.draws["z"] @ basis if non_centred_zero_sum else case.draws["u"]
    draws = np.dstack([case.draws["mean"], np.log(case.draws["tau"]), own])

    def log_prior(points):
        mean, log_tau, effects = points[:, :1], points[:, 1:2], points[:, 2:]
        log_scale = 0 if non_centred_zero_sum else log_tau
        terms = np.hstack([
            -0.5 * (mean / exact.MEAN_SD) ** 2,
            log_tau - 0.5 * (np.exp(log_tau) / exact.TAU_SD) ** 2,
            -0.5 * (effects / np.exp(log_scale)) ** 2 - log_scale,
        ])  # fmt: skip
        return terms if by_term else terms.sum(1)

    def means(points):
        effects = points[:, 2:]
        effects = np.exp(points[:, 1:2]) * effects @ basis.T if non_centred_zero_sum else effects
        return points[:, :1] + effects[:, case.group]

    arguments = {
        "log_prior": log_prior,
        "log_lik": lambda points: -0.5 * ((case.y - means(points)) ** 2 + np.log(2 * np.pi)),
        "predict": lambda points, rng: rng.normal(means(points)),
        "y": case.y,
    }
    return heldout.Posterior(draws, **arguments | options)


@pytest.mark.parametrize("by_term", [True, False])
def test_plain_functions_need_no_gradient_and_no_normalised_prior(by_term):
    case = exact.independent(shift=25)
    assert_right(heldout.loo(as_functions(case, by_term=by_term), group=case.group), case.elpd)


def test_plain_functions_are_refitted_by_differences():
    case = exact.zero_sum(n_groups=4)
    result = heldout.loo(as_functions(case, non_centred_zero_sum=True), group=case.group)
    assert_right(result, case.elpd)
    assert result.refitted.any()


def test_a_refit_follows_the_narrow_ridge_of_a_soft_constraint():
    x, y = np.array([[1.0, 0], [0, 1], [1, 1]]), np.array([2.0, -1, 0.5])
    prior, n_calls = np.eye(2) + 1e6, []
    covariance = np.linalg.inv(prior + x.T @ x)
    posterior = heldout.Posterior(
        np.random.default_rng(0).multivariate_normal(covariance @ x.T @ y, covariance, 4000),
        log_prior=lambda b: -0.5 * (b @ prior * b).sum(1),
        log_lik=lambda b: stats.norm.logpdf(y, b @ x.T),
        gradient=lambda b, weights: n_calls.append(1) or (y - b @ x.T) * weights @ x - b @ prior,
    )
    joint = x @ np.linalg.inv(prior) @ x.T + np.eye(3)
    others = [
        stats.multivariate_normal.logpdf(y[at], cov=joint[np.ix_(at, at)])
        for at in ([1, 2], [0, 2], [0, 1])
    ]
    assert_right(
        heldout.kfold(posterior, 3), stats.multivariate_normal.logpdf(y, cov=joint) - others
    )
    assert len(n_calls) < 30_000  # Without whitening, a step along the ridge takes hundreds.


def test_a_singleton_group_is_integrated_when_rows_are_left_out():
    group = np.array([0, 0, 0, 1, 1, 1, 2, 3, 3, 4])
    y = np.random.default_rng(0).normal(size=10) + np.array([2, -1, 4, 0, -3])[group]
    linear = exact.Linear(np.eye(5)[group], np.eye(5))
    case = linear.case(y, np.arange(10), seed=0)._replace(group=group)
    result = heldout.loo(as_functions(case))
    assert_right(result, case.elpd)
    assert "psis" not in result.method_i[[6, 9]]
    assert "integrated" not in np.delete(result.method_i, [6, 9])


def test_a_centred_parent_that_no_likelihood_sees_is_the_units_own():
    school, n_classes = np.repeat(np.arange(5), 8), 10
    classes = np.repeat(np.arange(n_classes), 4)
    root = np.hstack([np.repeat(np.eye(5), 2, axis=0), np.eye(n_classes)])
    rng = np.random.default_rng(0)
    y = (2 * root @ rng.normal(size=15))[classes] + rng.normal(size=40)
    # The first five effects are the schools' own, and reach no observation.
    linear = exact.Linear(np.eye(15)[5 + classes], np.vstack([np.eye(5, 15), root]))
    case = linear.case(y, school, seed=0)

    def log_prior(points):
        tau, schools, own = np.exp(points[:, 1:2]), points[:, 2:7], points[:, 7:]
        nested = np.hstack([schools, own - np.repeat(schools, 2, axis=1)])
        top = -0.5 * (points[:, :1] / exact.MEAN_SD) ** 2 - 0.5 * (tau / exact.TAU_SD) ** 2
        return np.hstack([top + np.log(tau), stats.norm.logpdf(nested, 0, tau)])

    draws = np.dstack([case.draws["mean"], np.log(case.draws["tau"]), case.draws["u"]])
    posterior = heldout.Posterior(
        draws,
        log_prior=log_prior,
        log_lik=lambda at: stats.norm.logpdf(y, at[:, :1] + at[:, 7 + classes]),
    )
    assert_right(heldout.loo(posterior, group=school), case.elpd)
    ladder = heldout._core.Ladder(
        posterior.fit, posterior.dependence(1), school, are_fitted=True, seed=0
    )
    assert ladder.own_parameters()["count"].tolist() == [3] * 5


def poisson_rate(y, seed):
    """y ~ Poisson(rate), with rate ~ gamma(1, 1), whose leave-out density is negative binomial."""
    rates = np.random.default_rng(seed).gamma(1 + y.sum(), 1 / (1 + len(y)), (4, 1000, 1))
    posterior = heldout.Posterior(
        np.log(rates),
        log_prior=lambda at: at - np.exp(at),
        log_lik=lambda at: y * at - np.exp(at) - special.gammaln(y + 1),
    )
    return posterior, stats.nbinom.logpmf(y, 1 + y.sum() - y, len(y) / (len(y) + 1))


def test_an_outlier_hundreds_of_nats_out_is_reached_by_either_repair():
    posterior, elpd = poisson_rate(np.array([3, 5, 4, 2, 6, 4, 3, 200]), seed=0)
    assert elpd[-1] < -200
    assert_right(heldout.loo(posterior), elpd)
    ladder = heldout._core.Ladder(
        posterior.fit, posterior.dependence(1), np.arange(8), are_fitted=True, seed=0
    )
    score = ladder.refit(7, 1)["score"]
    assert score["pareto_k"] < 0.7
    assert abs(score["elpd"] - elpd[-1]) < 4 * score["mcse"] < 0.6


def test_the_total_of_a_badly_fitting_model_is_precise_and_its_mcse_is_honest():
    # Every unit pulls on the one parameter, so their errors add up.
    y = np.random.default_rng(0).negative_binomial(1, 1 / 31, 2000)
    errors, claimed, of_psis = [], [], []
    for seed in range(8):
        posterior, elpd = poisson_rate(y, seed)
        result = heldout.loo(posterior, seed=seed)
        errors.append(result.elpd - elpd.sum())
        claimed.append(result.mcse)
        of_psis.append(heldout.loo(posterior, repair=False).elpd - elpd.sum())
    assert np.linalg.norm(errors) < 1.6 * np.linalg.norm(claimed)  # 99% of the time, for 8.
    assert np.linalg.norm(errors) < np.linalg.norm(of_psis) / 2


def test_the_mcse_covers_the_error_over_seeds():
    scaled = []
    for seed in range(12):
        case = exact.independent(seed=seed)
        result = heldout.loo(as_functions(case), group=case.group, seed=seed)
        scaled.append((result.elpd_i - case.elpd) / result.mcse_i)
    assert 0.7 < np.sqrt(np.mean(np.square(scaled))) < 1.4


@LIBRARIES
def test_results_depend_on_the_seed_and_not_on_threads(library):
    case = exact.gamma_effects()
    posterior = library().posterior(models.gamma_effects, case)
    first = heldout.loo(posterior, group=case.group, threads=1)
    assert_identical(heldout.loo(posterior, group=case.group, threads=3, chunk_size=5), first)
    assert heldout.loo(posterior, group=case.group, seed=1).elpd != first.elpd


def test_a_posterior_is_a_source_and_sound_units_keep_their_psis_values():
    posterior, _ = poisson_rate(np.random.default_rng(0).poisson(4, 50), seed=0)
    matrix = np.asarray(posterior).reshape(4, 1000, 50)
    assert_identical(heldout.loo(posterior, repair=False), heldout.loo(matrix))
    np.testing.assert_array_equal(heldout.loo(posterior).elpd_i, heldout.loo(matrix).elpd_i)
    assert heldout.waic(posterior).elpd == heldout.waic(matrix).elpd
    assert heldout.criteria(posterior).dbar == heldout.criteria(matrix).dbar


def test_units_beyond_max_refits_stay_flagged():
    case = exact.zero_sum(size=20)
    with pytest.warns(heldout.ReliabilityWarning, match="unreliable"):
        result = heldout.loo(
            as_functions(case, non_centred_zero_sum=True), group=case.group, max_refits=0
        )
    assert result.flagged.any()
    assert not result.refitted.any()
    assert (np.abs(result.elpd_i - case.elpd)[~result.flagged] < 0.2).all()


def test_an_interrupt_keeps_the_finished_units_and_the_same_call_goes_on():
    y = np.array([3, 5, 4, 60, 2, 6, 4, 3, 70] + [4] * 20)
    (whole, _), n_calls, stop_at = poisson_rate(y, seed=0), [0], [np.inf]

    def log_lik(points):
        n_calls[0] += 1
        if n_calls[0] == stop_at[0]:
            raise KeyboardInterrupt
        return whole.density.log_lik(points)

    posterior = heldout.Posterior(
        whole.points.reshape(4, 1000, 1), log_prior=whole.density.log_prior, log_lik=log_lik
    )
    expected, n_calls[0] = heldout.loo(posterior), 0
    heldout.loo(posterior)
    n_whole, stop_at[0], n_calls[0] = n_calls[0], n_calls[0] - 1, 0
    with pytest.raises(KeyboardInterrupt) as caught:
        heldout.loo(posterior)
    assert caught.value.partial.method_i[[3, 8]].tolist() == ["moment_matching", "psis"]
    assert caught.value.partial.flagged.tolist() == (np.arange(len(y)) == 8).tolist()
    assert_identical(heldout.loo(posterior), expected)
    assert n_calls[0] < 1.6 * n_whole


def test_an_own_parameter_with_a_flat_prior_is_not_estimable():
    y, rng = np.array([0.1, -0.4, 0.3, 7.0]), np.random.default_rng(0)
    draws = np.column_stack([rng.normal(0, 0.5, 4000), rng.normal(7, 1, 4000)])
    result = heldout.loo(
        heldout.Posterior(
            draws,
            log_prior=lambda at: -0.5 * at[:, 0] ** 2,
            log_lik=lambda at: -0.5 * (y - at[:, [0, 0, 0, 1]]) ** 2,
        )
    )
    assert result.estimable.tolist() == [True, True, True, False]
    assert np.isfinite([result.elpd, result.mcse]).all()


def test_a_repaired_result_is_stored_and_compared():
    case = exact.independent(shift=25)
    result = heldout.loo(as_functions(case), group=case.group)
    stored = heldout.Elpd.from_dict(result.to_dict())
    assert (stored.mcse, stored.method_i.tolist()) == (result.mcse, result.method_i.tolist())
    assert "1 group scored by moment matching: 0" in str(stored)
    posterior = as_functions(case)
    table = heldout.compare({"stored": heldout.loo(posterior), "model": posterior})
    assert np.abs(table.elpd_diff).max() == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"log_lik": lambda at: at.sum(1)}, "log_lik must give draws x observations"),
        ({"log_lik": lambda at: at.T}, "log_lik must give draws x observations"),
        ({"log_prior": lambda at: 0.0}, "log_prior must give one value per draw"),
        ({"log_prior": lambda at: np.log(at)}, "gives some of these draws no density"),
        ({"log_prior": lambda at: -500 * at**2}, "not from this model"),
        ({"labels": ["a"]}, "labels has 1 entries for 48"),
        ({"y": [1.0, 2.0]}, "y has 2 values for 48"),
    ],
)
def test_functions_that_do_not_fit_the_draws_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        as_functions(exact.independent(), **options)


def predictive_moments(case, linear):
    """Of each observation given the other groups, by quadrature over tau."""
    effects = linear.design @ linear.root
    covariance = (
        np.eye(len(case.y))
        + exact.MEAN_SD**2
        + exact.TAUS[:, None, None] ** 2 * (effects @ effects.T)
    )
    mean, variance = np.empty((2, len(case.y)))
    for own in np.unique(case.group):
        out, rest = case.group == own, case.group != own
        weights = special.softmax(linear.log_joint(case.y, rest))
        cross = covariance[:, rest][:, :, out]
        slopes = np.linalg.solve(covariance[:, rest][:, :, rest], cross)
        means = case.y[rest] @ slopes
        variances = np.diagonal(covariance, 0, 1, 2)[:, out] - (slopes * cross).sum(1)
        mean[out] = weights @ means
        variance[out] = weights @ (variances + means**2) - mean[out] ** 2
    return mean, np.sqrt(variance)


@LIBRARIES
@pytest.mark.parametrize("kind", ["outlying", "random_walk", "zero_sum"])
def test_predictions_are_for_a_group_that_was_not_seen(library, kind):
    root, model, shift = {
        "outlying": (np.eye(8), models.non_centred, 25),
        "random_walk": (np.tril(np.ones((8, 8))), models.random_walk, 0),
        "zero_sum": (np.linalg.svd(np.eye(6) - 1 / 6)[0][:, :-1], models.zero_sum, 0),
    }[kind]
    case = exact.effects_case(root, shift=shift)
    mean, sd = predictive_moments(case, exact.Linear(np.eye(len(root))[case.group], root))
    posterior = library().posterior(model, case)
    errors = heldout.predictive_error(posterior, group=case.group)
    assert errors.flagged.mean() < 0.1  # The k of a heavy-tailed prediction is noisy.
    # At least 400 effective draws give a mean within 0.05 sd.
    assert (np.abs(errors.prediction - mean) < 0.2 * sd).all()
    # One group's sd is noisy, since tau has a long tail. With fitted effects it would be under
    # half.
    found = heldout.expectation(posterior, kind="sd", group=case.group).value
    assert np.mean(found / sd) == pytest.approx(1, abs=0.05)


def test_fitted_predictions_are_never_used_for_a_unit_with_its_own_parameters():
    case = exact.independent()
    posterior = as_functions(case)
    fitted = posterior.density.predict(posterior.points, [0])
    own = heldout.loo_pit(posterior, group=case.group)
    with pytest.warns(heldout.ReliabilityWarning, match="x was not used"):
        given = heldout.loo_pit(fitted, case.y, posterior, group=case.group)
    np.testing.assert_array_equal(given.value, own.value)
    np.testing.assert_array_equal(
        heldout.loo_pit(None, case.y, posterior, group=case.group).value, own.value
    )
    with pytest.raises(ValueError, match="x may hold their fitted values"):
        heldout.expectation(fitted, posterior, group=case.group)
    with pytest.raises(ValueError, match="y differs"):
        heldout.loo_pit(posterior, case.y + 1, group=case.group)
    with pytest.raises(ValueError, match="Give it predict="):
        heldout.loo_pit(as_functions(case, predict=None))
