"""Predictions for a new group, and inputs that hold each group's own effect."""

import warnings

import heldout as ho
import numpy as np
import pytest
import xarray as xr
from heldout import _core
from mixed_models import MEANS, covariates, crossed, fit, group_covariates
from scipy import special, stats
from support import REAL, needs_shared

DESIGNS = {
    "few groups": {"n_groups": 5, "size": 20, "tau": 1.5},
    "strong": {"n_groups": 30, "size": 10, "tau": 1.0},
    "weak": {"n_groups": 100, "size": 6, "tau": 0.5},
    "slopes": {"n_groups": 30, "size": 10, "tau": 1.0, "slopes": True},
    "per observation": {"n_groups": 200, "size": 1, "tau": 1.5},
}
every_family = pytest.mark.parametrize("family", MEANS)
every_design = pytest.mark.parametrize("design", DESIGNS)
NORMAL = fit("normal", 30, 10, 3.0)


def own_draws(source, seed=0):
    [effects] = source.description.effects
    reader = effects.predictions(seed)
    return reader.block(slice(0, reader.n_columns), None)[0]


def lazily(values, asked):
    n_draws, n_obs = values.shape
    return ho.LogLik(
        lambda at: asked.extend(range(n_obs)[at]) or values[:, at], n_draws=n_draws, n_obs=n_obs
    )


def is_replaced(result):
    return any("x was not used" in caution for caution in result.cautions)


@pytest.mark.parametrize(
    ("family", "argument", "given_eta"),
    [
        ("normal", {"sigma": 0.6}, lambda eta: stats.norm(eta, 0.6)),
        ("bernoulli", {}, lambda eta: stats.bernoulli(special.expit(eta))),
        ("binomial", {"trials": 7}, lambda eta: stats.binom(7, special.expit(eta))),
        ("poisson", {}, lambda eta: stats.poisson(np.exp(eta))),
        (
            "negative_binomial",
            {"dispersion": 2.5},
            lambda eta: stats.nbinom(2.5, 2.5 / (2.5 + np.exp(eta))),
        ),
    ],
)
def test_own_draws_have_the_marginal_distribution(family, argument, given_eta):
    n_draws, (nodes, weights) = 20_000, np.polynomial.hermite_e.hermegauss(60)
    eta = np.full((n_draws, 1), 0.4)
    x = own_draws(ho.integrated_log_lik(family, [1], eta, tau=0.5, slope=-2, **argument))
    for value in (0, 1, 3, 6):
        want = np.average(given_eta(0.4 + nodes).cdf(value), weights=weights)
        assert (x <= value).mean() == pytest.approx(want, abs=4 * 0.5 / n_draws**0.5)


def test_members_share_their_groups_new_effect():
    n_draws, slope, group = 20_000, np.array([1, 1, -2, 1]), np.array([0, 1, 0, 1])
    source = ho.integrated_log_lik(
        "normal", [0] * 4, np.zeros((n_draws, 4)), tau=2, sigma=1, slope=slope, group=group
    )
    want = np.eye(4) + 4 * np.outer(slope, slope) * (group[:, None] == group)
    error = np.sqrt((want**2 + np.outer(want.diagonal(), want.diagonal())) / n_draws)
    assert (np.abs(np.cov(own_draws(source).T) - want) < 4 * error).all()


@pytest.mark.parametrize("eta", [-800.0, 40.0, 800.0])
@pytest.mark.parametrize("family", _core.families(), ids=lambda row: row["name"])
def test_extreme_eta_gives_finite_draws(family, eta):
    keyword = family["per_observation"] or family["per_draw"]
    argument = {} if keyword is None else {keyword: 2.0**53}
    source = ho.integrated_log_lik(family["name"], [1], np.full((50, 1), eta), tau=1, **argument)
    assert np.isfinite(own_draws(source)).all()


@every_family
def test_own_draws_depend_only_on_the_seed(family):
    model = fit(family, 12, 5, 1.0, n_draws=202)
    source = model.source()
    want = ho.predictive_error(None, model.y, source)
    assert want.cautions == ()
    stored = [np.asfortranarray(model.eta), model.eta.astype(">f8"), lazily(model.eta, [])]
    for eta in [*stored, model.eta.reshape(2, 101, 60)]:
        got = ho.predictive_error(None, model.y, model.source(eta), chunk_size=7, threads=1)
        np.testing.assert_array_equal(got.crps_i, want.crps_i)
    assert ho.predictive_error(source, model.y, source, threads=3).crps == want.crps
    assert ho.predictive_error(None, model.y, source, seed=1).crps != want.crps
    np.testing.assert_allclose(ho.expectation(None, source).value, want.prediction, atol=1e-12)


