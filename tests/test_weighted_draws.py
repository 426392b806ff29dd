"""Draws of an approximation or of a mixture, against a conjugate model's closed forms."""

import pickle

import heldout as ho
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import special, stats
from support import assert_identical, stan_text

# y ~ N(mean, 1), with a flat prior. The approximation is off by one posterior SD, and too wide.
Y = np.linspace(-1.5, 1.5, 10)
MEAN = np.random.default_rng(0).normal(0.3, 0.5, 4000)
LOG_LIK = stats.norm.logpdf(Y, MEAN[:, None])
LOG_P, LOG_Q = LOG_LIK.sum(1), stats.norm.logpdf(MEAN, 0.3, 0.5)
EXACT = stats.norm.logpdf(Y, -Y / 9, (10 / 9) ** 0.5)
WEIGHTED = ho.loo(LOG_LIK, log_weights=LOG_P - LOG_Q)
TABLE = pd.DataFrame(LOG_LIK, columns=[f"log_lik[{at + 1}]" for at in range(10)])


def assert_near(got, want, within):
    np.testing.assert_allclose(got, want, rtol=0, atol=within)


@pytest.mark.usefixtures("simd_level")
def test_every_criterion_is_that_of_the_posterior():
    found = ho.criteria(LOG_LIK, log_weights=LOG_P - LOG_Q, pointwise=True)
    loo = found.loo_result
    assert (np.abs(loo.elpd_i - EXACT) < 4 * loo.mcse_i).all()
    assert np.abs(ho.loo(LOG_LIK).elpd_i - EXACT).max() > 0.3
    assert loo.approximation_k < 0.5
    assert not loo.flagged.any()
    lppd = stats.norm.logpdf(Y, 0, 1.1**0.5)
    assert_near(loo.p_i, lppd - EXACT, 0.01)
    assert_near(found.pointwise["lppd"], lppd, 0.02)
    assert_near(found.pointwise["p_waic"], Y**2 / 10 + 0.005, 0.01)
    assert_near(found.dbar, -2 * stats.norm.logpdf(Y).sum() + 1, 0.05)


def test_predictions_and_influence_are_weighted_too():
    x, weights = np.tile(MEAN[:, None], 10), {"log_weights": LOG_P - LOG_Q}
    assert_near(ho.expectation(x, LOG_LIK, **weights).value, -Y / 9, 0.02)
    assert_near(
        ho.loo_pit(x, Y / 4, LOG_LIK, **weights).value, stats.norm.cdf(3 * (Y / 4 + Y / 9)), 0.02
    )
    assert_near(ho.influence(MEAN, LOG_LIK, **weights).shift[:, 0], -Y / 9 * 10**0.5, 0.03)
    with pytest.raises(ValueError, match="log_lik needs log_weights"):
        ho.expectation({"x": x, ".log_weight": LOG_P - LOG_Q}, LOG_LIK)


def test_a_poor_approximation_flags_every_unit():
    mean = np.random.default_rng(0).normal(0, 0.03, (4000, 30))
    log_weights = (stats.norm.logpdf(mean, 0, 0.3) - stats.norm.logpdf(mean, 0, 0.03)).sum(1)
    for estimator in (ho.loo, ho.waic):
        with pytest.warns(ho.ReliabilityWarning, match="approximation is too far"):
            result = estimator(stats.norm.logpdf(Y, mean[:, :1]), log_weights=log_weights)
        for own in (
            result,
            ho.Elpd.from_dict(result.to_dict()),
            pickle.loads(pickle.dumps(result)),
        ):
            assert own.approximation_k > 0.7
            assert own.flagged.all()


def test_counts_and_zeros_as_weights():
    counts = np.random.default_rng(0).integers(0, 3, 4000)
    with np.errstate(divide="ignore"):
        result = ho.loo(LOG_LIK, log_weights=np.log(counts))
    assert not result.flagged.any()
    assert_near(result.elpd_i, ho.loo(np.repeat(LOG_LIK, counts, axis=0)).elpd_i, 0.02)
    assert_identical(ho.loo(LOG_LIK, log_weights=np.full(4000, 3.0)), ho.loo(LOG_LIK))


