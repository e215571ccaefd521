"""The plot of what causes each speaker's regret."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from palter._core import checks
from palter._core.errors import InputError
from palter._core.replicas import Z
from palter.findings.decomposition import PARTS
from palter.plots.canvas import COLOURS, legend_above, row_axes, text
from palter.plots.fonts import legible

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: Each part's label, colour and hatch.
_STYLES = {
    "prior": ("wrong prior", COLOURS[3], "xxx"),
    "lies": ("lies", COLOURS[1], "///"),
    "selection": ("choice of truths", COLOURS[4], ""),
    "impartial": ("random truths", COLOURS[5], "..."),
}


@legible
def plot_causes(result: pd.DataFrame, *, ax: "Axes | None" = None) -> "Axes":
    """Each speaker's causes of regret, stacked about zero, with the total and its 95% interval.

    Args:
        result: What `compare_speakers` returned. What `causes` returned is shown as its mean,
            with no interval.
        ax: The axes to draw on. By default, those of a new figure.

    Example:
        >>> import palter as pt
        >>> houses = pt.datasets.ames()
        >>> task = pt.AcceptTask(["large"], baseline=0.6)
        >>> buyer = pt.Listener(pt.fit_prior(houses), epsilon=0.1, task=task)
        >>> liar = pt.NoisySpeaker(lie=0.3, omit=0.5)
        >>> pt.plot_causes(pt.compare_speakers(buyer, houses[:50], {"liar": liar}))
        <Axes: ...>
    """
    checks.instance(result, pd.DataFrame, "result", "Get one from compare_speakers.")
    if result.empty or not {"regret", *PARTS} <= set(result.columns):
        raise InputError("Give at least one row of what compare_speakers or causes returned.")
    shown = result
    if "regret_se" not in result:
        weights = result.get("weight", pd.Series(1.0, result.index))
        means = result[["regret", *PARTS]].mul(weights, axis=0).sum() / weights.sum()
        shown = means.to_frame("all pitches").T
    if not np.isfinite(shown[["regret", *PARTS]]).all(axis=None):
        raise InputError("An infinite regret cannot be drawn. Use another reward, such as 'brier'.")
    names = [", ".join(map(str, each)) if isinstance(each, tuple) else each for each in shown.index]
    ax, rows = row_axes(ax, names, least=0.55), np.arange(len(shown))
    ends = np.zeros((2, len(shown)))
    for part in (each for each in PARTS if shown[each].any()):
        (label, colour, hatch), values = _STYLES[part], shown[part].to_numpy()
        side = (values > 0).astype(int), rows
        ax.barh(rows, values, 0.6, ends[side], color=colour, hatch=hatch, ec="w", lw=0, label=label)
        ends[side] += values
    margins = Z * shown["regret_se"].replace(np.inf, np.nan) if "regret_se" in shown else None
    label = "total" if margins is None else "total, with 95% interval"
    ax.errorbar(shown["regret"], rows, xerr=margins, fmt="D", color="black", capsize=4, label=label)
    if "regret_if_shuffled" in shown and shown["regret_if_shuffled"].notna().any():
        ax.plot(shown["regret_if_shuffled"], rows, "o", c="w", mec="k", label="total if shuffled")
    ax.axvline(0, color="black", linewidth=0.8)
    ax.use_sticky_edges = False
    reward, against = result.attrs.get("reward", ""), result.attrs.get("against")
    meaning = "above 0, listening did harm" if against is None else f"less that of {against}"
    ax.set_xlabel(text(" ".join(f"mean {reward} regret ({meaning})".split())))
    legend_above(ax)
    return ax
