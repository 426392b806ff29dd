"""`Container`: an input with named variables, such as a trace, a fit, a file, a frame or a dict."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from ..._base.arguments import floats
from ..._base.types import Floats
from ...results.alignment import aligned_numbers
from ...results.labelled import values_and_layout
from ...results.layout import Layout
from ..description import Description
from ..draws import Draws
from ..roles import FLAT, LOG_LIK, OBSERVED, UNDECIDED, Choice, Request, choose
from ..source import Source, combine, described
from ..weights import WEIGHT_NAMES, Weights


class Container:
    """A subclass provides `sections` and `sources`, and `data` if it can hold more than draws."""

    def __init__(self, where: str) -> None:
        self.where = where
        """What errors call it."""

    def sections(self) -> Mapping[str, Sequence[str]]:
        """The names of the variables in each section."""
        raise NotImplementedError

    def sources(self, choice: Choice, request: Request) -> dict[str, Source]:
        raise NotImplementedError

    def data(self, section: str, name: str) -> object:
        """A variable that has no draws."""
        raise ValueError(f"{self.where} holds draws, and not the observed values; pass those as y")

    def groupings(self, chosen: Choice, about: Description) -> dict[str, Callable[[], object]]:
        """Other variables that could label the observations of a chosen one."""
        return {}

    def weights(self, draws: Draws) -> Weights | None:
        """What other variables say of the weights of these draws."""
        return None

    def select(self, request: Request) -> Source:
        sections = {
            section: [name for name in names if name not in WEIGHT_NAMES]
            for section, names in self.sections().items()
        }
        choice = choose(sections, request, self.where)
        outcomes = sections[choice.section] if choice.section == LOG_LIK.section else ()
        others = tuple(name for name in outcomes if name not in choice.names)
        parts = {}
        for name, source in self.sources(choice, request).items():
            about = source.description
            groupings = {**self.groupings(choice, about), **about.groupings}
            observed = about.observed
            if observed is None and request.role in (LOG_LIK, UNDECIDED):
                observed = self._observed_beside(choice, name, about)
            draws = replace(about.draws, weights=about.draws.weights or self.weights(about.draws))
            parts[name] = described(
                source, draws=draws, groupings=groupings, observed=observed, other_outcomes=others
            )
        return combine(parts)

    def observed(self, like: tuple[str, ...], unlike: tuple[str, ...] = ()) -> object:
        """The observed values that go with some variables: one array, or one for each."""
        request = Request(OBSERVED, like=like, unlike=unlike)
        section, names = choose(self.sections(), request, self.where)
        values = {name: self.data(section, name) for name in names}
        return values if len(values) > 1 else values[names[0]]

    def _observed_beside(self, choice: Choice, name: str, about: Description) -> Floats | None:
        """The values that a log-likelihood scores, if the input says which they are."""
        like = () if choice.section == FLAT else (name,)
        # They only serve to check comparisons, so values that cannot be paired count as unknown.
        with suppress(ValueError, TypeError):
            section, [found] = choose(self.sections(), Request(OBSERVED, like=like), self.where)
            if section != FLAT or (found != name and len(choice.names) == 1):
                return _in_order_of(about.observations, self.data(section, found), section != FLAT)
        return None


def _in_order_of(observations: Layout, given: object, may_be_multivariate: bool) -> Floats:
    values, layout = values_and_layout(given)
    # A multivariate outcome has a last axis that its log-likelihood lacks.
    if may_be_multivariate and layout.shape[:-1] == observations.shape:
        return floats("y", values)
    return aligned_numbers("y", given, observations)
