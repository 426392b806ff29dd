"""Checks of the arguments of `Network` and `Network.fit`."""

from collections.abc import Mapping, Sequence

from .._base.arguments import finite, one_of, positive, require_all
from .._base.text import listing
from ..sources.files.names import key
from .averaging import DISTRIBUTIONS
from .prior import Given
from .tables.names import ROLES, ColumnNames

_LINKS = {"normal": ("identity",), "binomial": ("logit", "probit", "cloglog"), "poisson": ("log",)}
"""For each family, with its default first."""
_NOT_COVARIATES = frozenset({"study", "treatment", "baseline", "y", "r", "diff"})


def column_names(columns: ColumnNames | None) -> dict[str, list[str]]:
    if not isinstance(columns, Mapping | None):
        raise TypeError(f'columns must be a dict, such as {{"study": "author"}}; got {columns!r}')
    for role, name in (columns or {}).items():
        if key(name) in ROLES and key(role) not in ROLES:
            raise ValueError(f'columns maps our names to yours: write {{"{name}": "{role}"}}')
    return {
        key(role): [str(name) for name in (names if isinstance(names, list | tuple) else [names])]
        for role, names in (columns or {}).items()
    }


def link_for(family: str, link: str | None) -> str:
    links = _LINKS[family]
    return links[0] if link is None else one_of(f"the link of a {family} outcome", link, links)


def covariate_names(names: str | Sequence[str]) -> list[str]:
    """The distinct names, as a table's header is read."""
    listed = [names] if isinstance(names, str) else names
    columns = list(dict.fromkeys(key(name) for name in listed))
    if reserved := _NOT_COVARIATES.intersection(columns):
        raise ValueError(f"{min(reserved)} cannot be a covariate")
    return columns


def distributions(given: Mapping[str, str] | None, covariates: Sequence[str]) -> dict[str, str]:
    chosen = {
        key(name): one_of(f"the distribution of {name}", kind, DISTRIBUTIONS)
        for name, kind in (given or {}).items()
    }
    if unused := chosen.keys() - set(covariates):
        raise ValueError(
            f"distributions names {listing(sorted(unused))}, but the covariates and modifiers are: "
            f"{listing(covariates) or 'none'}"
        )
    return chosen


def priors(
    effects: str,
    tau: float | None,
    sigma: float | None,
    prior_sd: float | None,
    tau_prior_sd: float | None,
    tau2_log_normal: tuple[float, float] | None,
    baseline_prior: tuple[float, float] | None,
) -> Given:
    if tau2_log_normal is not None and (tau is not None or tau_prior_sd is not None):
        raise ValueError(
            "tau2_log_normal takes the place of tau and tau_prior_sd; give one of them"
        )
    return Given(
        tau=_known_tau(effects, tau),
        sigma=_positive_or_none("sigma", sigma),
        prior_sd=_positive_or_none("prior_sd", prior_sd),
        tau_prior_sd=_positive_or_none("tau_prior_sd", tau_prior_sd),
        tau2_log_normal=_mean_and_sd("tau2_log_normal", tau2_log_normal),
        baseline_prior=_mean_and_sd("baseline_prior", baseline_prior),
    )


def _known_tau(effects: str, tau: float | None) -> float | None:
    if effects == "fixed" and tau:
        raise ValueError(f'effects="fixed" means tau = 0, but tau={tau} was given')
    if tau is None:
        return 0.0 if effects == "fixed" else None
    known = finite("tau", tau)
    require_all("tau", known, known >= 0, "zero or positive")
    return float(known)


def _positive_or_none(name: str, value: float | None) -> float | None:
    return None if value is None else float(positive(name, value))


def _mean_and_sd(name: str, value: tuple[float, float] | None) -> tuple[float, float] | None:
    if value is None:
        return None
    pair = finite(name, value)
    if pair.shape != (2,) or pair[1] <= 0:
        raise ValueError(f"{name} must be a mean and a positive SD, got {value}")
    return float(pair[0]), float(pair[1])
