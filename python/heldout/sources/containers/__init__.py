"""Inputs that hold several named variables, from which each argument takes its own."""
