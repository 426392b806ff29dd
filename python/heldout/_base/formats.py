"""What every stored result shares: a format version, strict JSON values and atomic writes."""

import dataclasses
import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from . import format_1

FORMAT_VERSION = 2


def check_version(stored: Mapping[str, Any], what: str) -> None:
    version = stored.get("format_version")
    if version not in range(1, FORMAT_VERSION + 1):
        raise ValueError(
            f"{what} has format version {version}, and this heldout reads up to version "
            f"{FORMAT_VERSION}; if a newer heldout wrote it, upgrade"
        )


def jsonable(value: Any) -> Any:
    """Values that strict JSON can hold: NaN is None, and infinities are "inf" and "-inf"."""
    if isinstance(value, np.ndarray | np.generic):
        kind = value.dtype.kind
        if kind in "iubU" or (kind == "f" and np.isfinite(np.asarray(value)).all()):
            return value.tolist()
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [item if type(item) is str else jsonable(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value if value is None or isinstance(value, int | float | str) else str(value)


def write_atomically(path: os.PathLike[str], content: str | bytes) -> None:
    """A reader, or a crash, sees the old file or the new one and never a part."""
    partial = f"{os.fspath(path)}.{os.getpid()}.partial"
    try:
        with open(partial, "wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    finally:
        if os.path.exists(partial):
            os.remove(partial)


def public[Class: type](cls: Class) -> Class:
    """Makes pickles name a class as `heldout.Name`, so that its file is free to move."""
    cls.__module__ = __name__.partition(".")[0]
    return cls


class Versioned:
    """Pickles a dataclass's fields, without its caches, under the format version.

    A field may hold only built-in values, arrays and `public` classes.
    """

    def __getstate__(self) -> dict[str, Any]:
        assert dataclasses.is_dataclass(self)
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return {"format_version": FORMAT_VERSION, "fields": fields}

    def __setstate__(self, state: dict[str, Any]) -> None:
        name, fields = type(self).__name__, state["fields"]
        check_version(state, f"this pickled {name}")
        if state["format_version"] == 1:
            fields = format_1.upgrade_pickled(name, fields)
        self._restore(fields)

    def _restore(self, fields: dict[str, Any]) -> None:
        self.__dict__.update(fields)


def fields_as_json(result: Versioned, *left_out: str) -> dict[str, Any]:
    """For a result whose other fields are all plain values and arrays."""
    fields = result.__getstate__()["fields"]
    kept = {name: value for name, value in fields.items() if name not in left_out}
    return {"format_version": FORMAT_VERSION, **jsonable(kept)}
