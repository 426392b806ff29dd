"""`heldout loo` and `heldout compare`."""

import glob
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

import heldout

from ..sources.variables import choose
from .output import json_option, print_json, threads_option


def _r_eff(text: str) -> float | str:
    return text if text == "auto" else float(text)


def _scoring_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        threads_option,
        json_option,
        click.option(
            "--r-eff",
            default="1",
            type=_r_eff,
            metavar="NUMBER|auto",
            show_default=True,
            help='Relative efficiency of the draws, or "auto" to estimate it from chains.',
        ),
        click.option(
            "--group",
            metavar="FILE",
            help="A label per observation (text or .npy), or the name of a coordinate or array in "
            "the input.",
        ),
        click.option(
            "--var",
            "variables",
            multiple=True,
            metavar="NAME",
            help="The log-likelihood variable. Repeat it to score several together.",
        ),
    ):
        command = option(command)
    return command


def _score(
    files: Sequence[str],
    variables: Sequence[str],
    group: str | None,
    r_eff: float | str,
    threads: int | None,
) -> heldout.Elpd:
    from ..sources.files import opening
    from ..tables.plain import read_labels

    # Not every shell expands patterns, and none does after NAME=.
    paths = [
        path
        for file in files
        for path in ([file] if Path(file).exists() else sorted(glob.glob(file)) or [file])
    ]
    source = heldout.read(paths, var_name=variables or None, threads=threads)
    labels: Any = group
    if (
        group is not None
        and group not in source.coordinate_names()
        and ((path := Path(group)).suffix or path.exists())
    ):
        if path.suffix.lower() in (".npy", ".npz"):
            with opening(path, "group labels"):
                stored = np.load(path)
                labels = (
                    stored
                    if isinstance(stored, np.ndarray)
                    else stored[
                        choose(stored.files, "group" if "group" in stored else None, group)[0]
                    ]
                )
        else:
            labels = read_labels(path, source.n_obs)
    return heldout.loo(source, group=labels, r_eff=r_eff, threads=threads)


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@_scoring_options
def loo(files: Sequence[str], as_json: bool, **options: Any) -> None:
    """PSIS-LOO from .npy, .npz, netCDF, zarr, Parquet or CSV, or from CmdStan's files for each
    chain.
    """
    result = _score(files, **options)
    if as_json:
        print_json(result.to_dict())
    else:
        click.echo(result)


def _stored_result(path: Path) -> heldout.Elpd:
    try:
        return heldout.Elpd.from_dict(dict(json.loads(path.read_bytes())))
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path} is not the output of --json: {error}") from None


@click.command()
@click.argument("models", nargs=-1, required=True, metavar="NAME=FILE...")
@click.option(
    "--weights",
    type=click.Choice(["stacking", "pseudo-bma", "pseudo-bma+"]),
    default="stacking",
    show_default=True,
)
@click.option("--seed", type=int, default=0, help="For pseudo-bma+.")
@_scoring_options
def compare(models: Sequence[str], weights: str, seed: int, as_json: bool, **options: Any) -> None:
    """Compare models. FILE is anything that loo reads, or its --json output.

    For several chains, use a pattern (a='fit-*.csv') or commas, or repeat the name.
    """
    files: dict[str, list[str]] = {}
    for model in models:
        name, _, paths = model.partition("=")
        if not (name and paths):
            raise ValueError(f"expected NAME=FILE, got {model!r}")
        files.setdefault(name, []).extend([paths] if Path(paths).exists() else paths.split(","))
    results = {
        name: _stored_result(Path(own[0]))
        if len(own) == 1 and own[0].lower().endswith(".json")
        else _score(own, **options)
        for name, own in files.items()
    }
    table = heldout.compare(results, weights=weights, seed=seed, threads=options["threads"])
    if as_json:
        print_json(table.to_dict())
    else:
        click.echo(table)
