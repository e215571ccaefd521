"""The plot of Sobol's indices."""

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from palter._core import checks
from palter._core.errors import InputError
from palter.plots.canvas import COLOURS, GREY, ROW, legend_above, row_axes, side_by_side, text
from palter.plots.fonts import legible
from palter.plots.words import in_words

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BARS: dict[str, dict[str, Any]] = {
    "first_order": {"color": COLOURS[5], "label": "alone (first order)"},
    "total": {"color": "white", "hatch": "////", "label": "with interactions (total)"},
}


@legible
def plot_sensitivity(result: xr.Dataset, *, ax: "Axes | None" = None) -> "Axes":
    """The share of the variance that each input explains, with 95% intervals, the largest first.

    Args:
        result: What `sensitivity` returned.
        ax: The axes to draw on. By default, those of a new figure.

    Example:
        >>> import palter as pt
        >>> listener = pt.Listener(pt.IndependentPrior({"dry": 0.5}), epsilon=0.1)
        >>> def setup(unused, lie):
        ...     return {"listener": listener, "speaker": pt.NoisySpeaker(lie=lie)}
        >>> result = pt.sensitivity(setup, {"unused": (0, 1), "lie": (0, 1)}, samples=16)
        >>> [label.get_text() for label in pt.plot_sensitivity(result).get_yticklabels()]
        ['lie', 'unused']
    """
    checks.instance(result, xr.Dataset, "result", "Pass what sensitivity returned.")
    needed = [f"{index}{end}" for index in _BARS for end in ("", "_low", "_high")]
    if any(name not in result or result[name].dims != ("input",) for name in needed):
        raise InputError("Give what sensitivity returned, with its indices over the inputs.")
    shown = result.isel(input=np.argsort(-result["total"].to_numpy(), kind="stable"))
    ax = row_axes(ax, map(in_words, shown["input"].to_numpy().tolist()), least=0.5)
    for places, index in zip(side_by_side(2, shown.sizes["input"]), _BARS, strict=True):
        ax.barh(places, shown[index], ROW / 2, edgecolor="#777777", linewidth=0.6, **_BARS[index])
        ax.hlines(places, shown[f"{index}_low"], shown[f"{index}_high"], color="black", lw=1.6)
    outcome = in_words(result.attrs.get("variable", "regret"), result.attrs.get("reward"))
    label = f"share of the variance in the {outcome}"
    if "share_positive" in result:
        label += f",\nwhich is above 0 in {result['share_positive'].item():.0%} of the settings"
    ax.set(xlabel=text(label), ylabel="input")
    ax.set_xlim(min(0.0, float(shown["first_order_low"].min())), max(1.0, ax.get_xlim()[1]))
    ax.grid(axis="x", color=GREY, linewidth=0.4)
    legend_above(ax)
    return ax
