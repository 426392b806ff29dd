"""What is read from a fit, against closed forms and the fit's own draws."""

import pickle
from html.parser import HTMLParser

import heldout as ho
import matplotlib
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import ROOT

matplotlib.use("agg")
TRIALS = ROOT / "examples" / "trials.csv"
CONTRASTS = pd.DataFrame(
    {
        "study": range(7),
        "treatment": list("BBCCCCD"),
        "baseline": list("AAAABBC"),
        "diff": [0.5, 0.9, 1.0, 1.4, -0.6, -0.1, 0.3],
        "se": [0.2, 0.3, 0.25, 0.2, 0.3, 0.35, 0.4],
    }
)
DESIGN = (CONTRASTS[["treatment"]].to_numpy() == np.array(list("BCD"))).astype(float) - (
    CONTRASTS[["baseline"]].to_numpy() == np.array(list("BCD"))
)
TAU = 0.3


def least_squares(kept=slice(None), tau=TAU):
    design, variances = DESIGN[kept], (CONTRASTS["se"].to_numpy() ** 2 + tau**2)[kept]
    covariance = np.linalg.pinv(design.T @ (design / variances[:, None]))
    return covariance @ design.T @ (CONTRASTS["diff"].to_numpy()[kept] / variances), covariance


def fit(**options):
    return ho.Network(contrasts=CONTRASTS, reference="A").fit(
        **{"tau": TAU, "prior_sd": 1e5} | options
    )


def test_contrasts_league_and_prediction_intervals():
    (mean, covariance), fitted, weights = least_squares(), fit(), np.array([-1, 0, 1])
    sd = np.sqrt(weights @ covariance @ weights)
    assert fitted.contrast("D", "B") == pytest.approx((weights @ mean, sd))
    assert fitted.league()["D", "B"].upper == pytest.approx(
        stats.norm.ppf(0.975, weights @ mean, sd)
    )
    assert fitted.league()["B", "D"].lower == pytest.approx(-fitted.relative("B")["D"].upper)
    assert fitted.contrast("D", "B", new_study=True).sd == pytest.approx(np.hypot(sd, TAU))
    assert fitted.contrast("B", "B") == (0, 0)


@pytest.mark.parametrize("table", [{"contrasts": CONTRASTS}, {"arms": TRIALS}])
def test_draws_have_the_summaries(table):
    fitted = ho.Network(**table).fit(tau_prior_sd=1)
    draws = fitted.draws(40_000)
    assert list(draws) == list(fitted.parameters)
    for name, own in fitted.parameters.items():
        found = np.quantile(draws[name], [0.025, 0.5, 0.975])
        np.testing.assert_allclose(found, own[2:5], atol=0.1 * own.sd)
    assert abs(np.corrcoef(draws["tau"], np.arange(40_000))[0, 1]) < 0.03


def test_ranks():
    mean, covariance = least_squares()
    values = np.column_stack(
        [np.zeros(10**5), np.random.default_rng(0).multivariate_normal(mean, covariance, 10**5)]
    )
    places, ranks = stats.rankdata(-values, axis=1), fit().ranks("higher")
    for name, own in zip("ABCD", places.T, strict=True):
        assert ranks[name].best == pytest.approx((own == 1).mean(), abs=0.02)
        assert ranks[name].sucra == pytest.approx((4 - own.mean()) / 3, abs=0.01)
        assert ranks[name].sucra_lower == (4 - np.quantile(own, 0.975)) / 3
    assert fit().ranks("lower")["A"].sucra == pytest.approx(1 - ranks["A"].sucra)
    np.testing.assert_allclose(ranks.probabilities.sum(axis=0), 1)


def test_deviance_of_a_fixed_effects_model():
    mean, _ = least_squares(tau=0)
    at_mean = (((CONTRASTS["diff"] - DESIGN @ mean) / CONTRASTS["se"]) ** 2).sum()
    deviance = fit(tau=0).deviance()
    assert (deviance.residual, deviance.p_d, deviance.dic) == pytest.approx(
        (at_mean + 3, 3, at_mean + 6)
    )


def test_studies():
    (whole, covariance), studies = least_squares(), fit().studies()
    for study in range(6):
        mean, spread = least_squares(np.arange(7) != study)
        row = DESIGN[study]
        sd = np.sqrt(row @ spread @ row + TAU**2 + CONTRASTS["se"][study] ** 2)
        z, shift = (CONTRASTS["diff"][study] - row @ mean) / sd, mean - whole
        assert studies[study].p_value == pytest.approx(2 * stats.norm.sf(abs(z)))
        assert studies[study].influence == pytest.approx(
            np.sqrt(shift @ np.linalg.solve(covariance, shift))
        )
    assert np.isnan(studies[6].p_value)
    assert "n/a" in str(studies)


def test_a_held_out_comparison_and_its_node_split():
    is_direct = np.isin(range(7), [4, 5])
    (mean, covariance), row = least_squares(~is_direct), DESIGN[4]
    direct = CONTRASTS[is_direct]
    variances, result = direct["se"] ** 2 + TAU**2, fit().leave_out("comparison")
    predictive = stats.multivariate_normal(
        [row @ mean] * 2, np.diag(variances) + row @ covariance @ row
    )
    scores = dict(zip(result.labels, result.elpd_i, strict=True))
    assert scores["C vs B"] == pytest.approx(predictive.logpdf(direct["diff"]))
    assert np.isnan(scores["D vs C"])

    splits, pooled = fit().node_splits(), np.average(direct["diff"], weights=1 / variances)
    assert list(splits) == [("B", "A"), ("C", "A"), ("C", "B")]
    own = splits["C", "B"]
    assert (own.direct.mean, own.indirect.mean) == pytest.approx((pooled, row @ mean))
    assert own.p_value == pytest.approx(
        2 * stats.norm.sf(abs(own.difference.mean) / own.difference.sd), abs=0.01
    )
    assert splits["B", "C"].direct.mean == -own.direct.mean
    unrelated = fit(consistency=False)
    assert unrelated.contrast("C", "B") == pytest.approx(own.direct[:2])
    with pytest.raises(ValueError, match="no common scale"):
        unrelated.league()


