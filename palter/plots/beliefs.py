"""Plots of priors and beliefs."""

import itertools
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from palter._core import checks
from palter._core.tensors import real
from palter.models.listeners.belief import Belief
from palter.models.priors.prior import Prior
from palter.plots.canvas import (
    COLOURS,
    GREY,
    HATCHED,
    ROW,
    axes,
    diverging,
    hatch_cells,
    height_of,
    legend_above,
    number_cells,
    row_axes,
    side_by_side,
    text,
    wrapped,
)
from palter.plots.fonts import legible
from palter.states.claims.claim import TRUE, UNKNOWN
from palter.states.claims.parser import parse_claim
from palter.states.features import OMITTED, State
from palter.states.quantities import quantity_of
from palter.states.tables.coding import numbers_in

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The most rows of a matrix whose cells can still carry their numbers.
_ANNOTATED = 12


@legible
def plot_belief(
    belief: Belief | Mapping[str, Belief],
    truth: State | None = None,
    *,
    top: int | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """The probability of each want and feature before and after, and the truth if it is given.

    If the listener estimates a number, it shows that estimate and its 90% interval instead.

    Args:
        belief: What `posterior` returned, or `{label: belief}` to show several side by side.
        truth: The true state, as `{feature: value}`.
        top: Beside the wants, show only so many beliefs: those that moved most. By default, all.
        ax: The axes to draw on. By default, those of a new figure.

    Example:
        >>> import palter as pt
        >>> world = pt.IndependentPrior({"big": 0.5, "quiet": 0.5})
        >>> belief = pt.posterior(pt.Listener(world, epsilon=0.1), {"big": True})
        >>> pt.plot_belief(belief, truth={"big": False, "quiet": True})
        <Axes: ...>
    """
    beliefs = dict(belief) if isinstance(belief, Mapping) and belief else {"after": belief}
    for each in beliefs.values():
        checks.instance(each, Belief, "belief", "Get one from posterior.")
    first, *_ = (shown := cast(dict[str, Belief], beliefs)).values()
    if first._quantity is not None and first._space.has_numbers:
        return _draw_estimates({"before": first.prior} | shown, first._quantity, truth, ax)
    table = first._changes()
    wants, others = table.index[table["wanted"]], table.index[~table["wanted"]]
    if top is not None:
        moves = (table["after"] - table["before"])[others].abs().round(9)
        others = moves.nlargest(checks.whole(top, "top", 1)).index
    rows = [*wants, *others]
    ax = row_axes(ax, [*(f"wants {want}" for want in wants), *others])
    bars = [("before", table["before"]), *((n, b._changes()["after"]) for n, b in shown.items())]
    colours = itertools.chain([GREY], itertools.cycle(COLOURS[::2]))
    for places, (label, chances) in zip(side_by_side(len(bars), len(rows)), bars, strict=True):
        ax.barh(places, chances.reindex(rows), ROW / len(bars), color=next(colours), label=label)
    if truth is not None:
        true = _truths(first, truth, wants).reindex(rows).to_numpy()
        ax.plot(true, range(len(rows)), "D", c=COLOURS[1], mec="k", clip_on=False, label="truth")
    for tick in ax.get_yticklabels()[: len(wants)]:
        tick.set_fontweight("bold")
    ax.set(xlim=(0, 1), xlabel="probability", ylabel="feature")
    legend_above(ax)
    return ax


def _draw_estimates(
    beliefs: Mapping[str, Prior], quantity: Any, truth: State | None, ax: "Axes | None"
) -> "Axes":
    ax, colours = row_axes(ax, beliefs), itertools.chain([GREY], itertools.cycle(COLOURS))
    for row, (belief, colour) in enumerate(zip(beliefs.values(), colours, strict=False)):
        joint, mean = belief._joint, belief.mean(quantity)
        statistic = quantity_of(quantity, joint, "The quantity")
        states = joint.sample(real(np.random.default_rng(0).random((8000, len(joint.space)))))
        ax.plot(np.quantile(statistic.at(states), [0.05, 0.95]), [row, row], color=colour, lw=3)
        ax.plot(mean, row, "o", color=colour, mec="black", ms=9)
        label = f"{round(mean, 2 - int(np.log10(statistic.magnitude or 1) // 1)) + 0:,.10g}"
        ax.annotate(label, (mean, row), (0, 8), textcoords="offset points", ha="center")
    if truth is not None:
        cells = joint.space.including(numbers_in(truth, joint.space))
        statistic = quantity_of(quantity, joint.on(cells, "The belief"), "The quantity")
        true = float(statistic.at(cells.encode(truth)[None]))
        ax.axvline(true, color="black", ls="--", label="truth")
        legend_above(ax)
    named = quantity if isinstance(quantity, str) and len(quantity) <= 30 else "the quantity"
    ax.set(xlabel=text(f"estimate of {named}, with its 90% interval"), ylabel="belief")
    return ax


def _truths(belief: Belief, truth: State, wants: Iterable[str]) -> pd.Series:
    """1 for each want or outcome that holds, 0 for one that does not, and NaN if it is unknown."""
    space = belief._space
    cells = space.including(numbers_in(truth, space), counts=True)
    codes, true = cells.encode(truth, True), dict[str, float]()
    for feature, wider, code in zip(space, cells, codes.tolist(), strict=True):
        for label, values in feature.outcomes().items():
            if code == OMITTED:
                true[label] = np.nan
            elif feature.number:
                true[label] = float(wider.values[code] >= feature.values[values.start])
            else:
                true[label] = float(values.start <= code < values.stop)
    for want in wants:
        value = int(parse_claim(want, cells).index(codes[None]))
        true[want] = np.nan if value == UNKNOWN else float(value == TRUE)
    return pd.Series(true)


@legible
def plot_correlations(prior: Prior, *, ax: "Axes | None" = None) -> "Axes":
    """Plot the correlations between a prior's features.

    Up to 12 rows, each cell has its number. Past that, the negative ones are hatched.

    Args:
        prior: Any prior.
        ax: The axes to draw on. By default, those of a new figure.

    Example:
        >>> import palter as pt
        >>> pt.plot_correlations(pt.fit_prior(pt.datasets.ames()))
        <Axes: ...>
    """
    checks.instance(prior, Prior, "prior")
    matrix = prior.correlations()
    size = len(matrix)
    labels = wrapped(matrix.index, 24 if size <= _ANNOTATED else 200)
    # The cells keep their size, and the figure grows by what the labels need.
    longest = max(len(line) for label in labels for line in label.splitlines())
    side = min(height_of(labels, 0.36) + 0.6, 9.0) + 0.8 + 0.085 * longest
    ax = axes(ax, side + 1, side)
    image = ax.imshow(matrix, cmap=diverging(), vmin=-1, vmax=1)
    turn = 90 if any("\n" in label for label in labels) else 45  # slanted lines would collide
    ax.set_xticks(
        range(size), labels, rotation=turn, ha="right", va="center", rotation_mode="anchor"
    )
    ax.set_yticks(range(size), labels)
    ax.set(xlabel="feature", ylabel="feature")
    bar = ax.figure.colorbar(image, ax=ax, label="correlation", shrink=0.8)
    if size > _ANNOTATED:
        edges = np.arange(size + 1) - 0.5
        hatch_cells(ax, edges, edges, matrix.to_numpy().round(2) < 0)
        bar.ax.axhspan(-1, 0, **HATCHED)
    else:
        number_cells(ax, np.where(np.eye(size), np.nan, matrix), 0.75, fontsize=8)
    return ax
