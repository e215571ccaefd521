"""What all plots share. No meaning rests on colour alone, so each can be printed in grey."""

import textwrap
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from palter._core import checks

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.colorbar import Colorbar
    from matplotlib.colors import Colormap

#: Okabe and Ito's colours, which stay apart under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#B0B0B0"
MARKERS = ("o", "s", "^", "D", "v", "P", "X")
_DASHES = ("-", "--", ":", "-.")
#: The height of a line of text, in inches.
_LINE = 0.17
#: What marks the cells of a map that are below zero.
HATCHED: dict[str, Any] = {"hatch": "///", "facecolor": "none", "edgecolor": "#333333", "lw": 0}
#: The place of a legend in a row above its plot.
ABOVE: dict[str, Any] = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": 3}
ABOVE["frameon"] = False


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
    return label.replace("$", r"\$")


def texts(values: Sequence[Any]) -> list[str]:
    """The `text` of each value, with all the digits if fewer would make two look the same."""
    short = [text(value) for value in values]
    return short if len(set(short)) == len(short) else [text(str(value)) for value in values]


def wrapped(label: str, width: int, lines: int = 3) -> str:
    """A label in a few lines. A very long one loses its middle, as claims differ at the end."""
    wide = sum(unicodedata.east_asian_width(character) in "WF" for character in label)
    width = width * len(label) // (len(label) + wide) if wide else width  # these take two places
    if len(label) > (most := width * (lines - 1) + width // 2):
        label = f"{label[: most // 2]}…{label[-(most // 2) :]}"
    return textwrap.fill(label, width)


def tick_labels(names: Iterable[Any], width: int, lines: int = 3) -> list[str]:
    """Each name as `wrapped` text. Those that would look the same get the lines to differ."""
    whole = [str(name) for name in names]
    shown = {name: wrapped(name, width, lines) for name in whole}
    for more in range(lines + 1, max(map(len, whole), default=0)):
        counts = Counter(shown.values())
        if not (alike := [name for name, label in shown.items() if counts[label] > 1]):
            break
        shown |= {name: wrapped(name, width, more) for name in alike}
    return [text(shown[name]) for name in whole]


def row_height(labels: Iterable[str], least: float) -> float:
    """The inches that each row needs for the tallest of these labels, and at least `least`."""
    return max([least, *(0.08 + _LINE * (label.count("\n") + 1) for label in labels)])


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
    from matplotlib.collections import PolyCollection

    rows, columns = (each[:, None] for each in chosen.nonzero())
    corners = np.stack(
        [across[columns + np.array([0, 1, 1, 0])], up[rows + np.array([0, 0, 1, 1])]], -1
    )
    ax.add_collection(PolyCollection(list(corners), **HATCHED), autolim=False)


def hatch_below_zero(bar: "Colorbar") -> None:
    bar.ax.axhspan(bar.ax.get_ylim()[0], 0, **HATCHED)


def open_frame(ax: "Axes") -> None:
    ax.spines[["top", "right"]].set_visible(False)


def label_rows(ax: "Axes", labels: Sequence[str], **options: Any) -> None:
    """Name the rows of a plot, which are at 0, 1, 2 and so on from the top."""
    ax.set_yticks(range(len(labels)), labels, **options)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0, pad=8)
    ax.set_axisbelow(True)
    open_frame(ax)


def number_cells(ax: "Axes", values: np.ndarray, dark: float, **options: Any) -> None:
    """Write each value but NaN in its cell of an image, in white if its size is above `dark`."""
    for (row, column), value in np.ndenumerate(values):
        if not np.isnan(value):
            colour = "white" if abs(value) > dark else "black"
            label = f"{round(value, 2) + 0.0:.2f}".replace("-", "−")
            ax.text(column, row, label, ha="center", va="center", color=colour, **options)
