"""What must line up with a source is paired by label, then by shape, and never by size alone."""

import datetime
import json

import heldout as ho
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from support import assert_identical, stan_text

RNG = np.random.default_rng(0)
Y = RNG.normal(size=(4, 3))
MU = RNG.normal(0, 0.25, (2, 150, 1, 1))
LOG_LIK, X = -0.5 * (Y - MU) ** 2, RNG.normal(MU, 1, (2, 150, 4, 3))
GROUP = np.array([[0, 0, 1], [1, 2, 2], [0, 1, 2], [2, 2, 0]])
PIT = ho.loo_pit(X, Y, LOG_LIK).value
COORDS = {"chain": [0, 1], "draw": range(150), "site": list("abcd"), "visit": [10, 20, 30]}
GRID, GRID_X = xr.DataArray(LOG_LIK, COORDS), xr.DataArray(X, COORDS)
GRID_Y = GRID.isel(chain=0, draw=0, drop=True).copy(data=Y)
FLAT, FLAT_X, IDS = LOG_LIK.reshape(2, 150, 12), X.reshape(2, 150, 12), list("mnopqrstuvwx")
ORDER = RNG.permutation(12)


def along(values, dim="obs", **coords):
    return xr.DataArray(values, dims=("chain", "draw", dim), coords=coords)


def se_diff(first, second):
    return ho.compare({"a": first, "b": second}, weights=None).se_diff[1]


def through_json(result):
    return ho.Elpd.from_dict(json.loads(json.dumps(result.to_dict())))


def rearranged(array, rng):
    """The same labelled values, shuffled along every dimension, perhaps stacked, and transposed."""
    array = array.isel({dim: rng.permutation(size) for dim, size in array.sizes.items()})
    for name, dims in (("sample", ["chain", "draw"]), ("obs", ["site", "visit"])):
        if set(dims) <= set(array.dims) and rng.random() < 0.5:
            array = array.stack({name: rng.permutation(dims).tolist()})
            array = array.isel({name: rng.permutation(array.sizes[name])})
            array = array.reset_index(name) if rng.random() < 0.5 else array
    return array.transpose(*rng.permutation(array.dims).tolist())


@pytest.mark.parametrize("seed", range(40))
def test_no_arrangement_of_labelled_values_changes_the_answer(seed):
    rng = np.random.default_rng(seed)
    log_lik, x, y, group = (
        rearranged(array, rng) for array in (GRID, GRID_X, GRID_Y, GRID_Y.copy(data=GROUP))
    )
    np.testing.assert_allclose(ho.loo_pit(x, y, GRID).value, PIT, atol=1e-12)
    np.testing.assert_allclose(np.sort(ho.loo_pit(x, y, log_lik).value), np.sort(PIT), atol=1e-12)
    by_group = ho.loo(log_lik, group=group)
    assert se_diff(through_json(by_group), ho.loo(GRID, group=GROUP)) < 1e-12
    assert se_diff(ho.loo(GRID), through_json(ho.loo(log_lik))) < 1e-12


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ho.loo_pit(X.swapaxes(0, 1), Y, LOG_LIK), r"\(2, 150\) and \(150, 2\)"),
        (lambda: ho.loo_pit(FLAT_X.swapaxes(0, 1), Y.ravel(), FLAT.reshape(300, 12)), "chains"),
        (lambda: ho.loo_pit(X.swapaxes(2, 3), Y, LOG_LIK), r"\(4, 3\) and \(3, 4\)"),
        (lambda: ho.loo_pit(X, Y.T, LOG_LIK), r"\(4, 3\) and \(3, 4\)"),
        (lambda: ho.loo(LOG_LIK, group=GROUP.T.tolist()), r"\(4, 3\) and \(3, 4\)"),
        (lambda: ho.loo(LOG_LIK, r_eff=np.ones((3, 4))), r"\(4, 3\) and \(3, 4\)"),
        (lambda: ho.loo(FLAT, group=GROUP), "Flatten"),
        (lambda: ho.criteria(LOG_LIK, loglik_at_mean=Y.T), "shapes differ"),
        (lambda: se_diff(ho.loo(LOG_LIK), ho.loo(LOG_LIK.swapaxes(2, 3))), "shapes differ"),
        (lambda: ho.expectation(GRID_X[:, ::2], GRID[:, 1::2]), "draw labels differ"),
        (lambda: ho.expectation(GRID_X[:, 1:], GRID[:, :-1]), "draw labels differ"),
        (lambda: ho.loo(GRID, group=GRID_Y.assign_coords(site=list("abce"))), "only the first"),
        (lambda: ho.loo(along(FLAT, obs=IDS), group=pd.Series(0, list("ABCDEFGHIJKL"))), "differ"),
    ],
)
def test_what_does_not_line_up_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_thinned_log_likelihood_takes_its_own_draws():
    want = ho.expectation(X[:, ::2], LOG_LIK[:, ::2]).value
    np.testing.assert_array_equal(ho.expectation(GRID_X, GRID[:, ::2]).value, want)


