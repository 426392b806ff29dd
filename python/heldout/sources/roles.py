"""What each argument takes from an input that holds several variables."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .._base.text import listing

type VarName = str | Sequence[str] | None
FLAT = ""
"""The one section of an input that has none. A trace's sections are its groups."""


class Role(NamedTuple):
    argument: str
    meaning: str
    usual_names: str
    """A regular expression, in any letter case."""
    section: str | None = None
    """The group of a trace that holds nothing else."""
    other_sections: tuple[str, ...] = ()
    """Where a variable can also be, if it is asked for or has a usual name."""
    remedy: str = ""

    def is_usual(self, name: object) -> bool:
        return name == self.argument or self.claims(name)

    def claims(self, name: object) -> bool:
        """Whether the name says that a variable is this."""
        return re.fullmatch(self.usual_names, str(name), re.IGNORECASE) is not None


_CHOOSE_BY_READ = "Pass the variable itself, or heldout.read(input, var_name=...)"
LOG_LIK = Role(
    "log_lik",
    "the log-likelihood",
    r"log_?lik(elihood)?",
    "log_likelihood",
    ("posterior", "sample_stats"),
    "Choose one with var_name (--var on the command line), or several to score them together",
)
PREDICTIONS = Role(
    "x",
    "the predictions",
    r"y_?(rep|pred|ppc|sim|tilde)|.+_(rep|ppc)|pred(s|ictions?)?|posterior_predictive",
    "posterior_predictive",
    ("posterior",),
    _CHOOSE_BY_READ,
)
OBSERVED = Role(
    "y",
    "the observed values",
    r"y|y_?obs|observed(_data)?",
    "observed_data",
    ("constant_data",),
    "Pass the values themselves",
)
LOG_RATIOS = Role(
    "log_ratios",
    "log importance ratios",
    r"log_?(ratio|weight)s?",
    other_sections=("log_likelihood", "posterior", "sample_stats"),
    remedy="Choose one with var_name. For leave-one-out weights, pass minus the log-likelihood",
)
LINEAR_PREDICTOR = Role(
    "eta", "the linear predictor", "eta", other_sections=("posterior",), remedy=_CHOOSE_BY_READ
)
UNDECIDED = LOG_LIK._replace(
    other_sections=(*LOG_LIK.other_sections, "posterior_predictive", "predictions")
)
"""For `read`, whose result may become any argument. It looks for a log-likelihood first."""


class Request(NamedTuple):
    role: Role
    var_name: VarName = None
    like: tuple[str, ...] = ()
    """The variables of the source that these must go with."""
    taken: tuple[str, ...] = ()
    """The variables of this same input that are the log-likelihood."""
    threads: int | None = None
    unlike: tuple[str, ...] = ()
    """The variables that are known to be of other outcomes."""


class Choice(NamedTuple):
    section: str
    names: list[str]


def choose(sections: Mapping[str, Sequence[str]], request: Request, where: str) -> Choice:
    """The variables asked for; otherwise those that the input says have this role."""
    role = request.role
    if request.var_name is not None:
        return _named(sections, request.var_name, role, where)
    home = FLAT if FLAT in sections else role.section
    if home is not None and sections.get(home):
        return Choice(home, _implied(sections, home, request, where))
    for section in role.other_sections:
        usual = [name for name in sections.get(section, ()) if role.is_usual(name)]
        if len(usual) == 1:
            return Choice(section, usual)
    raise ValueError(_nothing_found(sections, role, where))


def _nothing_found(sections: Mapping[str, Sequence[str]], role: Role, where: str) -> str:
    if FLAT in sections:
        return f"{where} holds no variables"
    if role.section is None:
        return f"{where} does not say which of its variables holds {role.meaning}. {role.remedy}"
    remedies = {
        LOG_LIK.section: "In PyMC, call pm.compute_log_likelihood first; if it is in the "
        "posterior, name it with var_name",
        PREDICTIONS.section: "In PyMC, call pm.sample_posterior_predictive first",
    }
    return (
        f"{where} has no {role.section} group; it has {listing(list(sections), 20)}. "
        f"{remedies.get(role.section, role.remedy)}"
    )


def _named(
    sections: Mapping[str, Sequence[str]], var_name: str | Sequence[str], role: Role, where: str
) -> Choice:
    wanted = [var_name] if isinstance(var_name, str) else list(var_name)
    if not wanted or len(set(wanted)) < len(wanted):
        raise ValueError(f"var_name must name each variable once, got {wanted}")
    possible = (FLAT, role.section or FLAT, *role.other_sections)
    searched = [section for section in possible if section in sections]
    for section in searched:
        if set(wanted) <= set(sections[section]):
            return Choice(section, wanted)
    if not searched or (role.section and searched[0] not in (FLAT, role.section)):
        raise ValueError(f"no variable {wanted[0]!r}: {_nothing_found(sections, role, where)}")
    available = list(sections[searched[0]])
    missing = next(name for name in wanted if name not in available)
    raise ValueError(f"{where} has no variable {missing!r}; it holds {listing(available, 20)}")


def _implied(
    sections: Mapping[str, Sequence[str]], home: str, request: Request, where: str
) -> list[str]:
    role, like, available = request.role, list(request.like), list(sections[home])
    # In a trace the group says what a variable is. Elsewhere only its name does.
    free = [name for name in available if home != FLAT or not _other_role(name, request)]
    if like and set(like) <= set(free):
        return like
    usual = [name for name in free if role.is_usual(name)]
    usual = [name for name in usual if role.claims(name)] or usual
    if len(usual) == 1 and len(like) <= 1:
        return usual
    if len(available) > 1:
        raise ValueError(
            f"{where} holds several variables: {listing(available, 20)}; none is clearly "
            f"{role.meaning}. {role.remedy}"
        )
    [only] = available
    if not free:
        raise ValueError(
            f"{role.argument} must be {role.meaning}, but {where} holds only {only}, which is "
            f"{_other_role(only, request)}"
        )
    outcomes = {*sections.get("log_likelihood", ()), *request.unlike}
    # A name such as log_lik does not say which outcome it is of, but there may be only one.
    is_the_one_outcome = len(outcomes) == 1 and all(map(LOG_LIK.claims, like))
    if like and only in outcomes and not is_the_one_outcome:
        raise ValueError(f"{where} has {role.meaning} of {only}, and not of {listing(like)}")
    return available


def _other_role(name: str, request: Request) -> str | None:
    """What a variable is known to be, if that is not what the request is for."""
    if name in request.taken:
        return LOG_LIK.meaning
    for other in (LOG_LIK, PREDICTIONS):
        if request.role not in (other, UNDECIDED) and other.claims(name):
            return other.meaning
    return None
