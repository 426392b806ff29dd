"""Plumbing with no statistics in it: argument checks, types, extras, text and stored formats."""
