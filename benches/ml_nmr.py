"""The nine plaque psoriasis trials, against NumPyro refits that share none of heldout's code.

The data are not part of this project. Without them this yields nothing.
"""

import sys
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize, special, stats
from timing import ROOT, Speed, agree, timed

sys.path.append(str(ROOT / "tests"))
from psoriasis import AT, MODEL, psoriasis, tables
from support import REAL

COVARIATES = list(AT)
N_POINTS, N_DRAWS = 64, 4000
"""As multinma has them by default."""


class People(NamedTuple):
    """Patients, and then the points of each aggregate arm."""

    x: np.ndarray
    arm: np.ndarray
    y: np.ndarray
    """Of the patients alone."""
    arms: pd.DataFrame


def _points(arm: Any, correlation: np.ndarray) -> np.ndarray:
    normal = stats.qmc.MultivariateNormalQMC(np.zeros(5), correlation, rng=0).random(N_POINTS)
    u = dict(zip(COVARIATES, special.ndtr(normal).T, strict=True))
    columns = {name: u[name] > 1 - arm[name] for name in ("prevsys", "psa")}
    for name in ("durnpso", "weight"):
        mean, sd = arm[f"{name}_mean"], arm[f"{name}_sd"]
        columns[name] = stats.gamma.ppf(u[name], (mean / sd) ** 2, scale=sd**2 / mean)
    grid = special.ndtri((np.arange(1000) + 0.5) / 1000)

    def misfit(logit: np.ndarray) -> list[float]:
        bsa = 100 * special.expit(logit[0] + logit[1] * grid)
        return [bsa.mean() - arm["bsa_mean"], bsa.std() - arm["bsa_sd"]]

    centre, spread = optimize.fsolve(misfit, [-1, 1])
    columns["bsa"] = 100 * special.expit(centre + spread * special.ndtri(u["bsa"]))
    return np.column_stack([columns[name] for name in COVARIATES])


def _people() -> People:
    ipd, aggregate = tables()
    by_arm = ipd.groupby(["study", "treatment"])
    arms = pd.concat(
        [by_arm["y"].agg(r="sum", n="size").reset_index(), aggregate], ignore_index=True
    )
    correlation = ipd[COVARIATES].corr("spearman").to_numpy()
    x = np.vstack(
        [ipd[COVARIATES], *(_points(arm, correlation) for _, arm in aggregate.iterrows())]
    )
    of_points = np.arange(by_arm.ngroups, len(arms)).repeat(N_POINTS)
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    return People(x, np.concatenate([by_arm.ngroup(), of_points]), ipd["y"].to_numpy(), arms)


def _sampler(people: People, is_random: bool) -> Any:
    """From a key and a flag per arm to draws of the arms' intercepts and slopes; compiled once."""
    import jax
    import numpyro
    from numpyro import distributions, infer

    jnp, arms, n_patients = jax.numpy, people.arms, len(people.y)
    study = pd.factorize(arms["study"])[0]
    treatment = pd.Categorical(arms["treatment"], ["PBO", *MODEL["classes"]]).codes
    kind = np.array([0, *(1 + (own == "IL") for own in MODEL["classes"].values())])[treatment]
    first = people.arm[n_patients]
    r, n = (arms[name].to_numpy()[first:] for name in "rn")

    def model(kept: Any) -> None:
        def normal(name: str, sd: float, *shape: int) -> Any:
            return numpyro.sample(name, distributions.Normal(0, sd).expand(shape))

        intercept = normal("mu", 10, study.max() + 1)[study]
        intercept += jnp.append(0.0, normal("d", 10, treatment.max()))[treatment]
        if is_random:
            tau = numpyro.sample("tau", distributions.HalfNormal(MODEL["tau_prior_sd"]))
            intercept += tau * normal("z", 0.5**0.5, len(arms))
        slopes = normal("beta", 10, 5) + jnp.vstack([jnp.zeros(5), normal("gamma", 10, 2, 5)])[kind]
        numpyro.deterministic("intercept", intercept)
        numpyro.deterministic("slopes", slopes)
        eta = intercept[people.arm] + (slopes[people.arm] * people.x).sum(axis=1)
        p = jax.scipy.special.ndtr(eta).clip(1e-6, 1 - 1e-6)
        patients = distributions.Bernoulli(p[:n_patients]).mask(kept[people.arm[:n_patients]])
        numpyro.sample("y", patients, obs=people.y)
        averaged = p[n_patients:].reshape(-1, N_POINTS).mean(axis=1)
        numpyro.sample("r", distributions.Binomial(n, averaged).mask(kept[first:]), obs=r)

    @jax.jit
    def sample(key: Any, kept: Any) -> Any:
        kernel = infer.NUTS(
            model, dense_mass=True, init_strategy=infer.init_to_median, max_tree_depth=8
        )
        chain = infer.MCMC(kernel, num_warmup=500, num_samples=N_DRAWS, progress_bar=False)
        chain.run(key, kept)
        return chain.get_samples()["intercept"], chain.get_samples()["slopes"]

    return lambda number, kept: [
        np.asarray(own, float) for own in sample(jax.random.key(number), kept)
    ]


