"""The dialogue with a seller, as buttons in a notebook."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from palter._core.errors import InputError, PalterError
from palter.io.files import FilePath, as_path
from palter.studies.dialogue import FEATURES, HOUSES, RATING_QUESTION, Dialogue, decision_in_words
from palter.studies.ratings import SCALE
from palter.studies.widgets.parts import FRESH, STYLE, ipywidgets, paragraph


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
    return _Chat(ipywidgets(), {"log": log, **options}).box


class _Chat:
    """A transcript, and below it the controls for the current step."""

    def __init__(self, widgets: Any, options: Mapping[str, Any]) -> None:
        self.widgets, self.options, self.started = widgets, dict(options), 0
        self.transcript, self.notice = widgets.HTML(), widgets.HTML()
        self.controls = widgets.VBox()
        self.box = widgets.VBox([self.transcript, self.controls, self.notice])
        self.wishes()

    def wishes(self) -> None:
        boxes = {
            name: self.widgets.Checkbox(description=HOUSES.clause(name, True), indent=False)
            for name in FEATURES
        }

        def start() -> None:
            if not (wants := [name for name, box in boxes.items() if box.value]):
                raise InputError("Tick at least one wish.")
            seed = self.options.get("seed")
            seed = None if seed is None else seed + self.started
            options: dict[str, Any] = self.options | {"seed": seed}
            self.dialogue = Dialogue(wants, **options)
            self.started += 1
            self.questions()

        self.transcript.value = ""
        self._show("What do you want in a house?", *boxes.values(), self._buttons({"Start": start}))

    def questions(self) -> None:
        def ask(name: str) -> None:
            answer = self.dialogue.ask(name)
            question = f"You: Is it true that {HOUSES.clause(name, True)}?"
            self.transcript.value += paragraph(question) + paragraph(f"Seller: {answer}")

        def decide(accept: bool) -> None:
            self.dialogue.decide(accept)
            self.rating(decision_in_words(accept))

        asks = {f"{name.replace('_', ' ')}?": functools.partial(ask, name) for name in FEATURES}
        decisions = {"Go and see it": lambda: decide(True), "Pass": lambda: decide(False)}
        self._show(
            "Ask the seller, then decide.", self._buttons(asks), self._buttons(decisions, "primary")
        )

    def rating(self, decision: str) -> None:
        talk = self.transcript.value
        self.transcript.value += paragraph(decision)  # until the debrief, which repeats it

        def rate(words: str) -> None:
            self.transcript.value = talk + self.dialogue.rate(words)._repr_html_()
            if (log := self.options["log"]) is not None:
                self.notice.value = paragraph(f"Saved to {as_path(log).absolute()}.")
            self._show("", self._buttons({"Another house": self.wishes}))

        choices = {
            f"{i} {words}": functools.partial(rate, words) for i, words in enumerate(SCALE, 1)
        }
        self._show(RATING_QUESTION, self._buttons(choices))

    def _show(self, title: str, *controls: Any) -> None:
        self.controls.children = [self.widgets.HTML(f"{STYLE}<b>{title}</b>"), *controls]

    def _buttons(self, actions: Mapping[str, Callable[[], None]], style: str = "") -> Any:
        def click(button: Any) -> None:
            if button.disabled or box not in self.controls.children:
                return  # the second half of a double click
            self.notice.value = ""
            try:
                actions[button.description]()
                button.disabled = True
            except PalterError as error:
                self.notice.value = paragraph(error)

        buttons = [
            self.widgets.Button(description=label, button_style=style, layout={"width": "auto"})
            for label in actions
        ]
        for button in buttons:
            button.on_click(click)
        box = self.widgets.HBox(buttons, layout={"flex_flow": "row wrap"})
        return box.add_class(FRESH)
