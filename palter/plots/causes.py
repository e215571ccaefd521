"""The plot of what causes each speaker's regret."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from palter._core import checks
from palter._core.errors import InputError
from palter.findings.decomposition import PARTS
from palter.plots.canvas import (
    ABOVE,
    COLOURS,
    axes,
    label_rows,
    text,
    wrapped,
)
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
    ax, rows = axes(ax, 7.2, 1.9 + 0.55 * len(shown)), np.arange(len(shown))
    ends, handles = np.zeros((2, len(shown))), dict[str, Any]()
    for part in (each for each in PARTS if shown[each].any()):
        label, colour, hatch = _STYLES[part]
        values = shown[part].to_numpy()
        side = (values > 0).astype(int)
        style: dict[str, Any] = {"color": colour, "hatch": hatch, "edgecolor": "white", "lw": 0}
        handles[label] = ax.barh(rows, values, 0.6, ends[side, rows], **style)
        ends[side, rows] += values
    margins = 1.96 * shown["regret_se"].replace(np.inf, np.nan) if "regret_se" in shown else None
    handles["total" if margins is None else "total, with 95% interval"] = ax.errorbar(
        shown["regret"], rows, xerr=margins, fmt="D", color="black", capsize=4
    )
    if "regret_if_shuffled" in shown and shown["regret_if_shuffled"].notna().any():
        (handles["total if shuffled"],) = ax.plot(
            shown["regret_if_shuffled"], rows, "o", color="white", markeredgecolor="black"
        )
    ax.axvline(0, color="black", linewidth=0.8)
    ax.use_sticky_edges = False
    labels = (", ".join(map(str, e)) if isinstance(e, tuple) else str(e) for e in shown.index)
    label_rows(ax, [text(wrapped(label, 24)) for label in labels])
    reward, against = result.attrs.get("reward", ""), result.attrs.get("against")
    meaning = "above 0, listening did harm" if against is None else f"less that of {against}"
    ax.set_xlabel(text(" ".join(f"mean {reward} regret ({meaning})".split())))
    ax.legend(handles.values(), handles.keys(), **ABOVE)
    return ax
