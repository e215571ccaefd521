"""One conversation to play with: its row, its claims, and how the listener hears them."""

import functools
import io
import warnings
from collections.abc import Callable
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
from palter.plots.beliefs import plot_belief
from palter.plots.canvas import height_of
from palter.regret.rewards import Rewards
from palter.regret.score import score
from palter.states.features import State
from palter.states.language import Utterance
from palter.studies.widgets.parts import STYLE, WHOLE_LABELS, ipywidgets, paragraph
from palter.studies.widgets.utterance import UtteranceControls

#: How many beliefs are shown beside the wants.
_MOVED = 5
_NOTICE = "border-left: 3px solid #D55E00; padding-left: 0.6em"
_MEANING = paragraph("A regret above 0 means that listening did harm.")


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
    widgets, rewards = ipywidgets(), checks.reusable(rewards)
    hearing = {"epsilon": checks.reusable(epsilon), "questions": checks.reusable(questions)}
    hearing |= {"engine": engine, "device": device}
    numbers = {}
    if isinstance(state, pd.DataFrame):
        numbers["row"] = widgets.BoundedIntText(row, max=len(state) - 1)
    if isinstance(own := listener.epsilon if epsilon is None else epsilon, int | float):
        numbers["ε"] = widgets.FloatSlider(checks.probability(own, "epsilon"), max=1, step=0.01)
    numbers["correlation"] = widgets.FloatSlider(1, max=1, step=0.01)
    picture = widgets.Image(format="png", width=480, layout={"max_width": "100%"})
    result = widgets.HTML(layout={"flex": "1 1 18em", "max_width": "32em", "margin": "0 1em"})
    turns = [UtteranceControls(listener) for _ in (utterance, *later)]

    @functools.lru_cache(maxsize=4)
    def listener_at(dependence: float) -> Listener:
        if dependence == 1:
            return listener
        return listener.replace(prior=listener.prior.with_dependence(dependence))

    def redraw() -> None:
        truth = _row_of(state, numbers["row"].value) if "row" in numbers else state
        options = hearing | ({"epsilon": numbers["ε"].value} if "ε" in numbers else {})
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", PalterWarning)
            hearer, said = listener_at(numbers["correlation"].value), [t.said() for t in turns]
            scored = score(hearer, truth, *said, rewards=rewards, **options)
            picture.value = _picture(posterior(hearer, *said, **options), truth)
        notices = dict.fromkeys(paragraph(each.message, _NOTICE) for each in caught)
        result.value = "".join([scored._repr_html_(), _MEANING, *notices, _facts(listener, truth)])
        picture.layout.display = None

    def update(*changes: Callable[[], None]) -> None:
        """Make any changes, and redraw. An error takes the place of the picture and the score."""
        try:
            for change in (*changes, redraw):
                change()
        except PalterError as error:
            result.value, picture.layout.display = paragraph(error, _NOTICE), "none"

    update(*(functools.partial(t.say, u) for t, u in zip(turns, (utterance, *later), strict=True)))
    for turn in turns:
        turn.update = update
    for name, control in numbers.items():
        control.description, control.continuous_update, control.layout.width = name, False, "auto"
        control.observe(lambda _: update(), "value")
    boxes = [turn.box for turn in turns]
    tabs = widgets.Tab(boxes, titles=[f"turn {number}" for number in range(len(boxes))])
    title = widgets.HTML(f"{STYLE}<b>What the speaker says</b>")
    controls = [*numbers.values(), title, tabs if later else turns[0].box]
    panel = widgets.VBox(controls, layout={"width": "24em"}).add_class(WHOLE_LABELS)
    layout = {"flex_flow": "row wrap", "align_items": "flex-start"}
    return widgets.HBox([panel, picture, result], layout=layout)


def _row_of(table: pd.DataFrame, position: int) -> pd.Series:
    """A row whose cells keep their own types."""
    cells = [column.iloc[position] for _, column in table.items()]
    return pd.Series(cells, table.columns, object, table.index[position])


def _facts(listener: Listener, truth: Any) -> str:
    cells = ((name, truth.get(name)) for name in listener._space.names)
    facts = (f"{name}: {'empty' if pd.isna(cell) else cell!s}" for name, cell in cells)
    which = f" of the row labelled {truth.name}" if isinstance(truth, pd.Series) else ""
    return paragraph(f"The truth{which}: {', '.join(facts)}.", "font-size: 0.9em")


def _picture(belief: Belief, truth: State) -> bytes:
    """The wants and the beliefs that moved most, as a PNG file."""
    from matplotlib.figure import Figure

    figure = Figure(layout="constrained")
    ticks = plot_belief(belief, truth, top=_MOVED, ax=figure.subplots()).get_yticklabels()
    figure.set_size_inches(5.8, 1.4 + height_of([tick.get_text() for tick in ticks], 0.38))
    figure.savefig(png := io.BytesIO(), format="png", dpi=130)
    return png.getvalue()
