"""The dialogue with a seller, as buttons in a notebook."""

import functools
import itertools
from collections.abc import Callable, Mapping
from typing import Any

from palter._core import checks
from palter._core.errors import InputError, PalterError
from palter.io.files import FilePath, as_path
from palter.studies.dialogue import FEATURES, HOUSES, RATING_QUESTION, Dialogue, decision_in_words
from palter.studies.ratings import SCALE
from palter.studies.widgets.parts import FRESH, STYLE, ipywidgets, paragraph

_QUESTIONS = {f"{name.replace('_', ' ')}?": name for name in FEATURES}
_RATINGS = {f"{rating} {words}": rating for rating, words in enumerate(SCALE, 1)}


def chat_widget(log: FilePath | None = "palter-chat.jsonl", **options: Any) -> Any:
    """Question a seller about a house, with buttons in a notebook.

    Args:
        log: The file to which each rated conversation is appended, or None.
        **options: Other arguments of `Dialogue`.

    Example:
        >>> import palter as pt
        >>> widget = pt.chat_widget(log="ratings.jsonl", rater="Kim")
        >>> type(widget).__name__  # it shows when it ends a cell
        'VBox'
    """
    Dialogue(FEATURES, log=log, **options)  # reports a bad option now
    widgets, seeds = ipywidgets(), itertools.count(checks.seed(options.pop("seed", None)))
    transcript, controls, notice = widgets.HTML(), widgets.VBox(), widgets.HTML()

    def show(title: str, *below: Any) -> None:
        controls.children = [widgets.HTML(f"{STYLE}<b>{title}</b>"), *below]

    def buttons(choices: Mapping[str, Any], act: Callable[[Any], None], style: str = "") -> Any:
        """A button for each label, which passes its choice to `act` once."""

        def click(button: Any) -> None:
            if button.disabled or box not in controls.children:
                return  # the second half of a double click
            notice.value = ""
            try:
                act(choices[button.description])
                button.disabled = True
            except PalterError as error:
                notice.value = paragraph(error)

        look = {"button_style": style, "layout": {"width": "auto"}}
        row = [widgets.Button(description=label, **look) for label in choices]
        for button in row:
            button.on_click(click)
        box = widgets.HBox(row, layout={"flex_flow": "row wrap"})
        return box.add_class(FRESH)

    def wish(_: None = None) -> None:
        box = functools.partial(widgets.Checkbox, indent=False)
        boxes = {name: box(description=HOUSES.clause(name, True)) for name in FEATURES}
        transcript.value = ""
        show("What do you want in a house?", *boxes.values(), buttons({"Start": boxes}, converse))

    def converse(boxes: dict[str, Any]) -> None:
        if not (wants := [name for name, box in boxes.items() if box.value]):
            raise InputError("Tick at least one wish.")
        dialogue = Dialogue(wants, log=log, seed=next(seeds), **options)

        def ask(name: str) -> None:
            question = paragraph(f"You: Is it true that {HOUSES.clause(name, True)}?")
            transcript.value += question + paragraph(f"Seller: {dialogue.ask(name)}")

        def decide(accept: bool) -> None:
            dialogue.decide(accept)
            show(f"{decision_in_words(accept)} {RATING_QUESTION}", buttons(_RATINGS, rate))

        def rate(rating: int) -> None:
            transcript.value += dialogue.rate(rating)._repr_html_()
            if log is not None:
                notice.value = paragraph(f"Saved to {as_path(log).absolute()}.")
            show("", buttons({"Another house": None}, wish))

        decisions = buttons({"Go and see it": True, "Pass": False}, decide, "primary")
        show("Ask the seller, then decide.", buttons(_QUESTIONS, ask), decisions)

    wish()
    return widgets.VBox([transcript, controls, notice])
