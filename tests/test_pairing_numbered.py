"""Pairing beside inputs that only number their observations or draws, or do not label them."""

import heldout as ho
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from support import assert_identical

RNG = np.random.default_rng(0)
Y, ORDER = RNG.normal(size=12), RNG.permutation(12)
MEAN = RNG.normal(0, 0.2, (4, 100, 1)) + np.zeros(12)
LOG_LIK, X = -0.5 * (Y - MEAN) ** 2, RNG.normal(MEAN)
GROUP, NAMES = np.arange(12) // 3, [f"s{at}" for at in range(12)]
PIT = ho.loo_pit(X, Y, LOG_LIK).value


def columns(name, values):
    """As Stan and R's posterior name them."""
    names = [f"{name}[{at}]" for at in range(1, 13)]
    return pd.DataFrame(values.reshape(-1, 12), columns=names)


def labelled(values, **labels):
    return xr.DataArray(values, {"chain": range(4), "draw": range(100), **labels})


@pytest.mark.parametrize("first", [0, 1])
def test_stans_elements_pair_with_their_own_dimension(first):
    shuffled = labelled(LOG_LIK, log_lik_dim_0=first + np.arange(12))[..., ORDER]
    stan = columns("log_lik", LOG_LIK)
    for models in ({"a": stan, "b": shuffled}, {"a": shuffled, "b": stan}):
        assert ho.compare(models).se_diff[1] == 0


@pytest.mark.parametrize("name", [None, "id"])
@pytest.mark.parametrize("first", [0, 1])
def test_other_numbers_out_of_order_beside_stans_elements_are_refused(first, name):
    group = pd.Series(GROUP, pd.Index(first + np.arange(12), name=name))
    stan = columns("log_lik", LOG_LIK)
    assert_identical(ho.loo(stan, group=group), ho.loo(stan, group=GROUP))
    with pytest.raises(ValueError, match="may be mere positions"):
        ho.loo(stan, group=group.iloc[ORDER])


def test_some_elements_find_theirs():
    x, some = columns("y_rep", X), columns("log_lik", LOG_LIK).iloc[:, 3:7]
    np.testing.assert_array_equal(ho.loo_pit(x, Y[3:7], some).value, PIT[3:7])
    with pytest.raises(ValueError, match="cannot pair the columns"):
        ho.loo_pit(x.iloc[:, :4], Y[3:7], some)


def test_arguments_in_different_orders_beside_plain_draws_are_refused():
    x, y, group = labelled(X, obs=NAMES), pd.Series(Y, NAMES), pd.Series(GROUP, NAMES)
    calls = [
        lambda group: ho.expectation(x, LOG_LIK, group=group),
        lambda group: ho.loo_pit(X, y, LOG_LIK, group=group),
        lambda group: ho.integrated_log_lik("normal", y, MEAN, tau=0.3, sigma=1, group=group),
    ]
    for call in calls:
        np.testing.assert_array_equal(call(group), call(GROUP))
        with pytest.raises(ValueError, match="group are labelled in different orders"):
            call(group.iloc[ORDER])
    settled = ho.loo_pit(x, y, labelled(LOG_LIK, obs=NAMES), group=group.iloc[ORDER])
    np.testing.assert_array_equal(settled, ho.loo_pit(X, Y, LOG_LIK, group=GROUP))


def test_another_outcome_is_not_taken_for_being_the_only_variable():
    both = xr.Dataset({"a": labelled(2 * LOG_LIK, obs=NAMES), "b": labelled(LOG_LIK, obs=NAMES)})
    trace = xr.DataTree.from_dict({"log_likelihood": both})
    np.testing.assert_array_equal(ho.loo_pit({"z": X}, {"w": Y}, trace, var_name="b"), PIT)
    for x, y in (({"a": X}, Y), (X, {"a": Y})):
        with pytest.raises(ValueError, match="of a, and not of b"):
            ho.loo_pit(x, y, trace, var_name="b")


def test_a_log_lik_by_that_name_goes_with_a_traces_one_outcome():
    groups = {"log_likelihood": LOG_LIK, "posterior_predictive": X}
    trace = xr.DataTree.from_dict(
        {name: labelled(own, obs=NAMES).to_dataset(name="y") for name, own in groups.items()}
    )
    np.testing.assert_array_equal(ho.loo_pit(trace, Y, {"log_lik": LOG_LIK}), PIT)


def test_selected_chains_must_be_the_same():
    x, log_lik = labelled(X, obs=NAMES), labelled(LOG_LIK, obs=NAMES).sel(chain=2)
    np.testing.assert_array_equal(
        ho.loo_pit(x.sel(chain=2), Y, log_lik), ho.loo_pit(X[2], Y, LOG_LIK[2])
    )
    with pytest.raises(ValueError, match="of the chains 2 and 1"):
        ho.loo_pit(x.sel(chain=1), Y, log_lik)


def test_draws_stacked_under_any_name():
    stacked = labelled(LOG_LIK, obs=NAMES).stack(s=["chain", "draw"])
    np.testing.assert_array_equal(ho.loo_pit(X, Y, stacked), PIT)


def test_fewer_draws_that_may_have_been_renumbered_are_refused():
    def draws_df(name, values, iterations):
        numbers = {".chain": np.repeat([1, 2, 3, 4], len(iterations))}
        return columns(name, values).assign(**numbers, **{".iteration": np.tile(iterations, 4)})

    x, thinned = draws_df("y_rep", X, np.arange(1, 101)), LOG_LIK[:, ::2]
    kept = ho.loo_pit(x, Y, draws_df("log_lik", thinned, np.arange(1, 101, 2)))
    np.testing.assert_array_equal(kept, ho.loo_pit(X[:, ::2], Y, thinned))
    with pytest.raises(ValueError, match="numbers them anew"):
        ho.loo_pit(x, Y, draws_df("log_lik", thinned, np.arange(1, 51)))
