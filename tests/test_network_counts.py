"""Count networks against dense grids, which need no importance sampling."""

import functools
import pickle
from typing import NamedTuple

import heldout as ho
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

EVENTS = ((3, 9), (0, 4), (12, 10), (0, 0), (25, 60), (7, 30))
SIZES = ((40, 41), (20, 22), (100, 90), (15, 15), (300, 310), (30, 30))
RESPONSES = {
    "logit": special.expit,
    "probit": special.ndtr,
    "cloglog": lambda eta: -np.expm1(-np.exp(eta)),
    "log": np.exp,
}
PRIORS = {"prior_sd": 3, "tau_prior_sd": 1}


def table(link="logit", events=EVENTS, sizes=SIZES):
    return {
        "study": np.repeat(range(len(events)), 2),
        "treatment": ["A", "B"] * len(events),
        "r": np.ravel(events),
        "exposure" if link == "log" else "n": np.ravel(sizes),
    }


def pmf(link, events, size, eta):
    if link == "log":
        return stats.poisson.pmf(events, size * np.exp(eta))
    return stats.binom.pmf(events, size, RESPONSES[link](eta).clip(1e-200, 1))


class Exact(NamedTuple):
    study: np.ndarray
    second_arm: np.ndarray
    p_value: np.ndarray
    shift: np.ndarray
    """Of the effect's mean without each study, in posterior SDs."""
    effect: float
    upper: float
    tau: float


@functools.cache
def on_a_grid(link, effects, events=EVENTS, sizes=SIZES, log_tau=None):
    """With flat baselines, and N(0, 3^2) and half-normal(1) priors."""
    step, (n_lowest, n_highest) = 0.04, (-800, 700)
    eta, shifts = step * np.arange(n_lowest, n_highest), np.arange(-350, 351)
    contrast = step * shifts
    taus = np.arange(0.05, 5, 0.1) if effects == "random" else np.zeros(1)
    likelihood, split, below, first_alone = [], [], [], []
    for (first, second), (first_size, second_size) in zip(events, sizes, strict=True):
        # Rows are the ways to split the total, and columns the study's own contrast.
        seconds = np.arange(first + second + 1)
        a = pmf(link, (first + second - seconds)[:, None], first_size, eta)
        b = pmf(link, seconds[:, None], second_size, eta)
        ways = [
            np.correlate(own, other, "full")[len(eta) - 1 + shifts]
            for other, own in zip(a, b, strict=True)
        ]
        ways = np.array(ways) + 1e-300
        likelihood.append(ways[second] if first + second else np.ones(len(contrast)))
        split.append(ways[second] / ways.sum(axis=0))
        below.append(ways[:second].sum(axis=0) / ways.sum(axis=0) + split[-1] / 2)
        first_alone.append(a[second].sum() if first else np.nan)

    def blurred(columns):
        """Taus x effects x studies."""
        kernels = (
            stats.norm.pdf(contrast[:, None], contrast, tau) * step
            if tau
            else np.eye(len(contrast))
            for tau in taus
        )
        return np.array([kernel @ np.transpose(columns) for kernel in kernels]) + 1e-300

    log_lik = np.log(blurred(likelihood))
    log_lik[..., ~np.any(events, axis=1)] = 0
    of_tau = (
        -0.5 * taus**2
        if log_tau is None
        else stats.lognorm.logpdf(taus, log_tau[1], scale=np.exp(log_tau[0]))
    )
    posterior = log_lik.sum(axis=2) + of_tau[:, None] - contrast**2 / 18
    mass = special.softmax(posterior)
    without = special.softmax(posterior[..., None] - log_lik, axis=(0, 1))
    effect = mass.sum(axis=0) @ contrast
    sd = np.sqrt(mass.sum(axis=0) @ (contrast - effect) ** 2)
    mid_p = (without * blurred(below)).sum(axis=(0, 1))
    return Exact(
        study=np.log((without * blurred(split)).sum(axis=(0, 1))),
        second_arm=np.log((without * np.exp(log_lik)).sum(axis=(0, 1)) / first_alone),
        p_value=2 * np.minimum(mid_p, 1 - mid_p),
        shift=np.abs(contrast @ without.sum(axis=0) - effect) / sd,
        effect=effect,
        upper=np.interp(0.975, mass.sum(axis=0).cumsum(), contrast + step / 2),
        tau=mass.sum(axis=1) @ taus,
    )


