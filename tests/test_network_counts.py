"""Count networks against dense grids, which need no importance sampling."""

import pickle
from typing import NamedTuple

import heldout as ho
import numpy as np
import pytest
from scipy import special, stats

EVENTS = np.array([[3, 9], [0, 4], [12, 10], [0, 0], [25, 60], [7, 30]])
SIZES = np.array([[40, 41], [20, 22], [100, 90], [15, 15], [300, 310], [30, 30]])


def table(family, events=EVENTS, sizes=SIZES):
    size = "n" if family == "binomial" else "exposure"
    return {
        "study": np.repeat(range(len(events)), 2),
        "treatment": ["A", "B"] * len(events),
        "r": events.ravel(),
        size: sizes.ravel(),
    }


def pmf(family, events, size, eta):
    if family == "binomial":
        return stats.binom.pmf(events, size, special.expit(eta))
    return stats.poisson.pmf(events, size * np.exp(eta))


class Exact(NamedTuple):
    """Each study's elpd, and the posterior means of d and tau."""

    elpd: np.ndarray
    effect: float
    tau: float


def assert_within_error(result, elpd):
    # The quadrature and the reference each add about 1e-4 to the Monte Carlo error.
    np.testing.assert_array_less(np.abs(result.elpd_i - elpd), 4 * result.mcse_i + 3e-4)


def on_a_grid(family, effects, events=EVENTS, sizes=SIZES):
    """With N(0, 3^2) and half-normal(1) priors."""
    baseline, contrast = np.arange(-20, 12, 0.05), np.arange(-16, 16, 0.025)
    taus = np.arange(0.05, 5, 0.1) if effects == "random" else np.zeros(1)
    columns = []
    for (first, second), (first_size, second_size) in zip(events, sizes, strict=True):
        given = pmf(family, first, first_size, baseline) * stats.norm.pdf(baseline, 0, 3)
        columns.append(
            given / given.sum() @ pmf(family, second, second_size, baseline[:, None] + contrast)
        )
    kernels = (
        stats.norm.pdf(contrast[:, None], contrast, tau) * 0.025 if tau else np.eye(len(contrast))
        for tau in taus
    )
    log_lik = np.log(np.array([kernel @ np.transpose(columns) for kernel in kernels]) + 1e-300)
    posterior = log_lik.sum(axis=2) - 0.5 * (taus[:, None] ** 2 + contrast**2 / 9)
    elpd = special.logsumexp(posterior) - special.logsumexp(
        posterior[..., None] - log_lik, axis=(0, 1)
    )
    mass = special.softmax(posterior)
    return Exact(elpd, effect=mass.sum(axis=0) @ contrast, tau=mass.sum(axis=1) @ taus)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("effects", ["fixed", "random"])
def test_matches_a_grid_with_zero_cells(family, effects):
    fit = ho.Network(arms=table(family)).fit(effects, prior_sd=3, tau_prior_sd=1)
    result, exact = fit.leave_out(), on_a_grid(family, effects)
    assert_within_error(result, exact.elpd)
    assert not result.flagged.any()
    effect = fit.parameters["d[B]"]
    assert abs(effect.mean - exact.effect) < 4 * effect.mcse + 3e-4
    if effects == "random":
        tau = fit.parameters["tau"]
        assert abs(tau.mean - exact.tau) < 4 * tau.mcse + 1e-3


def test_an_outlying_study_is_refitted():
    events, sizes = np.array([[100, 100], [90, 95], [110, 105], [100, 500]]), np.full((4, 2), 1000)
    result = ho.Network(arms=table("binomial", events, sizes)).fit("fixed", prior_sd=3).leave_out()
    assert result.method_i[3] == "refit"
    assert "without a diagnostic" not in str(result)
    assert result.pareto_k[3] < 0.5
    assert_within_error(result, on_a_grid("binomial", "fixed", events, sizes).elpd)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_a_restored_fit_takes_the_same_draws(family):
    fit = ho.Network(arms=table(family)).fit(seed=5, n_draws=500)
    restored = pickle.loads(pickle.dumps(fit))
    assert restored.leave_out().to_dict() == fit.leave_out().to_dict()
    assert restored.forecasts() == fit.forecasts()


def test_the_reported_mcse_is_the_spread_over_seeds():
    network = ho.Network(arms=table("binomial"))
    results = [
        network.fit(seed=seed, n_draws=2000, tau_prior_sd=1).leave_out() for seed in range(25)
    ]
    spread = np.std([result.elpd_i for result in results], axis=0, ddof=1)
    ratios = spread / np.sqrt(np.mean([result.mcse_i**2 for result in results], axis=0))
    assert ((ratios > 0.5) & (ratios < 1.6)).all()
    assert 0.6 < np.std([result.elpd for result in results]) / results[0].mcse < 1.4
    np.testing.assert_array_equal(
        results[0].elpd_i,
        network.fit(n_draws=2000, tau_prior_sd=1, threads=1).leave_out(threads=1).elpd_i,
    )


def test_large_multi_arm_counts_approach_the_normal_network():
    rng = np.random.default_rng(0)
    treatments = list("ABC" + "BCA" + "AB" + "CB" + "ABBC")
    study, n = np.repeat(range(5), [3, 3, 2, 2, 4]), 10**7
    r = rng.binomial(n, special.expit(rng.normal(0, 0.3, 14)))
    common, variance = {"study": study, "treatment": treatments}, 1 / r + 1 / (n - r)
    counts = ho.Network(arms=common | {"r": r, "n": [n] * 14}).fit()
    log_odds = {"y": special.logit(r / n), "se": np.sqrt(variance)}
    normal = ho.Network(arms=common | log_odds).fit(prior_sd=100, tau_prior_sd=5)
    # One more event moves an arm's log odds by their variance.
    is_held_out = np.diff(study, prepend=-1) == 0
    jacobians = np.bincount(study, np.log(variance) * is_held_out)
    assert_within_error(counts.leave_out(), normal.leave_out().elpd_i + jacobians)
    np.testing.assert_allclose(
        [own[3:] for own in counts.forecasts()], [own[3:] for own in normal.forecasts()], atol=0.03
    )


def test_what_counts_do_not_support():
    arms = table("binomial") | {"age": range(12)}
    with pytest.raises(ValueError, match='unit="study" only'):
        ho.Network(arms=arms).fit("fixed").leave_out("arm")
    with pytest.raises(ValueError, match="one value per study"):
        ho.Network(arms=arms).fit(modifiers="age")
    with pytest.raises(ValueError, match="cannot be combined"):
        ho.Network(arms=arms, ipd={"study": [9, 9], "treatment": ["A", "B"], "y": [0, 1]})


@pytest.mark.parametrize("seed", range(8))
def test_a_study_that_decides_tau(seed):
    r = np.array([1e8, 2e8, 1e8, 2.1e8, 3e8, 4e8, 1e8, 1e8])
    arms, variance = table("binomial", r.reshape(4, 2), np.full(8, 1e9)), 1 / r + 1 / (1e9 - r)
    result = ho.Network(arms=arms).fit(seed=seed).leave_out()
    normal = {
        "study": arms["study"],
        "treatment": arms["treatment"],
        "y": special.logit(r / 1e9),
        "se": np.sqrt(variance),
    }
    limit = ho.Network(arms=normal).fit(prior_sd=100, tau_prior_sd=5).leave_out()
    exact = limit.elpd_i + np.log(variance[1::2])
    assert (np.abs(result.elpd_i - exact) < 3.5 * result.mcse_i).all()
