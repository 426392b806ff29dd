"""What every stored result shares: a format version, strict JSON values and atomic writes."""

import dataclasses
import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

FORMAT_VERSION = 1


def check_version(stored: Mapping[str, Any], what: str) -> None:
    version = stored.get("format_version")
    if version != FORMAT_VERSION:
        raise ValueError(
            f"{what} has format version {version}, and this heldout reads version "
            f"{FORMAT_VERSION}; "
            "if a newer heldout wrote it, upgrade"
        )


def jsonable(value: Any) -> Any:
    """Plain Python values that strict JSON can hold: NaN is None, and infinities are "inf" and
    "-inf".
    """
    if isinstance(value, np.ndarray | np.generic):
        kind = value.dtype.kind
        if kind in "mM":
            return value.astype(str).tolist()
        if kind in "iubU" or (kind == "f" and np.isfinite(np.asarray(value)).all()):
            return value.tolist()
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value if value is None or isinstance(value, int | float | str) else str(value)


def write_atomically(path: "os.PathLike[str]", content: str | bytes) -> None:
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


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Versioned:
    """Pickles a dataclass's fields, without its caches, under the format version."""

    def __getstate__(self) -> dict[str, Any]:
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return {"format_version": FORMAT_VERSION, "fields": fields}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_version(state, f"this pickled {type(self).__name__}")
        self.__dict__.update(state["fields"])
