"""`heldout study`."""

import click

from ..study import Plan, run_study
from .output import json_option, print_json, threads_option


@click.command(context_settings={"show_default": True})
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False),
    help="The run's folder. An interrupted run resumes there.",
)
@click.option("--replicates", default=Plan.replicates, help="Networks per cell.")
@click.option("--draws", default=Plan.draws, help="Posterior draws per model.")
@click.option("--seed", default=Plan.seed, help="Of the networks and the draws.")
@click.option(
    "--ipd-studies",
    type=int,
    multiple=True,
    default=Plan.ipd_studies,
    help="How many studies report their patients. Repeat for more levels.",
)
@click.option(
    "--tau",
    type=float,
    multiple=True,
    default=Plan.tau,
    help="The SD of effects between studies. Repeat for more levels.",
)
@click.option(
    "--leverage",
    type=click.Choice(Plan.leverage),
    multiple=True,
    default=Plan.leverage,
    help="Whether one study is large and unlike the others. Repeat for both.",
)
@click.option("--overwrite", is_flag=True, help="Replace the run that the folder holds.")
@json_option
@threads_option
def study(
    out: str,
    replicates: int,
    draws: int,
    seed: int,
    ipd_studies: tuple[int, ...],
    tau: tuple[float, ...],
    leverage: tuple[str, ...],
    overwrite: bool,
    as_json: bool,
    threads: int | None,
) -> None:
    """Run the simulation study of held-out units, and write its decision report.

    The defaults are the registered run.
    """
    result = run_study(
        out,
        replicates=replicates,
        draws=draws,
        seed=seed,
        ipd_studies=ipd_studies,
        tau=tau,
        leverage=leverage,
        overwrite=overwrite,
        threads=threads,
    )
    if as_json:
        print_json(dict(result.decision))
    else:
        click.echo(result)
