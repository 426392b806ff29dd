"""A report as blocks of plain text, so that its prose is written once for every format."""

import base64
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from .text import Part, Table

if TYPE_CHECKING:
    import jinja2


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


type Block = Heading | Image | Part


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


def template_environment(folder: Path) -> jinja2.Environment:
    """For the templates in a folder, which can tell the kinds of block apart."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(folder),
        autoescape=jinja2.select_autoescape(["html.jinja"]),
        undefined=jinja2.StrictUndefined,
        extensions=["jinja2.ext.do"],
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(base64=lambda png: base64.b64encode(png).decode())
    environment.tests.update(
        heading=lambda block: isinstance(block, Heading),
        image=lambda block: isinstance(block, Image),
        table=lambda block: isinstance(block, Table),
    )
    return environment


def as_page(blocks: Sequence[Block]) -> str:
    """One self-contained HTML page, whose title is the first block."""
    environment = template_environment(Path(__file__).parent / "templates")
    return environment.get_template("page.html.jinja").render(blocks=blocks)
