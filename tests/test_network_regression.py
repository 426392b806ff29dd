"""Binary patient rows with aggregate arms, against a model that is written out in NumPy."""

import functools
import pickle

import heldout as ho
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats
from support import ROOT

NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(24)
WEIGHTS /= WEIGHTS.sum()
RESPONSES = {"logit": special.expit, "probit": special.ndtr}
PRIOR_SD, PER_ARM, TAU = 2.0, 30, 0.4


def simulate(seed=1):
    rng, study = np.random.default_rng(seed), np.repeat(range(3), 2 * PER_ARM)
    treated, x = np.tile(np.repeat([0, 1], PER_ARM), 3), rng.normal(study / 2)
    y = rng.binomial(1, special.expit(-0.5 + treated + (0.8 - 0.5 * treated) * x))
    return pd.DataFrame(
        {"study": study, "treatment": np.array(["A", "B"])[treated], "x": x, "y": y}
    )


IPD = simulate()
ARMS = pd.DataFrame(
    {
        "study": 3,
        "treatment": ["A", "B"],
        "r": [25, 41],
        "n": 60,
        "x_mean": [1.0, 1.2],
        "x_sd": [2.0, 1.5],
    }
)
CENTRE = np.mean([*IPD.groupby("study")["x"].mean(), 1.1])


def members(study, arm):
    """Each one's covariate and weight, and for patients, their outcomes."""
    if study == 3:
        return ARMS["x_mean"][arm] + ARMS["x_sd"][arm] * NODES, WEIGHTS, None
    own = IPD[(IPD["study"] == study) & (IPD["treatment"] == "AB"[arm])]
    return own["x"].to_numpy(), np.full(PER_ARM, 1 / PER_ARM), own["y"].to_numpy()


MEMBERS = {(study, arm): members(study, arm) for study in range(4) for arm in (0, 1)}


def probabilities(link, draws, level, study, arm, effect=0.0):
    """Draws x members. The parameters are d, beta and the interaction."""
    x = MEMBERS[study, arm][0] - CENTRE
    d, beta, interaction = draws[:, :3].T[..., None]
    return RESPONSES[link](
        (level + arm * effect)[..., None] + arm * d + (beta + arm * interaction) * x
    )


def log_lik(link, draws, level, effect, study):
    """For each row of the study."""
    terms = []
    for arm in (0, 1):
        (_, weights, y), p = (
            MEMBERS[study, arm],
            probabilities(link, draws, level, study, arm, effect),
        )
        if y is None:
            terms.append(stats.binom.logpmf(ARMS["r"][arm], 60, p @ weights)[:, None])
        else:
            terms.append(np.log(np.where(y, p, 1 - p) + 1e-300))
    return np.hstack(terms)


@functools.cache
def sample(link, tau, studies=(0, 1, 2, 3), count=60_000):
    """Weighted draws: the three shared parameters, each study's level, and each one's effect."""
    n = len(studies)

    def log_density(draws):
        total = -0.5 * ((draws[:, :3] / PRIOR_SD) ** 2).sum(axis=1) - 0.5 * (
            draws[:, 3 + n :] ** 2
        ).sum(axis=1)
        for at, study in enumerate(studies):
            total += log_lik(link, draws, draws[:, 3 + at], tau * draws[:, 3 + n + at], study).sum(
                axis=1
            )
        return total

    found = optimize.minimize(lambda point: -log_density(point[None])[0], np.zeros(3 + 2 * n))
    centre, spread = found.x, found.hess_inv
    for size in (10_000, count):
        proposal = stats.multivariate_t(centre, spread, df=12, seed=0)
        draws = proposal.rvs(size)
        weights = special.softmax(log_density(draws) - proposal.logpdf(draws))
        centre, spread = weights @ draws, np.cov(draws.T, aweights=weights)
    assert 1 / (weights @ weights) > count / 2
    return draws, weights


