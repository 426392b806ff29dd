"""Simulated data with group effects, and draws from a Laplace approximation to their posterior."""

from dataclasses import dataclass

import heldout as ho
import numpy as np
from scipy import linalg, special

MEANS = {"normal": lambda eta: eta, "poisson": np.exp, "bernoulli": special.expit}
WEIGHTS = {"normal": np.ones_like, "poisson": lambda m: m, "bernoulli": lambda m: m * (1 - m)}


def respond(family, eta, rng):
    mean = MEANS[family](eta)
    if family == "normal":
        return rng.normal(mean)
    return (rng.poisson(mean) if family == "poisson" else rng.binomial(1, mean)).astype(float)


@dataclass
class Fit:
    family: str
    y: np.ndarray
    group: np.ndarray
    slope: np.ndarray
    tau: float
    eta: np.ndarray
    """Draws x observations, without the effects."""
    effects: np.ndarray
    """Draws x groups."""

    @property
    def mu(self):
        """The linear predictor with each group's fitted effect."""
        return self.eta + self.slope * self.effects[:, self.group]

    def new_mu(self, seed=1):
        effects = np.random.default_rng([seed, 1]).normal(0, self.tau, self.effects.shape)
        return self.eta + self.slope * effects[:, self.group]

    def in_sample(self, seed=1):
        return respond(self.family, self.mu, np.random.default_rng([seed, 2]))

    def redrawn(self, seed=1):
        return respond(self.family, self.new_mu(seed), np.random.default_rng([seed, 3]))

    def source(self, eta=None, **options):
        own = {"tau": self.tau, "group": self.group, "slope": self.slope}
        own |= {"sigma": 1} if self.family == "normal" else {}
        eta = self.eta if eta is None else eta
        return ho.integrated_log_lik(self.family, self.y, eta, **own | options)


def fit(family, n_groups, size, tau, *, seed=0, n_draws=600, slopes=False, extra=None):
    """`extra(rng, group)` gives more columns of the design, whose coefficients are N(0, 1)."""
    rng = np.random.default_rng(seed)
    group = rng.permutation(np.repeat(np.arange(n_groups), size))
    slope = rng.normal(size=len(group)) if slopes else np.ones(len(group))
    shared = np.column_stack([np.ones(len(group)), 0.4 * rng.normal(size=len(group))])
    coefficients = np.array([0.3, 1])
    if extra is not None:
        columns = extra(rng, group)
        shared = np.column_stack([shared, columns])
        coefficients = np.append(coefficients, rng.normal(size=columns.shape[1]))
    y = respond(family, shared @ coefficients + slope * rng.normal(0, tau, n_groups)[group], rng)

    n_shared = shared.shape[1]
    design = np.column_stack([shared, slope[:, None] * (group[:, None] == np.arange(n_groups))])
    prior = np.concatenate([[0.01, 0.01], np.ones(n_shared - 2), np.full(n_groups, tau**-2.0)])
    mode, precision = _laplace(family, y, design, prior)
    noise = rng.normal(size=(len(mode), n_draws))
    draws = mode + linalg.solve_triangular(linalg.cholesky(precision), noise).T
    return Fit(family, y, group, slope, tau, draws[:, :n_shared] @ shared.T, draws[:, n_shared:])


def _laplace(family, y, design, prior_precision):
    mode = np.zeros(design.shape[1])
    for _ in range(100):
        mean = MEANS[family](design @ mode)
        precision = (design.T * WEIGHTS[family](mean)) @ design + np.diag(prior_precision)
        step = np.linalg.solve(precision, design.T @ (y - mean) - prior_precision * mode)
        change = np.abs(design @ step).max()
        mode += step if family == "normal" else step / max(change, 1)
        if change < 1e-6:
            return mode, precision
    raise AssertionError("Newton's method did not converge")


def crossed(n_levels):
    return lambda rng, group: rng.integers(n_levels, size=(len(group), 1)) == np.arange(n_levels)


def covariates(count):
    return lambda rng, group: rng.normal(size=(len(group), count)) / np.sqrt(count)


def group_covariates(count):
    return lambda rng, group: rng.normal(size=(group.max() + 1, count))[group] / np.sqrt(count)
