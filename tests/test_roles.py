"""Each argument takes its own variable from an input that holds several."""

import json

import heldout as ho
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from support import assert_identical, stan_text

RNG = np.random.default_rng(0)
Y = RNG.normal(5, 1, 8)
MU = RNG.normal(Y.mean(), 8**-0.5, (2, 200, 1))
LOG_LIK, X = -0.5 * (Y - MU) ** 2, RNG.normal(MU, 1, (2, 200, 8))
WANT = ho.predictive_error(X, Y, LOG_LIK).rmse
DIMS = ("chain", "draw", "obs")


def trace(**groups):
    def dataset(variables):
        return xr.Dataset(
            {
                name: ((*DIMS[: values.ndim - 1], f"{name}_dim_0"), values)
                for name, values in variables.items()
            }
        )

    return xr.DataTree.from_dict({name: dataset(own) for name, own in groups.items()})


def frame():
    named = {"theta": X + 9, "log_lik": LOG_LIK, "y_rep": X}
    return pd.DataFrame(
        {
            f"{name}[{at + 1}]": own[..., at].ravel()
            for name, own in named.items()
            for at in range(8)
        }
    )


PYMC = {"log_likelihood": {"y": LOG_LIK}, "posterior_predictive": {"other": MU + Y, "y": X}}
STAN = {"log_likelihood": {"log_lik": LOG_LIK}, "posterior_predictive": {"z": X}}
IN_MEMORY = {
    "PyMC trace": trace(**PYMC),
    "Stan trace": trace(**STAN),
    "all in the posterior": trace(posterior={"theta": X + 9, "log_lik": LOG_LIK, "y_rep": X}),
    "dict": {"log_lik": LOG_LIK, "y_rep": X, "theta": X + 9},
    "Dataset": xr.Dataset({"log_lik": (DIMS, LOG_LIK), "yrep": (DIMS, X)}),
    "pandas": frame(),
    "polars": pl.from_pandas(frame()),
}
SAVED = {
    "trace.nc": lambda path: trace(**PYMC).to_netcdf(path, engine="h5netcdf"),
    "trace.zarr": lambda path: trace(**STAN).to_zarr(path, consolidated=False),
    "both.npz": lambda path: np.savez(path, log_lik=LOG_LIK, x=X),
    "draws.csv": lambda path: frame().to_csv(path),
    "draws.parquet": lambda path: frame().to_parquet(path),
    "stan.csv": lambda path: path.write_text(
        stan_text({"log_lik": LOG_LIK.reshape(400, 8), "y_rep": X.reshape(400, 8)})
    ),
}


@pytest.mark.parametrize("name", IN_MEMORY)
def test_one_input_as_x_and_log_lik(name):
    assert ho.predictive_error(IN_MEMORY[name], Y, IN_MEMORY[name]).rmse == WANT
    assert_identical(ho.loo(IN_MEMORY[name]), ho.loo(LOG_LIK))


@pytest.mark.parametrize("name", SAVED)
def test_one_file_as_x_and_log_lik(tmp_path, name):
    SAVED[name](path := tmp_path / name)
    assert ho.predictive_error(path, Y, str(path)).rmse == WANT
    assert ho.predictive_error(source := ho.read(path), Y, source).rmse == WANT


@pytest.mark.parametrize(
    "only_log_lik",
    [
        {"log_lik": LOG_LIK},
        {"obs": LOG_LIK},
        LOG_LIK,
        pd.DataFrame(LOG_LIK.reshape(400, 8)),
        frame().filter(regex="theta|log_lik"),
        trace(log_likelihood={"y": LOG_LIK}),
        trace(log_likelihood={"y": LOG_LIK})["log_likelihood"],
    ],
    ids=range(7),
)
def test_the_log_likelihood_is_never_the_predictions(only_log_lik):
    with pytest.raises(ValueError, match=r"predictions|posterior_predictive"):
        ho.predictive_error(only_log_lik, Y, only_log_lik)


def test_predictions_are_never_the_log_likelihood():
    for given in ({"y_rep": X}, trace(**PYMC)["posterior_predictive"]):
        with pytest.raises(ValueError, match=r"log.likelihood"):
            ho.loo(given)
    with pytest.raises(ValueError, match="minus the log-likelihood"):
        ho.psis(trace(**PYMC))


def test_predictions_of_another_outcome_are_refused():
    both = trace(log_likelihood={"a": LOG_LIK, "b": LOG_LIK - 1}, posterior_predictive={"b": X})
    with pytest.raises(ValueError, match="predictions of b, and not of a"):
        ho.expectation(both, both, var_name="a")


def test_two_numpyro_dicts_share_a_site_name():
    assert ho.predictive_error({"obs": X, "mu": X + 9}, {"obs": Y}, {"obs": LOG_LIK}).rmse == WANT


def test_observed_values_come_from_whatever_holds_them(tmp_path):
    whole = trace(**STAN, observed_data={"x": Y + 3, "y": Y})
    whole.to_netcdf(tmp_path / "a.nc", engine="h5netcdf")
    np.save(tmp_path / "y.npy", Y)
    (data := pd.DataFrame({"age": Y + 3, "y": Y})).to_csv(tmp_path / "data.csv")
    (tmp_path / "data.json").write_text(json.dumps({"N": 8, "y": Y.tolist()}))
    files = [tmp_path / name for name in ("a.nc", "y.npy", "data.csv", "data.json")]
    for y in (whole, data, pl.from_pandas(data), {"y": Y, "age": Y + 3}, *files):
        assert ho.predictive_error(whole, y, whole).rmse == WANT
    with pytest.raises(ValueError, match="observed"):
        ho.predictive_error(X, IN_MEMORY["Dataset"], LOG_LIK)


@pytest.mark.parametrize(
    ("group", "name", "var_name"),
    [
        ("sample_stats", "log_likelihood", None),
        ("posterior", "log_lik", None),
        ("posterior", "ll", "ll"),
    ],
)
def test_a_log_likelihood_in_another_group(group, name, var_name):
    saved = trace(**{group: {name: LOG_LIK, "theta": X}})
    assert_identical(ho.loo(saved, var_name=var_name), ho.loo(LOG_LIK))


def test_a_file_is_closed_after_use(tmp_path):
    path, saved = tmp_path / "a.nc", trace(**PYMC, observed_data={"y": Y})
    saved.to_netcdf(path, engine="h5netcdf")
    source = ho.read(path)
    assert ho.predictive_error(source, path, source).rmse == WANT
    with pytest.raises(ValueError, match="no variable"):
        ho.loo(path, var_name="absent")
    saved.to_netcdf(path, engine="h5netcdf")
    with pytest.raises(ValueError, match="has changed since it was opened"):
        np.asarray(source)


def test_parameters_and_warm_up_are_not_scored():
    with pytest.raises(ValueError, match="no log_likelihood group"):
        ho.loo(trace(posterior={"theta": X})["posterior"])
    with_warm_up = xr.Dataset(
        {"log_lik": (DIMS, np.concatenate([LOG_LIK[:, :50] - 9, LOG_LIK], axis=1))},
        attrs={"num_draws_warmup": 50, "num_draws_sampling": 200},
    )
    assert_identical(ho.loo(with_warm_up), ho.loo(LOG_LIK))


def test_one_variable_of_a_trace_finds_its_companions():
    whole = trace(**PYMC, observed_data={"other": Y + 1, "y": Y})
    assert ho.predictive_error(whole, whole, whole["log_likelihood"]["y"]).rmse == WANT
