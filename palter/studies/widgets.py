"""Jupyter widgets. They need ipywidgets."""

import functools
import html
import io
from collections.abc import Callable, Mapping
from typing import Any

from palter import datasets
from palter._algebra.features import State
from palter._algebra.language import Utterance
from palter._core import checks
from palter._core.errors import InputError, PalterError
from palter._core.optional import require
from palter.inference.fitting.priors.learn_prior import fit_prior
from palter.inference.posterior import posterior
from palter.io.files import FilePath
from palter.models.listener import Listener
from palter.models.priors import TablePrior
from palter.models.tasks import AcceptTask
from palter.plots.beliefs import plot_belief
from palter.regret.score import score
from palter.studies.dialogue import FEATURES, HOUSES, Dialogue
from palter.studies.ratings import SCALE, STATEMENT


def _widgets() -> Any:
    return require("ipywidgets", "A widget")


def _plain(text: object) -> str:
    return f'<p class="tex2jax_ignore mathjax_ignore">{html.escape(str(text))}</p>'


def explore_widget(
    listener: Listener | None = None, state: State | None = None, utterance: Utterance = None
) -> Any:
    """One interaction, with sliders for ε and correlation, and a choice of what is said.

    The correlation slider mixes the prior with its independent twin, which scales every correlation
    and keeps the marginals. With no arguments it shows a true but misleading pitch for a house.

    Args:
        listener: Who hears the utterance.
        state: The truth, as `{feature: value}`.
        utterance: What is said at first.

    Example:
        >>> import palter as pt
        >>> world = pt.IndependentPrior({"big": 0.5, "quiet": 0.5})
        >>> buyer = pt.Listener(world, epsilon=0.1)
        >>> widget = pt.explore_widget(buyer, {"big": True, "quiet": False})
        >>> len(widget.children)  # the controls, the plot and the regrets
        3
    """
    widgets = _widgets()
    if listener is None and state is None:
        houses, wants = datasets.ames(), ["many_bedrooms", "big_lot", "quiet"]
        listener = Listener(fit_prior(houses), epsilon=0.1, task=AcceptTask(wants, baseline=0.7))
        state, utterance = houses.iloc[8], {"fireplace": True} if utterance is None else utterance
    if listener is None or state is None:
        raise InputError("Give both a listener and a state, or neither.")
    checks.instance(listener, Listener, "listener")
    if not isinstance(listener.epsilon, float):
        raise InputError("The slider needs a listener whose epsilon is one number.")
    language, prior, truth = listener._language, listener.prior, state
    listener._space.encode(truth)
    own, twin = prior._joint.table, prior.independent()._joint.table
    style = {"description_width": "9em"}
    sliders = [
        widgets.FloatSlider(
            value, min=0, max=1, step=0.01, description=name, style=style, continuous_update=False
        )
        for name, value in (("ε", listener.epsilon), ("correlation", 1.0))
    ]
    menus = [
        widgets.Dropdown(
            options=[("(says nothing)", -1), *((str(v), i) for i, v in enumerate(slot.values))],
            value=code,
            description=slot.name,
            style=style,
        )
        for slot, code in zip(language.slots, language.encode(utterance), strict=True)
    ]
    picture, table = widgets.Image(format="png", width=480), widgets.HTML()

    def update(_: Any = None) -> None:
        from matplotlib.figure import Figure

        epsilon, strength = (slider.value for slider in sliders)
        mixed = TablePrior(prior.features, strength * own + (1 - strength) * twin)
        hearer = listener.replace(prior=mixed, epsilon=epsilon)
        said = language.decode([menu.value for menu in menus])
        try:
            table.value = score(hearer, truth, said)._repr_html_()
        except PalterError as error:
            table.value, picture.layout.visibility = _plain(error), "hidden"
            return
        figure = Figure((5.6, 1.2 + 0.32 * len(prior.marginals())), layout="constrained")
        plot_belief(posterior(hearer, said), truth, ax=figure.subplots())
        figure.savefig(png := io.BytesIO(), format="png", dpi=130)
        picture.value, picture.layout.visibility = png.getvalue(), "visible"

    for control in (*sliders, *menus):
        control.observe(update, "value")
    update()
    controls = widgets.VBox([*sliders, widgets.HTML("<b>What the speaker says</b>"), *menus])
    layout = {"flex_flow": "row wrap", "align_items": "flex-start"}
    return widgets.HBox([controls, picture, table], layout=layout)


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
    return _Chat(_widgets(), {"log": log, **options}).box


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
            self.transcript.value += _plain(question) + _plain(f"Seller: {answer}")

        def decide(accept: bool) -> None:
            self.dialogue.decide(accept)
            self.rating()

        asks = {f"{name.replace('_', ' ')}?": functools.partial(ask, name) for name in FEATURES}
        decisions = {"Go and see it": lambda: decide(True), "Pass": lambda: decide(False)}
        self._show(
            "Ask the seller, then decide.", self._buttons(asks), self._buttons(decisions, "primary")
        )

    def rating(self) -> None:
        def rate(words: str) -> None:
            self.transcript.value += self.dialogue.rate(words)._repr_html_()
            self._show("", self._buttons({"Another house": self.wishes}))

        choices = {
            f"{i} {words}": functools.partial(rate, words) for i, words in enumerate(SCALE, 1)
        }
        self._show(STATEMENT.replace("speaker", "seller"), self._buttons(choices))

    def _show(self, title: str, *controls: Any) -> None:
        self.controls.children = [self.widgets.HTML(f"<b>{title}</b>"), *controls]

    def _buttons(self, actions: Mapping[str, Callable[[], None]], style: str = "") -> Any:
        def click(button: Any) -> None:
            self.notice.value = ""
            try:
                actions[button.description]()
            except PalterError as error:
                self.notice.value = _plain(error)

        buttons = [self.widgets.Button(description=label, button_style=style) for label in actions]
        for button in buttons:
            button.on_click(click)
        return self.widgets.HBox(buttons, layout={"flex_flow": "row wrap"})
