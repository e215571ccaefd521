"""Distributions over utterances, given the state."""
