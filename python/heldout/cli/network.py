"""`heldout network`."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TypedDict, Unpack

import click
from click.decorators import FC

import heldout

from .._base.formats import write_atomically
from .._base.text import printable
from .output import json_option, print_json, threads_option


class _FitOptions(TypedDict):
    """The options that go to `Network.fit` as they are."""

    covariates: tuple[str, ...]
    modifiers: tuple[str, ...]
    link: str | None
    interactions: str
    consistency: bool
    tau2_log_normal: tuple[float, float] | None
    baseline_prior: tuple[float, float] | None
    sigma: float | None
    prior_sd: float | None
    tau_prior_sd: float | None
    n_draws: int
    seed: int
    threads: int | None


def _pairs(_: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    """The values of an option such as `--column study=author`."""
    pairs: dict[str, str] = {}
    for text in given:
        name, mark, value = text.partition("=")
        if not (name and mark and value) or pairs.setdefault(name, value) != value:
            raise click.BadParameter(f"give each once, as {option.metavar}; got {text!r}")
    return pairs


def _pairs_option(flag: str, name: str, metavar: str, text: str) -> Callable[[FC], FC]:
    help_text = f"{text} May be repeated."
    return click.option(flag, name, multiple=True, metavar=metavar, callback=_pairs, help=help_text)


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
@_pairs_option("--column", "columns", "ROLE=COLUMN", "A table's own name for a column.")
@click.option(
    "--family",
    type=click.Choice(["normal", "binomial", "poisson"]),
    help="By default, as the columns show.",
)
@click.option(
    "--effects",
    type=click.Choice(["fixed", "random", "both"]),
    default="random",
    show_default=True,
    help="both compares the two.",
)
@click.option(
    "--unit", default="study", show_default=True, help="study, comparison, arm or pointwise."
)
@click.option(
    "--complete-cases", is_flag=True, help="Leave out patients who lack y or a covariate."
)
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
@_pairs_option("--class", "classes", "TREATMENT=CLASS", "A class shares its interactions.")
@click.option("--class-column", metavar="COLUMN", help="The column that holds those classes.")
@_pairs_option("--distribution", "distributions", "COVARIATE=NAME", "In aggregate binomial arms.")
@click.option(
    "--link", type=click.Choice(["logit", "probit", "cloglog"]), help="By default, logit."
)
@click.option(
    "--consistency/--no-consistency", default=True, help="Without it, mean effects are unrelated."
)
@click.option("--tau", type=float, help="A known between-study SD.")
@click.option("--sigma", type=float, help="A known residual SD for patient rows.")
@click.option("--prior-sd", type=float)
@click.option("--tau-prior-sd", type=float)
@click.option("--tau2-log-normal", type=(float, float), metavar="MEAN SD", help="Of log tau^2.")
@click.option("--baseline-prior", type=(float, float), metavar="MEAN SD", help="By default, flat.")
@click.option(
    "--draws", "n_draws", type=int, default=10_000, show_default=True, help="For count networks."
)
@click.option("--seed", type=int, default=0)
@click.option(
    "--plots",
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder for the network, forest and forecast plots.",
)
@click.option(
    "--report",
    type=click.Path(dir_okay=False, path_type=Path),
    help="An HTML page with every table and plot.",
)
@click.option("--better", type=click.Choice(["lower", "higher"]), help="For the report's ranks.")
@click.option(
    "--population",
    metavar="STUDY|FILE",
    help="Whom the report's effects are for: a study, or a table with a row per person.",
)
@click.option(
    "--baseline", type=float, help="The reference's probability, rate or mean, for the report."
)
@json_option
@threads_option
def network(
    ipd: str | None,
    arms: str | None,
    contrasts: str | None,
    columns: dict[str, str],
    family: str | None,
    complete_cases: bool,
    reference: str | None,
    effects: str,
    unit: str,
    classes: dict[str, str],
    class_column: str | None,
    distributions: dict[str, str],
    tau: float | None,
    plots: Path | None,
    report: Path | None,
    better: str | None,
    population: str | None,
    baseline: float | None,
    as_json: bool,
    **options: Unpack[_FitOptions],
) -> None:
    """Fit a network of trials from CSV files or workbooks, and cross-validate it."""
    if report is None and (better, population, baseline) != (None, None, None):
        raise click.UsageError("--better, --population and --baseline are for --report")
    if classes and class_column:
        raise click.UsageError("give --class or --class-column, and not both")
    needed = ["y", *options["covariates"], *options["modifiers"]] if complete_cases else []
    trials = heldout.Network(
        ipd, arms, contrasts, reference, columns=columns, family=family, complete_cases=needed
    )
    tau_by_model = {"fixed": None, "random": tau} if effects == "both" else {effects: tau}
    fit_one = partial(trials.fit, classes=classes or class_column, distributions=distributions)
    fits = {name: fit_one(name, known, **options) for name, known in tau_by_model.items()}
    threads = options["threads"]
    if report is not None:
        cautions = heldout.network_report(
            report,
            trials,
            {f"{name} effects": fit for name, fit in fits.items()},
            better=better,
            population=population,
            baseline=baseline,
            threads=threads,
        )
        for caution in cautions:
            click.echo(f"heldout: in the report: {printable(caution)}", err=True)
    results = {name: fit.leave_out(unit, threads=threads) for name, fit in fits.items()}
    comparison = heldout.compare(results, threads=threads) if effects == "both" else None
    if as_json:
        models = {name: fit.to_dict() | results[name].to_dict() for name, fit in fits.items()}
        if comparison is None:
            print_json(models[effects])
        else:
            print_json(comparison.to_dict() | {"models": models})
    else:
        summaries = [
            f"{fit}\n\n{fit.deviance(threads=threads)}\n\n{results[name]}"
            for name, fit in fits.items()
        ]
        if comparison is not None:
            summaries.append(str(comparison))
        click.echo("\n\n".join(summaries))
    if plots is not None:
        _save_plots(plots, trials, fits)


def _save_plots(
    folder: Path, trials: heldout.Network, fits: Mapping[str, heldout.NetworkFit]
) -> None:
    """Draws them all first, so that a failure leaves no files."""
    from ..reports import as_png

    drawn = {"network": heldout.plots.plot_network(trials)}
    for name, fit in fits.items():
        drawn[f"forest_{name}"] = heldout.plots.plot_forest(fit)
        drawn[f"forecasts_{name}"] = heldout.plots.plot_forecasts(fit)
    folder.mkdir(parents=True, exist_ok=True)
    for name, axes in drawn.items():
        write_atomically(folder / f"{name}.png", as_png(axes))
