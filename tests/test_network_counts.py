"""Count networks against dense grids, which need no importance sampling."""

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
    return (
        stats.binom.pmf(events, size, special.expit(eta))
        if family == "binomial"
        else stats.poisson.pmf(events, size * np.exp(eta))
    )


def on_a_grid(family, effects, events=EVENTS, sizes=SIZES):
    """Each study's elpd, and the posterior means of d and tau, with N(0, 3^2) and half-normal(1)
    priors.
    """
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
    return elpd, mass.sum(axis=0) @ contrast, mass.sum(axis=1) @ taus


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("effects", ["fixed", "random"])
def test_matches_a_grid_with_zero_cells(family, effects):
    fit = ho.Network(arms=table(family)).fit(effects, prior_sd=3, tau_prior_sd=1)
    result, (elpd, effect, tau) = fit.leave_out(), on_a_grid(family, effects)
    # The quadrature and the grid each add about 1e-4 to the Monte Carlo error.
    assert (np.abs(result.elpd_i - elpd) < 4 * result.mcse_i + 3e-4).all()
    assert not result.flagged.any()
    assert abs(fit.parameters["d[B]"].mean - effect) < 4 * fit.parameters["d[B]"].mcse + 3e-4
    assert (
        effects == "fixed"
        or abs(fit.parameters["tau"].mean - tau) < 4 * fit.parameters["tau"].mcse + 1e-3
    )


def test_an_outlying_study_is_refitted():
    events, sizes = np.array([[100, 100], [90, 95], [110, 105], [100, 500]]), np.full((4, 2), 1000)
    result = ho.Network(arms=table("binomial", events, sizes)).fit("fixed", prior_sd=3).leave_out()
    assert result.method_i[3] == "refit"
    assert result.pareto_k[3] < 0.5
    assert (
        np.abs(result.elpd_i - on_a_grid("binomial", "fixed", events, sizes)[0])
        < 4 * result.mcse_i + 3e-4
    ).all()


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
    normal = ho.Network(arms=common | {"y": special.logit(r / n), "se": np.sqrt(variance)}).fit(
        prior_sd=100, tau_prior_sd=5
    )
    jacobians = np.bincount(study, np.log(variance) * (np.diff(study, prepend=-1) == 0))
    result = counts.leave_out()
    assert (
        np.abs(result.elpd_i - normal.leave_out().elpd_i - jacobians) < 4 * result.mcse_i + 3e-4
    ).all()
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
    exact = ho.Network(arms=normal).fit(prior_sd=100, tau_prior_sd=5).leave_out().elpd_i + np.log(
        variance[1::2]
    )
    assert (np.abs(result.elpd_i - exact) < 3.5 * result.mcse_i).all()
