"""Against the installed ArviZ: the hook on 1.x, and the stand-ins on 0.x."""

import arviz as az
import heldout as ho
import matplotlib
import numpy as np
import pytest
import xarray as xr
from support import autocorrelated

matplotlib.use("agg")
IS_V0 = az.__version__.startswith("0.")
only_v0 = pytest.mark.skipif(not IS_V0, reason="for ArviZ 0.x")
only_v1 = pytest.mark.skipif(IS_V0, reason="for ArviZ 1.x")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
Y = np.random.default_rng(0).normal(size=(6, 5))


def model(sd=1.0, n_draws=401):
    mu = Y.mean() + sd * autocorrelated(4, n_draws, 1, 0.5)[..., 0] / np.sqrt(Y.size)
    mean = mu[..., None, None]
    groups = {
        "posterior": {"mu": mu, "other": autocorrelated(4, n_draws, 3, 0.9), "fixed": 0 * mu},
        "log_likelihood": {"y": -0.5 * ((Y - mean) / sd) ** 2 - np.log(sd)},
        "posterior_predictive": {"y": np.random.default_rng(1).normal(mean + 0 * Y, sd)},
        "observed_data": {"y": Y},
    }
    options = {"dims": {"y": ["school", "year"]}, "coords": {"school": list("abcdef")}}
    return az.from_dict(**groups, **options) if IS_V0 else az.from_dict(groups, **options)


def rounded_model():
    data = model()
    for group in (data.posterior_predictive, data.observed_data):
        group["y"] = group["y"].round().astype(int)
    return data


def close(got, want):
    if isinstance(want, xr.DataArray | xr.Dataset):
        xr.testing.assert_allclose(got, want, rtol=0, atol=1e-9)
    else:
        np.testing.assert_allclose(got, want, rtol=0, atol=1e-9)


def elpd_fields(result):
    return [result.elpd, result.se, result.p, result.elpd_i, result.pareto_k]


def moment_matched():
    data = model(0.25)
    y = xr.DataArray(Y.ravel(), dims="obs")
    data = az.from_dict(
        {
            "posterior": {"mu": data.posterior["mu"].values},
            "log_likelihood": {"y": -8 * (Y.ravel() - data.posterior["mu"].values[..., None]) ** 2},
        },
        dims={"y": ["obs"]},
    )
    upars = data.posterior["mu"].expand_dims(upars=["mu"], axis=-1)
    log_lik = lambda upars, i: -8 * (y[i].item() - upars.isel(upars=0, drop=True)) ** 2  # noqa: E731
    log_prob = lambda upars: (-8 * (y - upars.isel(upars=0, drop=True)) ** 2).sum("obs")  # noqa: E731
    matched = az.loo_moment_match(
        data,
        az.loo(data, pointwise=True),
        log_prob,
        log_lik,
        upars=upars,
        var_name="y",
        k_threshold=0.2,
    )
    assert (matched.pareto_k != matched.influence_pareto_k).any()
    return elpd_fields(matched)


CALLS = {
    "loo": lambda: [*elpd_fields(result := az.loo(model(), pointwise=True)), result.log_weights],
    "few draws": lambda: elpd_fields(az.loo(model(n_draws=30), pointwise=True, reff=0.7)),
    "jacobian": lambda: elpd_fields(
        az.loo(model(), pointwise=True, log_jacobian=model().observed_data["y"])
    ),
    "compare": lambda: [
        az.compare({"a": model(), "b": model(1.5)})[["elpd", "se", "dse"]].to_numpy(float)
    ],
    "circular ess": lambda: [az.ess(model().posterior["mu"], method="mean", circular=True)],
    "k at a given tail": lambda: [model().posterior["mu"].azstats.pareto_khat(prob=0.1)],
    "pit": lambda: [az.loo_pit(model())],
    "expectations": lambda: az.loo_expectations(model(), kind="var"),
    "means": lambda: az.loo_expectations(model()),
    "medians": lambda: az.loo_expectations(model(), kind="median"),
    "of a parameter": lambda: az.loo_expectations(model(), "mu", group="posterior", kind="sd"),
    "pit of counts": lambda: [az.loo_pit(rounded_model(), random_state=3)],
    "means of counts": lambda: az.loo_expectations(rounded_model()),
    "crps": lambda: az.loo_score(model(), pointwise=True)[2:],
    "scrps": lambda: az.loo_score(rounded_model(), kind="scrps", pointwise=True)[2:],
    "r2": lambda: [az.loo_r2(model(), "y", summary=False)],
    "subsample": lambda: elpd_fields(az.loo_subsample(model(), observations=12, pointwise=True)),
    "moment matching": moment_matched,
}


@only_v1
@pytest.mark.parametrize("name", CALLS)
def test_stock_functions_give_the_hosts_numbers_from_our_kernel(name, monkeypatch):
    want = CALLS[name]()
    with ho.arviz.enabled():
        monkeypatch.setattr("arviz_stats.base.diagnostics._DiagnosticsBase._psislw", None)
        for got, wanted in zip(CALLS[name](), want, strict=True):
            close(got, wanted)


