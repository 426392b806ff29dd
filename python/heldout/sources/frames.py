"""Tables with a row per draw: data frames, Parquet and plain CSV."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._base.extras import is_instance
from .._base.types import Array
from ..units import encode, label_array
from .base import Source, require_real
from .variables import DEFAULT_NAMES, VarName, choose

_ELEMENT = re.compile(r"(.+?)(?:\[[^\]]*\]|(?:\.\d+)+)")
_CHAIN = ("chain", ".chain", "chain__")
_BOOKKEEPING = (
    *_CHAIN,
    "draw",
    ".draw",
    "draw__",
    "iter",
    "iteration",
    ".iteration",
    "iter__",
    "",
    "__index_level_0__",
    "unnamed: 0",
)


def variables_of(columns: Sequence[Any]) -> dict[str, list[int]]:
    """The positions of each variable's columns, such as log_lik.1 or log_lik[1]."""
    found: dict[str, list[int]] = {}
    for position, column in enumerate(map(str, columns)):
        element = _ELEMENT.fullmatch(column)
        found.setdefault(element[1] if element else column, []).append(position)
    return found


def is_vector(names: Sequence[Any]) -> bool:
    """Whether the names only count positions: 0, 1, ... or x.1, x.2, ... or x[1], x[2], ..."""
    stem = re.sub(r"[01](\]?)$", r"{}\1", str(names[0]).replace("{", "").replace("}", ""))
    start = int(stem.format(1) == str(names[0]))
    return "{}" in stem and all(
        str(name) == stem.format(at) for at, name in enumerate(names, start)
    )


def _observation_columns(columns: Sequence[Any], var_name: VarName, name: str) -> list[int]:
    variables = {
        key: found
        for key, found in variables_of(columns).items()
        if key.strip().lower() not in _BOOKKEEPING
    }
    has_vectors = any(str(columns[found[0]]) != key for key, found in variables.items())
    is_posterior = any(key.lower() in DEFAULT_NAMES or key.endswith("__") for key in variables)
    if var_name is None and not has_vectors and not is_posterior:
        return sorted(position for found in variables.values() for position in found)
    return [
        position for key in choose(list(variables), var_name, name) for position in variables[key]
    ]


class FrameSource(Source):
    def __init__(
        self,
        columns: Sequence[Any],
        n_rows: int,
        fetch: Callable[[list[int]], Array],
        var_name: VarName,
        name: str,
    ) -> None:
        """`fetch` returns rows x the columns at some positions."""
        self._fetch, self._positions = fetch, _observation_columns(columns, var_name, name)
        self._order: Array | None = None
        draw_shape: tuple[int, ...] = (n_rows,)
        if chain := [
            at for at, column in enumerate(columns) if str(column).strip().lower() in _CHAIN
        ]:
            chain_of = encode(fetch(chain[:1]), "chain label", "row")[1]
            lengths = np.bincount(chain_of)
            if n_rows and lengths.min() == lengths.max():
                draw_shape = (len(lengths), int(lengths[0]))
                self._order = (
                    np.argsort(chain_of, kind="stable") if (np.diff(chain_of) < 0).any() else None
                )
        super().__init__(draw_shape, (len(self._positions),), name)
        self.labels = label_array([columns[at] for at in self._positions])
        self.positional = is_vector(self.labels.tolist())

    def read(self, columns: slice, threads: int | None) -> Array:
        block = self._fetch(self._positions[columns])
        if block.dtype.kind in "OUT":
            try:
                block = block.astype(float)
            except (TypeError, ValueError) as error:
                raise TypeError(
                    f"{self.name} has a column that does not hold numbers: {error}"
                ) from None
        require_real(block.dtype, self.name)
        return (block if self._order is None else block[self._order])[None]


def consecutive(positions: list[int]) -> slice | list[int]:
    """A slice if that selects the same, since slicing makes no copy."""
    span = range(positions[0], positions[0] + len(positions))
    return slice(span.start, span.stop) if positions == list(span) else positions


def from_frame(frame: Any, var_name: VarName, name: str) -> Source:
    if not is_instance(frame, "pandas", "DataFrame"):
        return FrameSource(
            frame.columns,
            len(frame),
            lambda at: frame[:, consecutive(at)].to_numpy(),
            var_name,
            name,
        )
    columns = frame.columns.tolist()
    in_index = [level for level in frame.index.names if level in _CHAIN][:1]

    def fetch(at: list[int]) -> Any:
        if at == [len(columns)]:
            return frame.index.get_level_values(in_index[0]).to_numpy()
        part = frame.iloc[:, consecutive(at)]
        values = part.to_numpy()
        return part.to_numpy(na_value=np.nan) if values.dtype == object else values

    return FrameSource(columns + in_index, len(frame), fetch, var_name, name)
