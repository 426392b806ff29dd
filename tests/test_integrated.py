import itertools
import runpy

import heldout as ho
import mpmath
import numpy as np
import pytest
from scipy import integrate, optimize, special, stats
from support import REAL, ROOT, needs_shared, normal_log_lik

COUNT_FAMILIES = ("bernoulli", "binomial", "poisson", "negative_binomial")


def log_density(family, y, eta, size):
    if family == "poisson":
        return y * eta - np.exp(np.minimum(eta, 600)) - special.gammaln(y + 1)
    failures = size if family == "negative_binomial" else size - y
    if family == "negative_binomial":
        eta, constant = (
            eta - np.log(size),
            special.gammaln(y + size) - special.gammaln(size) - special.gammaln(y + 1),
        )
    else:
        constant = (
            special.gammaln(size + 1) - special.gammaln(y + 1) - special.gammaln(failures + 1)
        )
    return constant + y * special.log_expit(eta) + failures * special.log_expit(-eta)


def by_quadpack(family, y, eta, tau, slope, size):
    def log_integrand(z):
        return log_density(family, y, eta + slope * tau * z, size).sum() - 0.5 * (
            z * z + np.log(2 * np.pi)
        )

    mode = optimize.minimize_scalar(
        lambda z: np.arcsinh(-log_integrand(z)), bracket=(-1e-2, 1e-2), tol=1e-12
    ).x
    edges = mode + np.sort(np.outer([-1, 1], np.geomspace(1e-4, 12, 9)).ravel())
    top = log_integrand(mode)
    return top + np.log(
        sum(
            integrate.quad(
                lambda z: np.exp(log_integrand(z) - top),
                a,
                b,
                epsabs=1e-13,
                epsrel=1e-8,
                full_output=True,
            )[0]
            for a, b in itertools.pairwise(edges)
        )
    )


def sized(family, size):
    return {"binomial": {"trials": size}, "negative_binomial": {"dispersion": size}}.get(family, {})


def random_group(family, seed):
    rng = np.random.default_rng(seed)
    n = int(rng.choice([1, 2, 7, 60, 10_000], p=[0.3, 0.2, 0.25, 0.2, 0.05]))
    size = {"bernoulli": 1, "binomial": rng.choice([1, 5, 2000])}.get(
        family, rng.choice([0.05, 2, 300])
    )
    eta = rng.normal(
        rng.choice([-6, 0, 3, 35 if family == "bernoulli" else 5]), rng.choice([0, 1, 3]), n
    )
    truth = eta + rng.normal()
    y = (
        rng.binomial(int(size), special.expit(truth))
        if family in ("bernoulli", "binomial")
        else rng.poisson(np.exp(np.minimum(truth, 8)))
    )
    y = [y, y, 0 * y, np.full(n, size) if family in ("bernoulli", "binomial") else y + 1][
        rng.integers(4)
    ]
    return y, eta, rng.normal(size=n) if seed % 3 == 0 else 1.0, size


@pytest.mark.parametrize("family", COUNT_FAMILIES)
@pytest.mark.parametrize("seed", range(20))
def test_matches_an_independent_integrator(family, seed):
    y, eta, slope, size = random_group(family, seed)
    taus = np.array([0, 1e-3, 0.3, 1, 3, 10])
    got = ho.integrated_log_lik(
        family,
        y,
        np.tile(eta, (6, 1)),
        tau=taus,
        group=np.zeros(len(y)),
        slope=slope,
        **sized(family, size),
    )
    np.testing.assert_allclose(
        np.asarray(got)[:, 0],
        [by_quadpack(family, y, eta, tau, slope, size) for tau in taus],
        atol=1e-6,
        rtol=0,
    )


@pytest.mark.parametrize(
    ("family", "size"),
    [
        ("poisson", None),
        ("binomial", 4e12),
        ("negative_binomial", 1e13),
        ("negative_binomial", 3.0),
    ],
)
@mpmath.workdps(40)
def test_huge_counts(family, size):
    y, lg = [1e12, 1e12 + 2e6], mpmath.loggamma
    eta = np.log(1 / 3 if family == "binomial" else 1e12) + 0.3

    def log_term(count, x):
        if family == "poisson":
            return count * x - mpmath.exp(x) - lg(count + 1)
        if family == "binomial":
            return (
                lg(size + 1)
                - lg(count + 1)
                - lg(size - count + 1)
                + count * x
                - size * mpmath.log1p(mpmath.exp(x))
            )
        return (
            lg(count + size)
            - lg(size)
            - lg(count + 1)
            + count * (x - mpmath.log(size))
            - (count + size) * mpmath.log1p(mpmath.exp(x) / size)
        )

    edges = -0.3 + np.linspace(-1, 1, 9) * (8 if size == 3 else 2e-5)
    want = mpmath.log(
        mpmath.quad(
            lambda u: mpmath.exp(sum(log_term(count, eta + u) for count in y)) * mpmath.npdf(u),
            edges,
        )
    )
    got = ho.integrated_log_lik(
        family, y, np.full((2, 2), eta), tau=1, group=[0, 0], **sized(family, size)
    )
    assert np.asarray(got)[0, 0] == pytest.approx(float(want), abs=1e-6)


