"""A simulation study of which held-out unit an elpd answers, and of whether PSIS reaches it."""

from .grid import Cell, Plan
from .runner import StudyResult, run_study

__all__ = ["Cell", "Plan", "StudyResult", "run_study"]
