"""Leave-one-group-out in random-intercept models: summed, integrated, and by brute force.

The posterior of the intercept and tau is computed on a grid, so every refit is exact and no sampler
is needed.
"""

import warnings

import heldout
import numpy as np
from scipy import special, stats

N_GROUPS, N_DRAWS = 15, 4000
LEVELS = np.linspace(-12, 12, 1201)
INTERCEPT, TAU = (
    axis.ravel() for axis in np.meshgrid(np.linspace(-3, 4, 71), np.linspace(0.2, 4, 77))
)


def distribution(family: str, eta: np.ndarray) -> stats.distributions.rv_frozen:
    return (
        stats.bernoulli(special.expit(eta)) if family == "bernoulli" else stats.poisson(np.exp(eta))
    )


def three_ways(family: str, group_size: int) -> tuple[float, heldout.Elpd, heldout.Elpd]:
    """The exact elpd, and its integrated and summed estimates."""
    rng = np.random.default_rng(4)
    group = np.repeat(np.arange(N_GROUPS), group_size)
    y = distribution(family, rng.normal(0.5, 1.2, N_GROUPS)[group]).rvs(random_state=rng)

    likelihood = np.exp(np.eye(N_GROUPS)[group].T @ distribution(family, LEVELS).logpmf(y[:, None]))
    level_prior = stats.norm.pdf(LEVELS, INTERCEPT[:, None], TAU[:, None]) * (LEVELS[1] - LEVELS[0])
    by_group = np.log(level_prior @ likelihood.T)
    posterior = by_group.sum(axis=1) - 0.5 * (INTERCEPT**2 / 4 + TAU**2)
    refits = special.logsumexp(posterior[:, None] - by_group, axis=0)
    exact = (special.logsumexp(posterior) - refits).sum()

    # What a sampler would give: draws of the shared parameters, and of each group's own level.
    drawn = rng.choice(len(TAU), N_DRAWS, p=special.softmax(posterior))
    masses = ((level_prior[drawn] * own).cumsum(axis=1) for own in likelihood)
    levels = np.column_stack(
        [LEVELS[(mass < rng.random((N_DRAWS, 1)) * mass[:, -1:]).sum(axis=1)] for mass in masses]
    )

    eta = np.broadcast_to(INTERCEPT[drawn, None], (N_DRAWS, len(y)))
    integrated = heldout.loo(
        heldout.integrated_log_lik(family, y, eta, tau=TAU[drawn], group=group)
    )
    summed = heldout.loo(distribution(family, levels[:, group]).logpmf(y), group=group)
    return exact, integrated, summed


if __name__ == "__main__":
    warnings.simplefilter("ignore", heldout.ReliabilityWarning)
    for family, group_size in (("bernoulli", 30), ("poisson", 8)):
        exact, integrated, summed = three_ways(family, group_size)
        print(f"{family}: brute force {exact:.2f}")
        for name, result in (("integrated", integrated), ("summed", summed)):
            print(
                f"  {name} {result.elpd:.2f}, with {result.flagged.sum()} of {N_GROUPS} groups "
                "flagged"
            )
