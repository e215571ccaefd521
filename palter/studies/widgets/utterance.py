"""The controls with which a person composes one utterance."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from palter._core.errors import InputError
from palter.models.listeners.binding import bind
from palter.models.listeners.listener import Listener
from palter.models.vocabulary import Claims
from palter.states.claims.proposals import propose
from palter.states.features import Feature
from palter.states.language import Utterance, spoken
from palter.studies.widgets.parts import described, ipywidgets

_NOTHING = "(says nothing)"
#: Claims are proposed as for a table that has so many rows, and the prior's marginals.
_ROWS = 10_000


class UtteranceControls:
    """A place to type a claim, and claims to tick.

    Sentences get a menu, as does each feature if none is a number. Whoever shows the controls sets
    `update`, which makes the changes that it is given and then shows the result.
    """

    def __init__(self, listener: Listener) -> None:
        self.widgets, self.listener = ipywidgets(), listener
        self.update: Callable[..., None] = lambda *changes: None
        #: The box of each statement: a feature or a claim, and the value that is stated of it.
        self.ticks: dict[tuple[str, Any], Any] = {}
        self.menus: dict[str, Any] = {}
        offered = list[tuple[str, Any]]()
        if isinstance(listener.vocabulary, Claims):
            offered = [(label, True) for label in listener._language.wordings.names]
        elif listener.vocabulary is None and listener._space.has_numbers:
            offered = [each for text in _proposed(listener) for each in self._read(text).items()]
        else:
            self.menus = {slot.name: self._menu(slot) for slot in listener._language.slots}
        listed = [*self.menus.values(), *(self._tick(*each) for each in offered)]
        self.list = self.widgets.VBox(listed, layout={"max_height": "21em", "overflow": "auto"})
        self.typed = self.widgets.Text(placeholder="Type a claim, and press Enter")
        self.typed.continuous_update, self.typed.layout.width = False, "auto"
        self.typed.observe(lambda _: self.update(self._add_typed), "value")
        self.box = self.widgets.VBox([self.typed, self.list])

    def say(self, utterance: Utterance) -> None:
        """Add the statements of an utterance to the controls. Their boxes go to the top."""
        for name, value in reversed(list(self._read(utterance).items())):
            if name in self.menus:
                self.menus[name].value = value
            else:
                tick = self._tick(name, value)
                self.list.children = [tick, *(c for c in self.list.children if c is not tick)]
                tick.value = True

    def said(self) -> Utterance:
        """The utterance that the controls show."""
        said = {name: menu.value for name, menu in self.menus.items() if menu.index}
        if said and self.listener._language.sentences:
            return said.popitem()[1]
        for (name, value), tick in self.ticks.items():
            if tick.value and said.setdefault(name, value) != value:
                both = f"{_label(name, said[name])!r} and {_label(name, value)!r}"
                raise InputError(f"One utterance cannot say both {both}. Untick one of them.")
        return said

    def _read(self, utterance: Utterance) -> Mapping[str, Any]:
        """An utterance as `{feature or claim: value}`, or the error that `score` would raise."""
        if self.listener.vocabulary is None:
            utterance = spoken(utterance, self.listener._space)
        language = bind(self.listener, said=[utterance])._language
        return language.slots.decode(language.encode(utterance))

    def _add_typed(self) -> None:
        if text := self.typed.value.strip():
            self.say(text if self.listener._language.sentences else [text])
            self.typed.value = ""

    def _tick(self, name: str, value: Any) -> Any:
        if (name, value) not in self.ticks:
            label, layout = described(_label(name, value)), {"width": "auto"}
            self.ticks[name, value] = self.widgets.Checkbox(indent=False, layout=layout, **label)
            self.ticks[name, value].observe(lambda _: self.update(), "value")
        return self.ticks[name, value]

    def _menu(self, feature: Feature) -> Any:
        options = [(str(value), value) for value in (_NOTHING, *feature.values)]
        look = {"style": {"description_width": "11em"}, "layout": {"width": "auto"}}
        menu = self.widgets.Dropdown(options=options, **look, **described(feature.name))
        menu.observe(lambda _: self.update(), "value")
        return menu


def _label(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return name if value else f"not {name}" if name.isidentifier() else f"not ({name})"
    return f"{name} is {value}"


def _proposed(listener: Listener) -> list[str]:
    """The claims that a seller might make, going by the listener's prior."""
    space, claims = listener._space, list[str]()
    for position, probs in enumerate(listener.prior._joint.marginals.numpy()):
        counts = np.diff((_ROWS * probs.cumsum()).round().astype(int), prepend=0)
        claims += propose(space, position, np.arange(len(probs)).repeat(counts))
    return claims
