"""What `compare` takes, and what it knows of the data behind each result."""

import json

import arviz as az
import heldout as ho
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

RNG = np.random.default_rng(0)
Z = RNG.normal(2, 1, 30)
MU = RNG.normal(Z.mean(), 30**-0.5, (2, 300, 1))
NARROW, WIDE = stats.norm.logpdf(Z, MU), stats.norm.logpdf(Z, MU, 1.5)
WANT, GROUP = ho.compare({"a": ho.loo(NARROW), "b": ho.loo(WIDE)}), np.repeat(list("abc"), 10)


def trace(log_lik, observed=Z, **coords):
    return xr.DataTree.from_dict(
        {
            "posterior": xr.Dataset({"mu": (("chain", "draw"), MU[..., 0])}),
            "log_likelihood": xr.Dataset({"y": (("chain", "draw", "obs"), log_lik)}, coords),
            "observed_data": xr.Dataset({"y": ("obs", observed)}, coords),
        }
    )


def test_log_likelihoods_are_scored(tmp_path):
    np.save(tmp_path / "b.npy", WIDE)
    for second in (trace(WIDE), WIDE, {"log_lik": WIDE}, tmp_path / "b.npy"):
        assert ho.compare({"a": trace(NARROW), "b": second}).to_dict() == WANT.to_dict()
    assert ho.compare({"a": NARROW, "b": WIDE}, group=GROUP).unit == "group"
    with pytest.raises(ValueError, match="cannot be regrouped"):
        ho.compare({"a": ho.loo(NARROW), "b": ho.loo(WIDE)}, group=GROUP)


def test_arviz_results():
    order, names = RNG.permutation(30), np.array([f"n{at}" for at in range(30)])
    theirs = az.loo(trace(WIDE[..., order], Z[order], obs=names[order]), pointwise=True, reff=1)
    table = ho.compare({"a": trace(NARROW, obs=names), "b": theirs})
    # ArviZ's tail is one draw shorter.
    np.testing.assert_allclose(table.se_diff, WANT.se_diff, atol=1e-3)
    with pytest.raises(ValueError, match="pointwise=True"):
        ho.compare({"a": NARROW, "b": az.loo(trace(WIDE), pointwise=False)})
    failed = az.loo(trace(40 * WIDE), pointwise=True)
    assert ho.compare({"a": NARROW, "b": failed}).n_flagged[1] == (failed.pareto_k > 0.64).sum() > 0


def test_waic_does_not_pass_for_loo():
    waic = {"a": ho.waic(NARROW).to_arviz(), "b": ho.waic(WIDE).to_arviz()}
    assert waic["a"].kind == "waic"
    assert "elpd_waic" in str(waic["a"])
    assert ho.compare(waic).methods.tolist() == ["waic", "waic"]
    with pytest.raises(ValueError, match="incompatible"):
        az.compare(waic | {"b": ho.loo(WIDE).to_arviz()})


SCORED_ON = {
    "trace": lambda y: ho.loo(trace(NARROW, y)),
    "grouped": lambda y: ho.loo(trace(NARROW, y), group=GROUP),
    "dict": lambda y: ho.waic({"log_lik": NARROW, "y": y}),
    "exact": lambda y: ho.GaussianModel(np.ones((30, 1)), y, noise_var=1, prior_var=9).leave_out(),
    "integrated": lambda y: ho.loo(ho.integrated_log_lik("normal", y, MU + 0 * y, tau=1, sigma=9)),
}


@pytest.mark.parametrize("name", SCORED_ON)
def test_a_model_of_log_y_is_not_a_model_of_y(name):
    of_log = SCORED_ON[name](Z)
    of_y = ho.Elpd.from_dict(json.loads(json.dumps(SCORED_ON[name](np.exp(Z)).to_dict())))
    with pytest.raises(ValueError, match="observed values differ"):
        ho.compare({"unknown": pd.Series(of_y.elpd_i, of_y.labels), "log": of_log, "y": of_y})
    ho.compare({"log": of_log, "y": of_y}, check_data=False)
    for rounded in (Z.astype(np.float32), np.array([float(f"{value:.6g}") for value in Z])):
        assert ho.compare({"a": of_log, "b": SCORED_ON[name](rounded)}).se_diff[1] < 1e-3


def test_the_same_values_in_another_order_are_refused():
    order = RNG.permutation(30)
    with pytest.raises(ValueError, match="in different orders"):
        ho.compare({"a": trace(NARROW), "b": trace(WIDE[..., order], Z[order])})


def test_values_for_groups_from_elsewhere():
    ours = ho.loo(NARROW, group=GROUP)
    by_label = pd.Series(ours.elpd_i, ours.labels)[::-1]
    wrapped = ho.Elpd.from_pointwise(by_label.values, labels=by_label.index, unit="group")
    for theirs in (wrapped, by_label, ours.to_arviz()):
        assert ho.compare({"theirs": theirs, "ours": ours}).se_diff[1] == 0
    with pytest.raises(ValueError, match="different units"):
        ho.compare({"ours": ours, "theirs": ours.elpd_i})


def test_a_forecast_is_never_compared_with_loo():
    forecast = ho.Elpd.from_pointwise(ho.loo(WIDE).elpd_i, given="the past")
    with pytest.raises(ValueError, match="from all other data, and the other from the past"):
        ho.compare({"loo": ho.loo(NARROW), "lfo": ho.Elpd.from_dict(forecast.to_dict())})


def test_a_multivariate_outcome_is_checked_too():
    def multivariate(values):
        whole = trace(NARROW)
        whole["observed_data"] = xr.Dataset({"y": (("obs", "part"), np.outer(values, [1, 2]))})
        return whole

    with pytest.raises(ValueError, match="observed values differ"):
        ho.compare({"log": multivariate(Z), "y": multivariate(np.exp(Z))})
