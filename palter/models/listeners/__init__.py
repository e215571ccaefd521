"""Listeners, their beliefs, and what they decide."""