def test_stan_matrices_pair_element_by_element(tmp_path):
    variables = {"log_lik": LOG_LIK.reshape(300, 4, 3), "y_rep": X.reshape(300, 4, 3)}
    (path := tmp_path / "chain.csv").write_text(stan_text(variables))
    in_file_order = PIT.reshape(4, 3).ravel("F")
    for x, y in ((path, Y), (X.reshape(1, 300, 4, 3), Y.tolist()), (path, Y.ravel("F"))):
        np.testing.assert_allclose(ho.loo_pit(x, y, path).value, in_file_order, atol=1e-12)
    assert se_diff(ho.loo(path, group=GROUP), ho.loo(LOG_LIK, group=GROUP)) < 1e-12
    frame = pd.read_csv(path, comment="#", float_precision="round_trip")
    for other in (LOG_LIK, GRID, frame[RNG.permutation(frame.columns)]):
        assert se_diff(through_json(ho.loo(path)), ho.loo(other)) < 1e-12


def test_shuffled_elements_of_a_vector():
    names = [f"{name}[{at + 1}]" for name in ("log_lik", "y_rep") for at in range(12)]
    frame = pd.DataFrame(np.concatenate([FLAT, FLAT_X], 2).reshape(300, 24), columns=names)
    shuffled = frame[RNG.permutation(names)]
    np.testing.assert_array_equal(ho.loo_pit(shuffled, Y.ravel(), frame).value, PIT)
    assert se_diff(ho.loo(frame), ho.loo(shuffled)) == 0
    with pytest.raises(ValueError, match="might follow either"):
        ho.loo(shuffled, group=GROUP.ravel())


@pytest.mark.parametrize("labels", [IDS, np.arange(100, 112), pd.date_range("2020", periods=12)])
def test_pandas_labels(labels):
    y, group = (pd.Series(own.ravel(), labels).iloc[ORDER] for own in (Y, GROUP))
    frame, x = (pd.DataFrame(own.reshape(300, 12), columns=labels) for own in (FLAT, FLAT_X))
    x = x.iloc[RNG.permutation(300), ORDER[::-1]]
    np.testing.assert_array_equal(ho.loo_pit(x, y, frame).value, PIT)
    for log_lik in (frame, along(FLAT, obs=labels)):
        assert_identical(ho.loo(log_lik, group=group), ho.loo(FLAT, group=GROUP.ravel()))
    # Here only x can say what y's labels refer to.
    np.testing.assert_array_equal(ho.loo_pit(along(FLAT_X, obs=labels), y, FLAT).value, PIT)


def test_values_per_group_pair_by_the_groups_labels():
    r_eff = pd.Series([0.3, 0.9, 0.6], index=[2, 0, 1])
    want = ho.loo(LOG_LIK, group=GROUP, r_eff=[0.9, 0.6, 0.3])
    assert_identical(ho.loo(LOG_LIK, group=GROUP, r_eff=r_eff), want)


def test_row_numbers_are_not_taken_for_labels():
    """A model of a shuffled frame, whose columns are then passed in that same order."""
    group, want = pd.Series(GROUP.ravel(), ORDER), ho.loo(FLAT, group=GROUP.ravel())
    for log_lik in (FLAT, along(FLAT)):
        assert_identical(ho.loo(log_lik, group=group), want)
    assert_identical(ho.loo(along(FLAT, obs=IDS), group=group), want)
    numbered = [along(FLAT, dim, **{dim: range(12)}) for dim in ("obs", "y_dim_0", "__obs__")]
    for log_lik in (*numbered, pd.DataFrame(FLAT[0])):
        with pytest.raises(ValueError, match="may be mere positions"):
            ho.loo(log_lik, group=group)
    table = ho.compare({"a": ho.loo(FLAT), "b": ho.loo(along(FLAT, obs=ORDER))})
    assert (table.se_diff[1], "by position" in table.cautions[-1]) == (0, True)


