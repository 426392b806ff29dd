"""Progress bars. They are off in library use, and on a terminal the command line turns them on."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

shown: ContextVar[bool] = ContextVar("heldout_progress", default=False)


def is_visible() -> bool:
    return shown.get() and sys.stderr.isatty()


@contextmanager
def progress(total: int, unit: str, *, force: bool = False) -> Iterator[Callable[[int], object]]:
    """Yields a function that adds finished items to a bar. Quick jobs never draw one."""
    if not (force or is_visible()):
        yield lambda count: None
        return
    from tqdm import tqdm

    with tqdm(total=total, unit=f" {unit}", unit_scale=True, delay=0.5, leave=False) as bar:
        yield bar.update