def _log_count(p: np.ndarray, count: int) -> np.ndarray:
    """Of that many events among draws x patients, by the saddlepoint formula."""
    shift, log_odds = np.zeros((len(p), 1)), special.logit(p)
    for _ in range(4):
        tilted = special.expit(log_odds + shift)
        variance = (tilted * (1 - tilted)).sum(axis=1, keepdims=True)
        last, shift = (
            shift,
            shift + np.clip((count - tilted.sum(axis=1, keepdims=True)) / variance, -1, 1),
        )
    log_generating = np.log1p(p * np.expm1(last)).sum(axis=1)
    return log_generating - count * last[:, 0] - 0.5 * np.log(2 * np.pi * variance[:, 0])


def _log_split(
    people: People, held: np.ndarray, intercepts: np.ndarray, slopes: np.ndarray
) -> np.ndarray:
    """Of a study's events between its arms, given their total, with the baseline summed out."""
    numbers, arms = np.flatnonzero(held), people.arms[held]
    eta = [intercepts[:, [arm]] + slopes[:, arm] @ people.x[people.arm == arm].T for arm in numbers]
    total, sizes = arms["r"].sum(), arms["n"].to_numpy()
    level = -np.mean([own.mean(axis=1) for own in eta], axis=0)[:, None]
    for _ in range(8):
        expected = sum(
            n * special.ndtr(own + level).mean(axis=1) for own, n in zip(eta, sizes, strict=True)
        )
        slope = sum(
            n * stats.norm.pdf(own + level).mean(axis=1) for own, n in zip(eta, sizes, strict=True)
        )
        level += np.clip((total - expected) / slope, -0.5, 0.5)[:, None]
    step, terms = 1.2 / np.sqrt(sizes.sum()), []
    for shift in step * np.arange(-6, 7):
        term = 0.0
        for own, arm, r, n in zip(eta, numbers, arms["r"], sizes, strict=True):
            p = special.ndtr(own + level + shift).clip(1e-12, 1 - 1e-12)
            has_patients = arm < people.arm[len(people.y)]
            term += _log_count(p, r) if has_patients else stats.binom.logpmf(r, n, p.mean(axis=1))
        terms.append(term)
    # Summed over the baseline, the total's probability is one over the slope of its mean.
    return special.logsumexp(terms, axis=0, b=step) + np.log(slope)


def refits(is_random: bool) -> tuple[float, dict[str, tuple[float, float]]]:
    """The seconds of sampling alone, and each study's elpd with its Monte Carlo SE."""
    people, seconds, scores = _people(), 0.0, {}
    sample = _sampler(people, is_random)
    for number, study in enumerate(people.arms["study"].unique()):
        held, start = (people.arms["study"] == study).to_numpy(), time.perf_counter()
        draws = sample(number, ~held)
        seconds += time.perf_counter() - start
        split = np.exp(_log_split(people, held, *draws))
        batches = split.reshape(20, -1).mean(axis=1)
        scores[study] = np.log(split.mean()), batches.std(ddof=1) / split.mean() / 20**0.5
    return seconds, scores


def run() -> Iterator[Speed]:
    if not REAL.is_dir():
        return
    studies = pd.concat(tables())["study"].unique()
    for effects in ("fixed", "random"):
        seconds, result = timed(
            lambda own=effects: psoriasis(studies).fit(own, **MODEL).leave_out()
        )
        peer_seconds, scores = refits(effects == "random")
        for study, elpd, mcse in zip(result.labels, result.elpd_i, result.mcse_i, strict=True):
            want, error = scores[study]
            print(
                f"{effects} {study}: {elpd:.3f} against {want:.3f} ({error:.3f})", file=sys.stderr
            )
            # The refits' points and formulas add about 0.03.
            agree(elpd, want, 4 * np.hypot(mcse, error) + 0.03)
        job = f"Psoriasis ML-NMR, 9 studies, {effects} effects: fit and leave-study-out"
        yield Speed(job, seconds, "NumPyro refits", peer_seconds)
