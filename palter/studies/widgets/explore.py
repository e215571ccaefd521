"""One conversation to play with: its row, its claims, and how the listener hears them."""

import functools
import io
import warnings
from collections.abc import Sequence
from typing import Any

import pandas as pd

from palter import datasets
from palter._core import checks
from palter._core.errors import InputError, PalterError, PalterWarning
from palter.inference.fitting.priors.learn_prior import fit_prior
from palter.inference.kernels.chooser import Device, EngineChoice
from palter.inference.posterior import posterior
from palter.models.listeners.belief import Belief
from palter.models.listeners.listener import Epsilons, Listener
from palter.models.listeners.questions import Questions
from palter.models.listeners.tasks import AcceptTask
from palter.plots.beliefs import beliefs_height, beliefs_shown, draw_beliefs
from palter.plots.fonts import choose_fonts
from palter.regret.rewards import Rewards
from palter.regret.score import score
from palter.states.features import State
from palter.states.language import Utterance
from palter.studies.widgets.parts import STYLE, WHOLE_LABELS, ipywidgets, paragraph
from palter.studies.widgets.utterance import ClaimControls, SentenceControls

#: How many beliefs are shown beside the wants.
_MOVED = 5
_NOTICE = "border-left: 3px solid #D55E00; padding-left: 0.6em"


def explore_widget(
    listener: Listener | None = None,
    state: State | pd.DataFrame | None = None,
    utterance: Utterance = None,
    *later: Utterance,
    rewards: Rewards = None,
    epsilon: Epsilons = None,
    questions: Questions = None,
    engine: EngineChoice = "auto",
    device: Device = "cpu",
) -> Any:
    """`score`, with controls: pick a row, type or tick claims, and move ε and the correlation.

    It shows the regrets, the listener's wants, and the five other beliefs that moved most. The
    correlation slider is the prior's `with_dependence`, which scales every correlation and keeps
    the marginals. With no arguments it shows a true but misleading pitch for a house.

    Args:
        listener: Who hears what is said. There is a slider for its ε if that is one number.
        state: The truth: `{feature: value}`, a row of a table, or a table whose rows can be picked.
        utterance: What is said at first: `{feature: value}`, a list of claims, or a sentence.
        *later: What is said at any further turns. Each gets a tab.
        rewards: A reward's name, a `Reward`, or a list of them. By default, each built-in one
            that has a meaning for this listener.
        epsilon: Replaces the listener's own ε, for the whole conversation or for each utterance.
        questions: What was asked before each utterance: a `Question`, a feature's name, or `None`.
        engine: How posteriors are computed: "auto" for the cheapest way, an engine's name, or
            `MCMC(...)`.
        device: The torch device on which the engine sums.

    Example:
        >>> import palter as pt
        >>> sales = pt.datasets.ames_sales()
        >>> task = pt.AcceptTask(["living_area >= 1500"], baseline=0.5)
        >>> buyer = pt.Listener(pt.fit_prior(sales, missing="allow"), epsilon=0.1, task=task)
        >>> widget = pt.explore_widget(buyer, sales, ["bathrooms >= 2"])
        >>> len(widget.children)  # the controls, the plot and the regrets
        3
    """
    row = 0
    if listener is None and state is None:
        state, row, wants = datasets.ames(), 8, ["many_bedrooms", "big_lot", "quiet"]
        listener = Listener(fit_prior(state), epsilon=0.1, task=AcceptTask(wants, baseline=0.7))
        utterance = {"fireplace": True} if utterance is None else utterance
    if listener is None or state is None:
        raise InputError("Give both a listener and a state, or neither.")
    checks.instance(listener, Listener, "listener")
    if isinstance(state, pd.DataFrame) and state.empty:
        raise InputError("The table has no rows to pick from.")
    hearing = {"epsilon": checks.reusable(epsilon), "questions": checks.reusable(questions)}
    hearing |= {"engine": engine, "device": device}
    said = [utterance, *later]
    return _Explorer(listener, state, row, said, checks.reusable(rewards), hearing).box


