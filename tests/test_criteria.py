"""`criteria`, streaming, and what results say about themselves."""

import json
import pickle
import warnings

import heldout as ho
import numpy as np
import pytest
from support import assert_identical, normal_log_lik

LOG_LIK = normal_log_lik(400, 50, spread=0.1)


def with_one_bad_column():
    log_lik = LOG_LIK.copy()
    log_lik[:, 3] = 3 * np.log(np.random.default_rng(0).uniform(size=400))
    return log_lik


def test_fields_follow_their_definitions():
    at_mean = LOG_LIK.mean(axis=0) + 0.01
    got = ho.criteria(LOG_LIK, loglik_at_mean=at_mean, pointwise=True)
    lppd = np.log(np.exp(LOG_LIK).mean(axis=0))
    elpd_waic = lppd - LOG_LIK.var(axis=0, ddof=1)
    assert got.lppd == pytest.approx(lppd.sum(), abs=1e-11)
    assert got.waic == pytest.approx(-2 * elpd_waic.sum(), abs=1e-11)
    assert got.se_waic == pytest.approx(2 * np.sqrt(50 * elpd_waic.var(ddof=1)), abs=1e-11)
    assert got.dbar == pytest.approx(-2 * LOG_LIK.sum(axis=1).mean(), abs=1e-11)
    assert (got.p_dic, got.dic) == pytest.approx((1.0, got.dbar + 1), abs=1e-11)
    assert got.lpml == got.elpd_loo == ho.loo(LOG_LIK).elpd == -got.looic / 2
    np.testing.assert_array_equal(got.pointwise["cpo"], np.exp(got.pointwise["elpd_loo"]))
    grouped = ho.criteria(LOG_LIK, "dic", loglik_at_mean=at_mean, group=np.arange(50) % 4)
    assert (grouped.dic, grouped.n_groups) == pytest.approx((got.dic, 4), abs=1e-11)


def test_fields_not_asked_for_are_none():
    got = ho.criteria(LOG_LIK, ["dic"])
    assert got.elpd_loo is got.waic is got.lpml is got.pareto_k is got.pointwise is None
    assert np.isnan([got.dhat, got.p_dic, got.dic]).all()
    assert ho.criteria(LOG_LIK, "waic").dbar is None


@pytest.mark.parametrize("group", [None, np.arange(50) % 7])
def test_each_block_is_requested_once(group):
    asked = []

    def fn(columns):
        asked.append((columns.start, columns.stop))
        return LOG_LIK[:, columns]

    source = ho.LogLik(fn, n_draws=400, n_obs=50)
    got = ho.criteria(source, group=group, chunk_size=20, loglik_at_mean=LOG_LIK[0])
    assert asked == [(0, 20), (20, 40), (40, 50)]
    assert got.to_dict() == ho.criteria(LOG_LIK, group=group, loglik_at_mean=LOG_LIK[0]).to_dict()


