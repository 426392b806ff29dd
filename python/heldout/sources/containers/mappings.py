"""Dicts of arrays, as NumPyro gives and as .npz files hold."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from ...results.refit import MAX_LIKELY_CHAINS
from ..description import Description
from ..draws import Draws, numbers_per_draw
from ..roles import FLAT, Choice, Request
from ..source import Source
from ..weights import Weights, stated_weights
from .container import Container


class NamedArrays(Container):
    def __init__(
        self,
        names: Sequence[str],
        fetch: Callable[[str], object],
        as_source: Callable[[object, Request], Source],
        where: str,
    ) -> None:
        super().__init__(where)
        self._names, self._fetch, self._as_source = names, fetch, as_source

    def sections(self) -> Mapping[str, Sequence[str]]:
        return {FLAT: self._names}

    def sources(self, choice: Choice, request: Request) -> dict[str, Source]:
        inner = Request(request.role, threads=request.threads)
        return {name: self._as_source(self._fetch(name), inner) for name in choice.names}

    def data(self, section: str, name: str) -> object:
        return self._fetch(name)

    def weights(self, draws: Draws) -> Weights | None:
        return stated_weights(
            self._names, lambda name: numbers_per_draw(name, self._fetch(name), draws), self.where
        )

    def groupings(self, chosen: Choice, about: Description) -> dict[str, Callable[[], object]]:
        others = [name for name in self._names if name not in chosen.names]
        return {name: partial(self._fetch, name) for name in others}


class Sites(NamedArrays):
    """NumPyro leaves out the chain axis by default, so a site with two axes looks like chains."""

    def sources(self, choice: Choice, request: Request) -> dict[str, Source]:
        sources = super().sources(choice, request)
        for name, source in sources.items():
            if source.description.may_be_transposed and (source.n_chains or 1) > MAX_LIKELY_CHAINS:
                raise ValueError(
                    f"{self.where}[{name!r}] has shape {source.shape}, which would mean "
                    f"{source.n_chains} chains. If that axis is draws, add a chain axis "
                    "(batch_ndims=2 in NumPyro); if it is chains, pass the array itself"
                )
        return sources
