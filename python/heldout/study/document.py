"""A report as blocks of plain text, so that its prose is written once for every format."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from .._base.text import Part, Table


@dataclass(frozen=True)
class Heading:
    level: int
    text: str


@dataclass(frozen=True)
class Image:
    name: str
    description: str
    caption: str
    png: bytes


Block: TypeAlias = Heading | Image | Part


class Document:
    """The prose templates fill one of these. `caller` gives the body of Jinja's `call` tag."""

    def __init__(self, pngs: Mapping[str, bytes]) -> None:
        self.blocks: list[Block] = []
        self._pngs = pngs

    def heading(self, level: int, text: str) -> None:
        self.blocks.append(Heading(level, text))

    def paragraph(self, caller: Callable[[], str]) -> str:
        self.blocks.append(_on_one_line(caller()))
        return ""

    def table(
        self, header: Sequence[str], rows: Sequence[Sequence[object]], text_columns: int = 1
    ) -> None:
        as_text = [[_on_one_line(str(value)) for value in row] for row in rows]
        self.blocks.append(Table(header, as_text, text_columns))

    def figure(self, name: str, description: str, caller: Callable[[], str]) -> str:
        """A figure that was not drawn is left out, with its caption."""
        if name in self._pngs:
            self.blocks.append(Image(name, description, _on_one_line(caller()), self._pngs[name]))
        return ""


def _on_one_line(text: str) -> str:
    return " ".join(text.split())
