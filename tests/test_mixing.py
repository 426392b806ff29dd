"""Chains that disagree, or have barely moved, are flagged."""

import heldout as ho
import numpy as np
import pytest
from support import autocorrelated

Y = np.random.default_rng(0).normal(size=40)
MEAN = np.random.default_rng(1).normal(Y.mean(), 40**-0.5, (4, 500, 1))
STUCK = MEAN + np.array([0, 0, 0, 0.9])[:, None, None]


def log_lik(mean):
    return -0.5 * (Y - mean) ** 2


@pytest.mark.parametrize(
    "call",
    [
        ho.loo,
        lambda values: ho.loo(values, r_eff="auto"),
        lambda values: ho.loo(values, group=np.arange(40) // 2),
        ho.waic,
        lambda values: ho.psis(-values),
        lambda values: ho.expectation(values + Y, values),
    ],
)
def test_a_stuck_chain(call):
    assert call(log_lik(MEAN)).unmixed is None
    with pytest.warns(ho.ReliabilityWarning, match="chains disagree"):
        result = call(log_lik(STUCK))
    assert result.unmixed.mean() > 0.7
    assert result.flagged[result.unmixed].all()


def test_flags_survive_json_and_show_in_a_comparison():
    stored = ho.Elpd.from_dict(ho.loo(log_lik(STUCK)).to_dict())
    assert np.isnan(stored.mcse)
    assert "not mixed" in " ".join(ho.compare({"a": stored, "b": log_lik(MEAN)}).cautions)


def test_one_slow_chain():
    slow = log_lik(Y.mean() + 40**-0.5 * autocorrelated(1, 2000, 1, 0.998))
    assert ho.loo(slow, r_eff="auto").flagged.all()
    with pytest.warns(ho.ReliabilityWarning, match="worth as few as"):
        ho.loo(slow, r_eff=ho.relative_eff(slow))


@pytest.mark.parametrize(("n_chains", "n_draws", "rho"), [(2, 15, 0), (4, 25, 0), (2, 1000, 0.7)])
def test_sound_chains_are_not_flagged(n_chains, n_draws, rho):
    assert ho.loo(0.1 * autocorrelated(n_chains, n_draws, 2000, rho)).unmixed is None


def test_a_lone_chain_that_drifts_or_never_moves():
    drifting = log_lik(np.linspace(-1, 1, 2000)[None, :, None])
    assert ho.loo(drifting).unmixed.any()
    with pytest.warns(ho.ReliabilityWarning, match="never moved"):
        ho.loo(log_lik(np.zeros((4, 100, 1))))
