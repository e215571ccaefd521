"""Samplers. Each takes a log density, and knows nothing of what is being fitted."""