def assert_within_error(elpd, mcse, exact):
    # The quadrature, the grid and the total's probability each add up to 1e-3.
    np.testing.assert_array_equal(np.isnan(elpd), np.isnan(exact))
    assert not (np.abs(elpd - exact) > 4 * mcse + 3e-3).any(), (elpd, exact, mcse)


@pytest.mark.parametrize("link", RESPONSES)
@pytest.mark.parametrize("effects", ["fixed", "random"])
def test_matches_a_grid_with_zero_cells(link, effects):
    fit = ho.Network(arms=table(link)).fit(effects, link=link, **PRIORS)
    result, arms, exact = fit.leave_out(), fit.leave_out("arm"), on_a_grid(link, effects)
    assert_within_error(result.elpd_i, result.mcse_i, exact.study)
    assert_within_error(arms.elpd_i[1::2], arms.mcse_i[1::2], exact.second_arm)
    assert not result.flagged.any()
    effect = fit.parameters["d[B]"]
    assert abs(effect.mean - exact.effect) < 4 * effect.mcse + 3e-4
    assert abs(effect.upper - exact.upper) < 0.1 * effect.sd
    if effects == "random":
        tau = fit.parameters["tau"]
        assert abs(tau.mean - exact.tau) < 4 * tau.mcse + 1e-3
    studies = fit.studies().to_frame()
    # A tail probability p from 2048 draws errs by at most sqrt(p (1 - p) / 2048).
    error = 2 * np.sqrt(exact.p_value / 2 * (1 - exact.p_value / 2) / 2048)
    np.testing.assert_array_less(np.abs(studies["p_value"] - exact.p_value), 3 * error + 1e-3)
    np.testing.assert_allclose(studies["influence"], exact.shift, atol=0.05, rtol=0.03)


def test_a_log_normal_prior_on_the_variance():
    fit = ho.Network(arms=table()).fit(prior_sd=3, tau2_log_normal=(-1.0, 0.8))
    exact, tau = on_a_grid("logit", "random", log_tau=(-0.5, 0.4)), fit.parameters["tau"]
    assert abs(tau.mean - exact.tau) < 4 * tau.mcse + 1e-3


def test_an_outlying_study_is_refitted():
    events, sizes = ((20, 20), (18, 19), (22, 21), (20, 100)), ((200, 200),) * 4
    result = ho.Network(arms=table("logit", events, sizes)).fit("fixed", prior_sd=3).leave_out()
    assert result.method_i[3] == "refit"
    assert "without a diagnostic" not in str(result)
    assert result.pareto_k[3] < 0.5
    exact = on_a_grid("logit", "fixed", events, sizes)
    assert_within_error(result.elpd_i, result.mcse_i, exact.study)


@pytest.mark.parametrize("link", ["logit", "log"])
def test_a_restored_fit_takes_the_same_draws(link):
    fit = ho.Network(arms=table(link)).fit(seed=5, n_draws=500)
    restored = pickle.loads(pickle.dumps(fit))
    assert restored.leave_out().to_dict() == fit.leave_out().to_dict()
    assert restored.forecasts() == fit.forecasts()


def test_the_reported_mcse_is_the_spread_over_seeds():
    network = ho.Network(arms=table("logit", EVENTS[:3] + EVENTS[4:], SIZES[:3] + SIZES[4:]))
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


def large_trials():
    rng, n = np.random.default_rng(0), 10**7
    r = rng.binomial(n, special.expit(rng.normal(0, 0.3, 14)))
    study, treatments = (
        np.repeat(range(5), [3, 3, 2, 2, 4]),
        list("ABC" + "BCA" + "AB" + "CB" + "ABBC"),
    )
    return with_log_odds(pd.DataFrame({"study": study, "treatment": treatments, "r": r, "n": n}))


