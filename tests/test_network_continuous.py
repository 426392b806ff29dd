"""Continuous networks against a dense model with every study's own parameters written out."""

import functools
import pickle
from typing import NamedTuple

import heldout as ho
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

TRIALS = [("s1", "ABC"), ("s2", "BA"), ("s3", "AC"), ("s4", "CBB"), ("s5", "AB"), ("s6", "BC")]
IPD_STUDIES, PRIOR_SD = ("s1", "s2"), 5.0
EFFECTS = {"A": 0, "B": -1, "C": 0.5}


def simulate(seed=0, per_arm=4):
    rng, rows = np.random.default_rng(seed), []
    for study, treatments in TRIALS:
        level, centre = rng.normal(size=2)
        for arm, treatment in enumerate(treatments):
            x = centre + rng.normal(size=per_arm)
            slope = 0.5 if treatment == "A" else 0.8
            arm_level = level + rng.normal(0, 0.4) + EFFECTS[treatment]
            y = arm_level + slope * x + rng.normal(size=per_arm)
            columns = {"study": study, "arm": arm, "treatment": treatment, "x": x, "y": y}
            rows.append(pd.DataFrame(columns))
    return pd.concat(rows, ignore_index=True)


def aggregate(patients):
    arms = patients.groupby(["study", "arm", "treatment"], sort=False)
    return arms[["x", "y"]].mean().assign(se=arms.size() ** -0.5).reset_index()


PATIENTS = simulate()
IPD = PATIENTS[PATIENTS["study"].isin(IPD_STUDIES)]
ARMS = aggregate(PATIENTS[~PATIENTS["study"].isin(IPD_STUDIES)])
ROWS = pd.concat([IPD, ARMS], ignore_index=True)


class Node(NamedTuple):
    tau: float
    sigma: float
    log_prior_mass: float = 0.0


def indicators(treatments):
    """Rows x the treatments but the reference."""
    return (treatments.to_numpy()[:, None] == np.array(["B", "C"])).astype(float)


@functools.cache
def dense_covariance(tau, sigma, shared):
    """Of all rows, with every parameter integrated out."""
    centre = aggregate(PATIENTS).groupby("study")["x"].mean().mean()
    x = (ROWS["x"] - centre).to_numpy()[:, None]
    treated = indicators(ROWS["treatment"])
    baseline = indicators(ROWS.groupby("study")["treatment"].transform("first"))
    interacting = treated.sum(axis=1, keepdims=True) if shared else treated
    design = np.hstack([treated - baseline, x, x * interacting])
    study, arm = ROWS["study"].to_numpy(), ROWS["arm"].to_numpy()
    same = study[:, None] == study
    effects = same * np.outer(arm > 0, arm > 0) * np.where(arm[:, None] == arm, 1, 0.5)
    noise = np.diag(ROWS["se"].fillna(sigma) ** 2)
    return PRIOR_SD**2 * (design @ design.T + same) + tau**2 * effects + noise, design


def brute_force(unit, nodes, shared):
    """Each unit's elpd, as a ratio of two evidences that are summed over the nodes."""
    arm_keys = ROWS["study"] + ROWS["arm"].astype(str)
    keys = {"study": ROWS["study"], "arm": arm_keys, "pointwise": ROWS.index}[unit]
    covariances = np.array([dense_covariance(node.tau, node.sigma, shared)[0] for node in nodes])
    log_prior_masses = np.array([node.log_prior_mass for node in nodes])
    y, eye, results = ROWS["y"].to_numpy(), np.eye(len(ROWS)), []

    def evidence(kept):
        spread, values = kept @ covariances @ kept.T, kept @ y
        squares = np.linalg.solve(spread, values[None, :, None])[..., 0] @ values
        _, log_dets = np.linalg.slogdet(2 * np.pi * spread)
        return special.logsumexp(log_prior_masses - 0.5 * (log_dets + squares))

    for key in pd.unique(keys):
        held = np.asarray((keys == key) & ((ROWS["arm"] > 0) | (unit != "study")))
        means = [
            eye[held & (ROWS["arm"] == arm)].mean(axis=0) for arm in ROWS["arm"][held].unique()
        ]
        # Of a study's first arm only the mean stays, to fix the baseline.
        first = np.asarray(keys == key) & ~held
        rest = np.vstack([eye[~held & ~first], *([eye[first].mean(axis=0)] if first.any() else [])])
        results.append(evidence(np.vstack([rest, means])) - evidence(rest))
    return results


def fit(**options):
    network = ho.Network(ipd=IPD, arms=ARMS, reference="A")
    return network.fit(modifiers="x", prior_sd=PRIOR_SD, baseline_prior=(0, PRIOR_SD), **options)


