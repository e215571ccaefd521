"""Distributions over states."""