def with_log_odds(arms):
    se = np.sqrt(1 / arms["r"] + 1 / (arms["n"] - arms["r"]))
    return arms.assign(y=special.logit(arms["r"] / arms["n"]), se=se)


def both_fits(arms, **options):
    counts = ho.Network(arms=arms, columns={"r": "r"}).fit(**options)
    return counts, ho.Network(arms=arms, columns={"y": "y"}).fit(prior_sd=100, tau_prior_sd=5)


def log_jacobians(arms):
    """The volume, in differences of log odds, of one split of each study's total."""
    variances = arms["se"] ** 2
    log_product = np.log(variances).groupby(arms["study"]).sum()
    return (log_product + np.log((1 / variances).groupby(arms["study"]).sum())).to_numpy()


def test_large_multi_arm_counts_approach_the_normal_network():
    arms = large_trials()
    counts, normal = both_fits(arms)
    result = counts.leave_out()
    exact = normal.leave_out().elpd_i + log_jacobians(arms)
    assert_within_error(result.elpd_i, result.mcse_i, exact)
    np.testing.assert_allclose(
        [own[3:] for own in counts.forecasts()], [own[3:] for own in normal.forecasts()], atol=0.03
    )
    np.testing.assert_allclose(
        counts.studies().to_frame(), normal.studies().to_frame().assign(elpd=exact), atol=0.12
    )
    assert counts.deviance().dic == pytest.approx(normal.deviance().dic, abs=0.3)


def test_so_do_their_comparisons():
    arms = pd.concat(
        [large_trials(), large_trials().assign(study=lambda own: own["study"] + 5)[6:]]
    )
    arms = arms[~arms["study"].isin([4, 9])]
    arms = pd.concat([arms, arms[arms["study"] == 0][::2].assign(study=10)])
    counts, normal = both_fits(arms)
    result, exact = counts.leave_out("comparison"), normal.leave_out("comparison")
    for at, label in enumerate(exact.labels):
        pair = arms[arms["treatment"].isin(label.split(" vs "))]
        pair = pair[pair.groupby("study")["r"].transform("size") == 2]
        want = exact.elpd_i[at] + log_jacobians(pair).sum()
        assert_within_error(result.elpd_i[at], result.mcse_i[at], want)


def test_counts_mixed_with_contrasts():
    arms = large_trials()
    later = arms[arms["study"] >= 2].assign(arm=range(8))
    first = later.groupby("study").transform("first")
    is_first = later["arm"] == first["arm"]
    contrasts = later[["study", "treatment", "arm"]].assign(
        diff=(later["y"] - first["y"]).mask(is_first),
        se=np.hypot(later["se"], first["se"]).mask(is_first, later["se"]),
    )
    mixed = ho.Network(
        arms=arms[arms["study"] < 2][["study", "treatment", "r", "n"]], contrasts=contrasts
    )
    fit, (_, normal) = mixed.fit(), both_fits(arms)
    for name, own in fit.parameters.items():
        assert abs(own.mean - normal.parameters[name].mean) < 4 * own.mcse + 1e-3
    result, jacobians = fit.leave_out(), log_jacobians(arms) * (np.arange(5) < 2)
    assert_within_error(result.elpd_i, result.mcse_i, normal.leave_out().elpd_i + jacobians)


@pytest.mark.parametrize("seed", range(8))
def test_a_study_that_decides_tau(seed):
    r = np.array([1e8, 2e8, 1e8, 2.1e8, 3e8, 4e8, 1e8, 1e8])
    arms = with_log_odds(pd.DataFrame(table("logit", r.reshape(4, 2), np.full(8, 1e9))))
    counts, normal = both_fits(arms, seed=seed)
    result = counts.leave_out()
    exact = normal.leave_out().elpd_i + log_jacobians(arms)
    assert (np.abs(result.elpd_i - exact) < 3.5 * result.mcse_i).all()