@pytest.mark.parametrize(
    ("log_weights", "message"),
    [
        (np.zeros(5), "one value per draw"),
        (np.where(np.arange(4000) == 7, np.nan, 0), "NaN at draw 7"),
        (special.softmax(LOG_P), "not their logs"),
        (np.full(4000, -np.inf), "at least 2 draws"),
    ],
)
def test_bad_weights_are_refused(log_weights, message):
    with pytest.raises(ValueError, match=message):
        ho.loo(LOG_LIK, log_weights=log_weights)


def holders():
    stated = {".log_weight": LOG_P - LOG_Q}
    numbered = TABLE.assign(**stated, **{".chain": 1, ".iteration": np.arange(4000)})
    long = numbered.melt(
        [".log_weight", ".chain", ".iteration"], var_name="row", value_name="log_lik"
    )
    array = xr.DataArray(LOG_LIK, dims=["draw", "row"])
    yield numbered.sample(frac=1, random_state=0)
    yield long.assign(row=long["row"].str[8:-1].astype(int))
    yield TABLE.assign(log_p__=LOG_P, log_g__=LOG_Q)
    yield {"log_lik": LOG_LIK, **stated}
    yield array.assign_coords({".log_weight": ("draw", LOG_P - LOG_Q)})
    yield xr.Dataset({"log_lik": array, "log_p__": ("draw", LOG_P), "log_q__": ("draw", LOG_Q)})


@pytest.mark.parametrize("holder", list(holders()), ids=range(6))
def test_weights_are_read_where_the_input_holds_them(holder):
    assert_identical(ho.loo(holder), WEIGHTED)
    assert_identical(ho.loo(holder, log_weights=0), ho.loo(LOG_LIK))


def test_weights_stream_and_travel():
    dask = pytest.importorskip("dask.array")
    assert_identical(
        ho.loo(dask.from_array(LOG_LIK, (4000, 3)), log_weights=LOG_P - LOG_Q), WEIGHTED
    )
    assert_identical(ho.loo(LOG_LIK, log_weights=LOG_P - LOG_Q, chunk_size=3, threads=1), WEIGHTED)


def stan_file(folder, columns, *settings, name="fit.csv"):
    before = int("method = variational" in settings)
    (folder / name).write_text(stan_text({**columns, "log_lik": LOG_LIK}, *settings, before=before))
    return folder / name


PATHFINDER = {"lp_approx__": LOG_Q, "lp__": LOG_P}
STAN_RUNS = [
    ({"log_p__": LOG_P, "log_g__": LOG_Q}, ["method = variational"]),
    ({"log_p__": LOG_P, "log_q__": LOG_Q}, ["method = laplace", "jacobian = true (Default)"]),
    (PATHFINDER, ["method = pathfinder", "num_paths = 4", "psis_resample = false"]),
    (PATHFINDER, ["method = pathfinder", "num_paths = 1", "psis_resample = true (Default)"]),
]


@pytest.mark.parametrize(("columns", "settings"), STAN_RUNS, ids=range(4))
def test_cmdstans_approximations_and_their_generated_quantities(tmp_path, columns, settings):
    assert_identical(ho.loo(stan_file(tmp_path, columns, *settings)), WEIGHTED)
    generated = ("method = generate_quantities", "fitted_params = fit.csv")
    assert_identical(ho.loo(stan_file(tmp_path, {}, *generated, name="new.csv")), WEIGHTED)
    with pytest.warns(ho.ReliabilityWarning, match="was made from fit.csv"):
        ho.loo(
            ho.read(tmp_path / "new.csv", fit=stan_file(tmp_path, columns, *settings, name="b.csv"))
        )


def test_an_approximation_without_weights_is_never_scored_in_silence(tmp_path):
    with pytest.warns(ho.ReliabilityWarning, match="Pathfinder's resampled draws"):
        result = ho.loo(stan_file(tmp_path, PATHFINDER, "method = pathfinder", "num_paths = 4"))
    assert_identical(result, ho.loo(LOG_LIK))
    no_density = {"log_p__": LOG_P * np.nan, "log_q__": LOG_Q}
    with pytest.raises(ValueError, match="calculate_lp"):
        ho.loo(stan_file(tmp_path, no_density, "method = laplace"))
    with pytest.raises(ValueError, match="method=variational, with no log_p__"):
        ho.loo(stan_file(tmp_path, {}, "method = variational"))
    with pytest.raises(ValueError, match="without the Jacobian"):
        ho.waic(stan_file(tmp_path, STAN_RUNS[1][0], "method = laplace", "jacobian = 0"))
    with pytest.raises(ValueError, match="does not say whether its draws were resampled"):
        ho.loo(TABLE.assign(**PATHFINDER))
    with pytest.raises(ValueError, match="weights of their own"):
        ho.psis({"log_ratios": -LOG_LIK, ".log_weight": LOG_P})