def test_streaming_errors():
    failure = KeyError("mine")

    def fail(columns):
        raise failure

    with pytest.raises(KeyError) as caught:
        ho.loo(ho.LogLik(fail, n_draws=400, n_obs=50))
    assert caught.value is failure
    with pytest.raises(
        ValueError, match=r"shape \(20, 400\) for observations 0:20; expected \(400, 20\)"
    ):
        ho.loo(ho.LogLik(lambda at: LOG_LIK[:, at].T, n_draws=400, n_obs=50), chunk_size=20)
    broken = LOG_LIK.copy()
    broken[5, 44] = np.nan
    with pytest.raises(ValueError, match="NaN at draw 5, observation 44"):
        ho.waic(ho.LogLik(lambda at: broken[:, at], n_draws=400, n_obs=50), chunk_size=20)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ho.loo(LOG_LIK[:, 0]), ValueError, "draws x observations"),
        (lambda: ho.loo(LOG_LIK + 0j), TypeError, "real numbers"),
        (lambda: ho.loo(None), TypeError, "NoneType"),
        (lambda: ho.loo([[1.0, 2.0], [1.0]]), ValueError, "not rectangular"),
        (lambda: ho.loo(LOG_LIK, threads=0), ValueError, "threads must be at least 1"),
        (lambda: ho.loo(LOG_LIK, chunk_size=0), ValueError, "chunk_size must be at least 1"),
        (lambda: ho.loo(LOG_LIK, chunk_size=2.5), TypeError, "chunk_size must be a whole"),
        (lambda: ho.loo(LOG_LIK, tail_len=400), ValueError, "less than the 400 draws"),
        (lambda: ho.loo(LOG_LIK, r_eff="auto"), ValueError, "needs chains"),
        (lambda: ho.relative_eff(LOG_LIK.reshape(50, 8, 50)), ValueError, "more chains than draws"),
        (lambda: ho.loo({"y": LOG_LIK.reshape(400, 25, 2)}), ValueError, "mean 400 chains"),
        (lambda: ho.loo(LOG_LIK, r_eff=[1.0] * 49 + [0]), ValueError, "0 at position 49"),
        (lambda: ho.criteria(LOG_LIK, ["aic"]), ValueError, "'aic'"),
        (lambda: ho.criteria(LOG_LIK, loglik_at_mean=[1.0]), ValueError, r"observation \(50\)"),
        (lambda: ho.criteria(LOG_LIK, loglik_at_mean=LOG_LIK[0] * np.nan), ValueError, "finite"),
        (lambda: ho.psis([0.0, np.inf, 1.0]), ValueError, r"\+inf at draw 1, column 0"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("estimator", [ho.loo, ho.waic, ho.criteria, lambda x: ho.psis(-x)])
def test_one_warning_per_call_at_the_callers_line(estimator):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        estimator(LOG_LIK)
        assert not caught
        estimator(with_one_bad_column())
    assert [(warning.category, warning.filename) for warning in caught] == [
        (ho.ReliabilityWarning, __file__)
    ]


def test_one_observation_warns_of_summed_values():
    with pytest.warns(ho.ReliabilityWarning, match="already summed"):
        assert np.isnan(ho.loo(LOG_LIK[:, :1]).se)


def test_summary():
    text = " ".join(str(ho.loo(with_one_bad_column())).split())
    for expected in (
        "400 draws x 50 observations",
        "Held-out unit: observation",
        "very bad (k > 1) 1 2.0%",
        "of the approximation, not of the model",
        "Elpd.refit",
        "r_eff = 1",
    ):
        assert expected in text
    assert "integrated_log_lik" in str(ho.loo(with_one_bad_column(), group=np.arange(50) // 2))
    assert (
        "estimated from the chains"
        in ho.loo(LOG_LIK.reshape(4, 100, 50), r_eff="auto")._repr_html_()
    )


def test_labels_stay_text():
    result = ho.loo(with_one_bad_column(), group=[f"<b>{index}\x1b[2J" for index in range(50)])
    assert "&lt;b&gt;3" in result._repr_html_()
    assert "<b>" not in result._repr_html_()
    assert "\x1b" not in str(result)


def test_results_survive_pickle_and_strict_json():
    log_lik = with_one_bad_column()
    log_lik[:, :2], log_lik[0, 1] = -1, -5
    result = ho.loo(
        log_lik, group=[f"g{min(index, 40)}" for index in range(50)], r_eff=np.full(41, 0.9)
    )
    restored = ho.Elpd.from_dict(json.loads(json.dumps(result.to_dict(), allow_nan=False)))
    for copy in (restored, pickle.loads(pickle.dumps(result))):
        assert_identical(copy, result)
        assert (copy.to_dict(), str(copy)) == (result.to_dict(), str(result))
    assert result.to_frame()["label"].tolist() == result.labels.tolist()
    with pytest.raises(ValueError, match="format version 99"):
        ho.Elpd.from_dict(result.to_dict() | {"format_version": 99})


def test_results_unpickled_into_unaligned_buffers():
    result, buffers = ho.loo(LOG_LIK), []
    data = pickle.dumps(result, protocol=5, buffer_callback=buffers.append)
    shifted = pickle.loads(
        data, buffers=[memoryview(b"x" + bytes(own.raw()))[1:] for own in buffers]
    )
    assert not shifted.elpd_i.flags.aligned
    assert shifted.elpd == result.elpd