class _Explorer:
    """The controls, and the picture and the score that follow them.

    `hearing` holds the arguments that `score` and `posterior` share.
    """

    def __init__(
        self,
        listener: Listener,
        states: State | pd.DataFrame,
        row: int,
        utterances: Sequence[Utterance],
        rewards: Rewards,
        hearing: dict[str, Any],
    ) -> None:
        self.widgets = widgets = ipywidgets()
        self.listener, self.states, self.rewards, self.hearing = listener, states, rewards, hearing
        self.listener_at = functools.lru_cache(maxsize=4)(self._listener_at)
        self.picture = widgets.Image(format="png", width=480, layout={"max_width": "100%"})
        self.result = widgets.HTML(
            layout={"flex": "1 1 18em", "max_width": "32em", "margin": "0 1em"}
        )
        self.ready = False

        self.row = self.epsilon = None
        if isinstance(states, pd.DataFrame):
            self.row = self._number(widgets.BoundedIntText, "row", row, len(states) - 1, 1)
        epsilon = listener.epsilon if hearing["epsilon"] is None else hearing["epsilon"]
        if isinstance(epsilon, int | float) and 0 <= epsilon <= 1:
            self.epsilon = self._number(widgets.FloatSlider, "ε", epsilon, 1, 0.01)
        self.dependence = self._number(widgets.FloatSlider, "correlation", 1, 1, 0.01)
        self.turns = [self._turn() for _ in utterances]
        self.box = widgets.HBox(
            [self._controls(), self.picture, self.result],
            layout={"flex_flow": "row wrap", "align_items": "flex-start"},
        )
        try:
            for turn, utterance in zip(self.turns, utterances, strict=True):
                turn.say(utterance)
        except PalterError as error:
            self.refuse(error)
            self.ready = True
        else:
            self.ready = True
            self.update()

    def update(self) -> None:
        """Score what the controls show. Errors and warnings are shown in place."""
        if not self.ready:
            return
        hearing = self.hearing | ({} if self.epsilon is None else {"epsilon": self.epsilon.value})
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", PalterWarning)
                listener, truth = self.listener_at(self.dependence.value), self._truth()
                said = [turn.said() for turn in self.turns]
                scored = score(listener, truth, *said, rewards=self.rewards, **hearing)
                self.picture.value = _picture(posterior(listener, *said, **hearing), truth)
        except PalterError as error:
            self.refuse(error)
            return
        notices = dict.fromkeys(paragraph(each.message, _NOTICE) for each in caught)
        meaning = paragraph("A regret above 0 means that listening did harm.")
        self.result.value = "".join([scored._repr_html_(), meaning, *notices, self._facts(truth)])
        self.picture.layout.display = None

    def refuse(self, error: Exception) -> None:
        """Show an error in place of the picture and the score, which would be out of date."""
        self.result.value, self.picture.layout.display = paragraph(error, _NOTICE), "none"

    def _listener_at(self, dependence: float) -> Listener:
        if dependence == 1:
            return self.listener
        return self.listener.replace(prior=self.listener.prior.with_dependence(dependence))

    def _truth(self) -> Any:
        if self.row is None:
            return self.states
        table: pd.DataFrame = self.states
        # Cell by cell, as taking a whole row would give its numbers one type.
        cells = [column.iloc[self.row.value] for _, column in table.items()]
        return pd.Series(cells, table.columns, object, table.index[self.row.value])

    def _facts(self, truth: Any) -> str:
        cells = ((name, truth.get(name)) for name in self.listener._space.names)
        facts = (f"{name}: {'empty' if pd.isna(cell) else cell!s}" for name, cell in cells)
        which = "" if self.row is None else f" of the row labelled {truth.name}"
        return paragraph(f"The truth{which}: {', '.join(facts)}.", "font-size: 0.9em")

    def _number(self, kind: Any, name: str, value: float, most: float, step: float) -> Any:
        control = kind(value, min=0, max=most, step=step, description=name, continuous_update=False)
        control.layout.width = "auto"
        control.observe(lambda _: self.update(), "value")
        return control

    def _turn(self) -> ClaimControls | SentenceControls:
        if self.listener._language.sentences:
            return SentenceControls(self.listener, self.update)
        return ClaimControls(self.listener, self.update, self.refuse)

    def _controls(self) -> Any:
        boxes = [turn.box for turn in self.turns]
        titles = [f"turn {number}" for number in range(len(boxes))]
        said = boxes[0] if len(boxes) == 1 else self.widgets.Tab(boxes, titles=titles)
        numbers = [each for each in (self.row, self.epsilon, self.dependence) if each is not None]
        title = self.widgets.HTML(f"{STYLE}<b>What the speaker says</b>")
        box = self.widgets.VBox([*numbers, title, said], layout={"width": "24em"})
        return box.add_class(WHOLE_LABELS)


def _picture(belief: Belief, truth: State) -> bytes:
    """The wants and the beliefs that moved most, as a PNG file."""
    from matplotlib.figure import Figure

    table = beliefs_shown(belief, truth, _MOVED)
    figure = Figure((5.8, beliefs_height(table)), layout="constrained")
    draw_beliefs(table, figure.subplots()).set_ylabel("")
    choose_fonts(figure)
    figure.savefig(png := io.BytesIO(), format="png", dpi=130)
    return png.getvalue()
