import heldout as ho
import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure
from scipy import stats

GROUP = np.repeat(list("abcde"), 8)
DESIGN = np.column_stack([np.ones(40), GROUP[:, None] == np.array(list("abcde"))])
Y = np.random.default_rng(0).normal(size=40) + DESIGN[:, 1:] @ [0.5, -1, 0, 1, 0.3]
MODEL = ho.GaussianModel(DESIGN, Y, noise_var=1, prior_var=1)


def flagged_result():
    result = ho.loo(MODEL.log_lik(MODEL.sample(1000)), group=GROUP)
    assert result.flagged.sum() >= 3
    return result


def held_out_draws(label):
    without = ho.GaussianModel(DESIGN[label != GROUP], Y[label != GROUP], noise_var=1, prior_var=1)
    return np.asarray(MODEL.log_lik(without.sample(20_000)))[:, label == GROUP]


@pytest.mark.parametrize(
    "shape",
    [
        lambda x: x,
        lambda x: x.sum(axis=1),
        lambda x: x.reshape(4, -1, 8),
        lambda x: x.sum(axis=1).reshape(4, -1),
    ],
)
def test_refits_reach_the_exact_answer(shape):
    before = flagged_result()
    after = before.refit(lambda label: shape(held_out_draws(label)))
    redone = before.flagged
    assert (np.abs(after.elpd_i - MODEL.leave_out(GROUP).elpd_i) < 4 * after.mcse_i)[redone].all()
    np.testing.assert_array_equal(after.elpd_i[~redone], before.elpd_i[~redone])
    assert after.method_i.tolist() == np.where(redone, "refit", "psis").tolist()
    assert not after.flagged.any()
    assert "scored by a refit" in str(after)
    assert ho.Elpd.from_dict(after.to_dict()).to_dict() == after.to_dict()


def test_finished_refits_survive_a_failure():
    before, calls = flagged_result(), []

    def flaky(label):
        calls.append(label)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return held_out_draws(label)

    with pytest.raises(KeyboardInterrupt) as caught:
        before.refit(flaky)
    assert caught.value.partial.labels[caught.value.partial.refitted].tolist() == calls[:2]
    whole = before.refit(flaky)
    assert len(calls) == before.flagged.sum() + 1
    assert (
        whole.elpd
        == caught.value.partial.refit(held_out_draws).elpd
        == before.refit(held_out_draws).elpd
    )


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (np.zeros((100, 3)), r"shape \(100, 3\)"),
        (np.zeros((8, 100)), r"shape \(8, 100\)"),
        ([0, np.nan], "nan at position 1"),
        (0.0, "at least 2 draws"),
    ],
)
def test_bad_draws_are_refused(returned, message):
    with pytest.raises(ValueError, match=message):
        flagged_result().refit(lambda label: returned)


def test_a_refit_that_cannot_reach_an_outlier_stays_flagged():
    rng, y = np.random.default_rng(0), np.append(np.zeros(9), 20)

    def draws(kept):
        return rng.normal(kept.mean(), len(kept) ** -0.5, (4000, 1))

    def without(row):
        return stats.norm.logpdf(y[row], draws(np.delete(y, row)))

    before = ho.loo(stats.norm.logpdf(y, draws(y)))
    with pytest.warns(ho.ReliabilityWarning, match="The refit is unreliable for 1 of 10"):
        after = before.refit(without, units=[0, 9])
    assert after.labels[after.refitted].tolist() == [0, 9]
    assert after.labels[after.flagged].tolist() == [9]
    exact = stats.norm.logpdf(0, 20 / 9, (10 / 9) ** 0.5)
    assert after.elpd_i[0] == pytest.approx(exact, abs=4 * after.mcse_i[0])
    assert ho.Elpd.from_dict(after.to_dict()).flagged.tolist() == after.flagged.tolist()

    table = ho.compare({"before": before, "after": after})
    assert table.n_refitted.tolist() == [0, 2]
    assert "psis + 2 refits" in str(table)
    assert "after a refit, so its elpd may be too low" in " ".join(table.cautions)
    axes = ho.plots.plot_k(after, ax=Figure().subplots())
    assert sum(len(line.get_xdata()) for line in axes.lines if line.get_marker() == "s") == 2


def test_units_are_chosen_by_label_or_by_flag():
    exact = MODEL.leave_out(GROUP)
    for units in ("b", ["b"], np.array(list("abcde")) == "b"):
        after = exact.refit(held_out_draws, units=units)
        assert after.method_i.tolist() == ["exact", "refit", "exact", "exact", "exact"]
        assert after.elpd_i[1] == pytest.approx(exact.elpd_i[1], abs=4 * after.mcse_i[1])
    with pytest.raises(ValueError, match=r"labels of the units .* got z"):
        exact.refit(held_out_draws, units=["a", "z"])


def test_a_refit_is_judged_by_its_own_draws():
    before = flagged_result()
    assert before.refit(lambda label: held_out_draws(label)[:15].sum(axis=1)).flagged.sum() >= 3

    def with_a_stuck_chain(label):
        chains = held_out_draws(label).sum(axis=1).reshape(4, -1)
        return chains - np.array([[0], [0], [0], [30]])

    np.testing.assert_array_equal(before.refit(with_a_stuck_chain).unmixed, before.flagged)


def test_chains_are_never_summed_as_observations():
    before = ho.loo(np.random.default_rng(0).normal(-1, 0.3, (100, 400)), group=np.arange(400) % 2)
    with pytest.raises(ValueError, match="which axes are draws"):
        before.refit(lambda label: np.full((4, 200), -5.0), units=[0])
    for returned in (
        np.full((4, 200, 1), -5.0),
        xr.DataArray(np.full((4, 200), -5.0), dims=["chain", "draw"]),
    ):
        assert before.refit(lambda label, own=returned: own, units=[0]).elpd_i[0] == -5
