"""Jupyter widgets. They need ipywidgets."""
