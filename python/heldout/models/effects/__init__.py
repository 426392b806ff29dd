"""Models in which the members of a group share one normal effect, which is integrated out."""

from .log_lik import integrated_log_lik

__all__ = ["integrated_log_lik"]
