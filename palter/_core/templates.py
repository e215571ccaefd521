"""Prompts, reports and other long text, which are kept as Jinja templates in `palter/templates`.

A template whose name ends in `.html` escapes what it is given. A prompt is part of the key of the
cache, so a change to its words makes every user pay for those replies again.
"""

from collections.abc import Callable
from typing import Any

import jinja2


def plural(count: int, thing: str) -> str:
    """A count with its noun, such as "1 row" or "2,930 rows"."""
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def renderer(**filters: Callable[..., Any]) -> Callable[..., str]:
    """A function from a template's name and its values to text.

    Beside Jinja's own filters and these, there are `plural` and `fmt`, which is Python's `format`.
    """
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("palter"),
        autoescape=jinja2.select_autoescape(["html.jinja"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"fmt": format, "plural": plural, **filters}
    return lambda name, /, **values: templates.get_template(f"{name}.jinja").render(values)


render = renderer()
