"""Progress bars. In library use only a model's repairs show one; the command line shows all."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[int], object]
_SILENT: AbstractContextManager[Advance] = nullcontext(lambda count: None)
shown: ContextVar[bool] = ContextVar("heldout_progress", default=False)


def is_visible() -> bool:
    return shown.get() and sys.stderr.isatty()


def progress(
    total: int, unit: str, *, force: bool = False, task: str | None = None
) -> AbstractContextManager[Advance]:
    """Gives a function that adds finished items to a bar. Quick jobs never draw one."""
    return _bar(total, unit, task) if force or is_visible() else _SILENT


@contextmanager
def _bar(total: int, unit: str, task: str | None) -> Iterator[Advance]:
    from tqdm import tqdm

    with tqdm(
        total=total, desc=task, unit=f" {unit}", unit_scale=total > 999, delay=0.5, leave=False
    ) as bar:
        yield bar.update
