"""Progress bars. They are off in library use, and on a terminal the command line turns them on."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[int], object]
_SILENT: AbstractContextManager[Advance] = nullcontext(lambda count: None)
shown: ContextVar[bool] = ContextVar("heldout_progress", default=False)


def is_visible() -> bool:
    return shown.get() and sys.stderr.isatty()


def progress(total: int, unit: str, *, force: bool = False) -> AbstractContextManager[Advance]:
    """Gives a function that adds finished items to a bar. Quick jobs never draw one."""
    return _bar(total, unit) if force or is_visible() else _SILENT


@contextmanager
def _bar(total: int, unit: str) -> Iterator[Advance]:
    from tqdm import tqdm

    with tqdm(total=total, unit=f" {unit}", unit_scale=True, delay=0.5, leave=False) as bar:
        yield bar.update
