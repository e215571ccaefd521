"""Plots of a fitted speaker, and checks of any fit against its data."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from palter._core import checks
from palter._core.errors import InputError
from palter.findings.predictive import check_answers, check_table
from palter.inference.fitting.listeners.listener_results import ListenerFit
from palter.inference.fitting.speakers.habits import habits, predictive_check
from palter.inference.fitting.speakers.speaker_results import SpeakerFit
from palter.models.priors.prior import Prior
from palter.plots.canvas import (
    COLOURS,
    GREY,
    MARKERS,
    legend_above,
    row_axes,
    side_by_side,
)
from palter.plots.fonts import legible

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_HINT = "Get one from fit_speaker. Of a fit by condition, give fit[condition]."
_MOST_ROWS = 60
#: The label, colour and marker of a statistic, by whether it is inside its predicted range.
_OBSERVED = {True: ("observed", COLOURS[0], "o"), False: ("outside", COLOURS[1], "X")}


@legible
def plot_speaker(fit: SpeakerFit, *, ax: "Axes | None" = None) -> "Axes":
    """How often the fitted speaker tells the truth, lies and omits, with 95% credible intervals.

    There is a row for each true value of each feature. Over a vocabulary there is one for each
    sentence: how often it is said when it is true, and when it is false.

    Args:
        fit: What `fit_speaker` returned.
        ax: The axes to draw on. By default, those of a new figure.

    Example:
        >>> import palter as pt
        >>> world = pt.IndependentPrior({"big": 0.5, "quiet": 0.5})
        >>> states, said = pt.simulate(world, pt.SelfServingSpeaker(prefers=True), 200)
        >>> fit = pt.fit_speaker(states, said, "channel", method="exact")
        >>> pt.plot_speaker(fit)
        <Axes: ...>
    """
    checks.instance(fit, SpeakerFit, "fit", _HINT)
    table = habits(fit)
    labels = table.index.get_level_values(0).unique()[:_MOST_ROWS]
    kinds = table.index.get_level_values(1).unique()
    ax = row_axes(ax, labels, 56, 0.25)
    for i, places in enumerate(side_by_side(len(kinds), len(labels))):
        kind, colour = kinds[i], COLOURS[i]
        part = table.xs(kind, level=1).reindex(labels)
        ax.hlines(places, part["2.5%"], part["97.5%"], color=colour, clip_on=False)
        ax.plot(part["mean"], places, MARKERS[i], color=colour, ms=4, label=kind, clip_on=False)
    return _finish(ax, "probability", "the case")


@legible
def plot_predictive(
    fit: SpeakerFit | ListenerFit | Prior,
    table: pd.DataFrame | None = None,
    *,
    ax: "Axes | None" = None,
) -> "Axes":
    """Check a model: plot the real data against data that are simulated from it.

    Each statistic of the real data is set against its 95% range in the simulated data. One that is
    far outside its range is something that the model cannot express. The statistics are a
    speaker's habits, listeners' mean answers to each common utterance, or a prior's values and its
    most dependent pairs of columns. Of over 60, those that are furthest off are shown.

    Args:
        fit: What `fit_speaker` or `fit_listener` returned, or any prior.
        table: For a prior, the rows to check it against. Held-out rows test it fairly.
        ax: The axes to draw on. By default, those of a new figure.

    Example:
        >>> import palter as pt
        >>> world = pt.IndependentPrior({"big": 0.5, "quiet": 0.5})
        >>> states, said = pt.simulate(world, pt.SelfServingSpeaker(prefers=True), 200)
        >>> fit = pt.fit_speaker(states, said, "channel", method="exact")
        >>> pt.plot_predictive(fit)
        <Axes: ...>
    """
    if isinstance(fit, Prior) == (table is None):
        raise InputError("Give a prior with a table of states, or else a fit alone.")
    if isinstance(fit, Prior):
        table, labels = check_table(fit, table), ("share of rows", "what is true")
    elif isinstance(fit, ListenerFit):
        table, labels = check_answers(fit), ("mean answer", "what people answer")
    else:
        checks.instance(fit, SpeakerFit, "fit", _HINT)
        table, labels = predictive_check(fit), ("share of rows", "what the speaker does")
    if len(table) > _MOST_ROWS:
        table = table.loc[(table["observed"] - table["mean"]).abs().nlargest(_MOST_ROWS).index]
    ax, places = row_axes(ax, table.index, 56, 0.25), np.arange(len(table))
    widths = table["97.5%"] - table["2.5%"]
    ax.barh(places, widths, 0.6, table["2.5%"], color=GREY, ec=GREY, label="predicted (95%)")
    inside = table["observed"].between(table["2.5%"], table["97.5%"])
    for within, part in table["observed"].set_axis(places).groupby(inside.to_numpy()):
        label, colour, marker = _OBSERVED[within]
        ax.plot(part, part.index, marker, color=colour, ms=6, label=label, clip_on=False)
    return _finish(ax, *labels)


def _finish(ax: "Axes", xlabel: str, ylabel: str) -> "Axes":
    ax.set(xlabel=xlabel, ylabel=ylabel, xlim=(0, min(ax.get_xlim()[1], 1)))
    ax.grid(axis="y", color="#EEEEEE")
    legend_above(ax)
    return ax
