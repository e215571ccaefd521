"""What the widgets share: ways to show a user's text whole, and as it was written."""

import html
from typing import Any

from palter._core.display import NO_MATHEMATICS
from palter._core.optional import require
from palter._core.templates import render

#: A box with this class wraps the labels of its controls, which ipywidgets would cut.
WHOLE_LABELS = "palter-whole-labels"
#: A box with this class takes no click at first, as that would be the rest of a double click.
FRESH = "palter-fresh"
STYLE = render("studies/widget_style.html", box=WHOLE_LABELS, fresh=FRESH)
_MARKED = "display: block; white-space: pre; overflow-x: auto; font-family: monospace"


def ipywidgets() -> Any:
    """The ipywidgets package, or an error that says how to install it."""
    return require("ipywidgets", "A widget")


def paragraph(text: object, style: str = "") -> str:
    """Any text as a paragraph of HTML, with an optional CSS style."""
    look = f"line-height: 1.5; margin: 0.4em 0; overflow-wrap: anywhere; {style}"
    # Further lines point at a part of a text, so they must keep their columns.
    first, _, rest = html.escape(str(text)).partition("\n    ")
    marked = f'<code style="{_MARKED}">    {rest}</code>' if rest else ""
    return f'<p class="{NO_MATHEMATICS}" style="white-space: pre-line; {look}">{first}{marked}</p>'


def described(text: str) -> dict[str, Any]:
    """The arguments that give a control this label. ipywidgets reads "$" and "\\(" as LaTeX."""
    if not {"$", "\\"} & set(text):
        return {"description": text}
    escaped = html.escape(text).replace("$", "&#36;").replace("\\", "&#92;")
    markup = f'<span class="{NO_MATHEMATICS}">{escaped}</span>'
    return {"description": markup, "description_allow_html": True}
