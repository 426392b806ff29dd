import io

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
    assert curve.get_ydata()[500] == 0.5


@pytest.mark.parametrize(("n_groups", "size", "tau"), [(15, 40, 1.5), (30, 10, 0.5), (60, 5, 0.0)])
def test_the_pit_band_covers_calibrated_groups(n_groups, size, tau):
    rng, group = np.random.default_rng(0), np.repeat(np.arange(n_groups), size)
    eta, axes, n_outside = np.zeros((200, len(group))), drawn(ho.plots.plot_pit, [0.5]), 0
    for seed in range(100):
        y = rng.normal(0, tau, n_groups)[group] + rng.normal(size=len(group))
        source = ho.integrated_log_lik("normal", y, eta, tau=tau, sigma=1, group=group)
        ho.plots.plot_pit(ho.loo_pit(None, y, source, seed=seed), ax=axes)
        limit = axes.collections[-1].get_paths()[0].vertices[:, 1].max()
        n_outside += np.abs(axes.lines[-1].get_ydata()).max() > limit
        assert limit < 1.4 / np.sqrt(n_groups)
    assert n_outside <= 10  # Of 100 at 5%, more has a probability of 0.011.


def test_network_plots():
    network = ho.Network(arms=ROOT / "examples" / "trials.csv")
    fit = network.fit()
    assert set(network.treatments) < {
        text.get_text() for text in drawn(ho.plots.plot_network, network).texts
    }
    assert (
        drawn(ho.plots.plot_forest, fit).lines[0].get_xdata()[0]
        == fit.parameters[f"d[{network.treatments[1]}]"].mean
    )
    assert len(drawn(ho.plots.plot_forecasts, fit).get_yticks()) == len(fit.arms) - len(
        network.studies
    )
