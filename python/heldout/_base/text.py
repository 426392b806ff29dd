"""Summaries as paragraphs and tables, rendered for a terminal, HTML or Markdown.

Labels are users' text, so every renderer escapes what it is given.
"""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from .types import Array


@dataclass(frozen=True)
class Table:
    """The first `text_columns` columns are aligned left, and the rest right."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1


type Part = str | Table


def number(value: float | None, digits: int = 2) -> str:
    if value is None or math.isnan(value):
        return "n/a"
    return f"{value:.{digits}f}" if abs(value) < 1e12 else f"{value:.3e}"


def count(amount: int, noun: str) -> str:
    """Such as "1 study" or "1,200 studies"."""
    return f"{amount:,} {noun if amount == 1 else plural(noun)}"


def plural(noun: str) -> str:
    """Such as "studies" or "columns of x"."""
    head, of, rest = noun.partition(" of ")
    return (head[:-1] + "ies" if head.endswith("y") else head + "s") + of + rest


def listing(labels: Sequence[object] | Array, limit: int = 8) -> str:
    """The first few of a sequence of labels."""
    more = f" and {len(labels) - limit:,} more" if len(labels) > limit else ""
    return ", ".join(str(label) for label in labels[:limit]) + more


def printable(text: str) -> str:
    """Control characters would let a label move a terminal's cursor or break a table's row."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def as_text(parts: Iterable[Part]) -> str:
    import textwrap

    def table(part: Table) -> str:
        rows = [[printable(cell) for cell in row] for row in (part.header, *part.rows)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        sides = "<" * part.text_columns + ">" * len(widths)
        cells = ([f"{cell:{sides[at]}{widths[at]}}" for at, cell in enumerate(row)] for row in rows)
        return "\n".join("  ".join(row).rstrip() for row in cells)

    def paragraph(part: str) -> str:
        return textwrap.fill(printable(part), 96, break_on_hyphens=False, break_long_words=False)

    return "\n\n".join(
        table(part) if isinstance(part, Table) else paragraph(part) for part in parts
    )


def as_html(parts: Iterable[Part]) -> str:
    from html import escape

    def table(part: Table) -> str:
        def row(tag: str, cells: Sequence[str]) -> str:
            sides = ["left"] * part.text_columns + ["right"] * len(cells)
            inner = (
                f'<{tag} style="text-align:{sides[at]}">{escape(cell)}</{tag}>'
                for at, cell in enumerate(cells)
            )
            return f"<tr>{''.join(inner)}</tr>"

        body = "\n".join(row("td", cells) for cells in part.rows)
        return f"<table><thead>{row('th', part.header)}</thead><tbody>{body}</tbody></table>"

    inner = "\n".join(
        table(part) if isinstance(part, Table) else f"<p>{escape(part)}</p>" for part in parts
    )
    # The classes keep a notebook from typesetting a label between dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{inner}</div>'


def as_markdown(parts: Iterable[Part]) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\\`*\[\]<>|&#$~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))

    def table(part: Table) -> str:
        rule = [":--" if at < part.text_columns else "--:" for at in range(len(part.header))]
        header, *rows = ([escape(cell) for cell in row] for row in (part.header, *part.rows))
        return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))

    return "\n\n".join(table(part) if isinstance(part, Table) else escape(part) for part in parts)


class Summarised:
    """A result that prints the same summary in a terminal and a notebook."""

    def summary_parts(self) -> list[Part]:
        """The paragraphs and tables that `print` shows."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return as_text(self.summary_parts())

    def _repr_html_(self) -> str:
        return as_html(self.summary_parts())
