"""The fused kernel against the plain reference, and the invariances that it promises."""

import heldout as ho
import numpy as np
import pytest
import reference
from support import assert_identical, autocorrelated, normal_log_lik


def varied_columns(n_draws, seed):
    rng = np.random.default_rng(seed)
    normal = rng.normal(size=n_draws)
    columns = [
        normal,
        np.sort(normal),
        -np.sort(normal),
        -np.abs(rng.standard_cauchy(n_draws)).clip(0, 300),
        np.round(normal, 1),
        np.round(normal),
        rng.integers(0, 2, n_draws) * -3.0,
        np.maximum(normal, -1),
        np.repeat(normal, 7)[:n_draws],
        normal * 1e-13,
        normal * 200,
        np.where(np.arange(n_draws) == 0, 900.0, normal),
        np.sin(np.arange(n_draws) * 2 * np.pi * 32 / n_draws) + 0.01 * normal,
        np.log(rng.uniform(size=n_draws)),
        np.full(n_draws, -2.5),
    ]
    return np.column_stack(columns)


@pytest.mark.usefixtures("simd_level")
@pytest.mark.parametrize("n_draws", [2, 7, 21, 33, 64, 101, 255, 1000, 4001, 30011])
@pytest.mark.parametrize("r_eff", [1.0, 0.02])
def test_matches_plain_code(n_draws, r_eff):
    log_lik = varied_columns(n_draws, seed=n_draws)
    got, weights = ho.loo(log_lik, r_eff=r_eff), ho.psis(-log_lik, r_eff=r_eff)
    for index, column in enumerate(log_lik.T):
        for field, want in reference.loo(column, r_eff).items():
            np.testing.assert_allclose(
                getattr(got, field)[index], want, rtol=1e-10, atol=1e-10, err_msg=f"{field} {index}"
            )
        want = reference.psis(-column, r_eff)[0].astype(float)
        np.testing.assert_allclose(weights.log_weights[:, index], want, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("span", [1e-6, 0.1, 0.693, 0.694, 3])
def test_narrow_and_wide_columns_keep_their_digits(span):
    # Most values lie at the ends, where a polynomial is least accurate.
    column = np.random.default_rng(0).beta(0.3, 0.3, 1003)
    column = span * np.r_[column, -np.linspace(0.01, 0.5, 100)]
    got, want = ho.loo(column[:, None], tail_len=100), reference.loo(column, tail_len=100)
    for field in ("elpd_i", "p_i"):
        assert getattr(got, field)[0] == pytest.approx(want[field], abs=1e-14, rel=0)
    assert got.n_eff[0] == pytest.approx(want["n_eff"], rel=1e-13)
    assert got.mcse_i[0] == pytest.approx(want["mcse_i"], rel=1e-9, abs=0)


def test_simd_levels_agree(monkeypatch):
    log_lik = np.hstack([varied_columns(2000, 1), normal_log_lik(2000, 300)])
    best = ho.loo(log_lik)
    monkeypatch.setenv("HELDOUT_SIMD", "baseline")
    for field in ("elpd_i", "p_i", "pareto_k", "n_eff", "mcse_i"):
        np.testing.assert_allclose(
            getattr(ho.loo(log_lik), field), getattr(best, field), rtol=1e-12, atol=1e-10
        )


def test_a_misspelt_simd_level_is_refused_and_one_of_another_cpu_is_not(monkeypatch):
    log_lik = normal_log_lik(400, 3)
    monkeypatch.setenv("HELDOUT_SIMD", "avx-2")
    with pytest.raises(ValueError, match=r'HELDOUT_SIMD is "avx-2".*avx2'):
        ho.loo(log_lik)
    for name in ("NEON", "avx512", ""):
        monkeypatch.setenv("HELDOUT_SIMD", name)
        assert np.isfinite(ho.loo(log_lik).elpd)


@pytest.mark.parametrize("tail_len", [0, 4, 5, 77, 399])
def test_caller_sets_the_tail_length(tail_len):
    log_lik = normal_log_lik(400, 3)
    got = ho.loo(log_lik, tail_len=tail_len)
    want = [reference.loo(column, tail_len=tail_len or 1)["elpd_i"] for column in log_lik.T]
    np.testing.assert_allclose(got.elpd_i, want, atol=1e-11)


def test_zero_weights_stay_zero_inside_a_fitted_tail():
    ratios = np.random.default_rng(0).normal(size=400)
    ratios[55:] = -np.inf
    got = ho.psis(ratios)
    assert got.status[0] == "ok"
    assert np.isneginf(got.log_weights[55:]).all()
    assert np.exp(got.log_weights).sum() == pytest.approx(1, abs=1e-14)


@pytest.mark.parametrize("sentinel", [np.finfo(float).min, -1e300, 1e300])
@pytest.mark.parametrize("draw", [0, 7])
def test_huge_finite_values_give_no_nan(sentinel, draw):
    log_lik = normal_log_lik(400, 2)
    log_lik[draw, 0] = sentinel
    got = ho.criteria(log_lik, pointwise=True)
    assert not any(np.isnan(values).any() for values in got.pointwise.values())
    assert got.dbar == pytest.approx(-2 * (sentinel / 400))


def layouts(values):
    """The same chains x draws x observations values, stored in every awkward way."""
    packed = np.zeros(values.shape, [("flag", "u1"), ("value", "f8")])
    packed["value"] = values
    unaligned = np.zeros(values.nbytes + 1, np.uint8)[1:].view(np.float64).reshape(values.shape)
    unaligned[...] = values
    read_only = values.copy()
    read_only.flags.writeable = False
    grid = values.reshape(*values.shape[:2], 7, -1)
    return {
        "flat": values.reshape(-1, values.shape[2]),
        "flat fortran": np.asfortranarray(values.reshape(-1, values.shape[2])),
        "fortran": np.asfortranarray(values),
        "draws last": np.ascontiguousarray(values.transpose(2, 0, 1)).transpose(1, 2, 0),
        "warm-up cut": np.concatenate([values, values], axis=1)[:, values.shape[1] :],
        "warm-up cut, draws last": np.tile(values.transpose(2, 0, 1), 2)
        .copy()
        .transpose(1, 2, 0)[:, values.shape[1] :],
        "strided": values.repeat(3, axis=2).repeat(2, axis=1)[:, ::2, ::3],
        "negative strides": values[::-1, ::-1, ::-1].copy()[::-1, ::-1, ::-1],
        "grid": grid,
        "fortran grid": np.asfortranarray(grid),
        "float32": values.astype(np.float32),
        "big-endian": values.astype(">f8"),
        "big-endian grid": np.asfortranarray(grid).astype(">f8"),
        "long double": values.astype(np.longdouble),
        "packed": packed["value"],
        "unaligned": unaligned,
        "read-only": read_only,
        "unmasked": np.ma.array(values),
        "lists": values.tolist(),
    }


@pytest.mark.parametrize("grouped", [False, True])
def test_bit_identical_across_layout_threads_and_chunks(grouped):
    values = normal_log_lik(603, 259).astype(np.float32).astype(float).reshape(3, 201, 259)
    group = np.random.default_rng(1).integers(0, 40, 259) if grouped else None
    want = ho.loo(values, group=group, threads=1)
    for stored in layouts(values).values():
        before = np.array(stored)
        for threads, chunk_size in [(1, None), (2, None), (5, 100), (2, 1)]:
            assert_identical(
                ho.loo(stored, group=group, threads=threads, chunk_size=chunk_size), want
            )
        np.testing.assert_array_equal(stored, before)


def test_broadcast_arrays():
    column = normal_log_lik(300, 1)
    assert_identical(ho.loo(np.broadcast_to(column, (300, 9))), ho.loo(column.repeat(9, axis=1)))
    assert ho.loo(np.broadcast_to([-1.0, -2.0], (300, 2))).elpd == -3


@pytest.mark.parametrize("seed", range(5))
def test_shift_and_order_of_observations(seed):
    rng = np.random.default_rng(seed)
    log_lik = np.round(normal_log_lik(rng.integers(30, 900), 23, seed) * 2**30) / 2**30
    shift, order = rng.integers(-5000, 5000, 23), rng.permutation(23)
    base, shifted, permuted = ho.loo(log_lik), ho.loo(log_lik + shift), ho.loo(log_lik[:, order])
    for field in ("p_i", "pareto_k", "n_eff", "mcse_i"):
        np.testing.assert_array_equal(getattr(shifted, field), getattr(base, field))
    np.testing.assert_allclose(shifted.elpd_i - shift, base.elpd_i, atol=1e-12)
    np.testing.assert_array_equal(permuted.elpd_i, base.elpd_i[order])
    assert permuted.elpd == base.elpd


def test_loo_of_a_normal_mean_matches_the_closed_form():
    rng = np.random.default_rng(3)
    y = rng.normal(size=30)
    mean = rng.normal(y.mean(), 30**-0.5, size=(40_000, 1))
    got = ho.loo(-0.5 * ((y - mean) ** 2 + np.log(2 * np.pi)))
    variance = 1 + 1 / 29
    exact = -0.5 * ((y - (y.sum() - y) / 29) ** 2 / variance + np.log(2 * np.pi * variance))
    assert (np.abs(got.elpd_i - exact) < 4 * got.mcse_i).all()


@pytest.mark.parametrize(("n_chains", "n_draws"), [(1, 301), (4, 25), (3, 1000)])
@pytest.mark.parametrize("rho", [-0.7, 0.0, 0.8, 0.999])
def test_relative_eff_matches_direct_sums(n_chains, n_draws, rho):
    log_lik = 0.3 * autocorrelated(n_chains, n_draws, 6, rho)
    want = [reference.relative_eff(np.exp(log_lik[..., index])) for index in range(6)]
    r_eff = ho.relative_eff(log_lik)
    np.testing.assert_allclose(r_eff, want, rtol=1e-9)
    assert_identical(ho.loo(log_lik, r_eff="auto"), ho.loo(log_lik, r_eff=r_eff))
