"""What all plots share. No meaning rests on colour alone, so each can be printed in grey."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from palter._core import checks

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.colors import Colormap

#: Okabe and Ito's colours, which stay apart under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#B0B0B0"
MARKERS = ("o", "s", "^", "D", "v", "P", "X")
_DASHES = ("-", "--", ":", "-.")
#: How much of a row its bars take together.
ROW = 0.76
#: The height of a line of text, in inches.
_LINE = 0.17
#: What marks the cells of a map that are below zero.
HATCHED: dict[str, Any] = {"hatch": "///", "facecolor": "none", "edgecolor": "#333333", "lw": 0}


def axes(ax: "Axes | None", width: float = 6.4, height: float = 4.0) -> "Axes":
    """The user's axes, or those of a new figure."""
    from matplotlib.axes import Axes

    if ax is None:
        from matplotlib import pyplot

        return pyplot.subplots(figsize=(width, height), layout="constrained")[1]
    checks.instance(ax, Axes, "ax")
    return ax


def text(value: Any) -> str:
    """A user's text or number as a label, in which a "$" does not start mathematics."""
    label = f"{value:.3g}" if isinstance(value, float) else str(value)
    return re.sub(r"(?<!\\)\$", r"\\$", label)


def texts(values: Sequence[Any]) -> list[str]:
    """The `text` of each value, with all the digits if fewer would make two look the same."""
    short = [text(value) for value in values]
    return short if len(set(short)) == len(short) else [text(str(value)) for value in values]


def wrapped(names: Iterable[Any], width: int) -> list[str]:
    """Each name as `text`, in lines of at most so many characters."""
    return [text(textwrap.fill(str(name), width)) for name in names]


def height_of(labels: Sequence[str], least: float) -> float:
    """The inches for a row to each label. All are as tall as the tallest, and at least `least`."""
    return len(labels) * max([least, *(0.08 + _LINE * len(each.splitlines()) for each in labels)])


def row_axes(
    ax: "Axes | None", names: Iterable[Any], width: int = 28, least: float = 0.4
) -> "Axes":
    """Axes with a named row at 0, 1, 2 and so on from the top. A new figure is made to fit them.

    A line of a name has at most `width` characters, and a row at `least` so many inches.
    """
    labels = wrapped(names, width)
    ax = axes(ax, 4.4 + 0.08 * width, 1.6 + height_of(labels, least))
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0, pad=8)
    ax.set_axisbelow(True)
    open_frame(ax)
    return ax


def side_by_side(series: int, rows: int) -> np.ndarray:
    """The places `[series, row]` at which several series share each row of `row_axes`."""
    return np.arange(rows) + ((np.arange(series)[:, None] + 0.5) / series - 0.5) * ROW


def style(number: int) -> dict[str, Any]:
    """The colour, dashes and marker of a series. The last two tell the first 28 apart."""
    choices = {"color": COLOURS, "linestyle": _DASHES, "marker": MARKERS}
    return {name: each[number % len(each)] for name, each in choices.items()}


def diverging() -> "Colormap":
    """Blue through white to red, without the darkest shades, which would hide a hatch."""
    from matplotlib import colormaps, colors

    return colors.ListedColormap(colormaps["RdBu_r"](np.linspace(0.1, 0.9, 255)))


def hatch_cells(ax: "Axes", across: np.ndarray, up: np.ndarray, chosen: np.ndarray) -> None:
    """Hatch the chosen `[up, across]` cells of a map, given the places of the cells' edges."""
    ax.pcolor(across, up, np.ma.masked_equal(chosen.astype(float), 0), **HATCHED)


def legend_above(ax: "Axes") -> None:
    """A legend that ends at the right edge of the axes, in as many columns as the figure fits."""
    labels = ax.get_legend_handles_labels()[1]
    inches = np.cumsum(sorted((0.6 + 0.07 * len(each) for each in labels), reverse=True)[:3])
    columns = max(1, int((inches < ax.figure.bbox.width / ax.figure.dpi).sum()))
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=columns, frameon=False)


def open_frame(ax: "Axes") -> None:
    ax.spines[["top", "right"]].set_visible(False)


def number_cells(ax: "Axes", values: np.ndarray, dark: float, **options: Any) -> None:
    """Write each value but NaN in its cell of an image, in white if its size is above `dark`."""
    for (row, column), value in np.ndenumerate(values):
        if not np.isnan(value):
            colour = "white" if abs(value) > dark else "black"
            label = f"{round(value, 2) + 0.0:.2f}".replace("-", "−")
            ax.text(column, row, label, ha="center", va="center", color=colour, **options)