def test_normal_matches_the_multivariate_density():
    rng = np.random.default_rng(0)
    y, eta, slope, group = (
        rng.normal(size=9),
        rng.normal(size=(11, 9)),
        rng.normal(size=9),
        np.array(list("bacabbcbd")),
    )
    slope[-1] = 0
    tau, sigma = rng.uniform(0, 3, 11), rng.uniform(0.2, 2, 11)
    source = ho.integrated_log_lik("normal", y, eta, tau=tau, sigma=sigma, slope=slope, group=group)
    for draw, (at, label) in itertools.product(range(11), enumerate(source.labels)):
        own = group == label
        cov = sigma[draw] ** 2 * np.eye(own.sum()) + tau[draw] ** 2 * np.outer(
            slope[own], slope[own]
        )
        assert np.asarray(source)[draw, at] == pytest.approx(
            stats.multivariate_normal.logpdf(y[own], eta[draw, own], cov), abs=1e-11
        )


@pytest.mark.parametrize("group", [None, np.arange(90) // 9, np.arange(90) % 11])
def test_streaming_layout_threads_and_simd_change_nothing(group, monkeypatch):
    eta, y = normal_log_lik(203, 90), np.arange(90) % 2
    want = ho.loo(ho.integrated_log_lik("bernoulli", y, eta, tau=0.8, group=group))
    asked = []
    lazy = ho.LogLik(lambda at: asked.extend(range(90)[at]) or eta[:, at], n_draws=203, n_obs=90)
    for stored in (np.asfortranarray(eta), eta.astype(">f8"), lazy):
        got = ho.loo(
            ho.integrated_log_lik("bernoulli", y, stored, tau=0.8, group=group),
            chunk_size=4,
            threads=1,
        )
        np.testing.assert_array_equal(got.elpd_i, want.elpd_i)
    assert sorted(asked) == list(range(90))
    assert (want.method, want.n_obs, want.unit) == (
        "integrated",
        90,
        "observation" if group is None else "group",
    )
    monkeypatch.setenv("HELDOUT_SIMD", "baseline")
    np.testing.assert_allclose(
        ho.loo(ho.integrated_log_lik("bernoulli", y, eta, tau=0.8, group=group)).elpd_i,
        want.elpd_i,
        atol=1e-10,
        rtol=0,
    )


@pytest.mark.parametrize(("family", "group_size"), [("bernoulli", 30), ("poisson", 8)])
def test_agrees_with_brute_force_where_summing_does_not(family, group_size):
    example = runpy.run_path(str(ROOT / "examples" / "leave_group_out.py"))
    exact, integrated, summed = example["three_ways"](family, group_size)
    assert abs(integrated.elpd - exact) < 4 * np.linalg.norm(integrated.mcse_i)
    assert summed.elpd - exact > 5
    assert summed.flagged.any()


@needs_shared
def test_radon():
    radon = np.load(REAL / "radon_draws.npz")
    eta = radon["beta"][:, :1] + radon["beta"][:, 1:] * radon["floor"]
    result = ho.loo(
        ho.integrated_log_lik(
            "normal", radon["y"], eta, tau=radon["tau"], sigma=radon["sigma"], group=radon["county"]
        )
    )
    assert (round(result.elpd, 2), result.flagged.sum(), result.n_units) == (-1049.47, 0, 85)


@pytest.mark.parametrize(
    ("family", "options", "message"),
    [
        ("bernoulli", {"y": [0, 2, 1]}, "0 or 1, got 2.0 at observation 1"),
        ("poisson", {"y": [0, 1, 0.5]}, "count .* 0.5 at observation 2"),
        ("poisson", {"y": [-1, 1, 0]}, "-1.0 at observation 0"),
        ("binomial", {"y": [0, 4, 1], "trials": 3}, "at most trials, got 4.0 at observation 1"),
        ("binomial", {}, "needs trials"),
        ("poisson", {"sigma": 1}, "takes no sigma"),
        ("normal", {"sigma": [1] * 29 + [0]}, "sigma .* at draw 29"),
        ("poisson", {"tau": -1}, "tau must be zero or positive"),
        ("poisson", {"tau": [1, 2]}, r"one value per draw \(30\)"),
        ("poisson", {"tau": 1e9}, "over the limit"),
        (
            "poisson",
            {"eta": np.where(np.arange(90).reshape(30, 3) == 64, np.nan, 0), "group": [2, 0, 1]},
            "NaN in eta at draw 21, observation 1",
        ),
        ("gamma", {}, "'gamma'"),
    ],
)
def test_bad_input(family, options, message):
    with pytest.raises(ValueError, match=message):
        ho.loo(
            ho.integrated_log_lik(
                family, **{"y": [0, 1, 1], "eta": np.zeros((30, 3)), "tau": 1} | options
            )
        )


def test_interleaved_groups_ask_for_each_block_once_in_order(monkeypatch):
    for module in ("sources.readers.reader", "models.effects.readers"):
        monkeypatch.setattr(f"heldout.{module}.BLOCK_CELLS", 203 * 20)
    eta, y, group, asked = normal_log_lik(203, 90), np.arange(90) % 2, np.arange(90) % 15, []
    lazy = ho.LogLik(
        lambda at: asked.append((at.start, at.stop)) or eta[:, at], n_draws=203, n_obs=90
    )
    got, want = (
        ho.loo(ho.integrated_log_lik("bernoulli", y, own, tau=0.8, group=group))
        for own in (lazy, eta)
    )
    np.testing.assert_array_equal(got.elpd_i, want.elpd_i)
    assert asked == [(0, 20), (20, 40), (40, 60), (60, 80), (80, 90)]