def test_own_predictions_match_the_exact_leave_out_mean():
    model = fit("normal", 30, 10, 3.0, n_draws=4000)
    design = np.column_stack([np.ones(300), model.group[:, None] == np.arange(30)])
    gaussian = ho.GaussianModel(design, model.y, noise_var=1, prior_var=[1e6] + [9] * 30)
    source = model.source(gaussian.sample(4000)[:, :1] + np.zeros(300))
    others = (model.y.sum() - np.bincount(model.group, model.y)) / 290
    got = ho.expectation(None, source).value
    # A new response has an SD of about 3.2, and at least half of the draws are effective.
    np.testing.assert_allclose(got, others[model.group], atol=4 * 3.2 / 2000**0.5)


@every_family
def test_own_pit_is_uniform(family):
    model = fit(family, 400, 1, 1.0, n_draws=400)
    pit = ho.loo_pit(None, model.y, model.source(group=None)).value
    assert stats.kstest(pit, "uniform").pvalue > 0.01


@every_family
@every_design
def test_in_sample_predictions_are_replaced_and_redrawn_ones_kept(family, design):
    model = fit(family, **DESIGNS[design])
    source = model.source()
    with pytest.warns(ho.ReliabilityWarning, match="x was not used") as caught:
        got = ho.predictive_error(model.in_sample(), model.y, source, seed=3)
    assert len(caught) == 1
    assert is_replaced(got)
    assert got.crps == ho.predictive_error(None, model.y, source, seed=3).crps
    assert is_replaced(ho.loo_pit(model.in_sample(), model.y, source))
    for x in (model.redrawn(), MEANS[family](model.new_mu())):
        kept = ho.predictive_error(x, model.y, source)
        assert kept.cautions == ()
        assert kept.crps == ho.predictive_error(x, model.y, source, check_x=False).crps


def test_counts_with_a_very_heavy_tail():
    model = fit("poisson", 12, 10, 3.0)
    assert is_replaced(ho.loo_pit(model.in_sample(), model.y, model.source()))
    assert not is_replaced(ho.loo_pit(model.redrawn(), model.y, model.source()))
    with pytest.raises(ValueError, match="own fitted effect"):
        ho.expectation(model.in_sample(), model.source())


def test_groups_larger_than_the_sample():
    model = fit("normal", 6, 500, 1.0, n_draws=100)
    assert is_replaced(ho.loo_pit(model.in_sample(), model.y, model.source()))
    assert not is_replaced(ho.loo_pit(model.redrawn(), model.y, model.source()))


@pytest.mark.parametrize("seed", range(5))
def test_one_autocorrelated_new_effect_for_all_groups_is_right(seed):
    rng = np.random.default_rng(seed)
    effect = np.repeat(rng.normal(0, 3, 60), 10)[:, None]
    x = rng.normal(NORMAL.eta + effect)
    assert not is_replaced(ho.loo_pit(x, NORMAL.y, NORMAL.source()))


@pytest.mark.parametrize("rescale", [np.exp, lambda values: 100 - 3 * values])
def test_another_scale(rescale):
    source, y = NORMAL.source(), rescale(NORMAL.y)
    with pytest.raises(ValueError, match="another scale"):
        ho.predictive_error(rescale(NORMAL.in_sample()), y, source)
    with pytest.raises(ValueError, match="y differs"):
        ho.predictive_error(None, y, source)
    assert ho.predictive_error(rescale(NORMAL.redrawn()), y, source).cautions == ()


def test_y_may_have_been_rounded():
    y = NORMAL.y.astype(np.float32)
    assert is_replaced(ho.predictive_error(NORMAL.in_sample(), y, NORMAL.source()))


@every_family
@pytest.mark.parametrize("design", ["strong", "weak", "slopes", "per observation"])
def test_quantities(family, design):
    model = fit(family, **DESIGNS[design])
    source, new = model.source(), model.redrawn()
    for x in (model.in_sample(), model.mu, MEANS[family](model.mu)):
        with pytest.raises(ValueError, match=r"own fitted effect.*x=None.*check_x=False"):
            ho.expectation(x, source)
    ho.expectation(model.mu, source, check_x=False)
    shared = (model.eta, np.exp(model.eta), model.y - model.eta)
    for x in (*shared, new, model.new_mu(), model.y - new, new <= model.y, (model.y - new) ** 2):
        assert ho.expectation(x, source).cautions == ()