@pytest.mark.parametrize("unit", ["study", "arm", "pointwise"])
@pytest.mark.parametrize(("tau", "shared"), [(0, False), (0.4, False), (0.4, True)])
def test_known_variances(unit, tau, shared):
    fitted = fit(tau=tau, sigma=1.1, interactions="shared" if shared else "by_treatment")
    np.testing.assert_allclose(
        fitted.leave_out(unit).elpd_i, brute_force(unit, [Node(tau, 1.1)], shared), atol=1e-9
    )
    covariance, design = dense_covariance(tau, 1.1, shared)
    gain = PRIOR_SD**2 * np.linalg.solve(covariance, design).T
    np.testing.assert_allclose(
        [own.mean for own in fitted.parameters.values()][: len(gain)], gain @ ROWS["y"], atol=1e-9
    )
    np.testing.assert_allclose(
        fitted.cov, PRIOR_SD**2 * (np.eye(len(gain)) - gain @ design), atol=1e-9
    )


@pytest.mark.parametrize("unit", ["study", "arm", "pointwise"])
def test_unknown_variances(unit):
    fitted = fit(tau_prior_sd=0.7, interactions="shared")
    within = IPD["y"] - IPD.groupby(["study", "arm"])["y"].transform("mean")
    sigma_sd = 5 * np.sqrt((within**2).sum() / (len(IPD) - 5))
    nodes = [
        Node(tau, sigma, np.log(sigma) - 0.5 * ((tau / 0.7) ** 2 + (sigma / sigma_sd) ** 2))
        for tau in np.arange(0.075, 4, 0.15)
        for sigma in np.geomspace(0.25, 9, 36)
    ]
    np.testing.assert_allclose(
        fitted.leave_out(unit).elpd_i, brute_force(unit, nodes, True), atol=2e-6
    )


def test_posterior_of_tau_and_forecasts():
    y, se = np.array([0.1, 0.9, -0.4, 1.5, 0.3]), np.array([0.2, 0.3, 0.25, 0.4, 0.1])
    table = {"study": range(5), "treatment": ["B"] * 5, "baseline": ["A"] * 5, "diff": y, "se": se}
    fitted = ho.Network(contrasts=table).fit(prior_sd=10, tau_prior_sd=1)
    taus = np.linspace(0, 7, 3501)

    def posterior(kept):
        weights = 1 / (se[kept] ** 2 + taus[:, None] ** 2)
        variance = 1 / (weights.sum(axis=1) + 0.01)
        mean = variance * (weights @ y[kept])
        density = np.sqrt(weights.prod(axis=1) * variance) * np.exp(
            0.5 * (mean**2 / variance - weights @ y[kept] ** 2 - taus**2)
        )
        return density / integrate.trapezoid(density, taus), mean, variance

    density, mean, variance = posterior(slice(None))
    tau, effect = fitted.parameters["tau"], fitted.parameters["d[B]"]
    quantiles = np.interp(
        [0.025, 0.5, 0.975], integrate.cumulative_trapezoid(density, taus, initial=0), taus
    )
    np.testing.assert_allclose(
        [tau.mean, tau.lower, tau.median, tau.upper],
        [integrate.trapezoid(density * taus, taus), *quantiles],
        atol=2e-4,
    )
    below_upper = stats.norm.cdf(effect.upper, mean, np.sqrt(variance))
    assert integrate.trapezoid(density * below_upper, taus) == pytest.approx(0.975, abs=1e-6)
    density, mean, variance = posterior(slice(1, None))
    centre = integrate.trapezoid(density * mean, taus)
    spread = np.sqrt(
        integrate.trapezoid(density * (variance + taus**2 + 0.04 + (mean - centre) ** 2), taus)
    )
    assert fitted.forecasts()[0][3:] == pytest.approx((0.1, centre, spread), abs=1e-5)


def test_patients_arms_contrasts_and_pairs_give_the_same_study_elpd():
    patients = PATIENTS[PATIENTS["study"] != "s4"]
    arms = aggregate(patients)
    pairs = arms.merge(arms, on="study", suffixes=("", "_base")).query("arm > arm_base")
    pairs = pairs.assign(
        baseline=pairs["treatment_base"],
        diff=pairs["y"] - pairs["y_base"],
        se=np.hypot(pairs["se"], pairs["se_base"]),
    )
    forms = [
        {"arms": arms},
        {"arms": arms.drop(columns="se").assign(sd=1, n=4)},
        {"contrasts": pairs},
        {"contrasts": pairs.query("arm_base == 0").assign(baseline_se=0.5)},
    ]
    options = {"prior_sd": 1e6, "tau_prior_sd": 1}
    results = [
        ho.Network(ipd=patients).fit(sigma=1, **options).leave_out(),
        *(ho.Network(**form).fit(**options).leave_out() for form in forms),
    ]
    np.testing.assert_allclose(
        ho.compare(dict(enumerate(results)), weights=None).elpd_i,
        np.tile(results[0].elpd_i, (5, 1)).T,
        atol=1e-6,
    )


