"""`heldout study`."""

from typing import Any

import click

import heldout

from .output import json_option, print_json, threads_option


@click.command()
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False),
    help="The run's folder. An interrupted run resumes there.",
)
@click.option("--replicates", type=int, help="Networks per cell.  [registered: 400]")
@click.option("--draws", type=int, help="Posterior draws per model.  [registered: 2000]")
@click.option("--seed", type=int, help="[registered: 0]")
@click.option(
    "--ipd-studies",
    type=int,
    multiple=True,
    help="A level; repeat for more.  [registered: 1, 3, 6]",
)
@click.option(
    "--tau", type=float, multiple=True, help="A level; repeat for more.  [registered: 0, 0.3]"
)
@click.option(
    "--leverage", type=click.Choice(["none", "one"]), multiple=True, help="[registered: both]"
)
@click.option("--overwrite", is_flag=True, help="Replace whatever run the folder holds.")
@json_option
@threads_option
def study(out: str, as_json: bool, **options: Any) -> None:
    """Run the simulation study of held-out units, and write its decision report."""
    result = heldout.run_study(
        out, **{name: value for name, value in options.items() if value not in (None, ())}
    )
    if as_json:
        print_json(result.decision)
    else:
        click.echo(result)
