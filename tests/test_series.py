"""Series that a library scores as one term are split by step."""

import heldout as ho
import numpy as np
import pytest
from both_libraries import trace_of
from exact_models import LOG_PRIOR, TAU_SD, TAUS, assert_right, pick
from scipy import special, stats

Y = np.cumsum(np.random.default_rng(0).normal(size=30))
BEFORE = np.append(0, Y[:-1])
VOLATILITY = np.append(1, np.sqrt(1 + 0.2 * Y[:-1] ** 2))


def pymc_series(kind):
    def build(draws):
        pm = pytest.importorskip("pymc")
        with pm.Model(coords={"year": 1990 + np.arange(30)}) as model:
            tau = pm.HalfNormal("tau", TAU_SD)
            data = {"init_dist": pm.Normal.dist(0, tau), "observed": Y, "dims": "year"}
            if kind == "AR":
                pm.AR("y", [1.0], sigma=tau, **data)
            elif kind == "walk":
                pm.GaussianRandomWalk("y", 0, tau, **data)
            else:
                pm.EulerMaruyama("y", 1.0, lambda x, sd: (0 * x, sd), [tau], **data)
        return ho.from_pymc(model, trace_of(draws))

    return build


def numpyro_series(kind):
    def build(draws):
        numpyro = pytest.importorskip("numpyro")
        dist = numpyro.distributions

        def model():
            tau = numpyro.sample("tau", dist.HalfNormal(TAU_SD))
            walk, lags = dist.GaussianRandomWalk(tau, 30), dist.Normal(BEFORE, tau).to_event(1)
            numpyro.sample("y", walk if kind == "walk" else lags, obs=Y)

        return ho.from_numpyro(model, draws)

    return build


@pytest.mark.parametrize(
    "build",
    [*map(pymc_series, ["AR", "walk", "SDE"]), *map(numpyro_series, ["walk", "event"])],
    ids=["AR", "walk", "SDE", "NumPyro walk", "event"],
)
def test_each_step_is_forecast_from_its_past(build):
    terms = stats.norm.logpdf(Y, BEFORE, TAUS[:, None])
    joint = LOG_PRIOR[:, None] + terms.cumsum(1)
    tau = TAUS[pick(joint[:, -1], np.random.default_rng(0))]
    posterior = build({"tau": tau.reshape(4, 1000)})
    np.testing.assert_allclose(posterior, stats.norm.logpdf(Y, BEFORE, tau[:, None]), atol=1e-4)
    assert_right(ho.lfo(posterior, start=15), np.diff(special.logsumexp(joint, 0))[14:])


def test_a_panel_of_garch_series_keeps_its_axes():
    pm = pytest.importorskip("pymc")
    with pm.Model() as model:
        alpha = pm.Normal("alpha", 0.2, 1e-6)
        pm.GARCH11("y", 1.0, alpha, 0.0, 1.0, observed=np.stack([Y, -Y]))
    draws = np.random.default_rng(0).normal(0.2, 1e-6, (2, 50))
    posterior = ho.from_pymc(model, trace_of({"alpha": draws}))
    assert posterior.shape == (2, 50, 2, 30)
    np.testing.assert_allclose(
        np.asarray(posterior)[0, 30:], stats.norm.logpdf(Y, 0, VOLATILITY), atol=1e-4
    )
    with pytest.raises(ValueError, match="only as a whole series"):
        ho.loo_pit(posterior)


def test_models_that_drop_different_lags_compare_on_the_same_forecasts():
    def forecasts(n_dropped):
        y, before = Y[n_dropped:], BEFORE[n_dropped:]
        draws = np.random.default_rng(0).normal(
            before @ y / (before @ before), (before @ before) ** -0.5, (2000, 1)
        )
        posterior = ho.Posterior(
            draws,
            log_prior=lambda b: 0 * b,
            log_lik=lambda b: stats.norm.logpdf(y, b * before),
            y=y,
        )
        return ho.lfo(posterior, start=20, time=np.arange(n_dropped, 30), log_jacobian=y * 0)

    assert len(ho.compare({"one": forecasts(1), "two": forecasts(2)}).labels) == 10
