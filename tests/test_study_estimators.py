"""The study's methods are the estimators that users call.

The study gives only a network's data and its sampler's seed. Everything else is rebuilt through the
public API, from every patient's own row.
"""

import heldout as ho
import numpy as np
import pytest
from heldout import _core
from heldout.study import Cell, Plan
from heldout.study.replicates import MODELS, simulate

SEED, INDEX, N_DRAWS = 3, 1, 500
PRIOR_VAR = 100.0
# The two routes differ by rounding alone, in log-likelihoods of up to several hundred.
TOLERANCE = {"rtol": 0, "atol": 1e-8}


class Fitted:
    """One model of the protocol on one simulated network. Arms 2j and 2j + 1 are study j's."""

    def __init__(self, cell, model):
        network = _core.study_network(cell, SEED, INDEX)
        arms = network["arms"]
        n_rows = np.array([len(arm["y"]) for arm in arms])
        self.tau = cell.tau
        self.n_patients = np.array([arm["n_patients"] for arm in arms])
        self.arm = np.repeat(np.arange(len(arms)), n_rows)
        self.y = np.concatenate([arm["y"] for arm in arms])
        self.noise_var = (n_rows / self.n_patients)[self.arm]

        x = np.concatenate([arm["x"] for arm in arms])
        treatments = np.array([arm["treatment"] for arm in arms])
        own, baseline = treatments[self.arm], treatments[self.arm // 2 * 2]
        on_a, on_b, on_c = (1.0 * (own == name) - (baseline == name) for name in "ABC")
        shared = np.column_stack([x, on_b, on_c, -x * on_a][: 4 if model == "M1" else 3])
        in_study = np.eye(6)[self.arm // 2]
        columns, prior_var = [in_study, shared], [PRIOR_VAR] * (6 + shared.shape[1])
        if cell.tau > 0:
            columns.append(in_study * (self.arm % 2)[:, None])
            prior_var += [cell.tau**2] * 6
        design = np.hstack(columns)

        self.model = ho.GaussianModel(design, self.y, noise_var=self.noise_var, prior_var=prior_var)
        self.draws = self.model.sample(N_DRAWS, network["sampler_seeds"][MODELS.index(model)])
        self.eta = self.draws @ design.T
        self.shared_eta = self.draws[:, 6 : 6 + shared.shape[1]] @ shared.T
        self.exact = self.model.leave_out(self.arm, target="mean").elpd_i[1::2]

    def term(self, arm, eta, effect_sd):
        """The estimate and k for an arm's mean, if its rows share a normal effect beyond `eta`."""
        rows = self.arm == arm
        y, eta = self.y[rows], eta[:, rows]
        held_out = ho.integrated_log_lik(
            "normal",
            y,
            eta,
            tau=effect_sd,
            sigma=np.sqrt(self.noise_var[rows][0]),
            group=self.arm[rows],
        )
        loo = ho.loo(held_out)
        if len(y) == 1:
            return loo.elpd, loo.pareto_k[0]
        of_mean = ho.integrated_log_lik(
            "normal",
            [y.mean()],
            eta.mean(axis=1, keepdims=True),
            tau=effect_sd,
            sigma=self.n_patients[arm] ** -0.5,
        )
        density = ho.expectation(np.exp(np.asarray(of_mean)), np.asarray(held_out))
        return np.log(density.value[0]), loo.pareto_k[0]

    def psis(self, study):
        return self.term(2 * study + 1, self.eta, effect_sd=0.0)

    def integrated(self, study):
        """Given the baseline arm and the shared parameters, the study's baseline is normal."""
        rows, n_patients = self.arm == 2 * study, self.n_patients[2 * study]
        variance = 1 / (n_patients + 1 / PRIOR_VAR)
        mean = variance * n_patients * (self.y[rows] - self.shared_eta[:, rows]).mean(axis=1)
        effect_sd = np.sqrt(variance + self.tau**2)
        return self.term(2 * study + 1, self.shared_eta + mean[:, None], effect_sd)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    "cell", [Cell(1, 0.3, "one"), Cell(3, 0.0, "none"), Cell(6, 0.3, "one")], ids=Cell.describe
)
def test_the_public_api_reproduces_a_network(cell, model):
    plan = Plan(replicates=INDEX + 1, draws=N_DRAWS, seed=SEED)
    replicates = simulate(plan, cell, None, lambda count: None)
    fitted = Fitted(cell, model)

    for method, term in (("integrated", fitted.integrated), ("psis", fitted.psis)):
        estimate, pareto_k = np.transpose([term(study) for study in range(6)])
        got = replicates.studies_of(model, method)
        np.testing.assert_allclose(got.error[INDEX], estimate - fitted.exact, **TOLERANCE)
        np.testing.assert_allclose(got.pareto_k[INDEX], pareto_k, **TOLERANCE)
        total = replicates.totals_of(model, "study", method).elpd[INDEX]
        np.testing.assert_allclose(total, estimate.sum(), **TOLERANCE)

    pointwise = ho.loo(fitted.model.log_lik(fitted.draws))
    got = replicates.totals_of(model, "pointwise")
    np.testing.assert_allclose(got.elpd[INDEX], pointwise.elpd, **TOLERANCE)
    assert got.n_high_k[INDEX] == (pointwise.pareto_k > 0.7).sum()
