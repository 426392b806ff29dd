"""`heldout loo` and `heldout compare`."""

import glob
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import click

import heldout

from .._base.types import Group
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
            "--fit",
            metavar="FILE",
            help="For the output of generate_quantities, a file of its fit, if that has moved.",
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


class _Scoring(NamedTuple):
    """The options that say how a log-likelihood is scored."""

    variables: Sequence[str]
    group: str | None
    fit: str | None
    r_eff: float | Literal["auto"]
    threads: int | None

    def score(self, files: Sequence[str]) -> heldout.Elpd:
        paths = [path for file in files for path in _matching(file)]
        source = heldout.read(
            paths, var_name=self.variables or None, fit=self.fit, threads=self.threads
        )
        group = self._group(source)
        return heldout.loo(source, group=group, r_eff=self.r_eff, threads=self.threads)

    def _group(self, source: heldout.Source) -> Group:
        if self.group is None or self.group in source.description.groupings:
            return self.group
        path = Path(self.group)
        if not (path.suffix or path.exists()):
            return self.group  # `loo` then lists the names that there are.
        from ..sources.files.label_file import read_labels

        return read_labels(path, source.n_obs)

    def changes_nothing(self) -> bool:
        return not (self.variables or self.group or self.fit or self.r_eff != 1)


def _matching(pattern: str) -> list[str]:
    # Not every shell expands patterns, and none does after NAME=.
    if Path(pattern).exists():
        return [pattern]
    return sorted(glob.glob(pattern)) or [pattern]


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@_scoring_options
def loo(files: Sequence[str], as_json: bool, **options: Any) -> None:
    """PSIS-LOO from a file of draws, or from CmdStan's files for each chain.

    A file may be .npy, .npz, netCDF, zarr, Parquet, Feather or text.
    """
    result = _Scoring(**options).score(files)
    if as_json:
        print_json(result.to_dict())
    else:
        click.echo(result)


def _files_by_model(models: Sequence[str]) -> dict[str, list[str]]:
    files: dict[str, list[str]] = {}
    for model in models:
        name, _, paths = model.partition("=")
        if not (name and paths):
            raise ValueError(f"expected NAME=FILE, got {model!r}")
        files.setdefault(name, []).extend([paths] if Path(paths).exists() else paths.split(","))
    return files


def _is_json(file: str) -> bool:
    return file.lower().endswith(".json")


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
@click.option(
    "--check-data/--no-check-data",
    default=True,
    help="Refuse models that are known to score different observed values.",
)
@_scoring_options
def compare(
    models: Sequence[str], weights: str, seed: int, check_data: bool, as_json: bool, **options: Any
) -> None:
    """Compare models. FILE is anything that loo reads, or its --json output.

    For several chains, use a pattern (a='fit-*.csv') or commas, or repeat the name.
    """
    scoring, files = _Scoring(**options), _files_by_model(models)
    stored = [name for name, own in files.items() if len(own) == 1 and _is_json(own[0])]
    if len(stored) == len(files) and not scoring.changes_nothing():
        raise ValueError(
            "--group, --var, --fit and --r-eff apply to draws, but every file is a stored result, "
            "which cannot be scored again"
        )
    results = {
        name: _stored_result(Path(own[0])) if name in stored else scoring.score(own)
        for name, own in files.items()
    }
    table = heldout.compare(
        results, weights=weights, seed=seed, check_data=check_data, threads=scoring.threads
    )
    if as_json:
        print_json(table.to_dict())
    else:
        click.echo(table)
