"""Turning the backend on and off, through ArviZ's `stats.module` setting."""

import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager

from .._base.extras import import_extra
from .._base.types import Foreign

_SETTING = "stats.module"


def _settings() -> Foreign:
    if (
        importlib.util.find_spec("arviz_stats") is None
        and importlib.util.find_spec("arviz") is not None
    ):
        raise ImportError(
            "ArviZ 0.x has no backend hook; call heldout.arviz.loo, waic and psislw in place of "
            "its own"
        )
    import_extra("arviz_stats", "arviz")
    return import_extra("arviz_base", "arviz").rcParams


def enable(*, threads: int | None = None) -> None:
    """Make ArviZ's `loo`, `compare`, `loo_pit` and the rest run on heldout's kernel.

    The first call checks the backend against ArviZ's own code on a small problem. If this version
    of ArviZ has changed what the backend relies on, it raises RuntimeError and changes nothing.
    """
    settings = _settings()
    from .self_check import require_agreement

    require_agreement()
    from .backend import Backend

    disable()
    settings[_SETTING] = Backend(settings[_SETTING], threads)


def disable() -> None:
    """Go back to the backend that ArviZ had before `enable`."""
    settings = _settings()
    from .backend import Backend

    if isinstance(settings[_SETTING], Backend):
        settings[_SETTING] = settings[_SETTING].replaced


@contextmanager
def enabled(*, threads: int | None = None) -> Iterator[None]:
    """`enable` for the length of a `with` block."""
    settings = _settings()
    before = settings[_SETTING]
    enable(threads=threads)
    try:
        yield
    finally:
        settings[_SETTING] = before