def test_a_column_per_group():
    source = NORMAL.source()
    with pytest.raises(ValueError, match="own fitted effect"):
        ho.expectation(NORMAL.effects, source)
    ho.expectation(np.random.default_rng(0).normal(0, 3, NORMAL.effects.shape), source)
    ho.expectation(np.asarray(source), source)


def test_groups_merged_into_larger_ones():
    result = ho.predictive_error(
        NORMAL.in_sample(), NORMAL.y, NORMAL.source(), group=NORMAL.group // 2
    )
    assert is_replaced(result)


def labelled(values):
    coords = {"chain": [0, 1], "draw": np.arange(300), "row": [f"r{at}" for at in range(300)]}
    return xr.DataArray(values.reshape(2, 300, 300), coords)


def test_a_trace_as_every_argument():
    backwards = {"row": slice(None, None, -1)}
    y = xr.DataArray(NORMAL.y, {"row": labelled(NORMAL.eta).row})
    groups = {
        "posterior": xr.Dataset({"eta": labelled(NORMAL.eta), "mu": labelled(NORMAL.mu)}),
        "posterior_predictive": xr.Dataset({"score": labelled(NORMAL.in_sample()).isel(backwards)}),
        "log_likelihood": xr.Dataset({"score": labelled(-((NORMAL.y - NORMAL.mu) ** 2) / 2)}),
        "observed_data": xr.Dataset({"score": y.isel(backwards)}),
    }
    trace = xr.DataTree.from_dict(groups)
    options = {"tau": 3, "sigma": 1, "group": NORMAL.group}
    source = ho.integrated_log_lik("normal", trace, trace, **options)
    want = ho.predictive_error(None, NORMAL.y, NORMAL.source())
    assert ho.predictive_error(trace, trace, source).rmse == want.rmse
    assert ho.predictive_error(None, trace, source).rmse == want.rmse
    assert is_replaced(ho.expectation(trace, source, kind="sd"))
    with pytest.raises(ValueError, match="eta seems to include"):
        ho.loo(ho.integrated_log_lik("normal", trace, ho.read(trace, var_name="mu"), **options))


def test_several_variables_with_their_draws_in_different_orders():
    counts = fit("poisson", 30, 10, 1.0)
    # The counts' eta is marked by draw, so that predictions paired with the wrong draw would show.
    eta = labelled(counts.eta + 30 * (np.arange(600) < 300)[:, None]).isel(chain=[1, 0])
    both = {"a": NORMAL.source(labelled(NORMAL.eta)), "b": counts.source(eta)}
    first, second = ho.read(both, var_name=["a", "b"]).description.effects
    assert (first.observations, second.observations) == (slice(0, 300), slice(300, 600))
    drawn = second.predictions(0).block(slice(0, 5), None).reshape(600, 5)
    assert drawn[:300].min() > drawn[300:].max()

    both["b"] = counts.source(labelled(counts.eta).isel(chain=[1, 0]))
    y, names = {"a": NORMAL.y, "b": counts.y}, {"var_name": ["a", "b"]}
    want = ho.predictive_error(None, y, both, **names)
    assert ho.predictive_error(both, y, both, **names).rmse == want.rmse
    x = {"a": labelled(NORMAL.redrawn()), "b": labelled(counts.in_sample())}
    got = ho.predictive_error(x, y, both, **names)
    as_given = ho.predictive_error(x, y, both, check_x=False, **names)
    np.testing.assert_array_equal(got.crps_i[:300], as_given.crps_i[:300])
    np.testing.assert_array_equal(got.crps_i[300:], want.crps_i[300:])


def test_an_integrated_variable_beside_a_plain_one():
    plain = -0.5 * (NORMAL.eta[:, :7] / 9) ** 2
    both, y = {"a": plain, "b": NORMAL.source()}, {"a": np.zeros(7), "b": NORMAL.y}
    x = {"a": NORMAL.eta[:, :7], "b": NORMAL.in_sample()}
    got = ho.predictive_error(x, y, both, var_name=["a", "b"])
    assert is_replaced(got)
    alone = ho.predictive_error(x["a"], y["a"], plain)
    np.testing.assert_array_equal(got.crps_i[:7], alone.crps_i)
    with pytest.raises(ValueError, match="only the variables from integrated_log_lik"):
        ho.predictive_error(None, y, both, var_name=["a", "b"])
    with pytest.raises(ValueError, match="x=None needs"):
        ho.expectation(None, plain)