def count_pmf(p, study, arm):
    """Draws x counts."""
    _, weights, y = MEMBERS[study, arm]
    if y is None:
        return stats.binom.pmf(np.arange(61), 60, (p @ weights)[:, None].clip(1e-200, 1))
    roots = np.exp(-2j * np.pi * np.arange(PER_ARM // 2 + 1) / (PER_ARM + 1))
    return np.fft.irfft(np.prod(1 + p[..., None] * (roots - 1), axis=1), PER_ARM + 1)


def split_given_total(link, tau, study, count=3000):
    """Its mean without the study, and the relative error of that."""
    draws, weights = sample(link, tau, tuple(own for own in range(4) if own != study))
    rng = np.random.default_rng(0)
    draws, effect = rng.choice(draws, count, p=weights), rng.normal(0, tau, count)
    events = ARMS["r"] if study == 3 else [MEMBERS[study, arm][2].sum() for arm in (0, 1)]
    observed = whole = 0
    for level in np.arange(-3, 3, 0.15):
        first, second = (
            count_pmf(
                probabilities(link, draws, np.full(count, level), study, arm, effect), study, arm
            )
            for arm in (0, 1)
        )
        firsts = np.arange(
            max(0, sum(events) - first.shape[1] + 1), min(sum(events) + 1, first.shape[1])
        )
        observed += first[:, events[0]] * second[:, events[1]]
        whole += (first[:, firsts] * second[:, sum(events) - firsts]).sum(axis=1)
    splits = observed / whole
    return np.log(splits.mean()), splits.std() / splits.mean() / np.sqrt(count)


def fit(link, tau, ipd=IPD, arms=ARMS):
    network = ho.Network(ipd=ipd, arms=arms, reference="A")
    return network.fit(
        tau=tau, modifiers="x", link=link, prior_sd=PRIOR_SD, distributions={"x": "normal"}
    )


@pytest.mark.parametrize(("link", "tau"), [("logit", TAU), ("probit", 0.0)])
def test_the_posterior_and_every_unit(link, tau):
    fitted, (draws, weights) = fit(link, tau), sample(link, tau)
    for name, values in zip(["d[B]", "beta[x]", "beta[x:B]"], draws.T, strict=False):
        own, mean = fitted.parameters[name], weights @ values
        assert abs(own.mean - mean) < 0.05 * own.sd
        assert own.sd == pytest.approx(np.sqrt(weights @ (values - mean) ** 2), rel=0.04)

    studies = fitted.leave_out()
    for study in (0, 3):
        exact, error = split_given_total(link, tau, study)
        assert abs(studies.elpd_i[study] - exact) < 4 * np.hypot(error, studies.mcse_i[study])

    terms = [log_lik(link, draws, draws[:, 3 + at], tau * draws[:, 7 + at], at) for at in range(4)]
    rows = fitted.leave_out("pointwise")
    exact = -np.log(weights @ np.exp(-np.hstack(terms[:3])))
    np.testing.assert_array_less(np.abs(rows.elpd_i[:-2] - exact), 6 * rows.mcse_i[:-2] + 1e-3)
    np.testing.assert_array_equal(rows.labels[-2:], fitted.leave_out("arm").labels[-2:])

    saturated = stats.binom.logpmf(ARMS["r"], 60, ARMS["r"] / 60).sum()
    residual = 2 * (saturated - weights @ np.hstack(terms).sum(axis=1))
    assert fitted.deviance().residual == pytest.approx(residual, abs=0.3)


def test_absolute_and_marginal_effects_average_over_a_studys_patients():
    fitted, (draws, weights) = fit("logit", 0.0), sample("logit", 0.0)
    x = np.concatenate([MEMBERS[3, arm][0] for arm in (0, 1)]) - CENTRE
    d, beta, interaction = draws[:, :3].T[..., None]
    a, b = (
        special.expit(draws[:, 6:7] + arm * d + (beta + arm * interaction) * x)
        @ np.tile(WEIGHTS, 2)
        / 2
        for arm in (0, 1)
    )
    found = [
        (fitted.absolute(3)["A"], a),
        (fitted.absolute("3")["B"], b),
        (fitted.marginal(3)["B"], special.logit(b) - special.logit(a)),
        (fitted.marginal(3, measure="difference")["B"], b - a),
        (fitted.marginal(3, measure="ratio", versus="B")["A"], np.log(a / b)),
    ]
    for own, values in found:
        assert abs(own.mean - weights @ values) < 0.08 * own.sd
    assert fitted.contrast("B", "A", at=3) == pytest.approx(
        fitted.contrast("B", "A", at={"x": 1.1})
    )


def test_a_population_by_its_summaries_or_its_people(tmp_path):
    fitted = fit("logit", 0.0)
    people = pd.DataFrame({"x": stats.norm.ppf((np.arange(2000) + 0.5) / 2000, 2, 3), "id": 1})
    by_people, by_summary = fitted.absolute(people, 0.2), fitted.absolute({"x": (2, 3)}, 0.2)
    assert by_people["A"].lower == pytest.approx(0.2, abs=1e-5)
    assert by_summary["B"] == pytest.approx(by_people["B"], abs=1e-3)
    people.to_csv(tmp_path / "people.csv")
    assert fitted.absolute(tmp_path / "people.csv", 0.2)["B"] == pytest.approx(by_people["B"])
    assert fitted.absolute(IPD[IPD["study"] == 1], "1")["B"] == pytest.approx(
        fitted.absolute(1)["B"]
    )
    assert by_people.draws["B"].mean() == pytest.approx(by_people["B"].mean)
    with pytest.warns(ho.ReliabilityWarning, match="850 is an extrapolation"):
        fitted.contrast("B", "A", {"x": 850})
    one_kind = fitted.absolute({"x": 2}, 0.2)["B"].median
    expected = special.expit(special.logit(0.2) + fitted.contrast("B", "A", {"x": 2}).median)
    assert one_kind == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("name", "distribution"),
    [
        ("gamma", stats.gamma(2, scale=3)),
        ("normal", stats.norm(1, 2)),
        ("bernoulli", stats.bernoulli(0.3)),
    ],
)
def test_huge_arms_give_the_effect_that_only_the_right_average_does(name, distribution):
    rng, n = np.random.default_rng(0), 20_000
    x, treated = distribution.rvs(n, random_state=rng), np.arange(n) % 2
    slope, centre = 1.5 / distribution.std(), distribution.mean()
    y = rng.binomial(1, special.expit(treated + slope * (x - centre)))
    ipd = {"study": ["a"] * n, "treatment": np.array(["P", "A"])[treated], "y": y, "x": x}
    many = distribution.ppf((np.arange(10**5) + 0.5) / 10**5)
    r = [round(n * special.expit(d - 1 + slope * (many - centre)).mean()) for d in (0, 2)]
    arms = pd.DataFrame(
        {
            "study": "b",
            "treatment": ["P", "B"],
            "r": r,
            "n": n,
            "x": centre,
            "x_sd": distribution.std(),
        }
    )
    fitted = ho.Network(ipd, arms).fit("fixed", covariates="x", n_draws=1000)
    assert f"x {name}" in " ".join(fitted.notes)
    effect, at_the_mean = fitted.parameters["d[B]"], np.diff(special.logit(np.divide(r, n)))[0]
    assert abs(effect.mean - 2) < 2 * effect.sd < abs(at_the_mean - 2) / 3


def test_points_are_added_until_the_integration_error_is_small():
    def n_points(size):
        arms = ARMS.assign(r=ARMS["r"] * size // 60, n=size, x_sd=6.0)
        note = next(own for own in fit("logit", 0.0, arms=arms).notes if "averaged" in own)
        return int(note.split()[5]), float(note.split("error is ")[1].split()[0])

    (few, _), (many, error) = n_points(60), n_points(600_000)
    assert few < many
    assert error <= 0.05


def test_categories_are_their_indicators():
    rng = np.random.default_rng(0)
    ipd = IPD.assign(stage=rng.choice(["early", "late", "mid"], len(IPD)))
    dummies = ipd.assign(late=ipd["stage"] == "late", mid=ipd["stage"] == "mid")
    worded = ho.Network(ipd=ipd, family="normal").fit("fixed", modifiers="stage", prior_sd=1e4)
    coded = ho.Network(ipd=dummies, family="normal").fit(
        "fixed", modifiers=["late", "mid"], prior_sd=1e4
    )
    assert worded.parameters["beta[stage=mid:B]"] == pytest.approx(
        coded.parameters["beta[mid:B]"], abs=1e-6
    )
    assert worded.contrast("B", "A", {"stage": "late"}) == pytest.approx(
        coded.contrast("B", "A", {"late": 1, "mid": 0})
    )

    # An arm that is all of one category is a single kind of patient, however it is given.
    by_word, by_shares = (
        ho.Network(ipd, arms).fit("fixed", covariates="stage")
        for arms in (ARMS.assign(stage="mid"), ARMS.assign(stage_early=0.0, stage_mid_percent=100))
    )
    assert by_word.parameters == by_shares.parameters
    with pytest.raises(ValueError, match="all but one of stage_early, stage_late, stage_mid"):
        ho.Network(ipd, ARMS).fit(covariates="stage")
    for shares, message in (
        ({"stage_early": 0.9}, "do not add up"),
        ({"stage_end": 0.4}, "stage_end, but"),
    ):
        with pytest.raises(ValueError, match=message):
            ho.Network(ipd, ARMS.assign(stage_late=0.1, stage_mid=0.5, **shares)).fit(
                covariates="stage"
            )


def test_patients_with_no_covariates_are_their_arms():
    arms = IPD.groupby(["study", "treatment"])["y"].agg(r="sum", n="size").reset_index()
    worded = IPD.assign(y=np.where(IPD["y"], "Yes", "no"))
    fits = [ho.Network(ipd=IPD).fit(), ho.Network(arms=arms).fit(), ho.Network(ipd=worded).fit()]
    assert fits[0].family == "binomial"
    assert fits[0].parameters == fits[1].parameters == fits[2].parameters
    assert ho.compare(dict(enumerate(fits)), weights=None).elpd_diff == pytest.approx(0, abs=1e-9)


def test_each_patients_own_follow_up():
    rng, n = np.random.default_rng(0), 20_000
    treated = np.arange(n) % 2
    time = rng.uniform(0.2, 2, n) * (1 + 2 * treated)
    y = rng.exponential(1 / (0.5 * 0.6**treated)) < time
    ipd = {"study": [1] * n, "treatment": treated, "y": y, "time": time}
    effect = ho.Network(ipd).fit("fixed", link="cloglog", n_draws=1000).parameters["d[1]"]
    assert abs(effect.mean - np.log(0.6)) < 3 * effect.sd < 0.08


def test_classes_do_not_depend_on_the_reference():
    tables = {"ipd": ROOT / "examples" / "patients.csv", "arms": ROOT / "examples" / "arms.csv"}
    found = [
        ho.Network(**tables, reference=reference)
        .fit("fixed", modifiers="weight", classes={"Alpha": "drug", "Beta": "drug"})
        .contrast("Beta", "Placebo", {"weight": 100})
        for reference in ("Placebo", "Alpha")
    ]
    assert abs(found[0].mean - found[1].mean) < 4 * np.hypot(found[0].mcse, found[1].mcse)
    with pytest.raises(ValueError, match=r"names alpha, .* no class for Placebo, Alpha"):
        ho.Network(**tables).fit(modifiers="weight", classes={"alpha": "drug", "Beta": "drug"})
    with pytest.raises(ValueError, match="pass the control as reference"):
        ho.Network(arms=ROOT / "examples" / "trials.csv").fit(modifiers="n", interactions="shared")


def test_a_fit_pickles_with_its_points():
    fitted = fit("probit", 0.0)
    restored = pickle.loads(pickle.dumps(fitted))
    assert restored.absolute(3) == fitted.absolute(3)
    assert restored.leave_out(threads=1).to_dict() == fitted.leave_out().to_dict()


def test_covariates_in_other_units():
    ipd = IPD.assign(male=IPD.index % 2)
    with pytest.raises(ValueError, match=r"row 0 \(study 3\): male is 0 or 1 .* it is 61"):
        ho.Network(ipd, ARMS.assign(male=61.0)).fit(covariates="male")
    by_percent = ho.Network(ipd, ARMS.assign(male=50.0), columns={"male_percent": "male"})
    by_share = ho.Network(ipd, ARMS.assign(male=0.5))
    assert (
        by_percent.fit(covariates="male").parameters == by_share.fit(covariates="male").parameters
    )
    with pytest.raises(ValueError, match="male of the population must be 0 or 1"):
        by_share.fit(covariates="male").absolute(pd.DataFrame({"male": [68, 68]}), 0.1)
    with pytest.warns(ho.ReliabilityWarning, match=r"x runs from .* but is 30"):
        fit("logit", 0.0, arms=ARMS.assign(x_mean=30.0))
    with pytest.raises(ValueError, match="needs a column x_sd"):
        fit("logit", 0.0, arms=ARMS.drop(columns="x_sd"))
    with pytest.warns(ho.ReliabilityWarning, match="arm of 0 is there twice"):
        fit("logit", 0.0, ipd=pd.concat([IPD, IPD[IPD["study"] == 0]]))
