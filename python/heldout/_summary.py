"""The wording of an `Elpd`'s summary and warnings."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ._base.text import Part, Table, count, listing, number, plural

if TYPE_CHECKING:
    from .elpd import Elpd

_TITLES = {
    "psis": "PSIS-LOO",
    "waic": "WAIC",
    "exact": "Exact leave-out",
    "integrated": "Integrated PSIS-LOO",
}
_UNFITTED = {
    "too_few_draws": "too few draws (at least 21 are needed)",
    "tied_tail": "the largest importance ratios are tied",
    "tail_underflow": "a few draws outweigh the rest by over 1e300",
}


def of_elpd(result: Elpd) -> list[Part]:
    rows = [["elpd", number(result.elpd), number(result.se)]]
    if result.p is not None:
        rows.append(["p", number(result.p), number(result.se_p)])
    title = _TITLES.get(result.method, result.method)
    return [*heading(title, result), Table(["", "Estimate", "SE"], rows), *diagnostics(result)]


def size(n_draws: int | None, n_obs: int) -> str:
    draws = "" if n_draws is None else f"{n_draws} draws x "
    return f"{draws}{n_obs} observation{'s' * (n_obs != 1)}"


def heading(title: str, result: Elpd) -> list[Part]:
    return [
        f"{title} from {size(result.n_draws, result.n_obs)}. Held-out unit: "
        f"{result.units.describe()}."
    ]


def diagnostics(result: Elpd) -> list[Part]:
    parts: list[Part] = []
    noun = result.units.noun
    if result.pareto_k is not None:
        mcse = "unknown while units are flagged" if result.flagged.any() else number(result.mcse, 3)
        parts += [_k_table(result), f"Monte Carlo SE of elpd: {mcse}. {_r_eff(result)}".strip()]
    if result.refitted is not None and result.refitted.any():
        labels = result.labels[result.refitted]
        parts.append(f"{count(len(labels), noun)} scored by a refit: {listing(labels)}.")
    if not result.estimable.all():
        labels = result.labels[~result.estimable]
        parts.append(
            f"{count(len(labels), noun)} not estimable from the other data, and left out of the "
            f"total: {listing(labels)}."
        )
    parts += concerns(result)
    if result.flagged.any() and result.pareto_k is not None:
        for status, reason in _UNFITTED.items():
            if len(labels := result.labels[result.status == status]):
                parts.append(f"No tail could be fitted for {listing(labels)}: {reason}.")
        parts += [
            "A high k speaks of the approximation, not of the model: the posterior without that "
            f"{noun} is too far from the full one for importance sampling to reach it.",
            _remedy(result),
        ]
    return parts


def concerns(result: Elpd) -> list[str]:
    found = []
    if result.flagged.any():
        flagged = np.flatnonzero(result.flagged)
        share = f"{len(flagged):,} of {count(result.n_units, result.units.noun)}"
        if result.pareto_k is None:
            found.append(
                f"WAIC is unreliable for {share} (p_waic above 0.4): "
                f"{listing(result.labels[flagged])}. Use loo."
            )
        else:
            worst_first = flagged[np.argsort(-result.pareto_k[flagged], kind="stable")]
            found.append(
                f"The estimate is unreliable for {share} (Pareto k above "
                f"{result.k_threshold:.2f}), worst first: {listing(result.labels[worst_first])}."
            )
    if result.n_obs == 1 and result.n_draws is not None:
        found.append(
            "There is one observation, so the SE is undefined. If the log-likelihood was already "
            "summed, pass it per observation."
        )
    return found


def _k_table(result: Elpd) -> Table:
    assert result.pareto_k is not None
    k, limit = result.pareto_k, f"{result.k_threshold:.2f}"
    bands = {
        f"good (k <= {limit})": ~result.flagged & ~np.isnan(k),
        f"bad ({limit} < k <= 1)": result.flagged & (k <= 1),
        "very bad (k > 1)": k > 1,
    }
    if np.isnan(k[result.estimable]).any():
        bands["exact or refitted"] = np.isnan(k) & result.estimable
    rows = []
    for name, inside in bands.items():
        # The ESS of a flagged unit is itself unreliable.
        trusted = inside & ~result.flagged
        ess = (
            number(float(np.fmin.reduce(result.n_eff[trusted])), 0)
            if result.n_eff is not None and trusted.any()
            else ""
        )
        rows.append([name, f"{inside.sum():,}", f"{inside.mean():.1%}", ess])
    return Table(["Pareto k", plural(result.units.noun), "share", "min. ESS"], rows)


def _r_eff(result: Elpd) -> str:
    if result.r_eff is None:
        return ""
    low, high = np.min(result.r_eff), np.max(result.r_eff)
    values = f"r_eff = {low:.3g}" if low == high else f"r_eff from {low:.3g} to {high:.3g}"
    if result.r_eff_estimated:
        return f"MCSE and ESS use {values}, estimated from the chains."
    if low == high == 1:
        return 'MCSE and ESS assume independent draws (r_eff = 1); for MCMC, pass r_eff="auto".'
    return f"MCSE and ESS assume {values}, as given."


def _remedy(result: Elpd) -> str:
    refit = f"refit without each flagged {result.units.noun} by Elpd.refit(fn)"
    if result.unit == "study":
        return "What to do: fit again with more draws (n_draws) or a smaller prior_sd."
    if result.method == "psis" and result.unit == "group":
        return (
            "What to do: if each group has a parameter of its own, integrate it out with "
            f"heldout.integrated_log_lik, since summing is then biased; or {refit}."
        )
    more_draws = "take more draws, or " if (result.k_threshold or 0) < 0.7 else ""
    return f"What to do: {more_draws}{refit}."
