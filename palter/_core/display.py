"""Progress bars, and how results are shown in a terminal and in Jupyter."""

import html
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import pandas as pd
from tqdm import tqdm

from palter._core.calls import kept_for_call

#: Called with the share of the whole job that has just been finished.
Advance = Callable[[float], object]

_QUIET_SECONDS = 2.0
_MOST_ROWS = 24


@contextmanager
def progress_bar(label: str, show: bool = True) -> Iterator[Advance]:
    """A bar for a terminal or a notebook, which appears once the work has proved to be long.

    One call of a verb has one bar at a time. A step within it only keeps that bar's clock running.
    """
    if outer := (kept := kept_for_call()).get(progress_bar):
        yield lambda share: outer(0.0)
        return
    notebook = type(sys.stdout).__module__.startswith("ipykernel")
    stream = sys.stdout if notebook else sys.stderr  # a notebook paints standard error pink
    show = show and (notebook or (stream is not None and stream.isatty()))
    with tqdm(
        file=stream,
        total=1.0,
        desc=label,
        delay=_QUIET_SECONDS,
        leave=False,
        miniters=0,
        bar_format="{l_bar}{bar}| {elapsed}<{remaining}",
        **({} if show else {"disable": True}),  # so that TQDM_DISABLE=1 can hide every bar
    ) as bar:
        kept[progress_bar] = lambda share: bar.update(min(share, 1.0 - bar.n))
        try:
            yield kept[progress_bar]
        finally:
            kept.pop(progress_bar, None)


#: The HTML classes that keep Jupyter from reading a "$" in a user's text as mathematics.
NO_MATHEMATICS = "tex2jax_ignore mathjax_ignore"


class Tabular(ABC):
    """A result that prints as a table, in a terminal and in Jupyter."""

    @abstractmethod
    def _display(self) -> tuple[str, pd.DataFrame]:
        """A title and a table, from what is already known."""

    def __repr__(self) -> str:
        title, table = self._display()
        return f"{title}\n{table.to_string(float_format=_digits, max_rows=_MOST_ROWS)}"

    def _repr_html_(self) -> str:
        title, table = self._display()
        body = table.to_html(float_format=_digits, max_rows=_MOST_ROWS, border=0)
        heading = "<br>".join(map(html.escape, title.splitlines()))
        body = re.sub("<(t[dh])([ >])", r'<\1 style="padding: 0.2em 0.6em"\2', body)  # for widgets
        return f'<div class="{NO_MATHEMATICS}"><p><strong>{heading}</strong></p>{body}</div>'


def _digits(value: float) -> str:
    return f"{round(value, 12) + 0.0:.4g}"
