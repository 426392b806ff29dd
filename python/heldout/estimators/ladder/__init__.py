"""Scoring units from a model: each stops at the first method whose own diagnostic trusts it."""
