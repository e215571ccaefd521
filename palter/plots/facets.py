"""Which dimension of a result goes where in a figure, and the panels that this takes."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from palter._core import checks
from palter._core.errors import InputError, TooLargeError, listing
from palter.plots.canvas import axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: A numeric dimension with more values than this is a continuum, and not a few cases.
_FEW = 5
_MOST_PANELS, _MOST_ACROSS = 48, 4
#: The dimension in each of the roles x, y, hue, row and col that has one. With y the panels are
#: heat maps, and otherwise lines.
Roles = dict[str, str]


def lay_out(values: xr.DataArray, *, as_map: bool, **given: str | None) -> Roles:
    """The roles that were given, and a fitting one for each other dimension."""
    dims = list(map(str, values.dims))
    roles = {r: checks.choice(d, "dimension", dims) for r, d in given.items() if d is not None}
    checks.distinct(roles.values(), "dimension")
    if "y" in roles and "hue" in roles:
        raise InputError("y= draws a heat map and hue= draws lines. Give one of them.")
    free = [dim for dim in reversed(dims) if dim not in roles.values()]
    if len(dims) > 2:
        free = [dim for dim in free if values.sizes[dim] > 1]

    def give(role: str, candidates: list[str]) -> None:
        if role not in roles and candidates:
            roles[role] = candidates[0]
            free.remove(candidates[0])

    give("x", sorted(free, key=lambda dim: (dim != "epsilon", dim == "speaker" and not as_map)))
    if as_map:
        give("y", sorted(free, key=lambda dim: not is_numeric(values[dim])))
    elif "hue" not in roles and "x" in roles and _is_continuum(values[roles["x"]]):
        give("y", [dim for dim in free if _is_continuum(values[dim])])
    if "x" not in roles or (as_map and "y" not in roles):
        needs = "A heat map needs two dimensions" if as_map else "A plot needs a dimension"
        raise InputError(
            f"{needs} for its axes, besides the reward and any panels. This result has "
            f"{listing(dims) or 'none'}. Add one with epsilon= or over=."
        )
    free.sort(key=lambda dim: (dim != "speaker", -values.sizes[dim]))
    for role in ("col", "row") if "y" in roles else ("hue", "col", "row"):
        give(role, free)
    if free:
        raise InputError(f"There is no room for {listing(free)}. Pick one value with .sel().")
    return roles


def panels_for(sizes: dict[Any, int], ax: "Axes | None") -> np.ndarray:
    """Axes for so many values of the roles row and col: `[row, col]`, or flat for just one role.

    Several panels take the place of `ax` in its figure.
    """
    if not sizes:
        return np.array([axes(ax)])
    if (count := math.prod(sizes.values())) > _MOST_PANELS:
        raise TooLargeError(
            f"There would be {count:,} panels, and the limit is {_MOST_PANELS}. Pick some values "
            "with .sel()."
        )
    across = sizes.get("col", 1)
    if "row" not in sizes:
        across = math.ceil(across / math.ceil(across / _MOST_ACROSS))
    down = math.ceil(count / across)
    whole = axes(ax, 2.2 + 2.7 * across, 1.0 + 2.4 * down)
    figure: Any = whole.figure
    if (place := whole.get_subplotspec()) is None:
        raise InputError("Panels can only take the place of an ax that is a subplot.")
    grid = place.subgridspec(down, across)
    whole.remove()
    made = np.array([figure.add_subplot(grid[number]) for number in range(count)])
    return made.reshape(list(sizes.values()))


def is_numeric(coordinate: xr.DataArray) -> bool:
    """Whether a dimension's values can be drawn to scale."""
    return coordinate.dtype.kind in "fiu" and bool(np.isfinite(coordinate).all())


def _is_continuum(coordinate: xr.DataArray) -> bool:
    return is_numeric(coordinate) and coordinate.size > _FEW
