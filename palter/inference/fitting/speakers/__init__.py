"""Fitting a speaker to a log of what was said."""
