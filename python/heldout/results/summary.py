"""The wording of a result's summary and warnings."""

import numpy as np

from .. import _core
from .._base.text import Part, Table, count, listing, number, plural
from .._base.types import Flags
from .estimates import Estimates
from .methods import method_named, remedy_for
from .reliability import share_of, unmixed_concerns

_UNFITTED = {
    "too_few_draws": "too few draws (at least 21 are needed)",
    "tied_tail": "the largest importance ratios are tied",
    "tail_underflow": "a few draws outweigh the rest by over 1e300",
}
_SCORED = {
    "psis": "by plain PSIS",
    "integrated": "with own parameters integrated out",
    "moment_matching": "by moment matching",
    "refit": "by a refit",
}


def of_estimates(result: Estimates) -> list[Part]:
    rows = [["elpd", number(result.elpd), number(result.se)]]
    if result.p is not None:
        rows.append(["p", number(result.p), number(result.se_p)])
    title = method_named(result.method).title
    return [heading(title, result), Table(["", "Estimate", "SE"], rows), *diagnostics(result)]


def size(n_draws: int | None, n_obs: int) -> str:
    draws = "" if n_draws is None else f"{n_draws} draws x "
    return f"{draws}{n_obs} {'observation' if n_obs == 1 else 'observations'}"


def heading(title: str, result: Estimates) -> str:
    return (
        f"{title} from {size(result.n_draws, result.n_obs)}. Held-out unit: "
        f"{result.units.describe()}."
    )


def diagnostics(result: Estimates) -> list[Part]:
    parts: list[Part] = []
    noun = result.units.noun
    if result.pareto_k is not None:
        parts.append(_k_table(result))
    if result.mcse is not None:
        mcse = "unknown while units are flagged" if result.flagged.any() else number(result.mcse, 3)
        parts.append(f"Monte Carlo SE of elpd: {mcse}. {_r_eff(result)}".strip())
    parts += [*_draws_and_sample(result), *_fits(result), *_other_methods(result)]
    if result.refitted.any() and _are_refits_unchecked(result):
        parts.append(
            "Those refits were stored without a diagnostic. To check them, call "
            "result.refit(fn, units=result.refitted)."
        )
    if len(left_out := result.labels[~result.estimable]):
        parts.append(
            f"{count(len(left_out), noun)} not estimable from the other data, and left out of the "
            f"total: {listing(left_out)}."
        )
    return [*parts, *concerns(result), *([] if result.is_poor_approximation else _advice(result))]


def _draws_and_sample(result: Estimates) -> list[str]:
    lines = []
    if (k := result.approximation_k) is not None:
        tail = "" if np.isnan(k) else f" Their own Pareto k is {k:.2f}."
        lines.append(f"The draws are weighted.{tail}")
    if result.surrogate_i is not None:
        lines.append(
            f"Estimated from a subsample of {share_of(result.sampled, result.units.noun)}, with a "
            f"subsampling SE of {number(result.subsampling_se)}."
        )
        if not result.surrogate_i.any():
            lines.append(
                "To lower that, pass surrogate: each observation's log-likelihood at the posterior "
                "mean."
            )
    return lines


def _fits(result: Estimates) -> list[str]:
    if result.fold_i is not None:
        return [
            "The model was refitted without each of "
            f"{count(len(set(result.fold_i.tolist())), 'fold')}."
        ]
    if result.fitted_at is not None:
        return [
            f"The model was refitted {count(len(result.fitted_at), 'time')}, to the data before "
            f"{listing(result.fitted_at)}, and reweighted in between."
        ]
    return []


def _other_methods(result: Estimates) -> list[str]:
    """Which units were scored otherwise than the heading says."""
    if result.unit_methods is None and result.method != "refit":
        return []
    lines = []
    for method, how in _SCORED.items():
        labels = result.labels[result.method_i == method]
        if len(labels) and (method != result.method or method == "refit"):
            lines.append(
                f"{count(len(labels), result.units.noun)} scored {how}: {listing(labels)}."
            )
    return lines


def _are_refits_unchecked(result: Estimates) -> bool:
    """As format version 1 stored them. A network's own refits have a k, but no `refit_draws`."""
    has_k = result.pareto_k is not None and not np.isnan(result.pareto_k[result.refitted]).all()
    return result.refit_draws is None and not has_k


