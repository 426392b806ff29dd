"""`integrated_log_lik`, against adaptive Gauss-Hermite quadrature in NumPy."""

from collections.abc import Iterator

import heldout
import numpy as np
from scipy import special
from timing import Memory, Speed, agree, in_new_process, race, timed

N_GROUPS, SIZE = 500, 20


def gauss_hermite(
    family: str, y: np.ndarray, eta: np.ndarray, tau: np.ndarray, n_nodes: int, pooled: bool
) -> np.ndarray:
    """Vectorised over groups and batches of draws. `pooled` sums a Poisson group's means first."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(n_nodes)
    y, results = y.reshape(N_GROUPS, SIZE), []
    total, constant = y.sum(axis=1), special.gammaln(y + 1).sum(axis=1)
    for first in range(0, len(eta), 16):
        linear, sd = (
            eta[first : first + 16].reshape(-1, N_GROUPS, SIZE),
            tau[first : first + 16, None],
        )
        fixed = np.einsum("sgi,gi->sg", linear, y) - constant
        if pooled:
            linear = np.log(np.exp(linear).sum(axis=2, keepdims=True))
        mode, step = np.zeros_like(fixed), np.inf
        while np.abs(step).max() > 1e-2:
            mean = np.exp(linear + mode[..., None])
            if family == "bernoulli":
                mean /= 1 + mean
            curvature = (mean * (1 - mean) if family == "bernoulli" else mean).sum(axis=2) + sd**-2
            step = np.clip((total - mean.sum(axis=2) - mode / sd**2) / curvature, -1, 1)
            mode += step
        terms = []
        for node in nodes:
            effect = mode + node / np.sqrt(curvature)
            mean = np.exp(linear + effect[..., None])
            terms.append(
                total * effect
                - (np.log1p(mean) if family == "bernoulli" else mean).sum(axis=2)
                - 0.5 * (effect / sd) ** 2
                + 0.5 * node**2
            )
        top = terms[n_nodes // 2]
        results.append(
            fixed
            + top
            + np.log(
                np.tensordot(weights, np.exp(terms - top), 1)
                / (sd * np.sqrt(2 * np.pi * curvature))
            )
        )
    return np.concatenate(results)


def against_numpy(family: str, pooled: bool) -> Speed:
    rng, group = np.random.default_rng(0), np.repeat(np.arange(N_GROUPS), SIZE)
    x, tau = rng.normal(size=len(group)), rng.normal(1, 0.05, 4000)
    eta, truth = (
        rng.normal(0, 0.05, (4000, 1)) + rng.normal(0.5, 0.02, (4000, 1)) * x,
        0.5 * x + rng.normal(size=N_GROUPS)[group],
    )
    y = (
        rng.binomial(1, special.expit(truth))
        if family == "bernoulli"
        else rng.poisson(np.exp(truth))
    ).astype(float)
    seconds, ours = timed(
        lambda: np.asarray(heldout.integrated_log_lik(family, y, eta, tau=tau, group=group))
    )
    widest = np.argsort(tau)[-16:]
    n_nodes = next(
        count
        for count in range(5, 99, 2)
        if np.abs(
            gauss_hermite(family, y, eta[widest], tau[widest], count, pooled) - ours[widest]
        ).max()
        < 1e-6
    )
    peer_seconds, theirs = timed(lambda: gauss_hermite(family, y, eta, tau, n_nodes, pooled))
    agree(ours, theirs, 2e-6)
    peer = f"NumPy, {n_nodes} nodes{', on pooled counts' * pooled}"
    return Speed(
        f"`integrated_log_lik`, {family}, 4000 x 10,000 in 500 groups", seconds, peer, peer_seconds
    )


def refits() -> Speed:
    rng = np.random.default_rng(0)
    flagged, draws = heldout.loo(5 * np.log(rng.random((4000, 1000)))), rng.normal(size=4000)
    return race(
        "`Elpd.refit`, 1000 units, less the refits",
        lambda: flagged.refit(lambda label: draws).elpd_i,
        "SciPy logsumexp per unit",
        lambda: [special.logsumexp(draws, b=1 / 4000) for _ in range(1000)],
        1e-12,
    )


def run() -> Iterator[Speed | Memory]:
    for family, pooled in (("bernoulli", False), ("poisson", False), ("poisson", True)):
        yield against_numpy(family, pooled)
    yield refits()
    call = (
        "heldout.loo(heldout.integrated_log_lik('bernoulli', np.arange(10_000) % 2, x, tau=1, "
        "group=np.arange(10_000) % 500))"
    )
    peak, before = in_new_process(
        f"x = np.random.default_rng(0).random((4000, 10_000)); print(peak()); {call}"
    )
    yield Memory(
        "`loo` of `integrated_log_lik`, 4000 x 10,000: beyond the input", peak - float(before)
    )
