"""Ranking the true claims about a table by their harm, against a placebo."""
