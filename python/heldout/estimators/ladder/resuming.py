"""Keeping the work of an interrupted call on its `Posterior`, so that the same call goes on."""

import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

from ...models.posterior import Posterior


class Resumable(Protocol):
    def report_on(self, error: BaseException) -> None:
        """Adds to the exception what has been kept."""


@contextmanager
def resumed[Work: Resumable](
    posterior: Posterior, asked: object, start: Callable[[], Work]
) -> Iterator[Work]:
    """The work of an interrupted call that asked the same, or else what `start` gives."""
    key = pickle.dumps(asked)
    work: Work = posterior.unfinished.pop(key) if key in posterior.unfinished else start()
    try:
        yield work
    except BaseException as error:
        posterior.unfinished[key] = work
        work.report_on(error)
        raise
