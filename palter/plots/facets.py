"""Which dimension of a result goes where in a figure, and the panels that this takes."""

import math
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Layout:
    """The dimension in each role. With `y` the panels are heat maps, and otherwise lines."""

    x: str
    y: str | None = None
    hue: str | None = None
    row: str | None = None
    col: str | None = None

    @classmethod
    def of(cls, values: xr.DataArray, *, as_map: bool, **given: str | None) -> "Layout":
        """The roles that were given, and a fitting one for each other dimension."""
        dims = list(map(str, values.dims))
        roles = {
            role: checks.choice(dim, "dimension", dims)
            for role, dim in given.items()
            if dim is not None
        }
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
        return cls(**roles)

    def cells(self, data: xr.Dataset) -> list[dict[str, int]]:
        """What each panel shows, as a position along `row` and `col`, in reading order."""
        sizes = {dim: data.sizes[dim] for dim in (self.row, self.col) if dim is not None}
        if (count := math.prod(sizes.values())) > _MOST_PANELS:
            raise TooLargeError(
                f"{listing(sizes)} would make {count:,} panels, and the limit is {_MOST_PANELS}. "
                "Pick some values with .sel()."
            )
        return [dict(zip(sizes, at, strict=True)) for at in np.ndindex(*sizes.values())]

    def panels(self, data: xr.Dataset, ax: "Axes | None") -> np.ndarray:
        """The axes for `cells`, as `[row, col]`, or flat if only one dimension makes panels.

        Several panels take the place of `ax` in its figure.
        """
        count, both = len(self.cells(data)), self.row is not None and self.col is not None
        if self.row is None and self.col is None:
            return np.array([axes(ax)])
        across = 1 if self.col is None else data.sizes[self.col]
        if not both:
            across = math.ceil(across / math.ceil(across / _MOST_ACROSS))
        down = math.ceil(count / across)
        whole = axes(ax, 2.2 + 2.7 * across, 1.0 + 2.4 * down)
        figure: Any = whole.figure
        if (place := whole.get_subplotspec()) is None:
            raise InputError("Panels can only take the place of an ax that is a subplot.")
        grid = place.subgridspec(down, across)
        whole.remove()
        made = np.array([figure.add_subplot(grid[number]) for number in range(count)])
        return made.reshape(down, across) if both else made


def is_numeric(coordinate: xr.DataArray) -> bool:
    """Whether a dimension's values can be drawn to scale."""
    return coordinate.dtype.kind in "fiu" and bool(np.isfinite(coordinate).all())


def _is_continuum(coordinate: xr.DataArray) -> bool:
    return is_numeric(coordinate) and coordinate.size > _FEW
