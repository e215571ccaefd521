"""Plots of sweeps."""

import itertools
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from palter._core import checks
from palter._core.errors import InputError, listing, unknown
from palter.plots.canvas import COLOURS, axes, open_frame, text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_Z95 = 1.96
_LABELS = {
    "regret": "expected {} regret",
    "harm": "expected {} harm",
    "p_deceptive": "P(deceptive), by {} regret",
    "p_misleading_truth": "P(true but misleading), by {} regret",
}


def plot_sweep(
    result: xr.Dataset,
    *,
    reward: str | None = None,
    variable: str = "regret",
    x: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Regret against ε or another dimension `x`, with a line for each speaker.

    Bands are 95% intervals of the sampling and inference errors. An infinite value is marked at the
    edge. With a `draw` dimension the line is the posterior mean, its band is the 95% credible
    interval, and those errors are bars.

    Args:
        result: What `sweep` returned.
        reward: The reward to show: by default "task" if it is there, or else "marginal".
        variable: The variable of the result to show.
        x: The dimension to put across. By default it is ε.
        ax: The axes to draw on. By default, those of a new figure.

    Example:
        >>> import palter as pt
        >>> world = pt.IndependentPrior({"big": 0.5, "quiet": 0.5})
        >>> buyer = pt.Listener(world, epsilon=0.1)
        >>> seller = pt.SelfServingSpeaker(prefers=True)
        >>> pt.plot_sweep(pt.sweep(buyer, seller, epsilon=[0.1, 0.3, 0.5]))
        <Axes: ...>
    """
    data, label = _select(result, reward, variable)
    values = data[variable]
    if not values.dims:
        raise InputError("This result is a single point. Sweep over epsilon= or over= to plot it.")
    across = _dimension(values, x, [d for d in reversed(values.dims) if d != "speaker"])
    others = [dim for dim in values.dims if dim != across]
    if len(others) > 1:
        raise InputError(f"There are lines for each of {listing(others)}. Pick one with .sel().")
    numeric = values[across].dtype.kind in "fiu"
    data = data.sortby(across) if numeric else data
    places = data[across].to_numpy() if numeric else np.arange(data.sizes[across])
    lines = [data.isel({dim: i}) for dim in others for i in range(data.sizes[dim])] or [data]
    ax, credible = axes(ax), "low" in data
    if credible:
        bars = "; bars: Monte Carlo error" * bool(data["error"].any())
        ax.set_title(f"bands: 95% credible{bars}", loc="right", fontsize="small", color="dimgrey")
    ax.axhline(0, color="black", linewidth=0.8)
    styles = itertools.cycle(itertools.product(["-", "--", ":"], COLOURS))
    handles = []
    for line, (dashes, colour) in zip(lines, styles, strict=False):
        mean, spread = line[variable].to_numpy(), _Z95 * line["error"].to_numpy()
        shown = np.where(np.isfinite(mean), mean, np.nan)
        marker = "o" if len(places) < 8 else ""
        handles += ax.plot(places, shown, color=colour, ls=dashes if numeric else "", marker=marker)
        band = (line["low"], line["high"]) if credible else (shown - spread, shown + spread)
        if numeric and (credible or spread.any()):
            ax.fill_between(places, *band, color=colour, alpha=0.2, lw=0)
        elif credible:
            ax.vlines(places, *band, color=colour, alpha=0.3, lw=8)
        if not numeric or (credible and spread.any()):
            ax.errorbar(places, shown, spread, fmt="none" if numeric else "o", color=colour, lw=1)
        _mark_infinite(ax, places, mean, colour)
    if others:
        # Before 3.10, matplotlib leaves out a line whose name starts with "_", so names come last.
        legend = ax.legend(handles, [""] * len(handles), title=_name(others[0]), frameon=False)
        for each, name in zip(legend.texts, data[others[0]].to_numpy().tolist(), strict=True):
            each.set_text(text(name))
    if not numeric:
        ax.set_xticks(places, [text(name) for name in data[across].to_numpy().tolist()])
    ax.set(xlabel=_name(across), ylabel=label + "\n(above 0 is deceptive)" * (variable == "regret"))
    open_frame(ax)
    return ax


def plot_heatmap(
    result: xr.Dataset,
    *,
    reward: str | None = None,
    variable: str = "regret",
    x: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """A two-way sweep as a heat map, with ε or the dimension `x` across.

    Args:
        result: What `sweep` returned.
        reward: The reward to show: by default "task" if it is there, or else "marginal".
        variable: The variable of the result to show.
        x: The dimension to put across. By default it is ε.
        ax: The axes to draw on. By default, those of a new figure.

    Example:
        >>> import palter as pt
        >>> world = pt.IndependentPrior({"big": 0.5, "quiet": 0.5})
        >>> buyer = pt.Listener(world, epsilon=0.1)
        >>> speakers = {"honest": pt.SelfServingSpeaker(prefers=True, lie=0)}
        >>> speakers["liar"] = pt.SelfServingSpeaker(prefers=True, lie=1, omit=0)
        >>> pt.plot_heatmap(pt.sweep(buyer, speakers, epsilon=[0.1, 0.3]))
        <Axes: ...>
    """
    data, label = _select(result, reward, variable)
    values = data[variable]
    if values.ndim > 2:
        values = values.squeeze()
    if values.ndim != 2:
        raise InputError(
            f"A heat map needs two dimensions besides the reward, but there are {values.ndim}: "
            f"{listing(values.dims)}. Pick with .sel(), or add one with over=."
        )
    across = _dimension(values, x, list(reversed(values.dims)))
    grid = values.transpose(..., across)
    cells = grid.to_numpy()
    reach = float(np.abs(cells[np.isfinite(cells)]).max(initial=0)) or 1.0
    signed = variable == "regret"
    ax = axes(ax)
    image = ax.pcolormesh(
        *(np.arange(size) for size in reversed(cells.shape)),
        cells.clip(-reach, reach),
        cmap="RdBu_r" if signed else "Reds",
        vmin=-reach if signed else 0,
        vmax=reach,
    )
    for row, column in np.argwhere(np.isinf(cells)):
        ax.text(column, row, "∞", ha="center", va="center", color="white")
    for axis, dim in zip((ax.yaxis, ax.xaxis), grid.dims, strict=True):
        labels = grid[dim].to_numpy().tolist()
        shown = range(0, len(labels), -(-len(labels) // 11))
        axis.set_ticks(shown, [text(labels[i]) for i in shown])
        axis.set_label_text(_name(dim))
    ax.figure.colorbar(image, ax=ax, label=label)
    return ax


def _select(result: xr.Dataset, reward: str | None, variable: str) -> tuple[xr.Dataset, str]:
    """The variable for one reward, with its `error` and any credible interval, and its label."""
    checks.instance(result, xr.Dataset, "result", "Pass what sweep returned.")
    if variable not in result.data_vars:
        if variable in _LABELS:
            raise InputError(f"The result has no {variable!r}. Sweep with tails=True to get it.")
        raise unknown("variable", variable, result.data_vars)
    rewards = np.atleast_1d(result["reward"]).tolist() if "reward" in result.coords else [""]
    if reward is None:
        reward = next((name for name in ("task", "marginal") if name in rewards), rewards[0])
    checks.choice(reward, "reward", rewards)
    data = result.sel(reward=reward) if "reward" in result.dims else result
    data = xr.Dataset({variable: data[variable], "error": _error(data, variable)})
    if "draw" in data.dims:
        ends = data[variable].quantile([0.025, 0.975], "draw", method="nearest")
        low, high = (ends.isel(quantile=i, drop=True) for i in range(2))
        data = data.mean("draw").assign(low=low, high=high)
    return data, text(_LABELS[variable].format(reward) if variable in _LABELS else variable)


def _error(data: xr.Dataset, variable: str) -> xr.DataArray:
    inference = "inference_se" if variable == "regret" else f"{variable}_inference_se"
    errors = (data[name] ** 2 for name in (f"{variable}_se", inference) if name in data)
    return sum(errors, xr.zeros_like(data[variable])) ** 0.5


def _dimension(values: xr.DataArray, chosen: str | None, preferred: list[Hashable]) -> Hashable:
    if chosen is not None:
        return checks.choice(chosen, "dimension", map(str, values.dims))
    return "epsilon" if "epsilon" in values.dims else [*preferred, *values.dims][0]


def _name(dim: Hashable) -> str:
    return "the listener's ε" if dim == "epsilon" else text(dim)


def _mark_infinite(ax: "Axes", places: Any, mean: np.ndarray, colour: str) -> None:
    for place, value in zip(places[np.isinf(mean)], mean[np.isinf(mean)], strict=True):
        ax.update_datalim([(place, 0)])
        height, mark = (0.96, "+∞") if value > 0 else (0.02, "−∞")
        ax.text(place, height, mark, transform=ax.get_xaxis_transform(), color=colour, ha="center")
