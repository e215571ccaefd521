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
    ABOVE,
    COLOURS,
    GREY,
    axes,
    diverging,
    hatch_below_zero,
    hatch_cells,
    label_rows,
    number_cells,
    row_height,
    tick_labels,
)
from palter.plots.fonts import legible
from palter.states.claims.claim import TRUE, UNKNOWN
from palter.states.claims.parser import parse_claim
from palter.states.features import OMITTED, State
from palter.states.joints.drawn import listable
from palter.states.quantities import quantity_of
from palter.states.statistics import Computed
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
    table = beliefs_shown(first, truth, None if top is None else checks.whole(top, "top", 1))
    afters = {label: each._changes()["after"].reindex(table.index) for label, each in shown.items()}
    return draw_beliefs(table, axes(ax, height=beliefs_height(table)), afters)


def _draw_estimates(
    beliefs: Mapping[str, Prior], quantity: Any, truth: State | None, ax: "Axes | None"
) -> "Axes":
    ax = axes(ax, height=1.5 + 0.45 * len(beliefs))
    for row, (belief, colour) in enumerate(
        zip(beliefs.values(), itertools.chain([GREY], itertools.cycle(COLOURS)), strict=False)
    ):
        joint = belief._joint
        statistic = quantity_of(quantity, joint, "The quantity")
        states = joint.sample(real(np.random.default_rng(0).random((8000, len(joint.space)))))
        mean = float(
            listable(joint, statistic.kinds).mean(statistic)
            if isinstance(statistic, Computed)
            else joint.mean(statistic)
        )
        ax.plot(np.quantile(statistic.at(states), [0.05, 0.95]), [row, row], color=colour, lw=3)
        ax.plot(mean, row, "o", color=colour, mec="black", ms=9)
        text = f"{round(mean, 3 - int(np.log10(statistic.magnitude or 1) // 1) - 1) + 0:,.10g}"
        ax.annotate(text, (mean, row), (0, 8), textcoords="offset points", ha="center")
    if truth is not None:
        cells = joint.space.including(numbers_in(truth, joint.space))
        statistic = quantity_of(quantity, joint.on(cells, "The belief"), "The quantity")
        ax.axvline(
            float(statistic.at(cells.encode(truth)[None])), color="black", ls="--", label="truth"
        )
        ax.legend(**ABOVE)
    label_rows(ax, tick_labels(beliefs, 28))
    named = quantity if isinstance(quantity, str) and len(quantity) <= 30 else "the quantity"
    ax.set(
        xlabel=f"estimate of {tick_labels([named], 40)[0]}, with its 90% interval", ylabel="belief"
    )
    ax.set_ylim(len(beliefs) - 0.5, -0.8)
    return ax


def beliefs_shown(belief: Belief, truth: State | None, top: int | None) -> pd.DataFrame:
    """The rows of a belief's picture: `before`, `after`, `wanted`, `label` and any `truth`."""
    table = belief._changes()
    if truth is not None:
        table["truth"] = _truths(belief, truth, table.index[table["wanted"]])
    if top is not None:
        others = table[~table["wanted"]]
        moves = (others["after"] - others["before"]).abs().round(9).to_numpy()
        most = others.iloc[np.argsort(-moves, kind="stable")[:top]]
        table = pd.concat([table[table["wanted"]], most])
    names = [f"wants {name}" if wanted else name for name, wanted in table["wanted"].items()]
    return table.assign(label=tick_labels(names, 28))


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


def beliefs_height(table: pd.DataFrame) -> float:
    """The inches that a figure needs for these `beliefs_shown`."""
    return 1.4 + row_height(table["label"], 0.38) * len(table)


def draw_beliefs(
    table: pd.DataFrame, ax: "Axes", afters: Mapping[str, Any] | None = None
) -> "Axes":
    """Draw what `beliefs_shown` returned, with the bars in `afters` in place of its own."""
    rows, bars = (
        np.arange(len(table)),
        [("before", table["before"]), *(afters or {"after": table["after"]}).items()],
    )
    step, colours = 0.76 / len(bars), itertools.chain([GREY], itertools.cycle(COLOURS[::2]))
    handles: list[Any] = [
        ax.barh(
            rows + step * (n + 0.5) - 0.38, values, step - 0.02, color=next(colours), label=label
        )
        for n, (label, values) in enumerate(bars)
    ]
    if "truth" in table:
        true = table["truth"].to_numpy()
        handles += ax.plot(
            true, rows, "D", color=COLOURS[1], mec="black", clip_on=False, label="truth", zorder=3
        )
    label_rows(ax, list(table["label"]))
    for label in ax.get_yticklabels()[: table["wanted"].sum()]:
        label.set_fontweight("bold")
    ax.set(xlim=(0, 1), xlabel="probability", ylabel="feature")
    ax.legend(handles=handles, **ABOVE)
    return ax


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
    labels = tick_labels(matrix.index, *((24, 3) if size <= _ANNOTATED else (64, 1)))
    # The cells keep their size, and the figure grows by what the labels need.
    longest = max(len(line) for label in labels for line in label.splitlines())
    side = min(row_height(labels, 0.36) * size + 0.6, 9.0) + 0.8 + 0.085 * longest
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
        hatch_below_zero(bar)
    else:
        number_cells(ax, np.where(np.eye(size), np.nan, matrix), 0.75, fontsize=8)
    return ax
