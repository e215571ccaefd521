"""Plots of priors and beliefs."""

from typing import TYPE_CHECKING, Any

import numpy as np

from palter._algebra.features import OMITTED, State
from palter._core import checks
from palter._tables.coding import numbers_in
from palter.models.belief import Belief
from palter.models.priors import Prior
from palter.plots.canvas import (
    ABOVE,
    COLOURS,
    GREY,
    axes,
    diverging,
    hatch_below_zero,
    hatch_cells,
    open_frame,
    text,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The most rows of a matrix whose cells can still carry their numbers.
_ANNOTATED = 12


def plot_belief(belief: Belief, truth: State | None = None, *, ax: "Axes | None" = None) -> "Axes":
    """Each feature's probability before and after, with the true state marked if it is given.

    Args:
        belief: What `posterior` returned.
        truth: The true state, as `{feature: value}`.
        ax: The axes to draw on. By default, those of a new figure.

    Example:
        >>> import palter as pt
        >>> world = pt.IndependentPrior({"big": 0.5, "quiet": 0.5})
        >>> belief = pt.posterior(pt.Listener(world, epsilon=0.1), {"big": True})
        >>> pt.plot_belief(belief, truth={"big": False, "quiet": True})
        <Axes: ...>
    """
    checks.instance(belief, Belief, "belief", "Get one from posterior.")
    before, after = belief.prior.marginals(), belief.marginals()
    rows = np.arange(len(after))
    ax = axes(ax, height=1.4 + 0.38 * len(rows))
    handles: list[Any] = [
        ax.barh(rows - 0.19, before, 0.36, color=GREY, label="before"),
        ax.barh(rows + 0.19, after, 0.36, color=COLOURS[0], label="after"),
    ]
    if truth is not None:
        space = belief._space
        cells = space.including(numbers_in(truth, space))
        true = []
        for feature, wider, code in zip(
            space, cells, cells.encode(truth, True).tolist(), strict=True
        ):
            if code == OMITTED:
                true += [np.nan] * len(feature.outcomes())
            elif feature.number:
                (upper,) = feature.outcomes().values()
                true.append(float(wider.values[code] >= feature.values[upper.start]))
            else:
                true += feature.indicators()[:, code].tolist()
        handles += ax.plot(
            true, rows, "D", color=COLOURS[1], mec="black", clip_on=False, label="truth", zorder=3
        )
    ax.set_yticks(rows, [text(label) for label in after.index])
    ax.tick_params(axis="y", length=0, pad=8)
    ax.set(xlim=(0, 1), ylim=(len(rows) - 0.5, -0.5), xlabel="probability", ylabel="feature")
    ax.legend(handles=handles, frameon=False, **ABOVE)
    open_frame(ax)
    return ax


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
    labels, size = [text(label) for label in matrix.index], len(matrix)
    side = min(2.6 + 0.36 * size, 11.0)
    ax = axes(ax, side + 1, side)
    image = ax.imshow(matrix, cmap=diverging(), vmin=-1, vmax=1)
    ax.set_xticks(range(size), labels, rotation=45, ha="right", rotation_mode="anchor")
    ax.set_yticks(range(size), labels)
    ax.set(xlabel="feature", ylabel="feature")
    bar = ax.figure.colorbar(image, ax=ax, label="correlation", shrink=0.8)
    if size > _ANNOTATED:
        edges = np.arange(size + 1) - 0.5
        hatch_cells(ax, edges, edges, matrix.to_numpy().round(2) < 0)
        hatch_below_zero(bar)
        return ax
    for (row, column), value in np.ndenumerate(matrix.to_numpy()):
        if row != column and not np.isnan(value):
            colour = "white" if abs(value) > 0.75 else "black"
            label = f"{round(value, 2) + 0.0:.2f}".replace("-", "−")
            ax.text(column, row, label, ha="center", va="center", color=colour, fontsize=8)
    return ax
