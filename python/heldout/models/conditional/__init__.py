"""Multivariate outcomes, scored point by point or block by block given the rest."""

from .log_lik import conditional_log_lik

__all__ = ["conditional_log_lik"]
