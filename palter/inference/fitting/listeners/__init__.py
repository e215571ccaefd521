"""Fitting a listener to what people chose or reported."""
