"""Agreement with R's loo 2.9 on real posteriors."""

import heldout as ho
import numpy as np
import pytest
from support import REAL, load, needs_shared

pytestmark = needs_shared
FOLDER = REAL / "loglik"
NAMES = sorted(path.stem for path in FOLDER.glob("*.npz"))
FIELDS = {"elpd_loo": "elpd_i", "p_loo": "p_i", "pareto_k": "pareto_k", "n_eff": "n_eff"}


def same(got, want):
    np.testing.assert_allclose(got, np.array(want, float), rtol=0, atol=1e-8)


def check_loo(got, want):
    for theirs, ours in FIELDS.items():
        same(getattr(got, ours), want["pointwise"][theirs])
    # R's MCSE underflows for one of the roaches.
    mcse = np.array(want["pointwise"]["mcse_elpd_loo"], float)
    same(got.mcse_i[~np.isnan(mcse)], mcse[~np.isnan(mcse)])
    same([got.elpd, got.se], list(want["estimates"]["elpd_loo"].values()))
    same([got.p, got.se_p], list(want["estimates"]["p_loo"].values()))
    same([got.mcse, got.k_threshold], [want["mcse_elpd_loo"], want["k_threshold"]])
    assert got.flagged.sum() == want["n_high_k"]


@pytest.mark.parametrize("name", NAMES)
def test_loo_and_waic(name):
    arrays, stored = load(FOLDER, name)
    log_lik = arrays["log_lik"]
    for level in {"obs", "group"} & set(stored):
        group, want = arrays["group"] if level == "group" else None, stored[level]
        for kind in want["loo"].values():
            check_loo(ho.loo(log_lik, group=group, r_eff=kind["r_eff_used"]), kind)
        estimated = want["loo"].get("reff_mcmc_shifted", want["loo"]["reff_mcmc"])
        auto = ho.loo(log_lik, group=group, r_eff="auto")
        same(auto.r_eff, estimated["r_eff"])
        check_loo(auto, estimated)
        waic = ho.waic(log_lik, group=group)
        same(waic.elpd_i, want["waic"]["pointwise"]["elpd_waic"])
        same(waic.p_i, want["waic"]["pointwise"]["p_waic"])


def test_weights():
    arrays, stored = load(FOLDER, "centered_eight")
    for kind, want in stored["psis"].items():
        got = ho.psis(-arrays["log_lik"], r_eff=stored["obs"]["loo"][kind]["r_eff_used"])
        same(got.log_weights.reshape(2000, 8)[:, want["columns"]].T, want["log_weights"])
