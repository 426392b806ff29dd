"""Relative efficiency, expectations, weights, comparison and plots."""

import io
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import arviz
import heldout
import numpy as np
import xarray
from matplotlib.figure import Figure
from scipy import special
from timing import ROOT, Speed, agree, in_r, inference_data, log_lik, race, timed


def relative_eff() -> Iterator[Speed]:
    chains = log_lik(4000, 10_000).reshape(4, 1000, -1)
    for draw in range(1, 1000):
        chains[:, draw] = 0.5 * (chains[:, draw - 1] + chains[:, draw])
    job, labelled = (
        "`relative_eff`, 4 x 1000 x 10,000",
        xarray.DataArray(chains, dims=["chain", "draw", "obs"]),
    )
    yield (
        row := race(
            job,
            lambda: heldout.relative_eff(chains),
            "ArviZ ess",
            lambda: np.exp(labelled).azstats.ess(method="mean", relative=True),
            1e-8,
        )
    )
    if in_loo := in_r(chains.transpose(1, 0, 2), "relative_eff(exp(x), cores = 2)"):
        agree(heldout.relative_eff(chains), in_loo[1], 1e-8)
        yield row._replace(peer="R loo, 2 cores", peer_seconds=in_loo[0])


def expectations() -> Iterator[Speed]:
    rng, values = np.random.default_rng(0), log_lik(4000, 2000)[None]
    x, y = rng.normal(size=values.shape), rng.normal(size=2000)
    # With one chain ArviZ takes r_eff = 1; heldout reaches ArviZ's tail length through r_eff.
    data, same_tail = (
        inference_data(values, posterior_predictive={"y": x}, observed_data={"y": y}),
        {"r_eff": 1.01},
    )
    for ours, theirs, probs in (
        ("mean", "mean", None),
        ("variance", "var", None),
        ("quantile", "quantile", 0.9),
    ):
        yield race(
            f"`expectation`, {ours}, 4000 x 2000",
            lambda ours=ours, probs=probs: (
                heldout.expectation(x, values, kind=ours, probs=probs, **same_tail).value
            ),
            "arviz.loo_expectations",
            lambda theirs=theirs, probs=probs: arviz.loo_expectations(
                data, kind=theirs, probs=probs
            )[0],
            # ArviZ interpolates between neighbouring draws by another rule than R's.
            0.02 if probs else 1e-8,
        )
    yield race(
        "`loo_pit`, 4000 x 2000",
        lambda: heldout.loo_pit(x, y, values, **same_tail).value,
        "arviz.loo_pit",
        lambda: arviz.loo_pit(data)["y"],
        1e-8,
    )
    yield race(
        "`predictive_error`, 4000 x 2000",
        lambda: heldout.predictive_error(x, y, values, **same_tail).crps,
        "arviz.loo_score",
        lambda: -arviz.loo_score(data).mean,
        1e-3,
    )


def weights() -> Iterator[Speed]:
    rng = np.random.default_rng(0)
    y, mean, sd = rng.standard_t(5, (100_000, 1)), rng.normal(0, 0.5, 30), rng.uniform(0.7, 2.5, 30)
    elpd = -0.5 * ((y - mean) / sd) ** 2 - np.log(sd)
    results = {f"m{at}": heldout.Elpd.from_pointwise(column) for at, column in enumerate(elpd.T)}
    theirs = {name: result.to_arviz() for name, result in results.items()}

    def from_arviz(method: str) -> np.ndarray:
        return arviz.compare(theirs, method=method, round_to="none")["weight"][
            list(results)
        ].to_numpy(float)

    def score(weights: np.ndarray) -> float:
        return special.logsumexp(elpd, b=weights / weights.sum(), axis=1).sum()

    (seconds, ours), (peer_seconds, peer_weights) = (
        timed(lambda: heldout.stacking_weights(elpd)),
        timed(lambda: from_arviz("stacking")),
    )
    assert score(ours) >= score(peer_weights) - 1e-9
    peer = f"arviz.compare ({score(ours) - score(peer_weights):.1g} nats short)"
    yield Speed("`stacking_weights`, 100,000 x 30", seconds, peer, peer_seconds)
    yield Speed(
        "`compare`, 100,000 x 30",
        timed(lambda: heldout.compare(results))[0],
        "arviz.compare",
        peer_seconds,
    )
    if in_loo := in_r(elpd, "stacking_weights(x)"):
        finished = len(in_loo[1]) > 0
        assert not finished or score(ours) >= score(in_loo[1]) - 1e-9
        peer = "R loo" if finished else "R loo (stopped, unfinished)"
        yield Speed("`stacking_weights`, 100,000 x 30", seconds, peer, in_loo[0])
    yield race(
        "`compare`, pseudo-BMA+, 100,000 x 30",
        lambda: heldout.compare(results, weights="pseudo-bma+").to_frame()["weight"][list(results)],
        "arviz.compare",
        lambda: from_arviz("BB-pseudo-BMA"),
        0.08,
    )


def rendered(draw: Callable[..., Any], *arguments: Any) -> float:
    return timed(lambda: draw(*arguments, ax=Figure().subplots()).figure.savefig(io.BytesIO()))[0]


def plots() -> Iterator[Speed]:
    results = {str(seed): heldout.loo(log_lik(100, 10**6, seed)) for seed in (0, 1)}
    table, pit = heldout.compare(results), np.random.default_rng(0).random(10**6)

    arguments = {
        "plot_k": results["0"],
        "plot_differences": table,
        "plot_compare": table,
        "plot_pit": pit,
    }
    return plot_rows(arguments, "a million units")


def network_plots() -> Iterator[Speed]:
    network = heldout.Network(arms=ROOT / "examples" / "trials.csv")
    fit = network.fit()
    arguments = {"plot_network": network, "plot_forest": fit, "plot_forecasts": fit}
    return plot_rows(arguments, "14 trials")


def plot_rows(arguments: Mapping[str, object], size: str) -> Iterator[Speed]:
    for name, argument in arguments.items():
        seconds = rendered(getattr(heldout.plots, name), argument)
        yield Speed(f"`{name}`, {size}, to PNG", seconds)


def run() -> Iterator[Speed]:
    for part in (relative_eff, expectations, weights, plots, network_plots):
        yield from part()
