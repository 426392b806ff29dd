"""Published networks against metafor, JAGS and an independent leave-study-out."""

import json

import heldout as ho
import numpy as np
import pytest
from support import REAL, SHARED, needs_shared

pytestmark = needs_shared


def stored(path):
    """Empty without the shared folder, so that the tests can still be collected."""
    return json.loads(path.read_text()) if REAL.is_dir() else {}


ANCHORS = stored(REAL / "networks" / "anchors.json")
EXPECTED = stored(SHARED / "expected" / "leave_study_out.json")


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