def test_follow_up_is_an_offset_under_cloglog():
    time, hazard = np.array([1.0, 4.0, 2.0, 0.5]), np.array([0.1, 0.05, 0.3, 0.15])
    r = (10**6 * -np.expm1(-time * hazard)).round()
    network = ho.Network(arms=table("logit", r.reshape(2, 2), np.full(4, 10**6)) | {"time": time})
    fit = network.fit("fixed", link="cloglog")
    assert fit.parameters["d[B]"].mean == pytest.approx(np.log(0.5), abs=1e-3)
    assert fit.absolute(0)["A"].mean == pytest.approx(-np.expm1(-0.1 * 2), abs=1e-3)
    assert fit.absolute(0, time=5)["B"].mean == pytest.approx(-np.expm1(-0.05 * 5), abs=1e-3)
    with pytest.warns(ho.ReliabilityWarning, match="column time is not used"):
        network.fit("fixed")


@pytest.mark.parametrize("unit", ["study", "comparison", "arm"])
@pytest.mark.parametrize("seed", range(3))
def test_no_score_depends_on_the_order_of_rows(unit, seed):
    rng = np.random.default_rng(seed)
    treatments = np.concatenate([rng.permutation(4)[: 2 + study % 2] for study in range(12)])
    arms = pd.DataFrame(
        {"study": np.repeat(range(12), [2, 3] * 6), "treatment": treatments, "n": 40}
    )
    arms["r"] = rng.binomial(40, 0.1, len(arms))
    first, second = (
        ho.Network(arms=own, reference=0).fit(tau_prior_sd=1).leave_out(unit)
        for own in (arms, arms.sample(frac=1, random_state=seed))
    )
    paired = ho.compare({"first": first, "second": second}, weights=None).elpd_i
    error = np.hypot(np.nanmax(first.mcse_i), np.nanmax(second.mcse_i))
    assert np.abs(paired[:, 0] - paired[:, 1]).max() < 4 * error


def test_what_only_the_prior_would_decide():
    arms = {
        "study": list("aabbccdd"),
        "treatment": ["P", "A", "P", "A", "P", "Rare", "P", "Rare"],
        "r": [5, 3, 7, 4, 3, 0, 2, 1],
        "n": [40] * 8,
    }
    result = ho.Network(arms=arms).fit("fixed").leave_out()
    assert result.labels[~result.estimable].tolist() == ["d"]
    with pytest.warns(ho.ReliabilityWarning, match=r"prior decides the size of d\[Rare\]:"):
        unbounded = ho.Network(arms=arms | {"r": [5, 3, 7, 4, 3, 40, 2, 40]}).fit("fixed")
    assert np.isfinite(unbounded.marginal(baseline=0.05)["Rare"]).all()
    with pytest.warns(ho.ReliabilityWarning, match="only the prior decides tau"):
        ho.Network(arms=pd.DataFrame(arms)[2:].query("study != 'c'")).fit()


def test_a_narrow_prior_invents_no_effect():
    r = np.repeat([3, 5, 2, 8, 4, 6], 2).reshape(-1, 2)
    effect = (
        ho.Network(arms=table("logit", r, np.full(12, 2000))).fit(prior_sd=1).parameters["d[B]"]
    )
    assert abs(effect.mean) < 4 * effect.mcse + 1e-3


def test_a_prior_on_the_baselines():
    fit = ho.Network(arms=table("logit", [[0, 2]], [[10, 10]])).fit(
        "fixed", prior_sd=2, baseline_prior=(-1, 0.5)
    )
    level, d = np.meshgrid(np.linspace(-5, 3, 300), np.linspace(-10, 10, 400))
    mass = pmf("logit", 0, 10, level - d / 2) * pmf("logit", 2, 10, level + d / 2)
    mass *= stats.norm.pdf(level, -1, 0.5) * stats.norm.pdf(d, 0, 2)
    effect = fit.parameters["d[B]"]
    assert abs(effect.mean - (mass * d).sum() / mass.sum()) < 4 * effect.mcse + 1e-3
