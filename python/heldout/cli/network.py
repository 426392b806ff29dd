"""`heldout network`."""

import io
from pathlib import Path
from typing import Any

import click

import heldout

from .._base.formats import write_atomically
from .output import json_option, print_json, threads_option


@click.command()
@click.option("--ipd", metavar="FILE", help="A row per patient: study, treatment, y.")
@click.option(
    "--arms",
    metavar="FILE",
    help="A row per arm: study, treatment, and y,se or y,sd,n or r,n or r,exposure.",
)
@click.option(
    "--contrasts",
    metavar="FILE",
    help="A row per comparison: study, treatment, baseline, diff, se.",
)
@click.option(
    "--effects",
    type=click.Choice(["fixed", "random", "both"]),
    default="random",
    show_default=True,
    help="both compares the two.",
)
@click.option("--unit", default="study", show_default=True, help="study, arm or pointwise.")
@click.option("--reference", help="The treatment that effects are relative to.")
@click.option(
    "--covariate",
    "covariates",
    multiple=True,
    metavar="COLUMN",
    help="Prognostic. May be repeated.",
)
@click.option(
    "--modifier",
    "modifiers",
    multiple=True,
    metavar="COLUMN",
    help="Also interacts with treatment. May be repeated.",
)
@click.option(
    "--interactions",
    type=click.Choice(["by_treatment", "shared"]),
    default="by_treatment",
    show_default=True,
)
@click.option("--tau", type=float, help="A known between-study SD.")
@click.option("--sigma", type=float, help="A known residual SD for patient rows.")
@click.option("--prior-sd", type=float)
@click.option("--tau-prior-sd", type=float)
@click.option(
    "--draws", "n_draws", type=int, default=10_000, show_default=True, help="For count networks."
)
@click.option("--seed", type=int, default=0)
@click.option(
    "--plots",
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder for the network, forest and forecast plots.",
)
@json_option
@threads_option
def network(
    ipd: str | None,
    arms: str | None,
    contrasts: str | None,
    reference: str | None,
    effects: str,
    unit: str,
    tau: float | None,
    plots: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Fit a network of trials from CSV tables, and cross-validate it."""
    trials = heldout.Network(ipd, arms, contrasts, reference)
    taus = {"fixed": None, "random": tau} if effects == "both" else {effects: tau}
    fits = {name: trials.fit(name, known, **options) for name, known in taus.items()}
    results = {name: fit.leave_out(unit, threads=options["threads"]) for name, fit in fits.items()}
    table = heldout.compare(results, threads=options["threads"]) if effects == "both" else None
    if as_json:
        stored = {name: fit.to_dict() | results[name].to_dict() for name, fit in fits.items()}
        print_json(stored[effects] if table is None else table.to_dict() | {"models": stored})
    else:
        parts = [part for name, fit in fits.items() for part in (fit, results[name])]
        click.echo("\n\n".join(map(str, parts if table is None else [*parts, table])))
    if plots is not None:
        _save_plots(plots, trials, fits)


def _save_plots(
    folder: Path, trials: "heldout.Network", fits: "dict[str, heldout.NetworkFit]"
) -> None:
    drawn = {"network": heldout.plots.plot_network(trials)}
    for name, fit in fits.items():
        drawn |= {
            f"forest_{name}": heldout.plots.plot_forest(fit),
            f"forecasts_{name}": heldout.plots.plot_forecasts(fit),
        }
    folder.mkdir(parents=True, exist_ok=True)
    for name, axes in drawn.items():
        axes.figure.savefig(buffer := io.BytesIO(), format="png", dpi=150)
        write_atomically(folder / f"{name}.png", buffer.getvalue())
