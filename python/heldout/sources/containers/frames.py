"""`Frame`: the columns of a pandas, polars or Arrow table, or of a Parquet file, read alike."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import compress
from pathlib import Path

import numpy as np

from ..._base.extras import import_extra, is_pandas_frame, is_polars_frame
from ..._base.types import Array, Foreign
from ...results.labelled import pandas_axis
from ...results.layout import Axis
from ..readers.blocks import consecutive


def name_key(name: object) -> str:
    if isinstance(name, tuple) and all(level == "" for level in name[1:]):
        name = "".join(map(str, name))  # pandas pads a plain name to a MultiIndex's levels.
    return str(name).strip().lower()


class Frame:
    index: Sequence[int] = ()
    """The columns that the format itself calls an index."""
    is_read_whole = False
    """Whether columns should be read in one request, and not a block at a time."""

    def __init__(self, names: Sequence[object], n_rows: int) -> None:
        self.names, self.n_rows = names, n_rows
        self._worded = range(len(names))
        """The columns whose names may say what they are, as a date cannot."""

    @cached_property
    def _keys(self) -> list[str]:
        return list(map(name_key, self.names[self._worded.start :]))

    def named(self, matches: Callable[[str], object]) -> list[int]:
        """The columns whose `name_key` matches. A table may have a million, so this is one scan."""
        return list(compress(self._worded, map(matches, self._keys)))

    def column(self, position: int) -> Array:
        """Its values, of whatever type."""
        raise NotImplementedError

    def columns(self, positions: list[int]) -> list[Array]:
        return [self.column(at) for at in positions]

    def numbers(self, positions: list[int]) -> Array:
        """Rows x these columns. A missing value is NaN."""
        return np.array(self.columns(positions)).T

    def integer_columns(self) -> list[int]:
        """Those that are stored as whole numbers."""
        raise NotImplementedError

    def column_levels(self, positions: list[int]) -> Axis | None:
        """The axis of these columns, if the format gives it names of its own."""
        return None


class PandasFrame(Frame):
    """The levels of the index follow the columns."""

    def __init__(self, frame: Foreign) -> None:
        levels = ["" if name is None else name for name in frame.index.names]
        super().__init__([*frame.columns.tolist(), *levels], len(frame))
        self._frame, self.index = frame, range(frame.shape[1], len(self.names))
        if frame.columns.inferred_type in ("datetime64", "timedelta64", "period"):
            self._worded = self.index

    def column(self, position: int) -> Array:
        if position in self.index:
            return np.asarray(self._frame.index.get_level_values(position - self.index[0]))
        return np.asarray(self._frame.iloc[:, position])

    def numbers(self, positions: list[int]) -> Array:
        part = self._frame.iloc[:, consecutive(positions)]
        values: Array = part.to_numpy()
        return part.to_numpy(na_value=np.nan) if values.dtype == object else values

    def integer_columns(self) -> list[int]:
        return [at for at, dtype in enumerate(self._frame.dtypes.tolist()) if dtype.kind in "iub"]

    def column_levels(self, positions: list[int]) -> Axis | None:
        columns = self._frame.columns
        return pandas_axis(columns[positions]) if any(columns.names) else None


class PolarsFrame(Frame):
    def __init__(self, frame: Foreign) -> None:
        super().__init__(frame.columns, len(frame))
        self._frame = frame

    def column(self, position: int) -> Array:
        return np.asarray(self._frame.to_series(position))

    def numbers(self, positions: list[int]) -> Array:
        return np.asarray(self._frame[:, consecutive(positions)].to_numpy())

    def integer_columns(self) -> list[int]:
        return [at for at, dtype in enumerate(self._frame.dtypes) if dtype.is_integer()]


class _ArrowColumns(Frame):
    def __init__(self, schema: Foreign, n_rows: int) -> None:
        super().__init__(schema.names, n_rows)
        self._types = schema.types
        # pandas stores an index as columns, and says which they are.
        stored_index = (schema.pandas_metadata or {}).get("index_columns", ())
        self.index = [at for at, name in enumerate(schema.names) if name in stored_index]

    def integer_columns(self) -> list[int]:
        is_integer = import_extra("pyarrow", "io").types.is_integer
        return [at for at, own in enumerate(self._types) if is_integer(own)]


class ArrowFrame(_ArrowColumns):
    def __init__(self, table: Foreign) -> None:
        super().__init__(table.schema, table.num_rows)
        self._table = table

    def column(self, position: int) -> Array:
        return np.asarray(self._table.column(position))


class ParquetFrame(_ArrowColumns):
    """The file is open only while columns are read."""

    def __init__(self, path: Path) -> None:
        self._path, self._open = path, import_extra("pyarrow.parquet", "io").ParquetFile
        with self._open(path) as file:
            self._metadata = file.metadata
            super().__init__(file.schema_arrow, file.metadata.num_rows)

    def columns(self, positions: list[int]) -> list[Array]:
        with self._open(self._path, metadata=self._metadata) as file:
            return list(map(np.asarray, file.read([self.names[at] for at in positions]).columns))

    def column(self, position: int) -> Array:
        return self.columns([position])[0]


def frame_of(table: Foreign) -> Frame:
    if is_pandas_frame(table):
        return PandasFrame(table)
    return PolarsFrame(table) if is_polars_frame(table) else ArrowFrame(table)
