"""Models whose structure gives more than a log-likelihood can."""
