"""CmdStan's CSV output, one file per chain."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .. import _core
from .._base.progress import progress
from .._base.text import listing
from .array import ArraySource
from .base import Source
from .frames import consecutive, is_vector, variables_of
from .variables import VarName, choose, combine


@dataclass(frozen=True)
class Header:
    settings: dict[str, str]
    """From the comments above the column names; the first of each name."""
    columns: list[str]

    @classmethod
    def read(cls, path: Path) -> "Header":
        settings: dict[str, str] = {}
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            for line in file:
                if setting := re.match(r"#\s*(\w+)\s*=\s*(\S*)", line):
                    settings.setdefault(setting[1], setting[2])
                elif line.strip() and not line.startswith("#"):
                    return cls(settings, line.strip().split(","))
        return cls(settings, [])

    def is_stan(self) -> bool:
        return bool({"stan_version_major", "num_samples"} & set(self.settings))


def _n_draws(header: Header, file: Any) -> int:
    """The number of rows at the end of the file that are draws after warm-up."""
    n_rows, settings = _core.count_stan_rows(file), header.settings
    method = settings.get("method", "sample")
    if method not in ("sample", "generate_quantities"):
        raise ValueError(
            f"it comes from method={method}; cross-validation needs draws from sample or "
            "generate_quantities"
        )
    if file[-1] != ord("\n") and not bytes(file[-4096:]).rpartition(b"\n")[2].startswith(b"#"):
        raise ValueError("its last line is cut short, so the file is truncated")
    if method == "generate_quantities":
        return _n_generated(settings, n_rows)
    n_warmup, n_draws = _promised(header)
    if n_rows != n_warmup + n_draws:
        cause = (
            "truncated, or the sampler is still running"
            if n_rows < n_warmup + n_draws
            else "not one chain's output"
        )
        raise ValueError(
            f"it has {n_rows} rows of draws where its settings promise {n_warmup + n_draws}, so "
            f"it is {cause}"
        )
    return n_draws


def _n_generated(settings: dict[str, str], n_rows: int) -> int:
    """Some versions of CmdStan generate rows for saved warm-up too.

    Only the fit's own file tells.
    """
    fitted = Path(settings.get("fitted_params", "").split(",")[0])
    if not fitted.is_file() or not (header := Header.read(fitted)).is_stan():
        return n_rows
    n_warmup, n_draws = _promised(header)
    if n_rows not in (n_draws, n_warmup + n_draws):
        raise ValueError(
            f"it has {n_rows} rows for the {n_draws} draws in {fitted}, so it is truncated or "
            "from another fit"
        )
    return n_draws


def _promised(header: Header) -> tuple[int, int]:
    """The rows of warm-up and of draws that a sampler's settings imply."""
    settings = header.settings
    try:
        # RStan counts warm-up in iter, and calls it warmup.
        warmup, thin = (
            int(settings.get("num_warmup", settings.get("warmup", 0))),
            int(settings.get("thin", 1)),
        )
        samples = (
            int(settings["num_samples"])
            if "num_samples" in settings
            else int(settings["iter"]) - warmup
        )
        n_draws = math.ceil(samples / thin)
    except (KeyError, ValueError, ZeroDivisionError):
        raise ValueError("its comments do not give num_samples, num_warmup and thin") from None
    has_warmup = (
        settings.get("save_warmup", "0").lower() in ("1", "true")
        and settings.get("algorithm", "").lower() != "fixed_param"
    )
    # CmdStan switches to fixed_param by itself for a model with no parameters.
    has_warmup = has_warmup and "stepsize__" in header.columns
    return math.ceil(warmup / thin) if has_warmup else 0, n_draws


class _StanVariable(ArraySource):
    """Its elements stay in the file's order, with the first index varying fastest."""

    def coordinate_names(self) -> list[str]:
        assert self.labels is not None
        variable, *indices = self.labels[0].split(".")
        return [f"{variable}_dim_{axis}" for axis in range(len(indices))]

    def coordinate(self, name: str) -> Any:
        assert self.labels is not None
        return [
            int(label.split(".")[1 + self.coordinate_names().index(name)]) for label in self.labels
        ]


def read_stan(paths: Sequence[Path], var_name: VarName, threads: int | None) -> Source:
    headers = [Header.read(path) for path in paths]
    columns = headers[0].columns
    for path, header in zip(paths, headers, strict=True):
        if not header.columns:
            raise ValueError(f"{path} has no column names, so the file is truncated")
        if header.columns != columns or not header.is_stan():
            different = sorted(set(header.columns) ^ set(columns))
            raise ValueError(
                f"{paths[0]} and {path} are not chains of one run: their columns or formats "
                f"differ ({listing(different, 4)})"
            )
    variables = {
        name: found for name, found in variables_of(columns).items() if not name.endswith("__")
    }
    chosen = choose(list(variables), var_name, str(paths[0]))
    wanted = np.sort(np.concatenate([variables[name] for name in chosen])).astype(np.intp)
    draws = None
    with progress(len(paths), "chains") as advance:
        for chain, (path, header) in enumerate(zip(paths, headers, strict=True)):
            file = np.memmap(path, np.uint8, "r")
            try:
                n_draws = _n_draws(header, file)
                draws = np.empty((len(paths), n_draws, len(wanted))) if draws is None else draws
                if n_draws != draws.shape[1]:
                    raise ValueError(
                        f"it has {n_draws} draws and {paths[0]} has {draws.shape[1]}; chains must "
                        "be equally long"
                    )
                _core.parse_stan_rows(file, len(columns), wanted, draws[chain], threads)
            except ValueError as error:
                raise ValueError(f"{path}: {error}") from None
            advance(1)
    assert draws is not None
    parts: dict[str, Source] = {}
    for name in chosen:
        own = draws[:, :, consecutive(np.searchsorted(wanted, variables[name]).tolist())]
        parts[name] = _StanVariable(own, own.shape[:2], own.shape[2:], "log_lik")
        labels = [columns[at] for at in variables[name]]
        parts[name].labels, parts[name].positional = np.array(labels), is_vector(labels)
    return combine(parts)