def test_changing_units_changes_no_conclusion():
    def rescaled(table):
        table = table.assign(y=table["y"] * 1000 + 273_150, x=table["x"] / 50 + 2000)
        return table.assign(se=table["se"] * 1000) if "se" in table else table

    base, scaled = (
        ho.Network(ipd=ipd, arms=arms).fit(modifiers="x")
        for ipd, arms in ((IPD, ARMS), (rescaled(IPD), rescaled(ARMS)))
    )
    np.testing.assert_allclose(
        scaled.leave_out("arm").elpd_i + np.log(1000), base.leave_out("arm").elpd_i, atol=1e-6
    )
    for name in ("d[B]", "tau", "sigma"):
        assert scaled.parameters[name][:5] == pytest.approx(
            1000 * np.array(base.parameters[name][:5]), rel=1e-6
        )
    assert "tau half-normal(" in " ".join(str(base).split())


def test_a_treatments_only_evidence_is_not_estimable():
    lone = pd.DataFrame({"study": "s7", "treatment": ["A", "D"], "y": [0.0, 1.0], "se": 0.3})
    network = ho.Network(ipd=IPD, arms=pd.concat([ARMS, lone]))
    for unit, names in (
        ("study", ["s7"]),
        ("arm", ["s7: A", "s7: D"]),
        ("pointwise", ["s7: A", "s7: D"]),
    ):
        result = network.fit().leave_out(unit)
        assert result.labels[result.status == "not_estimable"].tolist() == names
        assert result.labels[np.isnan(result.elpd_i)].tolist() == names
        assert result.elpd == pytest.approx(np.nansum(result.elpd_i))
    assert "s7" in str(network.fit().leave_out())
    fits = {effects: network.fit(effects) for effects in ("fixed", "random")}
    assert len(ho.compare(fits).labels) == 6
    with pytest.raises(ValueError, match="nothing informs its effect"):
        network.fit().leave_out("treatment")


def test_sigma_is_reweighted_for_an_arm_far_from_the_rest():
    rng = np.random.default_rng(0)
    sds = np.repeat([1, 1, 1, 3.0], 5000)
    ipd = {
        "study": np.repeat([1, 2], 10_000),
        "treatment": np.tile(np.repeat(["A", "B"], 5000), 2),
        "y": rng.normal(size=20_000) * sds,
    }
    network = ho.Network(ipd=ipd)
    without = np.sqrt(ipd["y"][:15_000].reshape(3, -1).var(axis=1, ddof=1).mean())
    assert network.fit("fixed").leave_out().elpd_i[1] == pytest.approx(
        network.fit("fixed", sigma=without).leave_out().elpd_i[1], abs=5e-3
    )


def test_fits_pickle_and_give_contrasts():
    fitted = fit()
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(fitted)).leave_out(threads=1).elpd_i, fitted.leave_out().elpd_i
    )
    assert fitted.contrast("B", "A") == pytest.approx(fitted.parameters["d[B]"][:2])
    assert fitted.contrast("C", "B")[0] == pytest.approx(
        fitted.parameters["d[C]"].mean - fitted.parameters["d[B]"].mean
    )


def test_a_restored_fit_keeps_its_patients():
    fitted = fit(sigma=1.1)
    restored = pickle.loads(pickle.dumps(fitted))
    assert restored.leave_out("pointwise").to_dict() == fitted.leave_out("pointwise").to_dict()
    assert restored.forecasts() == fitted.forecasts()


def test_known_spreads_are_reported_with_no_uncertainty():
    parameters = fit(tau=0.4, sigma=1.1).parameters
    assert parameters["tau"] == (0.4, 0, 0.4, 0.4, 0.4, 0)
    assert parameters["sigma"] == ho.network.Parameter.known(1.1)
    assert "tau" not in fit(effects="fixed").parameters


def test_a_typo_is_scored_and_an_absurd_value_refused():
    def with_outlier(value):
        arms = ARMS.assign(y=ARMS["y"].where(ARMS.index != 1, value))
        return ho.Network(arms=arms).fit().forecasts()

    worst = max(with_outlier(1e4), key=lambda own: abs(own.observed - own.mean) / own.sd)
    assert worst.study == "s3"
    with pytest.raises(ValueError, match="millions of standard errors"):
        with_outlier(1e11)
