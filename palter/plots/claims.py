"""The plot of a ranking of claims."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from palter._core import checks
from palter._core.errors import InputError
from palter.plots.canvas import (
    COLOURS,
    GREY,
    ROW,
    legend_above,
    row_axes,
    side_by_side,
    text,
)
from palter.plots.fonts import legible

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The placebo's bars are lighter and hatched, so colour is not needed to tell them apart.
_BARS: dict[str, dict[str, Any]] = {
    "harm": {"color": COLOURS[0], "label": "real table"},
    "harm_if_shuffled": {"fill": False, "hatch": "/////", "label": "each column shuffled"},
}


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
    ax, bars = row_axes(ax, shown.index, 40), shown.filter(list(_BARS))
    for places, (name, harms) in zip(side_by_side(*bars.shape[::-1]), bars.items(), strict=True):
        drawn = ax.barh(places, harms.replace(np.inf, 0), ROW / bars.shape[1], **_BARS[name])
        marks = np.where(np.isinf(harms), "∞ ", "").astype(object)
        if name == "harm":
            marks += shown.apply(_counts, axis=1).to_numpy(object)
        ax.bar_label(drawn, marks, padding=4, fontsize="small")
    reward = f" in {ranking.attrs['reward']!r}" if "reward" in ranking.attrs else ""
    ax.set_xlabel(text(f"harm: mean positive regret{reward}, where the claim is true"))
    ax.set(xlim=(0, None), ylabel="true claim")
    ax.grid(axis="x", color=GREY, linewidth=0.4)
    legend_above(ax)

    return ax


def _counts(row: pd.Series) -> str:
    counts = f"{row['misled']:,.0f} of {row['true_of']:,.0f} misled"
    return f"{counts}, p = {row['p_value']:.2g}" if "p_value" in row else counts
