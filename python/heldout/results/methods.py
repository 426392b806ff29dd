"""The table of methods: what each is called, when it fails, and what to do then."""

from typing import NamedTuple

from .units import NETWORK_KINDS

HIGH_P_WAIC = 0.4
"""Above this variance WAIC's approximation starts to fail (Vehtari, Gelman and Gabry, 2017)."""
HIGH_MIXTURE_MCSE = 0.2
"""That of about 25 effective draws. Bounded ratios have no tail for a k to judge."""


class FlagRule(NamedTuple):
    """A unit fails if its diagnostic is above a limit."""

    diagnostic: str
    """The per-unit attribute of the result."""
    shown_as: str
    limit: float | None
    """None means the k threshold for the unit's number of draws."""


class Method(NamedTuple):
    title: str
    rule: FlagRule | None = None
    subject: str = "The estimate"
    """What a warning says is unreliable."""
    effect: str = "may be too high"
    """What a failure does to the elpd."""
    meaning: str = ""
    remedy: str = ""
    """Both may mention the `{noun}` of a unit."""
    group_remedy: str | None = None
    """In place of `remedy`, where units are groups."""
    arviz_kind: str = "loo"


_PARETO_K = FlagRule("pareto_k", "Pareto k", None)
_TOO_FAR = (
    "A high k speaks of the approximation, not of the model: the posterior without that {noun} is "
    "too far from the full one for importance sampling to reach it."
)
_REFIT = (
    "pass the model itself (heldout.from_pymc, from_numpyro or Posterior), which loo then repairs, "
    "or refit without each flagged {noun} by Elpd.refit(fn)"
)
_ALLOW_REFITS = "allow more refits, with max_refits"
_FEW_DRAWS_CARRY = (
    "A high k after a refit means that a few of its draws carry the mean likelihood, since the "
    "held-out {noun} lies far in the tail of its prediction."
)
_MORE_NETWORK_DRAWS = "fit again with more draws (n_draws) or a smaller prior_sd"

METHODS = {
    "psis": Method(
        "PSIS-LOO",
        _PARETO_K,
        meaning=_TOO_FAR,
        remedy=_REFIT,
        group_remedy="if each group has a parameter of its own, integrate it out with "
        f"heldout.integrated_log_lik, since summing is then biased; or {_REFIT}",
    ),
    "integrated": Method("Integrated PSIS-LOO", _PARETO_K, meaning=_TOO_FAR, remedy=_REFIT),
    "moment_matching": Method(
        "Moment-matched leave-out",
        _PARETO_K,
        subject="Moment matching",
        meaning="No shift, scaling or rotation of the draws reached the posterior without that "
        "{noun}.",
        remedy=_ALLOW_REFITS,
    ),
    "refit": Method(
        "Refitted leave-out",
        _PARETO_K,
        subject="The refit",
        effect="may be too low",
        meaning=_FEW_DRAWS_CARRY,
        remedy="refit with many more draws, integrate the {noun}'s own parameters out, or use a "
        "model under which it is less extreme",
    ),
    "kfold": Method(
        "K-fold cross-validation",
        _PARETO_K,
        effect="may be too low",
        meaning=_FEW_DRAWS_CARRY,
        remedy=_ALLOW_REFITS,
    ),
    "lfo": Method(
        "Leave-future-out",
        _PARETO_K,
        effect="may be too low",
        meaning=_FEW_DRAWS_CARRY,
        remedy=_ALLOW_REFITS,
    ),
    "mixture": Method(
        "Mixture importance sampling LOO",
        FlagRule("mcse_i", "Monte Carlo SE", HIGH_MIXTURE_MCSE),
        effect="is uncertain",
        meaning="Few of the mixture's draws are from the posterior without that {noun}.",
        remedy="take more draws, or refit without each flagged {noun} by Elpd.refit(fn)",
    ),
    "waic": Method(
        "WAIC",
        FlagRule("p_i", "p_waic", HIGH_P_WAIC),
        subject="WAIC",
        remedy="use loo",
        arviz_kind="waic",
    ),
    "exact": Method("Exact leave-out"),
}


def method_named(name: str) -> Method:
    """A method of another tool has its name for a title, and flags nothing."""
    return METHODS.get(name) or Method(name)


def remedy_for(method: Method, unit: str, noun: str) -> str:
    if unit in NETWORK_KINDS:
        return _MORE_NETWORK_DRAWS  # A network fit does its own refits.
    remedy = method.group_remedy if unit == "group" and method.group_remedy else method.remedy
    return remedy.format(noun=noun)
