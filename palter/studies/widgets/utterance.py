"""The controls with which a person composes one utterance."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from palter._core.errors import InputError, PalterError
from palter.models.listeners.binding import bind
from palter.models.listeners.listener import Listener
from palter.states.claims.proposals import propose
from palter.states.features import OMITTED, Feature
from palter.states.language import Utterance, spoken
from palter.studies.widgets.parts import described, ipywidgets

_NOTHING = "(says nothing)"
#: Claims are proposed as for a table that has so many rows, and the prior's marginals.
_ROWS = 10_000


class SentenceControls:
    """A choice of one of the sentences in the listener's vocabulary."""

    def __init__(self, listener: Listener, changed: Callable[[], None]) -> None:
        self.language = listener._language
        options = _options(self.language.slots[0])
        self.box = ipywidgets().RadioButtons(options=options, layout={"width": "auto"})
        self.box.observe(lambda _: changed(), "value")

    def say(self, utterance: Utterance) -> None:
        """Set the controls to an utterance."""
        (self.box.value,) = self.language.encode(utterance)

    def said(self) -> Utterance:
        """The utterance that the controls show."""
        return self.language.decode([self.box.value])


class ClaimControls:
    """A place to type a claim, claims to tick, and without numbers a menu for each feature.

    `changed` is called after each change, and `refused` with the error in a typed claim.
    """

    def __init__(
        self, listener: Listener, changed: Callable[[], None], refused: Callable[[Exception], None]
    ) -> None:
        self.widgets, self.listener = ipywidgets(), listener
        self.changed, self.refused = changed, refused
        #: The box of each statement: a feature or a claim, and the value that is stated of it.
        self.ticks: dict[tuple[str, Any], Any] = {}
        self.menus: dict[str, Any] = {}
        offered = list[tuple[str, Any]]()
        if listener.vocabulary is not None:
            offered = [(label, True) for label in listener._language.wordings.names]
        elif listener._space.has_numbers:
            offered = [each for text in _proposed(listener) for each in self._read(text).items()]
        else:
            self.menus = {feature.name: self._menu(feature) for feature in listener._space}
        listed = [*self.menus.values(), *(self._tick(*each) for each in offered)]
        self.list = self.widgets.VBox(listed, layout={"max_height": "21em", "overflow": "auto"})
        self.typed = self.widgets.Text(
            placeholder="Type a claim, and press Enter",
            continuous_update=False,
            layout={"width": "auto"},
        )
        self.typed.observe(self._add_typed, "value")
        self.box = self.widgets.VBox([self.typed, self.list])

    def say(self, utterance: Utterance) -> None:
        """Add the statements of an utterance to the controls. Their boxes go to the top."""
        for name, value in reversed(list(self._read(utterance).items())):
            if name in self.menus:
                space = self.listener._space
                self.menus[name].value = space[space.position(name)].code(value)
            else:
                tick = self._tick(name, value)
                self.list.children = [tick, *(c for c in self.list.children if c is not tick)]
                tick.value = True

    def said(self) -> Utterance:
        """The utterance that the controls show."""
        codes = [menu.value for menu in self.menus.values()]
        said = dict(self.listener._space.decode(codes)) if codes else {}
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

    def _add_typed(self, _: Any) -> None:
        if not (text := self.typed.value.strip()):
            self.changed()  # which takes away any error about what was typed before
            return
        try:
            self.say([text])
        except PalterError as error:
            self.refused(error)
        else:
            self.typed.value = ""

    def _tick(self, name: str, value: Any) -> Any:
        if (name, value) not in self.ticks:
            label, layout = described(_label(name, value)), {"width": "auto"}
            self.ticks[name, value] = self.widgets.Checkbox(indent=False, layout=layout, **label)
            self.ticks[name, value].observe(lambda _: self.changed(), "value")
        return self.ticks[name, value]

    def _menu(self, feature: Feature) -> Any:
        menu = self.widgets.Dropdown(
            options=_options(feature),
            style={"description_width": "11em"},
            layout={"width": "auto"},
            **described(feature.name),
        )
        menu.observe(lambda _: self.changed(), "value")
        return menu


def _options(slot: Feature) -> list[tuple[str, int]]:
    return [(_NOTHING, OMITTED), *((str(value), code) for code, value in enumerate(slot.values))]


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
