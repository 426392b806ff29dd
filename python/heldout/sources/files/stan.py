"""CmdStan's CSV output, one file per chain, and CmdStanPy's fits."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from ... import _core
from ..._base.extras import is_stan_generated, is_stan_sample
from ..._base.progress import progress
from ..._base.text import listing
from ..._base.types import Array, Floats, Foreign
from ...results.layout import Axis, Layout
from ..containers.container import Container
from ..containers.elements import elements_of, variables_of
from ..description import Description
from ..draws import Draws
from ..readers.blocks import consecutive
from ..readers.memory import MemoryReader
from ..roles import FLAT, Choice, Request
from ..source import Source
from .compression import is_compressed, read_bytes
from .stan_approximation import approximation_weights
from .stan_header import Header, Rows


def open_stan_fit(fit: Foreign) -> Container:
    """From a CmdStanPy object."""
    fitted = fit.previous_fit if is_stan_generated(fit) else fit
    if is_stan_sample(fitted):
        return StanRun(_paths(fit), Rows(fitted.num_draws_warmup or 0, fitted.num_draws_sampling))
    return StanRun(_paths(fit), Header.read(_paths(fitted)[0]))


def _paths(fit: Foreign) -> list[Path]:
    # Before version 2, CmdStanPy keeps the paths in a run set.
    run: Foreign = getattr(fit, "runset", getattr(fit, "_runset", fit))
    return [Path(path) for path in getattr(run, "csv_files", None) or [run.csv_file]]


class StanRun(Container):
    def __init__(self, paths: Sequence[Path], fitted: Rows | Header | None = None) -> None:
        """`fitted` is the fit behind generate_quantities, or its rows, if that is known."""
        super().__init__(str(paths[0]))
        self._headers = [Header.read(path) for path in paths]
        _require_one_run(self._headers)
        self._columns = self._headers[0].columns
        own = [at for at, name in enumerate(self._columns) if not name.endswith("__")]
        self._variables = variables_of(self._columns, own)
        fits = [_fit_behind(header, fitted) for header in self._headers]
        self._rows = [_rows_of(fit) if isinstance(fit, Header) else fit for fit in fits]
        self._approximation = next(
            (fit for fit in fits if isinstance(fit, Header) and fit.is_approximation), None
        )
        if self._approximation is not None and len(paths) > 1:
            raise ValueError(
                f"{self._approximation.path} comes from method={self._approximation.method}, "
                "whose runs are not chains of one fit; pass one file"
            )
        self._parsed: dict[str, Floats] = {}

    def sections(self) -> Mapping[str, Sequence[str]]:
        return {FLAT: list(self._variables)}

    def sources(self, choice: Choice, request: Request) -> dict[str, Source]:
        if unparsed := [name for name in choice.names if name not in self._parsed]:
            self._parse(unparsed, request.threads)
        return {name: self._source(name, request.role.argument) for name in choice.names}

    def _source(self, variable: str, name: str) -> Source:
        values = self._parsed[variable]
        names = [self._columns[at] for at in self._variables[variable]]
        layout, groupings = elements_of(variable, names)
        draws, cautions = self._draws(values.shape[1]), self._cautions()
        about = Description(name, draws, layout, groupings=groupings, cautions=cautions)
        return Source(MemoryReader(values, 2, name), about)

    def _draws(self, chain_length: int) -> Draws:
        """Chains are labelled by their ids, so that files may be listed in any order."""
        if (fit := self._approximation) is not None:
            weights = approximation_weights(fit, partial(_column, fit, chain_length))
            return Draws((chain_length,), weights=weights)
        shape, ids = (
            (len(self._headers), chain_length),
            [h.settings.get("id", "") for h in self._headers],
        )
        if len(set(ids)) < len(ids) or not all(map(str.isdigit, ids)):
            return Draws(shape)
        labels = np.array(ids, int)
        chains = Axis(
            len(ids), labels=labels, counts=bool((np.diff(labels) > 0).all()), automatic=True
        )
        return Draws(shape, Layout((chains, Axis(chain_length))))

    def _cautions(self) -> tuple[str, ...]:
        stated = Path(self._headers[0].settings.get("fitted_params", "")).name
        if stated and self._approximation and self._approximation.path.name != stated:
            return (
                f"{self.where} was made from {stated}, but its weights were read from "
                f"{self._approximation.path}. They are wrong unless that is the same file.",
            )
        for header, rows in zip(self._headers, self._rows, strict=True):
            if rows is None:
                return (
                    f"{header.path} comes from generate_quantities, and its fit "
                    f"({header.settings.get('fitted_params')}) was not found, or has been "
                    "overwritten. Every row was taken for a posterior draw, which is wrong if the "
                    "fit saved its warm-up or was an approximation. Put the fit's file beside it, "
                    "or pass it as fit= (--fit).",
                )
        return ()

    def _parse(self, variables: list[str], threads: int | None) -> None:
        """Only the columns of these variables are turned into numbers."""
        wanted = np.array(sorted(at for name in variables for at in self._variables[name]), np.intp)
        values: Floats | None = None
        with progress(len(self._headers), "chains") as advance:
            for chain, (header, rows) in enumerate(zip(self._headers, self._rows, strict=True)):
                file = _bytes(header.path)
                try:
                    n_draws = _n_draws(file, header, rows)
                    if values is None:
                        values = np.empty((len(self._headers), n_draws, len(wanted)))
                    if n_draws != values.shape[1]:
                        raise ValueError(
                            f"it has {n_draws} draws and {self.where} has {values.shape[1]}; "
                            "chains must be equally long"
                        )
                    _core.parse_stan_rows(file, len(self._columns), wanted, values[chain], threads)
                except ValueError as error:
                    raise ValueError(f"{header.path}: {error}") from None
                advance(1)
        assert values is not None
        for name in variables:
            own = np.searchsorted(wanted, self._variables[name]).tolist()
            self._parsed[name] = values[:, :, consecutive(own)]


def _bytes(path: Path) -> Array:
    if is_compressed(path):
        return np.frombuffer(read_bytes(path), np.uint8)
    return np.memmap(path, np.uint8, "r")


def _require_one_run(headers: list[Header]) -> None:
    first = headers[0]
    for header in headers:
        if not header.columns:
            raise ValueError(f"{header.path} has no column names, so the file is truncated")
        if header.columns != first.columns or not header.is_stan:
            different = sorted(set(header.columns) ^ set(first.columns))
            raise ValueError(
                f"{first.path} and {header.path} are not chains of one run: their columns or "
                f"formats differ ({listing(different, 4)})"
            )


def _fit_behind(header: Header, fitted: Rows | Header | None) -> Rows | Header | None:
    """None for generated quantities whose fit is unknown."""
    return (fitted or header.find_fit()) if header.method == "generate_quantities" else header


def _rows_of(fit: Header) -> Rows:
    if not fit.is_approximation:
        return fit.sampler_rows()
    # A path of Pathfinder may fail, so the settings do not promise a number of draws.
    n_before = int(fit.method == "variational")  # Its first row is its mean.
    return Rows(n_before, _core.count_stan_rows(_bytes(fit.path)) - n_before)


def _column(header: Header, n_draws: int, name: str) -> Floats:
    values, wanted = np.empty((n_draws, 1)), np.array([header.columns.index(name)], np.intp)
    _core.parse_stan_rows(_bytes(header.path), len(header.columns), wanted, values, 1)
    return values.ravel()


def _n_draws(file: Array, header: Header, rows: Rows | None) -> int:
    """The number of rows at the end of the file that are draws after warm-up."""
    last_line = bytes(file[-4096:]).rpartition(b"\n")[2]
    if last_line and not last_line.startswith(b"#"):
        raise ValueError("its last line is cut short, so the file is truncated")
    n_rows = _core.count_stan_rows(file)
    if rows is None:
        return n_rows
    if header.method == "generate_quantities":
        # Some versions of CmdStan generate rows for saved warm-up too, and some do not.
        if n_rows not in (rows.draws, sum(rows)):
            raise ValueError(
                f"it has {n_rows} rows for the {rows.draws} draws of its fit, so it is truncated "
                "or from another fit"
            )
    elif n_rows != sum(rows):
        is_short = n_rows < sum(rows)
        cause = (
            "truncated, or the sampler is still running" if is_short else "not one chain's output"
        )
        raise ValueError(
            f"it has {n_rows} rows of draws where its settings promise {sum(rows)}, so it is "
            f"{cause}"
        )
    return rows.draws
