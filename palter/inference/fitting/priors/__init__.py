"""Fitting a prior to a table of states."""
