"""Choosing among named variables, and scoring several together."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from .._base.text import listing
from .._base.types import Array
from ..units import label_array
from .base import Source, side_by_side

VarName: TypeAlias = str | Sequence[str] | None
DEFAULT_NAMES = ("log_lik", "log_likelihood")


def choose(available: Sequence[Any], var_name: VarName, where: str) -> list[Any]:
    """The variables asked for; otherwise the only one, or the one with the usual name."""
    choices = listing(list(available), 20)
    if not available:
        raise ValueError(f"{where} holds no variables")
    if var_name is None:
        usual = [name for name in available if str(name).lower() in DEFAULT_NAMES]
        if len(available) == 1 or len(usual) == 1:
            return usual or list(available)
        raise ValueError(
            f"{where} holds several variables: {choices}. Choose one with var_name (--var on the "
            "command line), or several to score them together"
        )
    wanted = [var_name] if isinstance(var_name, str) else list(var_name)
    if not wanted or len(set(wanted)) < len(wanted):
        raise ValueError(f"var_name must name each variable once, got {wanted}")
    for name in wanted:
        if name not in available:
            raise ValueError(f"{where} has no variable {name!r}; it holds {choices}")
    return wanted


def combine(parts: dict[Any, Source]) -> Source:
    source = next(iter(parts.values())) if len(parts) == 1 else Combined(parts)
    source.variables = tuple(parts)
    return source


class Combined(Source):
    """The observations of several variables, one variable after another."""

    def __init__(self, parts: dict[Any, Source]) -> None:
        (first_name, first), *others = parts.items()
        for name, part in others:
            if part.draw_shape != first.draw_shape:
                raise ValueError(
                    f"{first_name} has draws of shape {first.draw_shape} and {name} has "
                    f"{part.draw_shape}; they must come from one fit"
                )
        super().__init__(
            first.draw_shape, (sum(part.n_obs for part in parts.values()),), first.name
        )
        self.parts = parts
        starts = itertools.accumulate((part.n_obs for part in parts.values()), initial=0)
        self._placed = list(zip(starts, parts.values(), strict=False))
        own_labels = {
            name: range(part.n_obs) if part.labels is None else part.labels.tolist()
            for name, part in parts.items()
        }
        self.labels = np.array(
            [f"{name}[{label}]" for name, labels in own_labels.items() for label in labels]
        )

    def block_width(self) -> int:
        return min(
            (width for part in self.parts.values() if (width := part.block_width()) < part.n_obs),
            default=super().block_width(),
        )

    def spans(self, chunk_size: int | None = None, within: slice | None = None) -> Iterator[slice]:
        if within is not None or chunk_size is not None:
            return super().spans(chunk_size, within)
        return (
            slice(start + span.start, start + span.stop)
            for start, part in self._placed
            for span in part.spans()
        )

    def read(self, columns: slice, threads: int | None) -> Array:
        spans = (
            (part, max(columns.start - start, 0), min(columns.stop - start, part.n_obs))
            for start, part in self._placed
        )
        return side_by_side(
            [part.block(slice(start, stop), threads) for part, start, stop in spans if start < stop]
        )

    def dask_array(self) -> Any:
        arrays = [part.dask_array() for part in self.parts.values()]
        return None if any(array is None for array in arrays) else np.concatenate(arrays, axis=2)

    def coordinate_names(self) -> list[str]:
        first, *others = (part.coordinate_names() for part in self.parts.values())
        return ["variable", *(name for name in first if all(name in other for other in others))]

    def coordinate(self, name: str) -> Any:
        if name == "variable":
            return np.repeat(list(self.parts), [part.n_obs for part in self.parts.values()])
        return self.aligned({key: part.coordinate(name) for key, part in self.parts.items()})

    def aligned(self, values: Any) -> Any:
        """A mapping gives each variable's values."""
        if not isinstance(values, Mapping):
            return values
        own = [
            label_array(part.aligned(values[key]))
            for key, part in self.parts.items()
            if choose(list(values), [key], "the mapping")
        ]
        return np.concatenate(
            own, dtype=None if len({labels.dtype.kind for labels in own}) == 1 else object
        )
