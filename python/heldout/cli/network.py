"""`heldout network`."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import TypedDict, Unpack

import click

import heldout

from .._base.formats import write_atomically
from .output import json_option, print_json, threads_option

_PLOT_DPI = 150
"""Enough for the smallest labels to be read on a screen."""


class _FitOptions(TypedDict):
    """The options that go to `Network.fit` as they are."""

    covariates: tuple[str, ...]
    modifiers: tuple[str, ...]
    interactions: str
    sigma: float | None
    prior_sd: float | None
    tau_prior_sd: float | None
    n_draws: int
    seed: int
    threads: int | None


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
    **options: Unpack[_FitOptions],
) -> None:
    """Fit a network of trials from CSV tables, and cross-validate it."""
    trials, threads = heldout.Network(ipd, arms, contrasts, reference), options["threads"]
    tau_by_model = {"fixed": None, "random": tau} if effects == "both" else {effects: tau}
    fits = {name: trials.fit(name, known, **options) for name, known in tau_by_model.items()}
    results = {name: fit.leave_out(unit, threads=threads) for name, fit in fits.items()}
    comparison = heldout.compare(results, threads=threads) if effects == "both" else None
    if as_json:
        models = {name: fit.to_dict() | results[name].to_dict() for name, fit in fits.items()}
        if comparison is None:
            print_json(models[effects])
        else:
            print_json(comparison.to_dict() | {"models": models})
    else:
        summaries = [f"{fit}\n\n{results[name]}" for name, fit in fits.items()]
        if comparison is not None:
            summaries.append(str(comparison))
        click.echo("\n\n".join(summaries))
    if plots is not None:
        _save_plots(plots, trials, fits)


def _save_plots(
    folder: Path, trials: "heldout.Network", fits: "Mapping[str, heldout.NetworkFit]"
) -> None:
    """Draws them all first, so that a failure leaves no files."""
    drawn = {"network": heldout.plots.plot_network(trials)}
    for name, fit in fits.items():
        drawn[f"forest_{name}"] = heldout.plots.plot_forest(fit)
        drawn[f"forecasts_{name}"] = heldout.plots.plot_forecasts(fit)
    folder.mkdir(parents=True, exist_ok=True)
    for name, axes in drawn.items():
        image = io.BytesIO()
        axes.figure.savefig(image, format="png", dpi=_PLOT_DPI)
        write_atomically(folder / f"{name}.png", image.getvalue())
