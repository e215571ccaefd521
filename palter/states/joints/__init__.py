"""Distributions over states: the contract in `joint`, and a file for each kind."""
