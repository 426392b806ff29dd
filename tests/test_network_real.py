"""Published networks against metafor, JAGS and an independent leave-study-out."""

import json

import heldout as ho
import numpy as np
import pandas as pd
import pytest
from psoriasis import AT, MODEL, psoriasis
from support import REAL, SHARED, needs_shared

pytestmark = needs_shared


def stored(path):
    """Empty without the shared folder, so that the tests can still be collected."""
    return json.loads(path.read_text()) if REAL.is_dir() else {}


ANCHORS = stored(REAL / "networks" / "anchors.json")
GIVEN_FIRST_ARM = stored(SHARED / "expected" / "leave_study_out.json")
EXPECTED = {
    key: want for key, want in GIVEN_FIRST_ARM.items() if not key.startswith(("blocker", "smoking"))
} | stored(SHARED / "expected" / "leave_study_out_given_total.json")
PUBLISHED = REAL / "networks" / "as_published"


def network(name, reference):
    kind = "contrasts" if name.endswith(("contrast", "pairwise")) else "arms"
    return ho.Network(**{kind: REAL / "networks" / f"{name}.csv"}, reference=reference)


def in_order(result, studies):
    by_study = dict(zip(result.labels, result.elpd_i, strict=True))
    return [by_study[study] for study in studies]


@pytest.mark.parametrize("key", EXPECTED)
def test_leave_study_out(key):
    (name, effects), want = key.split(":"), EXPECTED[key]
    for form in {name, name.replace("senn2013_contrast", "senn2013_pairwise")}:
        fit = network(form, want["reference"]).fit(effects, prior_sd=100, tau_prior_sd=5)
        result = fit.leave_out()
        assert result.elpd == pytest.approx(want["elpd"], abs=want["tolerance"])
        np.testing.assert_allclose(
            in_order(result, want["by_study"]),
            np.array(list(want["by_study"].values()), float),
            atol=want["tolerance"] / 2,
            rtol=0,
        )
        assert not result.flagged.any()


@pytest.mark.parametrize("want", ANCHORS.get("gls_known_tau", []))
def test_known_tau_matches_metafor(want):
    fit = network(want["network"], want["reference"]).fit(tau=want["tau"], prior_sd=1e6)
    np.testing.assert_allclose(
        [fit.parameters[f"d[{name}]"][:2] for name in want["treatments"]],
        np.transpose([want["d"], want["se"]]),
        atol=1e-5,
        rtol=0,
    )
    np.testing.assert_allclose(
        in_order(fit.leave_out(), want["studies"]),
        np.array(want["lso_log_pred"], float),
        atol=1e-5,
        rtol=0,
    )


@pytest.mark.parametrize("want", ANCHORS.get("computed_mcmc", []))
def test_posterior_matches_mcmc(want):
    fit = network(want["network"], want["reference"]).fit(
        want["trt_effects"], modifiers=list(want["centred_at"] or ()), prior_sd=100, tau_prior_sd=5
    )
    for name, theirs in want["parameters"].items():
        ours = fit.parameters[name.replace("latitude", "latitude:Vaccinated")]
        mcse = np.hypot(theirs["mcse_mean"], ours.mcse)
        assert abs(ours.mean - theirs["mean"]) < 3.5 * mcse, name
        # The sampler's SD for tau is too noisy to test against: tau's tail is long.
        assert name == "tau" or ours.sd == pytest.approx(theirs["sd"], rel=0.05), name


@pytest.mark.parametrize("effects", ["fixed", "random"])
def test_a_second_arm_given_the_first(effects):
    want = GIVEN_FIRST_ARM[f"blocker:{effects}"]
    result = network("blocker", want["reference"]).fit(effects).leave_out("arm")
    np.testing.assert_allclose(result.elpd_i[1::2], list(want["by_study"].values()), atol=0.05)


def assert_published(fit, means=(), residual=None, dic=None):
    """Published to two decimals, from about 1000 effective draws."""
    for name, mean in dict(means).items():
        own = fit.parameters[name]
        assert abs(own.mean - mean) < 0.005 + 3 * own.sd / 1000**0.5, name
    deviance = fit.deviance()
    # The deviance's posterior SD is about the root of twice pD, and DIC holds its mean twice.
    error = 3 * (2 * deviance.p_d / 1000) ** 0.5
    assert residual is None or abs(deviance.residual - residual) < error
    assert dic is None or abs(deviance.dic - dic) < 1.5 * error


