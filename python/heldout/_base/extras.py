"""Optional packages: import one on demand, or recognise its objects without importing it."""

import importlib
import sys
from typing import Any


def import_extra(module: str, extra: str | None) -> Any:
    """Import `module`, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        remedy = f"pip install {package}"
        if extra:
            remedy += f', or from a clone of heldout: pip install ".[{extra}]"'
        raise ImportError(
            f"this needs {package}, which did not load ({error}): {remedy}"
        ) from error


def is_instance(value: object, module: str, *names: str) -> bool:
    """An object of a package's class can only exist once that package is loaded."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(
        value, tuple(getattr(loaded, name, ()) for name in names)
    )
