"""One panel of a sweep's figure: lines, or a heat map."""

from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from palter._core.replicas import Z
from palter.plots.canvas import diverging, hatch_cells, open_frame, style, texts
from palter.plots.facets import is_numeric
from palter.regret.bound_reward import THRESHOLD

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.collections import QuadMesh
    from matplotlib.lines import Line2D

#: The variables of a panel's data: the value, its standard error and, from a fit's draws, the ends
#: of a credible interval. The brackets keep them apart from the names of a user's dimensions.
MEAN, ERROR, LOW, HIGH = "<mean>", "<error>", "<low>", "<high>"
#: A line of more points than this has markers on only some of them.
_MARKED_POINTS = 7
_MOST_TICKS = 11


def draw_lines(ax: "Axes", data: xr.Dataset, x: str, hue: str | None) -> list["Line2D"]:
    """Draw a line with its intervals for each value of `hue`, and return those lines."""
    numeric, credible = is_numeric(data[x]), LOW in data
    data = data.sortby(x) if numeric else data
    places = data[x].to_numpy() if numeric else np.arange(data.sizes[x])
    lines = [data] if hue is None else [data.isel({hue: i}) for i in range(data.sizes[hue])]
    ax.axhline(0, color="dimgrey", linewidth=0.6)
    handles = []
    for number, line in enumerate(lines):
        mean, spread = line[MEAN].to_numpy(), Z * line[ERROR].to_numpy()
        shown, look = np.where(np.isfinite(mean), mean, np.nan), style(number)
        if not numeric:
            look["linestyle"] = ""
        elif len(places) > _MARKED_POINTS:
            look["markevery"] = 0.15
        handles += ax.plot(places, shown, markersize=5, **look)
        colour = look["color"]
        band = (line[LOW], line[HIGH]) if credible else (shown - spread, shown + spread)
        if numeric and (credible or spread.any()):
            ax.fill_between(places, *band, color=colour, alpha=0.2, lw=0)
        elif credible:
            ax.vlines(places, *band, color=colour, alpha=0.3, lw=8)
        if not numeric or (credible and spread.any()):
            ax.errorbar(places, shown, spread, fmt="none", color=colour, lw=1)
        for place, value in zip(places[np.isinf(mean)], mean[np.isinf(mean)], strict=True):
            ax.update_datalim([(place, 0)])
            height, mark = (0.96, "+∞") if value > 0 else (0.02, "−∞")
            edge = ax.get_xaxis_transform()
            ax.text(place, height, mark, transform=edge, color=colour, ha="center")
    if not numeric:
        ax.set_xticks(places, texts(data[x].to_numpy().tolist()))
    open_frame(ax)
    return handles


def draw_map(
    ax: "Axes", grid: xr.DataArray, reach: float, *, signed: bool, to_scale: bool
) -> "QuadMesh":
    """Draw `[y, x]` values in colours that end at `reach`, and return their mesh.

    Signed values are hatched below zero, and get a contour there if both dimensions are numbers.
    """
    places = []
    for axis, dim in zip((ax.yaxis, ax.xaxis), grid.dims, strict=True):
        if to_scale and is_numeric(grid[dim]) and grid.sizes[dim] > 1:
            grid = grid.sortby(dim)
            places.append(grid[dim].to_numpy())
        else:
            labels = texts(grid[dim].to_numpy().tolist())
            shown = range(0, len(labels), -(-len(labels) // _MOST_TICKS))
            axis.set_ticks(shown, [labels[i] for i in shown])
            places.append(np.arange(len(labels)))
    (up, across), cells = places, grid.to_numpy().clip(-reach, reach)
    edges = _edges(across), _edges(up)
    colours, least = (diverging(), -reach) if signed else ("Reds", 0)
    mesh = ax.pcolormesh(*edges, cells, cmap=colours, vmin=least, vmax=reach)
    if signed:
        hatch_cells(ax, *edges, cells < -THRESHOLD)
        smooth = all(is_numeric(grid[dim]) and grid.sizes[dim] > 1 for dim in grid.dims)
        if smooth and (cells > THRESHOLD).any() and (cells <= THRESHOLD).any():
            ax.contour(across, up, cells, [THRESHOLD], colors="black", linewidths=1.8)
    for row, column in np.argwhere(np.isinf(grid.to_numpy())):
        mark = "∞" if cells[row, column] > 0 else "−∞"
        ax.text(across[column], up[row], mark, ha="center", va="center", color="white")
    return mesh


def _edges(centres: np.ndarray) -> np.ndarray:
    if len(centres) == 1:
        return centres + np.array([-0.5, 0.5])
    padded = np.pad(centres.astype(float), 1, "reflect", reflect_type="odd")
    return (padded[1:] + padded[:-1]) / 2