def test_diabetes():
    trials = ho.Network(arms=PUBLISHED / "diabetes.csv", reference="Beta Blocker")
    names = [f"d[{own}]" for own in ("ACE Inhibitor", "ARB", "CCB", "Diuretic", "Placebo")]
    fixed, random = (trials.fit(effects, link="cloglog") for effects in ("fixed", "random"))
    assert_published(
        fixed, zip(names, [-0.30, -0.39, -0.20, 0.06, -0.19], strict=True), 78.2, 105.3
    )
    means = zip([*names, "tau"], [-0.33, -0.40, -0.17, 0.07, -0.22, 0.13], strict=True)
    assert_published(random, means, 54.0, 92.3)
    assert random.ranks("lower")["ARB"].best == pytest.approx(0.77, abs=0.03)


def test_statins_transfusion_and_atrial_fibrillation():
    fit = ho.Network(arms=PUBLISHED / "statins.csv").fit("fixed", modifiers="prevention")
    assert_published(
        fit, {"d[Statin]": -0.10, "beta[prevention=Secondary:Statin]": -0.21}, dic=67.8
    )
    trials = ho.Network(arms=PUBLISHED / "transfusion.csv", reference="Control")
    assert_published(trials.fit(), {"d[Transfusion]": -1.15, "tau": 1.82})
    assert_published(
        trials.fit(tau2_log_normal=(-3.93, 1.51)), {"d[Transfusion]": -0.77, "tau": 0.49}
    )
    arms = pd.read_csv(PUBLISHED / "atrial_fibrillation.csv").query("studyc != 'WASPO'")
    assert_published(ho.Network(arms=arms).fit(), {"tau": 0.28}, dic=109.1)


def test_social_anxiety():
    trials = ho.Network(contrasts=PUBLISHED / "social_anxiety.csv")
    assert_published(trials.fit("fixed"), residual=288.3, dic=328.5)
    assert_published(trials.fit(), {"tau": 0.21}, 162.1, 256.6)


def test_inconsistency_and_outliers():
    smoking, thrombolytics = network("smoking", "No intervention"), network("thrombolytics", "SK")
    assert_published(smoking.fit(), dic=97.8)
    assert_published(smoking.fit(consistency=False), dic=99.1)
    assert_published(thrombolytics.fit("fixed"), dic=164.7)
    assert_published(thrombolytics.fit("fixed", consistency=False), dic=166.3)
    split = thrombolytics.fit("fixed").node_splits()["ASPAC", "Acc t-PA"]
    assert split.difference[:2] == pytest.approx((1.24, 0.43), abs=0.03)
    assert split.p_value < 0.01
    for effects in ("fixed", "random"):
        assert sorted(thrombolytics.fit(effects).studies().outlying) == ["44", "45"]


@pytest.mark.parametrize(
    ("name", "columns", "n_studies"),
    [
        ("Certolizumab_wide", None, 12),
        ("Gurusamy2011", {"r": "death"}, 14),
        ("Linde2015", {"r": "resp"}, 59),
        ("Senn2013", None, 26),
        ("dietaryfat", {"r": "d", "exposure": "years"}, 10),
    ],
)
def test_other_packages_layouts(name, columns, n_studies):
    table = {"contrasts" if name == "Senn2013" else "arms": PUBLISHED / f"{name}.csv"}
    assert ho.Network(**table, columns=columns).fit().leave_out().n_units == n_studies


def test_psoriasis():
    trials = psoriasis(["UNCOVER-1", "UNCOVER-2", "UNCOVER-3", "FIXTURE"])
    fit, names = trials.fit("fixed", **MODEL), ["ETN", "IXE_Q2W", "IXE_Q4W", "SEC_150", "SEC_300"]
    relative, absolute = fit.relative(at=AT), fit.absolute("FIXTURE")
    found = [relative[name].mean for name in names]
    np.testing.assert_allclose(found, [1.55, 2.95, 2.54, 2.14, 2.45], atol=0.015)
    found = [absolute[name].mean for name in ("PBO", *names)]
    np.testing.assert_allclose(found, [0.04, 0.46, 0.89, 0.80, 0.67, 0.77], atol=0.007)
    assert_published(trials.fit(**MODEL), {"tau": 0.19})