def test_the_observed_values_of_a_trace_settle_the_order_of_y():
    rows = {"__obs__": range(12)}
    groups = {
        "log_likelihood": along(FLAT, "__obs__", **rows),
        "posterior_predictive": along(FLAT_X, "__obs__", **rows),
        "observed_data": xr.DataArray(Y.ravel(), rows),
    }
    trace = xr.DataTree.from_dict({name: own.to_dataset(name="y") for name, own in groups.items()})
    fitted_shuffled, shuffled_later = pd.Series(Y.ravel(), ORDER), pd.Series(Y.ravel()).iloc[ORDER]
    for y in (fitted_shuffled, shuffled_later.sort_index()):
        np.testing.assert_array_equal(ho.loo_pit(trace, y, trace).value, PIT)
    with pytest.raises(ValueError, match="may be mere positions"):
        ho.loo_pit(trace, shuffled_later, trace)
    with pytest.raises(ValueError, match="in another order"):
        ho.loo_pit(trace, shuffled_later.to_numpy(), trace)


def test_coordinates_beside_a_default_index_identify_the_observations():
    first = along(FLAT, obs=range(12), id=("obs", IDS))
    second = first.isel(obs=ORDER).assign_coords(obs=range(12))
    assert se_diff(ho.loo(first), ho.loo(second)) == 0
    regions = [own.assign_coords(id=own["id"] < "r") for own in (first, second)]
    with pytest.raises(ValueError, match="repeat and are in different orders"):
        se_diff(*map(ho.loo, regions))


def test_rows_of_a_frame_keep_their_companions():
    rows = RNG.permutation(300)
    frame = pd.DataFrame(FLAT.reshape(300, 12), columns=IDS)
    frame = frame.assign(chain=np.repeat([1, 2], 150), draw=np.tile(range(150), 2)).iloc[rows]
    assert_identical(ho.loo(frame, r_eff="auto"), ho.loo(FLAT, r_eff="auto"))
    for x in (FLAT_X.reshape(300, 12)[rows], FLAT_X):
        np.testing.assert_array_equal(ho.loo_pit(x, Y.ravel(), frame).value, PIT)
    want = ho.psis(FLAT.reshape(300, 12)).log_weights[rows]
    np.testing.assert_array_equal(ho.psis(frame).log_weights, want)


def test_values_per_draw():
    tau = xr.DataArray(RNG.uniform(0.5, 2, (2, 150)), {"chain": [0, 1], "draw": range(150)})

    def integrated(given):
        return np.asarray(ho.integrated_log_lik("normal", Y, GRID_X, tau=given, sigma=1))

    for seed in range(6):
        given = rearranged(tau, np.random.default_rng(seed))
        np.testing.assert_array_equal(integrated(given), integrated(tau.values))
    with pytest.raises(ValueError, match="chains x draws differ"):
        integrated(tau.values.T)


DAYS = np.arange("2020-01-01", "2020-01-13", dtype="M8[D]")
SINGLE = (np.arange(1, 13) / 10).astype(np.float32)
ONE_VALUE = [
    [DAYS, DAYS.astype("M8[ns]"), DAYS.tolist(), DAYS.astype(str), list(pd.DatetimeIndex(DAYS))],
    [pd.DatetimeIndex(DAYS, tz="UTC"), pd.DatetimeIndex(DAYS, tz="UTC").tz_convert("Asia/Tokyo")],
    [np.arange(12).astype("m8[h]"), [datetime.timedelta(hours=at) for at in range(12)]],
    [[2**63 + at for at in range(12)], 2**63 + np.arange(12, dtype=np.uint64)],
    [[(-1) ** at * (2**63 - 6 + at) for at in range(12)]] * 2,
    [np.arange(5, 17, dtype=np.int8), np.arange(5.0, 17), np.arange(5, 17).astype(str)],
    [np.arange(1, 13) / 10, SINGLE, SINGLE.astype(float), SINGLE.astype(str)],
    [[f"{chr(0x660 + at % 10)}{at}{end}" for at in range(12)] for end in ("", ".0")],
    [IDS, np.array(IDS, "S"), pd.Categorical(IDS)],
    [[(day, "n") for day in DAYS], [(day, "n") for day in DAYS.tolist()]],
]


@pytest.mark.parametrize("forms", ONE_VALUE, ids=range(len(ONE_VALUE)))
def test_labels_are_equal_by_value(forms):
    values = FLAT.reshape(300, 12)
    first = ho.loo(ho.LogLik(lambda at: values[:, at], n_draws=300, n_obs=12, labels=forms[0]))
    for form in forms[1:]:
        labels = [form[at] for at in ORDER]
        second = ho.Elpd.from_pointwise(first.elpd_i[ORDER], labels=labels)
        assert se_diff(first, second) == se_diff(through_json(first), through_json(second)) == 0
        assert se_diff(ho.loo(FLAT, group=forms[0]), through_json(ho.loo(FLAT, group=form))) == 0