def test_a_posterior_is_weighted_if_that_is_enough_and_otherwise_sampled():
    def approximated(mean):
        return ho.Posterior(
            mean[:, None], log_prior=lambda at: 0 * at, log_lik=lambda at: stats.norm.logpdf(Y, at)
        )

    assert_identical(ho.loo(approximated(MEAN), log_weights=LOG_P - LOG_Q), WEIGHTED)
    narrow = np.random.default_rng(0).normal(0.6, 0.12, 4000)
    log_weights = stats.norm.logpdf(narrow, 0, 0.1**0.5) - stats.norm.logpdf(narrow, 0.6, 0.12)
    with pytest.warns(ho.ReliabilityWarning, match="sampled by NUTS"):
        result = ho.loo(approximated(narrow), log_weights=log_weights)
    assert not result.flagged.any()
    assert_near(result.elpd_i, EXACT, 0.06)
    assert ho.loo(approximated(narrow), log_weights=log_weights, max_refits=0).flagged.all()


@pytest.mark.parametrize("kind", ["MeanField", "FullRank"])
def test_pymcs_approximations_bring_their_weights(kind):
    pm = pytest.importorskip("pymc")
    with pm.Model() as model:
        pm.HalfNormal("unused", 1.0)
        pm.Normal("y", pm.Normal("mean", 0, 1000), 1, observed=Y)
        approximation = getattr(pm, kind)(start={"mean": 0.2, "unused": 0.5})
    result = ho.loo(ho.from_pymc(model, approximation), repair=False)
    assert (np.abs(result.elpd_i - EXACT) < 4 * result.mcse_i).all()
    trace = pm.compute_log_likelihood(approximation.sample(200), model=model, progressbar=False)
    with pytest.warns(ho.ReliabilityWarning, match="variational"):
        ho.loo(trace)


@pytest.mark.parametrize("size", [1, 2])
def test_mixture_draws_reach_an_outlier_that_psis_cannot(size):
    y, group, rng = np.append(Y[:-1], 4.0), np.arange(10) // size, np.random.default_rng(0)
    means = np.array([y[group != own].mean() for own in range(10 // size)])
    sd = (10 - size) ** -0.5
    exact = np.array(
        [
            stats.multivariate_normal.logpdf(y[group == own], [mean] * size, np.eye(size) + sd**2)
            for own, mean in enumerate(means)
        ]
    )
    drawn = rng.normal(rng.choice(means, 4000, p=special.softmax(-exact)), sd)
    log_lik = stats.norm.logpdf(y, drawn[:, None])
    options = {"mixture": True, "group": None if size == 1 else group}
    result = ho.loo(log_lik, **options)
    assert (np.abs(result.elpd_i - exact) < 4 * result.mcse_i).all()
    assert (result.method, result.pareto_k, result.flagged.any()) == ("mixture", None, False)
    by_unit = log_lik.reshape(4000, -1, size).sum(2)
    common = -special.logsumexp(-by_unit, axis=1, keepdims=True)
    assert_near(
        result.elpd_i, special.logsumexp(common) - special.logsumexp(common - by_unit, 0), 1e-10
    )
    assert_identical(ho.loo(log_lik, chunk_size=3, **options), result)
    assert "Mixture" in str(ho.Elpd.from_dict(result.to_dict()))


def test_a_unit_that_the_mixture_seldom_visits_is_flagged():
    log_lik = np.random.default_rng(0).normal(0, [0.1, 0.1, 6], (400, 3)) - [40, 0, 0]
    with pytest.warns(ho.ReliabilityWarning, match="Monte Carlo SE above"):
        assert ho.loo(log_lik, mixture=True).flagged.tolist() == [False, False, True]
