"""What all plots share."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: Okabe and Ito's colours, which stay apart under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#B0B0B0"


def axes(ax: "Axes | None", width: float = 6.4, height: float = 4.0) -> "Axes":
    """The user's axes, or those of a new figure."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(width, height), layout="constrained")[1]
    return ax


def text(value: Any) -> str:
    """A user's text or number as a label, in which a "$" does not start mathematics."""
    label = f"{value:.3g}" if isinstance(value, float) else str(value)
    return label.replace("$", r"\$")


def open_frame(ax: "Axes") -> None:
    ax.spines[["top", "right"]].set_visible(False)
