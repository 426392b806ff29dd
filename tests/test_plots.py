import io
import itertools

import heldout as ho
import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from support import ROOT, normal_log_lik

matplotlib.use("agg")


def drawn(plot, *arguments):
    axes = Figure().subplots()
    assert plot(*arguments, ax=axes) is axes
    axes.figure.savefig(io.BytesIO())
    return axes


def test_k_plot_names_flagged_units_as_plain_text():
    log_lik = normal_log_lik(2000, 40, spread=0.05)
    log_lik[0, 7], log_lik[:, 9] = -900, -1
    result = ho.loo(log_lik, group=[f"${at:02}\\x$" for at in range(40)])
    axes = drawn(ho.plots.plot_k, result)
    assert [text.get_text() for text in axes.texts] == [r"\$07\x\$"]
    assert sum(len(line.get_xdata()) for line in axes.lines[:-1]) == 39
    with pytest.raises(ValueError, match="no Pareto k"):
        ho.plots.plot_k(ho.waic(log_lik))


def test_a_million_units_keep_their_outliers():
    values = np.random.default_rng(0).normal(size=10**6)
    values[123_456] = 40
    axes = drawn(ho.plots.plot_differences, {"a": values, "b": 0 * values}, "a", "b")
    assert len(axes.lines[0].get_xdata()) < 100_000
    assert (axes.lines[0].get_ydata().max(), axes.texts[0].get_text()) == (40, "123456")


def test_comparison_and_pit():
    table = ho.compare({"a": [-1.0, -2], "b": [-1.5, -1], "c": [-np.inf, 0]})
    assert [
        label.get_text() for label in drawn(ho.plots.plot_compare, table).get_yticklabels()
    ] == ["b", "a", "c (-inf)"]
    curve = drawn(ho.plots.plot_pit, [0.1, 0.2, 0.3, 0.4]).lines[-1]
    assert np.interp(0.5, *curve.get_data()) == 0.5


def test_the_pit_plot_marks_a_tail_and_a_measure_is_named():
    values = np.append(np.linspace(0.002, 0.998, 240), [0.999999] * 10)
    assert drawn(ho.plots.plot_pit, values).lines[1].get_xdata().min() > 0.95
    rng = np.random.default_rng(0)
    errors = {
        name: ho.predictive_error(rng.normal(0, sd, (99, 5)), np.arange(5), np.zeros((99, 5)))
        for name, sd in (("a", 1), ("b", 2))
    }
    assert (
        "crps diff" in drawn(ho.plots.plot_compare, ho.compare(errors, measure="crps")).get_xlabel()
    )


def test_network_plots():
    network = ho.Network(arms=ROOT / "examples" / "trials.csv")
    fit = network.fit()
    assert set(network.treatments) < {
        text.get_text() for text in drawn(ho.plots.plot_network, network).texts
    }
    forest = drawn(ho.plots.plot_forest, fit)
    medians = sorted(own.median for own in fit.relative().values())
    assert forest.get_xscale() == "log"
    np.testing.assert_allclose(forest.lines[0].get_xdata(), np.exp(medians))
    assert len(drawn(ho.plots.plot_forecasts, fit).get_yticks()) == len(fit.arms) - len(
        network.studies
    )


def test_no_label_is_skipped_or_covered_among_many_treatments():
    names = [f"A treatment with the long name {number}" for number in range(90)]
    table = {
        "study": range(90),
        "treatment": names,
        "baseline": ["P"] * 90,
        "diff": range(90),
        "se": [1] * 90,
    }
    forest = ho.plots.plot_forest(ho.Network(contrasts=table).fit("fixed"))
    forest.figure.savefig(io.BytesIO())
    labels = forest.get_yticklabels()
    assert [label.get_text() for label in labels] == names
    boxes = [label.get_window_extent() for label in labels]
    assert not any(a.overlaps(b) for a, b in itertools.pairwise(boxes))
