"""The plot of a ranking of claims."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from palter._core import checks
from palter._core.errors import InputError
from palter.plots.canvas import (
    ABOVE,
    COLOURS,
    GREY,
    axes,
    label_rows,
    row_height,
    text,
    tick_labels,
    wrapped,
)
from palter.plots.fonts import legible

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: A figure narrower than so many inches has no room for the counts beside the bars.
_NARROW = 6.0


@legible
def plot_claims(ranking: pd.DataFrame, *, top: int = 15, ax: "Axes | None" = None) -> "Axes":
    """Each claim's harm beside its harm when the columns are shuffled, in the ranking's order.

    Args:
        ranking: What `rank_claims` returned, or some of its rows.
        top: How many of its first rows to show.
        ax: The axes to draw on. By default, those of a new figure.

    Example:
        >>> import palter as pt
        >>> sales = pt.datasets.ames_sales()
        >>> task = pt.AcceptTask(["living_area >= 1500"], baseline=0.5)
        >>> buyer = pt.Listener(pt.fit_prior(sales, missing="allow"), epsilon=0.1, task=task)
        >>> pt.plot_claims(pt.rank_claims(buyer, sales, shuffles=20), top=5)
        <Axes: ...>
    """
    checks.instance(ranking, pd.DataFrame, "ranking", "Get one from rank_claims.")
    if ranking.empty or not {"true_of", "misled", "harm"} <= set(ranking.columns):
        raise InputError("Give at least one row of what rank_claims returned, with its columns.")
    shown = ranking.head(checks.whole(top, "top", 1))
    rows, placebo = np.arange(len(shown)), "harm_if_shuffled" in shown
    labels = tick_labels(shown.index, 40)
    ax = axes(ax, 7.6, 1.5 + row_height(labels, 0.36) * len(shown))
    narrow = ax.figure.bbox.width < _NARROW * ax.figure.dpi

    # The placebo's bars are lighter and hatched, so colour is not needed to tell them apart.
    bars: dict[str, dict[str, Any]] = {"harm": {"color": COLOURS[0], "label": "real table"}}
    if placebo:
        hatched = {"color": "white", "edgecolor": "#555555", "hatch": "/////", "linewidth": 0.6}
        bars["harm_if_shuffled"] = hatched | {"label": "each column shuffled"}
    for number, (column, style) in enumerate(bars.items()):
        harms, places = shown[column].to_numpy(), rows + 0.38 * number - 0.19 * placebo
        ax.barh(places, np.where(np.isfinite(harms), harms, 0), 0.36 if placebo else 0.6, **style)
        for place in places[np.isinf(harms)]:
            ax.text(0, place, " ∞", va="center")

    label_rows(ax, tick_labels(shown.index, 20, 2) if narrow else labels)
    reward = f" in {ranking.attrs['reward']!r}" if "reward" in ranking.attrs else ""
    meaning = f"harm: mean positive regret{reward}, where the claim is true"
    ax.set_xlabel(text(wrapped(meaning, 32) if narrow else meaning))
    ax.set(xlim=(0, None), ylabel="true claim")
    ax.grid(axis="x", color=GREY, linewidth=0.4)
    if placebo:
        ax.legend(**ABOVE | ({"ncols": 1} if narrow else {}))
    if narrow:
        return ax

    beside = ax.secondary_yaxis("right")
    beside.set_yticks(rows, [_counts(row) for _, row in shown.iterrows()], fontsize="small")
    beside.tick_params(length=0)
    beside.spines["right"].set_visible(False)
    least = ranking.attrs.get("min_regret")
    beside.set_ylabel("rows misled" + ("" if least is None else f"\n(regret > {least:g})"))
    return ax


def _counts(row: pd.Series) -> str:
    counts = f"{row['misled']:,.0f} of {row['true_of']:,.0f}"
    return f"{counts}, p = {row['p_value']:.2g}" if "p_value" in row else counts
