"""A simulation study of which held-out unit an elpd answers, and of whether PSIS reaches it."""

from .grid import Cell, Plan
from .runner import StudyResult, run_study

__all__ = ["Cell", "Plan", "StudyResult", "run_study"]

# New pickles name this package. Those of version 0.1 name `grid` and `runner`, which must therefore
# keep these classes importable.
Cell.__module__ = Plan.__module__ = StudyResult.__module__ = __name__
