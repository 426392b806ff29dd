"""Networks of trials: the example, and large simulated ones."""

import itertools
import time
from collections.abc import Iterator
from typing import Any

import heldout
import ml_nmr
import numpy as np
import pandas as pd
from scipy import special, stats
from timing import ROOT, Speed, agree, alone, command, timed


def refits(table: pd.DataFrame) -> tuple[float, float]:
    """Leave-study-out by one NumPyro chain per study, compiled once. The seconds of sampling alone,
    and the elpd."""
    import jax
    import numpyro
    from numpyro import distributions, infer

    study, treatment = (pd.factorize(table[column])[0] for column in ("study", "treatment"))
    baseline, r, n = (
        np.unique(study, return_index=True)[1][study],
        table["r"].to_numpy(),
        table["n"].to_numpy(),
    )

    def model(kept: Any) -> None:
        mu = numpyro.sample("mu", distributions.Normal(0, 100).expand([study.max() + 1]))
        d = jax.numpy.append(
            0.0, numpyro.sample("d", distributions.Normal(0, 100).expand([treatment.max()]))
        )
        effects = numpyro.sample("tau", distributions.HalfNormal(5)) * numpyro.sample(
            "z", distributions.Normal(0, 0.5**0.5).expand([len(r)])
        )
        eta = numpyro.deterministic(
            "eta", mu[study] + d[treatment] - d[treatment[baseline]] + effects - effects[baseline]
        )
        numpyro.sample("r", distributions.BinomialLogits(eta, n).mask(kept), obs=r)

    @jax.jit
    def sample(key: Any, kept: Any) -> Any:
        sampler = infer.MCMC(
            infer.NUTS(model), num_warmup=500, num_samples=4000, progress_bar=False
        )
        sampler.run(key, kept)
        return sampler.get_samples()["eta"]

    seconds = total = 0.0
    for number in range(study.max() + 1):
        held, start = study == number, time.perf_counter()
        eta = np.asarray(sample(jax.random.key(number), ~held), float)[:, held]
        seconds += time.perf_counter() - start
        log_lik = _log_split(eta - eta.mean(axis=1, keepdims=True), r[held], n[held])
        total += special.logsumexp(log_lik, b=1 / len(eta))
    return seconds, total


def _log_split(eta: np.ndarray, r: np.ndarray, n: np.ndarray) -> np.ndarray:
    """Of the events between the arms given their total, for draws x arms of log odds."""
    p = special.expit(eta + special.logit(r.sum() / n.sum()))
    roots = np.exp(2j * np.pi * np.arange(n.sum() + 1) / (n.sum() + 1))
    transform = np.prod((1 + p[..., None] * (roots - 1)) ** n[:, None], axis=1)
    of_total = (transform * roots ** -r.sum()).mean(axis=1).real
    return stats.binom.logpmf(r, n, p).sum(axis=1) - np.log(of_total.clip(1e-15))


def simulated(n_studies: int, per_arm: int = 0) -> dict[str, np.ndarray]:
    """Two-arm trials among 30 treatments; with `per_arm`, as patient rows with a covariate."""
    rng = np.random.default_rng(0)
    other = 1 + np.arange(n_studies) % 29
    treatment = np.column_stack(
        [np.where(np.arange(n_studies) < 58, 0, rng.integers(0, other)), other]
    ).ravel()
    study = np.repeat(np.arange(n_studies), 2)
    level = (
        rng.normal(-1, 0.5, n_studies)[study]
        + rng.normal(0, 0.4, 30)[treatment]
        + rng.normal(0, 0.2, len(study))
    )
    if not per_arm:
        return {"study": study, "treatment": treatment, "level": level}
    x = rng.normal(size=len(study) * per_arm)
    return {
        "study": study.repeat(per_arm),
        "treatment": treatment.repeat(per_arm),
        "x": x,
        "y": level.repeat(per_arm) + 0.5 * x + rng.normal(size=len(x)),
    }


def arms(n_studies: int, family: str, shift: float = 0.0, size: int = 200) -> dict[str, np.ndarray]:
    table, rng = simulated(n_studies), np.random.default_rng(1)
    level = table.pop("level")
    if family == "normal":
        return table | {
            "y": level + rng.normal(0, 0.15, len(level)),
            "se": np.full(len(level), 0.15),
        }
    return table | {
        "r": rng.binomial(size, special.expit(level + shift)),
        "n": np.full(len(level), size),
    }


def cross_validated(unit: str, modifiers: tuple[str, ...], **table: Any) -> float:
    return timed(lambda: heldout.Network(**table).fit(modifiers=modifiers).leave_out(unit))[0]


def run() -> Iterator[Speed]:
    path = ROOT / "examples" / "trials.csv"
    seconds, elpd = timed(lambda: heldout.Network(arms=path).fit().leave_out().elpd)
    peer_seconds, want = refits(pd.read_csv(path))
    agree(elpd, want, 1)  # The refits' own Monte Carlo error.
    job = "14 binomial trials: fit and leave-study-out"
    yield (row := Speed(job, seconds, "NumPyro refits", peer_seconds))
    yield row._replace(
        job="the same, by `heldout network`",
        seconds=timed(lambda: command("network", "--arms", path))[0],
    )

    for family, count in itertools.product(("normal", "binomial"), (100, 1000)):
        seconds = cross_validated("study", (), arms=arms(count, family))
        yield Speed(f"{count} {family} studies, 30 treatments", seconds)
    # Beside the same studies at a rate near 30%, above.
    for name, shift in (("2%", -3.0), ("0.2%", -5.3)):
        seconds = cross_validated("study", (), arms=arms(100, "binomial", shift))
        yield Speed(f"100 binomial studies, 30 treatments, events in {name}", seconds)
    network = heldout.Network(arms=arms(100, "binomial"))
    fit = network.fit()
    readings = {
        "league table": fit.league,
        "prediction intervals": lambda: fit.relative(new_study=True),
        "league table of prediction intervals": lambda: fit.league(new_study=True),
        "fit and table of studies": lambda: network.fit().studies(),
        "deviance": fit.deviance,
        "leave-comparison-out": lambda: fit.leave_out("comparison"),
        "node splits": fit.node_splits,
    }
    for name, reading in readings.items():
        yield alone(f"100 binomial studies, 30 treatments: {name}", reading)
    for count in (100, 300):
        seconds = cross_validated("comparison", (), arms=arms(count, "normal"))
        yield Speed(f"{count} normal studies, 30 treatments: leave-comparison-out", seconds)
    yield from ml_nmr.run()
    for unit, per_arm in itertools.product(("study", "pointwise"), (500, 5000)):
        seconds = cross_validated(unit, ("x",), ipd=simulated(100, per_arm))
        yield Speed(f"{200 * per_arm:,} patients in 100 studies, by {unit}", seconds)