def test_labels_keep_their_values():
    ids = [5, 5, 2**63 + 1, 2**63 + 2] * 3
    assert through_json(ho.loo(FLAT, group=ids)).labels.tolist() == sorted(set(ids))
    assert ho.loo(FLAT, group=[DAYS[0], DAYS[0].item(), DAYS[1]] * 4).n_units == 2
    dated = GRID.assign_coords(site=DAYS[:4].astype("M8[ns]"))
    assert ho.loo(dated).labels[0] == (datetime.datetime(2020, 1, 1), 10)


def test_a_gaussian_model_pairs_frames_by_index():
    design = pd.DataFrame({"one": 1.0, "x": np.arange(12.0)}, IDS)
    y, group = pd.Series(Y.ravel(), IDS), pd.Series(GROUP.ravel(), IDS)
    want = ho.GaussianModel(design.values, y.values, noise_var=1, prior_var=[9, 0.1])
    prior_var = pd.Series({"x": 0.1, "one": 9})
    got = ho.GaussianModel(design, y.iloc[ORDER], noise_var=1, prior_var=prior_var)
    np.testing.assert_array_equal(
        got.leave_out(group[::-1]).elpd_i, want.leave_out(group.values).elpd_i
    )
    draws = pd.DataFrame(want.sample(50), columns=design.columns)
    np.testing.assert_array_equal(got.log_lik(draws[["x", "one"]]), want.log_lik(draws.values))


def test_positions_of_any_integer_type_reach_the_core():
    adder = ho._core.GroupSums(300, GROUP.ravel().astype(np.int32))
    adder.push(FLAT, 0, sums := np.empty((3, 300)), None)
    np.testing.assert_allclose(sums[1], LOG_LIK[:, :, GROUP == 1].sum(axis=2).ravel())


NUMBERED = [f"p{at}" for at in range(12)]


@pytest.mark.parametrize("ids", [IDS, NUMBERED, np.arange(1, 13)], ids=["text", "p0", "1"])
def test_ids_pair_wherever_they_are_kept(tmp_path, ids):
    frame, x = (pd.DataFrame(own.reshape(300, 12), columns=ids) for own in (FLAT, FLAT_X))
    data = pd.DataFrame({"id": ids, "y": Y.ravel(), "sample": GROUP.ravel()}).iloc[ORDER]
    data.to_csv(tmp_path / "data.csv", index=False)
    as_series = pd.Series(Y.ravel(), ids).iloc[ORDER]
    for y in (data, data.set_index("id"), tmp_path / "data.csv", as_series):
        for log_lik in (frame, along(FLAT, "id", id=ids), FLAT):
            np.testing.assert_array_equal(ho.loo_pit(x, y, log_lik).value, PIT)


def test_a_long_table_keeps_its_order_or_has_none():
    rows = along(FLAT, obs=NUMBERED).to_dataframe("log_lik").reset_index()
    rows = rows.assign(y_rep=FLAT_X.ravel(), y=np.tile(Y.ravel(), 300))
    for y in (Y.ravel(), rows):
        np.testing.assert_array_equal(ho.loo_pit(rows, y, rows).value, PIT)
    shuffled = rows.sample(frac=1, random_state=0)
    assert ho.predictive_error(shuffled, shuffled, shuffled).rmse == pytest.approx(
        ho.predictive_error(X, Y, LOG_LIK).rmse, abs=1e-12
    )
    with pytest.raises(ValueError, match="no one order"):
        ho.loo(shuffled, group=GROUP.ravel())


def test_stan_chains_pair_by_id(tmp_path):
    paths = [tmp_path / f"chain-{at}.csv" for at in (1, 2, 3)]
    for at, path in enumerate(paths):
        variables = {"log_lik": FLAT[at % 2], "y_rep": FLAT_X[at % 2]}
        path.write_text(stan_text(variables, "num_samples = 150", f"id = {at + 1}"))
    for x in (paths[1::-1], along(FLAT_X, chain=[0, 1])):
        np.testing.assert_array_equal(ho.loo_pit(x, Y.ravel(), paths[:2]).value, PIT)
    with pytest.raises(ValueError, match="labels differ"):
        ho.loo_pit(paths[1:], Y.ravel(), paths[:2])


def test_a_table_may_count_its_draws_from_one():
    frame = pd.DataFrame(FLAT.reshape(300, 12), columns=IDS)
    frame = frame.assign(chain=np.repeat([1, 2], 150), iteration=np.tile(range(1, 151), 2))
    x = along(FLAT_X, chain=[0, 1], draw=range(150))
    np.testing.assert_array_equal(ho.loo_pit(x, Y.ravel(), frame[::-1]).value, PIT)


def test_an_unlabelled_result_cannot_follow_two_orders():
    labelled = along(FLAT, obs=NUMBERED)
    with pytest.raises(ValueError, match="might follow either"):
        ho.compare({"plain": FLAT, "a": labelled, "b": labelled[..., ORDER]})
