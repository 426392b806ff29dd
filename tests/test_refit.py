import heldout as ho
import numpy as np
import pytest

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