def concerns(result: Estimates) -> list[str]:
    """What the warning says."""
    if result.is_poor_approximation:
        return list(result.cautions)  # One of them says that every unit fails.
    found = [_failure(result, name, failed) for name, failed in result.failures.items()]
    if result.unmixed is not None:
        found += unmixed_concerns(result.unmixed, result.labels, result.units.noun)
    if result.unsettled is not None and (doubted := result.unsettled & ~_failed(result)).any():
        found.append(
            f"No method could be trusted for {share_of(doubted, result.units.noun)}, though k is "
            f"not high: {listing(result.labels[doubted])}. Allow refits, or take more draws."
        )
    if result.n_obs == 1 and result.n_draws is not None:
        found.append(
            "There is one observation, so the SE is undefined. If the log-likelihood was already "
            "summed, pass it per observation."
        )
    return [*result.cautions, *found]


def _failure(result: Estimates, method_name: str, failed: Flags) -> str:
    method = method_named(method_name)
    assert method.rule is not None
    units = np.flatnonzero(failed)
    diagnostic = getattr(result, method.rule.diagnostic)[units]
    worst_first = units[np.argsort(-diagnostic, kind="stable")]
    limit = np.broadcast_to(result.limits(method.rule), failed.shape)[units].min()
    return (
        f"{method.subject} is unreliable for {share_of(failed[result.sampled], result.units.noun)} "
        f"({method.rule.shown_as} above {limit:.2f}), worst first: "
        f"{listing(result.labels[worst_first])}."
    )


def _advice(result: Estimates) -> list[str]:
    advice, noun = [], result.units.noun
    for status, reason in _UNFITTED.items() if result.failures else ():
        if len(labels := result.labels[result.status == status]):
            advice.append(f"No tail could be fitted for {listing(labels)}: {reason}.")
    for name in result.failures:
        method = method_named(name)
        if method.meaning:
            advice.append(method.meaning.format(noun=noun))
        # Under about 2200 draws the threshold is lower, so more draws alone may clear a unit.
        is_short = name == "psis" and (result.k_threshold or 0) < _core.MAX_K_THRESHOLD
        more_draws = "take more draws, or " if is_short and result.unit != "group" else ""
        advice.append(f"What to do: {more_draws}{remedy_for(method, result.unit, noun)}.")
    return advice


def _failed(result: Estimates) -> Flags:
    """The units whose method failed its own diagnostic."""
    failed = np.zeros(result.n_units, bool)
    for units in result.failures.values():
        failed |= units
    return failed


def _k_table(result: Estimates) -> Table:
    assert result.pareto_k is not None
    k, limit = result.pareto_k, f"{result.k_threshold:.2f}"
    failed = _failed(result)
    bands = {
        f"good (k <= {limit})": ~failed & ~np.isnan(k),
        f"bad ({limit} < k <= 1)": failed & (k <= 1),
        "very bad (k > 1)": k > 1,
    }
    if (needs_none := np.isnan(k) & result.estimable & result.sampled).any():
        bands["no k"] = needs_none
    rows = []
    for name, inside in bands.items():
        # The ESS of a unit with a high k is itself unreliable.
        trusted, ess = inside & ~failed, ""
        if result.n_eff is not None and trusted.any():
            ess = number(float(np.fmin.reduce(result.n_eff[trusted])), 0)
        rows.append([name, f"{inside.sum():,}", f"{inside.sum() / result.sampled.sum():.1%}", ess])
    return Table(["Pareto k", plural(result.units.noun), "share", "min. ESS"], rows)


def _r_eff(result: Estimates) -> str:
    if result.r_eff is None:
        return ""
    low, high = np.nanmin(result.r_eff), np.nanmax(result.r_eff)
    values = f"r_eff = {low:.3g}" if low == high else f"r_eff from {low:.3g} to {high:.3g}"
    if result.r_eff_estimated:
        return f"MCSE and ESS use {values}, estimated from the chains."
    if low == high == 1:
        return 'MCSE and ESS assume independent draws (r_eff = 1); for MCMC, pass r_eff="auto".'
    return f"MCSE and ESS assume {values}, as given."