@only_v1
@pytest.mark.parametrize("name", ["pit", "means", "crps", "r2"])
def test_no_step_per_observation_is_left_to_the_host(name, monkeypatch):
    with ho.arviz.enabled():
        for step in ("_loo_pit", "_loo_expectation", "_loo_score", "_pareto_khat"):
            monkeypatch.setattr(f"arviz_stats.base.diagnostics._DiagnosticsBase.{step}", None)
        assert np.isfinite(
            np.asarray(CALLS[name]()[0]["y"] if name == "pit" else CALLS[name]()[0])
        ).all()


def test_the_hook_switches_on_and_off():
    stats, settings = pytest.importorskip("arviz_stats"), pytest.importorskip("arviz_base").rcParams
    groups = {name: getattr(model(), name) for name in ("posterior", "log_likelihood")}
    data = xr.DataTree.from_dict(
        {name: group if IS_V0 else group.to_dataset() for name, group in groups.items()}
    )
    before, want = settings["stats.module"], stats.loo(data, pointwise=True)
    ho.arviz.enable()
    ho.arviz.enable()
    assert settings["stats.module"] != before
    for got, wanted in zip(
        elpd_fields(stats.loo(data, pointwise=True)), elpd_fields(want), strict=True
    ):
        close(got, wanted)
    ho.arviz.disable()
    assert settings["stats.module"] == before


@only_v1
def test_where_the_host_fails():
    data, lazy = model(), model().chunk(school=2)
    data.log_likelihood["y"][:, :, 0, 0] = -1.25
    want = az.loo(model()).elpd
    with ho.arviz.enabled():
        assert az.loo(data, pointwise=True).elpd_i[0, 0] == pytest.approx(-1.25, abs=1e-12)
        close(az.loo(lazy).elpd, want)


@only_v0
@pytest.mark.parametrize("name", ["loo", "waic"])
@pytest.mark.parametrize(
    "options",
    [{}, {"pointwise": False, "scale": "deviance"}, {"pointwise": True, "scale": "negative_log"}],
)
@pytest.mark.parametrize("rounded", [False, True])
def test_stand_ins(name, options, rounded):
    data = model()
    if rounded:
        data.log_likelihood["y"] = data.log_likelihood["y"].round(4)
    got, want = getattr(ho.arviz, name)(data, **options), getattr(az, name)(data, **options)
    assert type(got) is type(want)
    assert "waic" in want.index or (list(got.index), str(got)) == (list(want.index), str(want))
    for field in set(want.index) - {"scale"}:
        close(got[field], want[field])


@only_v0
@pytest.mark.parametrize("normalize", [True, False])
def test_psislw_stand_in(normalize):
    ratios = -model().log_likelihood["y"].stack(__sample__=["chain", "draw"])
    for given in (ratios, ratios.values, ratios.values[0, 0]):
        for got, want in zip(
            ho.arviz.psislw(given, 0.8, normalize), az.psislw(given, 0.8, normalize), strict=True
        ):
            close(got, want)


def test_a_nan_in_the_posterior():
    data = model()
    data.posterior["other"][0, 3, 1] = np.nan
    if IS_V0:
        close(ho.arviz.loo(data, pointwise=True).loo_i, az.loo(data, pointwise=True).loo_i)
        return
    want = az.loo(data, pointwise=True)
    with ho.arviz.enabled():
        close(az.loo(data, pointwise=True).elpd_i, want.elpd_i)


@only_v1
@pytest.mark.parametrize("host_tail_len", [lambda n_draws, r_eff: 25, None])
def test_a_backend_that_no_longer_fits_the_host_is_not_enabled(host_tail_len, monkeypatch):
    from heldout.arviz import backend, self_check

    self_check.require_agreement.cache_clear()
    monkeypatch.setattr(backend, "host_tail_len", host_tail_len)
    before = az.rcParams["stats.module"]
    with pytest.raises(RuntimeError, match="does not reproduce arviz-stats"):
        ho.arviz.enable()
    assert az.rcParams["stats.module"] == before


@only_v0
def test_arviz_0_results_compare_on_any_scale():
    theirs = az.waic(model(1.5), pointwise=True, scale="deviance")
    table = ho.compare({"a": model(), "b": theirs}).to_frame()
    close(table["elpd"]["b"], theirs.elpd_waic / -2)
    assert table["method"]["b"] == "waic"


def test_results_go_back_into_arviz():
    results = {"a": ho.loo(model()), "b": ho.loo(model(1.5))}
    table = az.compare(
        {name: result.to_arviz() for name, result in results.items()},
        **({} if IS_V0 else {"round_to": "none"}),
    )
    close(table["elpd_loo" if IS_V0 else "elpd"], ho.compare(results).elpd)
    converted = results["a"].to_arviz()
    assert converted.pareto_k.dims == ("school", "year")
    assert converted.pareto_k.sel(school="b", year=2) == results["a"].pareto_k[7]
    for result in (converted, ho.loo(model(), group="school").to_arviz()):
        assert az.plot_khat(result) is not None
    exact = {
        str(tau): ho.GaussianModel(np.ones((30, 1)), Y.ravel(), noise_var=tau, prior_var=1)
        .leave_out()
        .to_arviz()
        for tau in (1, 9)
    }
    assert az.compare(exact).index[0] == "1"
