"""Work that releases the interpreter, shared among threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from .. import _core


def for_batches(
    function: Callable[[slice], object], count: int, batch: int, threads: int | None
) -> None:
    batches = [slice(first, min(first + batch, count)) for first in range(0, count, batch)]
    n_threads = min(_core.thread_count(threads), len(batches))
    if n_threads <= 1:
        for rows in batches:
            function(rows)
        return
    with ThreadPoolExecutor(n_threads) as pool:
        list(pool.map(function, batches))  # On an exception, those not yet begun are cancelled.
