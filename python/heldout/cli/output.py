"""Options and printing that the subcommands share."""

import json

import click

from .._base.types import Json

json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print strict JSON in place of the summary."
)
threads_option = click.option(
    "--threads", type=click.IntRange(min=1), help="By default, every core."
)


def print_json(stored: Json) -> None:
    click.echo(json.dumps(stored, allow_nan=False))