def test_a_held_out_study_has_no_part_in_its_own_prior():
    others = CONTRASTS[1:]
    scale = 5 * np.sqrt((others["diff"] ** 2 + others["se"] ** 2).mean())
    for value in (0.5, 50.0):
        network = ho.Network(contrasts=CONTRASTS.replace({"diff": {0.5: value}}))
        by_default, given = (network.fit(prior_sd=100, tau_prior_sd=own) for own in (None, scale))
        assert by_default.leave_out().elpd_i[0] == pytest.approx(
            given.leave_out().elpd_i[0], abs=1e-5
        )
        assert by_default.forecasts()[0].sd == pytest.approx(given.forecasts()[0].sd, rel=1e-5)


def test_held_out_comparisons_of_multi_arm_trials_integrate_over_tau():
    rng = np.random.default_rng(0)
    trials = [rng.permutation(5)[:size] for size in (2, 2, 3, 3, 4, 4, 5) * 3]
    arms = pd.DataFrame({"treatment": np.concatenate(trials)})
    arms["study"] = np.repeat(range(len(trials)), [len(own) for own in trials])
    arms["y"], arms["se"] = rng.normal(0.3 * arms["treatment"]), rng.uniform(0.1, 0.5, len(arms))
    fitted = ho.Network(arms=arms, reference=0).fit(prior_sd=3, tau_prior_sd=1)

    def log_evidence(kept):
        is_first = ~kept["study"].duplicated().to_numpy()
        same_study = kept["study"].to_numpy() == kept[["study"]].to_numpy()
        differences = (np.eye(len(kept)) - (same_study & is_first))[~is_first]
        design = differences @ np.eye(5)[kept["treatment"], 1:]
        taus = np.arange(0.01, 6, 0.02)
        densities = [
            stats.multivariate_normal.pdf(
                differences @ kept["y"],
                cov=differences * (kept["se"].to_numpy() ** 2 + tau**2 / 2) @ differences.T
                + 9 * design @ design.T,
            )
            for tau in taus
        ]
        return np.log(densities @ stats.norm.pdf(taus))

    result = fitted.leave_out("comparison")
    for label, got in zip(result.labels, result.elpd_i, strict=True):
        is_scored = arms["treatment"].isin(map(int, label.split(" vs ")))
        is_direct = is_scored.groupby(arms["study"]).transform("sum") == 2
        want = log_evidence(arms[~is_direct | is_scored]) - log_evidence(arms[~is_direct])
        assert got == pytest.approx(want, abs=1e-6)
    assert len(result.labels) == 10


def test_absolute_means():
    arms = {
        "study": list("aabb"),
        "treatment": list("ABAC"),
        "y": [10, 12, 20, 23],
        "se": [0.3] * 4,
    }
    fitted = ho.Network(arms=arms).fit("fixed")
    assert fitted.absolute("a")["C"][:2] == pytest.approx((13, 0.3 * np.sqrt(3)), abs=0.03)
    assert fitted.absolute(baseline=(5, 2))["B"].sd == pytest.approx(
        np.hypot(2, 0.3 * 2**0.5), rel=0.05
    )
    with pytest.raises(ValueError, match="need a baseline"):
        fitted.absolute()
    with pytest.raises(ValueError, match="only contrasts"):
        fit().absolute(0)


@pytest.mark.parametrize("unit", ["study", "comparison", "arm"])
def test_fits_of_other_data_are_not_compared(unit):
    arms = pd.read_csv(TRIALS)
    swapped = arms.assign(r=np.concatenate([arms["r"][1::-1], arms["r"][2:]]))
    first, second = (ho.Network(arms=own).fit("fixed").leave_out(unit) for own in (arms, swapped))
    with pytest.raises(ValueError, match="outcomes differ"):
        ho.compare({"first": first, "second": second})


def test_results_pickle_and_become_frames():
    fitted = ho.Network(arms=TRIALS).fit()
    for result in (
        fitted.relative(),
        fitted.league(),
        fitted.ranks("lower"),
        fitted.studies(),
        fitted.node_splits(),
    ):
        assert str(pickle.loads(pickle.dumps(result))) == str(result)
        assert list(result.to_frame().index) == list(result)
    contrast = fitted.contrast("Drug", "Exercise")
    assert pickle.loads(pickle.dumps(contrast)).upper == contrast.upper


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, _):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def test_the_report_has_everything_and_keeps_labels_as_text(tmp_path):
    hostile = "<script>$x^$</script>"
    network = ho.Network(arms=pd.read_csv(TRIALS).replace({"Drug": hostile}))
    fits = {"random": network.fit(), "unrelated": network.fit(consistency=False)}
    ho.network_report(tmp_path / "report.html", network, fits, better="higher")
    page = Page(tmp_path / "report.html")
    assert page.tags.count("img") == 4
    assert "script" not in page.tags
    for words in (
        hostile,
        "League table",
        "SUCRA",
        "new study",
        "DIC",
        "influence",
        "indirect",
        "marginal",
    ):
        assert words in page.text
