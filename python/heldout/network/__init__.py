"""Network meta-analysis of a user's own trials, cross-validated with no sampler."""

from .fitted import NetworkFit
from .listings import Deviance, Effects, League, NodeSplits, Ranks, Studies
from .model import Network
from .summaries import Contrast, Forecast, NodeSplit, Parameter, Rank, StudyCheck

__all__ = [
    "Contrast",
    "Deviance",
    "Effects",
    "Forecast",
    "League",
    "Network",
    "NetworkFit",
    "NodeSplit",
    "NodeSplits",
    "Parameter",
    "Rank",
    "Ranks",
    "Studies",
    "StudyCheck",
]
