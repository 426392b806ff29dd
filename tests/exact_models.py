"""Small models with independent posterior draws and exact leave-out densities, by quadrature.

Each has a scale `tau` ~ half-normal(`TAU_SD`) on a fine grid, and noise of sd 1 where it has noise.
"""

from typing import NamedTuple

import numpy as np
from scipy import special, stats

TAU_SD = 3.0
MEAN_SD = 5.0
LOG_TAUS = np.linspace(-6, 3.5, 950)
TAUS = np.exp(LOG_TAUS)
LOG_PRIOR = stats.halfnorm.logpdf(TAUS, scale=TAU_SD) + LOG_TAUS
CHAINS = (4, 1000)


class Case(NamedTuple):
    y: np.ndarray
    group: np.ndarray
    draws: dict
    """Chains x draws x each parameter."""
    elpd: np.ndarray
    """Of each group, given all the others."""


def pick(log_weights, rng):
    return rng.choice(log_weights.size, np.prod(CHAINS), p=special.softmax(log_weights.ravel()))


def by_chain(**draws):
    return {name: own.reshape(*CHAINS, *own.shape[1:]) for name, own in draws.items()}


class Linear(NamedTuple):
    """y ~ N(mean + design u, 1), where u is tau x `root` x standard normals."""

    design: np.ndarray
    root: np.ndarray

    def log_joint(self, y, rows):
        """On the grid, for these rows of y."""
        effects = (self.design @ self.root)[rows]
        fixed = np.eye(len(effects)) + MEAN_SD**2
        covariance = fixed + TAUS[:, None, None] ** 2 * (effects @ effects.T)
        squares = np.linalg.solve(covariance, y[rows]) @ y[rows]
        return LOG_PRIOR - 0.5 * (squares + np.linalg.slogdet(2 * np.pi * covariance)[1])

    def log_evidence(self, y, rows):
        return special.logsumexp(self.log_joint(y, rows))

    def draws(self, y, rng):
        tau = TAUS[pick(self.log_joint(y, slice(None)), rng)]
        x = np.column_stack([np.ones(len(y)), self.design @ self.root])
        scales = np.column_stack([np.full(len(tau), MEAN_SD), *[tau] * self.root.shape[1]])
        covariance = np.linalg.inv(x.T @ x + np.eye(x.shape[1]) / scales[:, None] ** 2)
        noise = np.linalg.cholesky(covariance) @ rng.normal(size=(*scales.shape, 1))
        drawn = covariance @ (x.T @ y) + noise[..., 0]
        u = drawn[:, 1:] @ self.root.T
        return by_chain(mean=drawn[:, 0], tau=tau, u=u, z=u / tau[:, None])

    def case(self, y, group, seed):
        whole = self.log_evidence(y, slice(None))
        elpd = [whole - self.log_evidence(y, group != own) for own in np.unique(group)]
        return Case(y, group, self.draws(y, np.random.default_rng(seed)), np.array(elpd))


def effects_case(root, size=6, seed=0, shift=0.0):
    """A group of `size` observations for each row of `root`. `shift` moves the first group."""
    rng, n_groups = np.random.default_rng(1), len(root)
    group = np.repeat(np.arange(n_groups), size)
    y = 1 + (2 * root @ rng.normal(size=root.shape[1]))[group] + rng.normal(size=len(group))
    return Linear(np.eye(n_groups)[group], root).case(y + shift * (group == 0), group, seed)


def independent(n_groups=8, **options):
    return effects_case(np.eye(n_groups), **options)


def zero_sum(n_groups=6, **options):
    return effects_case(np.linalg.svd(np.eye(n_groups) - 1 / n_groups)[0][:, :-1], **options)


def random_walk(n_groups=10, **options):
    return effects_case(np.tril(np.ones((n_groups, n_groups))), **options)


def _from_grid(log_prior, by_group):
    """`by_group` is each group's log marginal likelihood, on the last axis."""
    joint = log_prior + by_group.sum(-1)
    without = special.logsumexp(joint[..., None] - by_group, axis=tuple(range(joint.ndim)))
    return joint, special.logsumexp(joint) - without


def gamma_effects(seed=0):
    """y ~ Poisson(3 u), where u ~ gamma(tau, tau)."""
    rng, group = np.random.default_rng(2), np.repeat(np.arange(12), 4)
    y = rng.poisson(3 * rng.gamma(1.2, 1 / 1.2, 12)[group])
    total, shape = np.bincount(group, y), TAUS[:, None]
    constant = np.bincount(group, y * np.log(3) - special.gammaln(y + 1))
    by_group = constant + shape * np.log(shape) - special.gammaln(shape)
    by_group += special.gammaln(shape + total) - (shape + total) * np.log(shape + 12)
    (joint, elpd), rng = _from_grid(LOG_PRIOR, by_group), np.random.default_rng(seed)
    tau = TAUS[pick(joint, rng)]
    return Case(
        y,
        group,
        by_chain(tau=tau, u=rng.gamma(tau[:, None] + total, 1 / (tau[:, None] + 12))),
        elpd,
    )


def heavy_effects(degrees, seed=0):
    """y ~ N(u, 1), where u ~ Student t(degrees, 0, tau). One group is far out."""
    rng, group = np.random.default_rng(3), np.repeat(np.arange(10), 4)
    y = np.append(14, 1.5 * rng.normal(size=9))[group] + rng.normal(size=40)
    u = np.linspace(-10, 20, 3001)
    log_lik = stats.norm.logpdf(y[:, None], u).reshape(10, 4, -1).sum(1)
    prior = stats.t.pdf(u, degrees, scale=np.maximum(TAUS, 0.02)[:, None]) * (u[1] - u[0])
    by_group = np.log(prior @ np.exp(log_lik).T)
    (joint, elpd), rng = _from_grid(LOG_PRIOR, by_group), np.random.default_rng(seed)
    at = pick(joint, rng)
    effects = []
    for own in np.exp(log_lik):
        below = np.cumsum(prior[at] * own, axis=1)
        effects.append(u[(below < rng.uniform(size=(len(at), 1)) * below[:, -1:]).sum(1)])
    return Case(y, group, by_chain(tau=TAUS[at], u=np.transpose(effects)), elpd)


def assert_right(result, elpd, within=0.2):
    """`within` is over three Monte Carlo errors of the worst unit that is trusted."""
    assert not result.flagged.any()
    np.testing.assert_allclose(result.elpd_i, elpd, atol=within, rtol=0)
    # The quadrature is good to 0.005.
    assert abs(result.elpd - elpd.sum()) < 4 * result.mcse + 0.005