@every_family
@every_design
def test_eta_with_the_effect_is_refused(family, design):
    model = fit(family, **DESIGNS[design] | ({"n_groups": 500} if "per" in design else {}))
    with pytest.raises(ValueError, match=r"own effect.*shared parameters only.*check_eta=False"):
        model.source(model.mu)
    model.source(model.mu, check_eta=False)


@every_family
@pytest.mark.parametrize(
    "extra", [None, crossed(10), crossed(100), covariates(100), group_covariates(15)]
)
@pytest.mark.parametrize(("n_groups", "size"), [(30, 8), (120, 1)])
def test_a_right_eta_passes_even_if_tau_is_too_large(family, extra, n_groups, size):
    for seed in range(2):
        model = fit(family, n_groups, size, 0.5, seed=seed, extra=extra, n_draws=260)
        for tau in (0.5, 1.5, 5):
            model.source(tau=tau)


@pytest.mark.parametrize("size", [1, 2, 5])
def test_noise_as_eta_passes(size):
    for seed in range(20):
        rng, group = np.random.default_rng(seed), np.repeat(np.arange(12), size)
        y, eta = rng.normal(size=len(group)), rng.normal(size=(200, len(group)))
        ho.integrated_log_lik("normal", y, eta, tau=2, sigma=1, group=group)


@pytest.mark.parametrize("chunk_size", [None, 4])
def test_a_streamed_eta_is_checked_in_its_one_reading(chunk_size):
    asked = []
    ho.loo(NORMAL.source(lazily(NORMAL.eta, asked)), chunk_size=chunk_size)
    assert sorted(asked) == list(range(300))
    asked.clear()
    source = NORMAL.source(lazily(NORMAL.mu, asked))
    assert asked == []
    for _ in range(2):
        with pytest.raises(ValueError, match="eta seems to include"):
            ho.loo(source, chunk_size=chunk_size)
        assert len(asked) == len(set(asked))
        asked.clear()


def test_checks_raise_no_numpy_warnings():
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        zeros, group = np.zeros((100, 12)), np.arange(12) // 3
        source = ho.integrated_log_lik("poisson", zeros[0], zeros - 800, tau=1, group=group)
        ho.predictive_error(zeros, zeros[0], source)
        ho.expectation(zeros + 1e300, source)


def test_an_unknown_keyword_is_a_type_error():
    with pytest.raises(TypeError, match="unexpected keyword argument 'groups'"):
        NORMAL.source(groups=NORMAL.group)


@needs_shared
def test_sleep_study():
    y, days, subject = np.loadtxt(REAL / "models" / "sleepstudy.csv", delimiter=",", skiprows=1).T
    design = np.column_stack([np.ones(180), days, subject[:, None] == np.unique(subject)])
    model = ho.GaussianModel(design, y, noise_var=31**2, prior_var=[1e8] * 2 + [37**2] * 18)
    draws = model.sample(4000)
    options = {"tau": 37, "sigma": 31, "group": subject}
    source = ho.integrated_log_lik("normal", y, draws[:, :2] @ design[:, :2].T, **options)
    x = np.random.default_rng(0).normal(draws @ design.T, 31)
    # The Monte Carlo error of the RMSE is about 0.15.
    assert ho.predictive_error(x, y, source).rmse == pytest.approx(49.6, abs=0.5)
    with pytest.raises(ValueError, match="eta seems to include"):
        ho.integrated_log_lik("normal", y, draws @ design.T, **options)


def test_errors_are_flagged_where_a_new_groups_mean_is_unreliable():
    rng, group = np.random.default_rng(0), np.repeat(np.arange(12), 4)
    y, eta = rng.poisson(3, 48), rng.normal(1, 0.05, (2000, 1)) + np.zeros(48)
    source = ho.integrated_log_lik("poisson", y, eta, tau=3, group=group, check_eta=False)
    with pytest.warns(ho.ReliabilityWarning):
        errors, means = ho.predictive_error(None, y, source), ho.expectation(None, source)
    assert not ho.loo(source).flagged.any()
    assert errors.flagged.mean() > 0.5
    np.testing.assert_array_equal(errors.pareto_k, means.pareto_k)
