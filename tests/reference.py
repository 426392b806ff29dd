"""PSIS as the papers state it: one column, a full sort, extended precision, no tricks."""

import math

import numpy as np


def log_sum_exp(values):
    top = values.max()
    return top + np.log(np.exp(values - top).sum())


def fit_pareto(x):
    """k and sigma of ascending exceedances (Zhang and Stephens, 2009), with the prior on k."""
    n, points = len(x), 30 + math.isqrt(len(x))
    grid = 1 - np.sqrt(points / (np.arange(1, points + 1, dtype=x.dtype) - 0.5))
    theta = 1 / x[-1] + grid / (3 * x[int(n / 4 + 0.5) - 1])
    k = np.log1p(-theta[:, None] * x).mean(axis=1)
    with np.errstate(invalid="ignore"):
        sigma = np.where(theta == 0, x.mean(), -k / theta)
    profile = n * (-np.log(sigma) - k - 1)
    estimate = (theta * np.exp(profile - log_sum_exp(profile))).sum()
    k = np.log1p(-estimate * x).mean()
    return (n * k + 5) / (n + 10), -k / estimate


def psis(log_ratios, r_eff=1.0, tail_len=None):
    """Normalised log weights and k."""
    log_weights = log_ratios.astype(np.longdouble) - log_ratios.max()
    n_draws = len(log_weights)
    if tail_len is None:
        tail_len = min(math.ceil(n_draws / 5), math.ceil(3 * math.sqrt(n_draws / r_eff)))
    order = np.argsort(log_ratios, kind="stable")
    tail, cutoff = order[-tail_len:], log_weights[order[-tail_len - 1]]
    x = np.exp(log_weights[tail]) * -np.expm1(cutoff - log_weights[tail])
    k = np.nan if np.ptp(log_ratios) == 0 else np.inf
    if tail_len >= 5 and x[0] < x[-1] and x[int(tail_len / 4 + 0.5) - 1] > 1e-300 * x[-1]:
        k, sigma = fit_pareto(x)
        quantiles = sigma / k * np.expm1(-k * np.log1p(-(np.arange(tail_len) + 0.5) / tail_len))
        log_weights[tail] = np.minimum(np.log(quantiles + np.exp(cutoff)), 0)
    return log_weights - log_sum_exp(log_weights), float(k)


def loo(column, r_eff=1.0, tail_len=None):
    log_weights, k = psis(-column, r_eff, tail_len)
    shifted = column.astype(np.longdouble) - column.min()
    elpd, weights = log_sum_exp(log_weights + shifted), np.exp(log_weights)
    variance = ((np.exp(log_weights + shifted - elpd) - weights) ** 2).sum() / r_eff
    return {
        "elpd_i": float(elpd + column.min()),
        "p_i": float(log_sum_exp(shifted) - math.log(len(column)) - elpd),
        "pareto_k": k,
        "n_eff": float(r_eff / (weights**2).sum()),
        "mcse_i": float(np.sqrt(np.log1p(variance))),
    }


def relative_eff(chains):
    """ESS / S of the mean of chains x draws values (Vehtari et al., 2021), as R computes it."""
    n = chains.shape[1] // 2
    halves = np.concatenate([chains[:, :n], chains[:, -n:]])
    centred = halves - halves.mean(axis=1, keepdims=True)
    covariance = (
        np.mean([np.correlate(half, half, "full")[n - 1 :] for half in centred], axis=0) / n
    )
    pooled = covariance[0] + halves.mean(axis=1).var(ddof=1)
    rho = 1 - (covariance[0] * n / (n - 1) - covariance) / pooled
    rho[0] = 1
    pairs = rho[: n // 2 * 2].reshape(-1, 2).sum(axis=1)
    end = next(at for at, pair in enumerate(pairs) if pair <= 0 or 2 * at >= n - 5)
    last = rho[2 * end] if pairs[end] >= 0 else max(rho[2 * end], 0)
    time = 2 * np.minimum.accumulate(pairs[:end]).sum() - 1 + last
    return halves.size / max(time, 1 / math.log10(halves.size)) / chains.size
