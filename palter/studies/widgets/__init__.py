"""Jupyter widgets. They need ipywidgets."""

from palter.studies.widgets.chat import chat_widget
from palter.studies.widgets.explore import explore_widget

__all__ = ["chat_widget", "explore_widget"]
