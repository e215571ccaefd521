"""Plots of sweeps."""

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from palter._core import checks
from palter._core.errors import InputError, unknown
from palter.plots.canvas import HATCHED, text, texts
from palter.plots.facets import Roles, lay_out, panels_for
from palter.plots.fonts import legible
from palter.plots.panels import ERROR, HIGH, LOW, MEAN, draw_lines, draw_map
from palter.plots.words import in_words

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@legible
def plot_sweep(
    result: xr.Dataset,
    *,
    reward: str | None = None,
    variable: str = "regret",
    x: str | None = None,
    y: str | None = None,
    hue: str | None = None,
    row: str | None = None,
    col: str | None = None,
    ax: "Axes | None" = None,
) -> Any:
    """Regret against ε or another dimension, with further dimensions as lines and panels.

    Each dimension that you give no role gets one. If `x` and another are both numbers with more
    than five values, they make a heat map, with a contour around the regrets above zero and a hatch
    on those below. Otherwise the speakers are lines. What is left makes columns, and then rows.

    Bands around lines are 95% intervals of the sampling and inference errors, and of any
    `table_se`. An infinite value is marked at the edge. With a `draw` dimension the line is the
    posterior mean, its band is the 95% credible interval, and those errors are bars. A heat map
    shows only the mean.

    Args:
        result: What `sweep` or `worst_case` returned.
        reward: The reward to show: by default "task" if it is there, or else "marginal".
        variable: The variable of the result to show.
        x: The dimension to put across. By default it is ε.
        y: The dimension to put up the side of a heat map.
        hue: The dimension with a line for each value.
        row, col: The dimensions with a panel for each value. Like `hue`, one may be "reward".
        ax: The axes to draw on, whose place any panels take. By default, those of a new figure.

    Returns:
        The axes. With panels, an array of them: `[row, col]`, or flat for one such dimension.

    Notes:
        One reward is shown, unless "reward" is given a role. Panels share a scale, unless their
        rewards differ. A contour is interpolated, so it is only as exact as the spacing of the
        grid.

    Example:
        >>> import palter as pt
        >>> world = pt.IndependentPrior({"big": 0.5, "quiet": 0.5})
        >>> buyer = pt.Listener(world, epsilon=0.1)
        >>> seller = pt.SelfServingSpeaker(prefers=True)
        >>> result = pt.sweep(buyer, seller, epsilon=[0.1, 0.3, 0.5], rewards=["marginal", "log"])
        >>> pt.plot_sweep(result).get_xlabel()
        "the listener's ε"
        >>> [ax.get_title() for ax in pt.plot_sweep(result, col="reward")]
        ['reward: marginal', 'reward: log']
    """
    roles = {"x": x, "y": y, "hue": hue, "row": row, "col": col}
    data = _select(result, reward, variable, "reward" in roles.values())
    return _plot(data, lay_out(data[MEAN], as_map=False, **roles), ax, to_scale=True)


@legible
def plot_heatmap(
    result: xr.Dataset,
    *,
    reward: str | None = None,
    variable: str = "regret",
    x: str | None = None,
    ax: "Axes | None" = None,
) -> Any:
    """`plot_sweep`'s heat map for any two dimensions, with a cell of the same size for each point.

    Args:
        result: What `sweep` returned.
        reward: The reward to show: by default "task" if it is there, or else "marginal".
        variable: The variable of the result to show.
        x: The dimension to put across. By default it is ε.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes, or an array of them if further dimensions make panels.

    Example:
        >>> import palter as pt
        >>> world = pt.IndependentPrior({"big": 0.5, "quiet": 0.5})
        >>> buyer = pt.Listener(world, epsilon=0.1)
        >>> speakers = {"honest": pt.SelfServingSpeaker(prefers=True, lie=0)}
        >>> speakers["liar"] = pt.SelfServingSpeaker(prefers=True, lie=1, omit=0)
        >>> pt.plot_heatmap(pt.sweep(buyer, speakers, epsilon=[0.1, 0.3]))
        <Axes: ...>
    """
    data = _select(result, reward, variable, x == "reward")
    return _plot(data, lay_out(data[MEAN], as_map=True, x=x), ax, to_scale=False)


def _plot(data: xr.Dataset, layout: Roles, ax: "Axes | None", to_scale: bool) -> Any:
    data = data.squeeze([dim for dim in data.dims if dim not in layout.values()])
    sizes = {role: data.sizes[layout[role]] for role in ("row", "col") if role in layout}
    panels, parts = panels_for(sizes, ax), {}
    for panel, at in zip(panels.flat, np.ndindex(*sizes.values()), strict=True):
        cell = {layout[role]: place for role, place in zip(sizes, at, strict=True)}
        parts[panel] = data.isel(cell)
        if cell:
            names = (f"{in_words(d)}: {_values(data, d)[n]}" for d, n in cell.items())
            panel.set_title("\n".join(names), fontsize="medium")
    if "y" in layout:
        _maps(parts, layout, to_scale, **data.attrs)
    else:
        _lines(parts, layout, data.attrs["label"] + "\n(bands: 95% credible)" * (LOW in data))
    for number, panel in enumerate(parts if sizes else ()):
        place = panel.get_subplotspec()
        if not place.is_first_col():
            panel.set_ylabel("")
        if number + place.get_gridspec().ncols < len(parts):
            panel.set_xlabel("")
    return panels if sizes else panels[0]


def _lines(parts: dict["Axes", xr.Dataset], layout: Roles, label: str) -> None:
    """Draw each panel's lines, on one scale for each reward, and name them once."""
    first_with: dict[str, Axes] = {}
    for panel, part in parts.items():
        if (first := first_with.setdefault(_reward(part), panel)) is not panel:
            panel.sharey(first)
        handles = draw_lines(panel, part, layout["x"], layout.get("hue"))
        panel.set(xlabel=in_words(layout["x"]), ylabel=label)
    if "hue" in layout:
        options: dict[str, Any] = {"title": in_words(layout["hue"]), "handlelength": 2.8}
        if len(parts) > 1 or len(handles) > 5:
            options |= {"loc": "upper left", "bbox_to_anchor": (1, 1)}
        panel.legend(handles, _values(part, layout["hue"]), frameon=False, **options)


def _maps(
    parts: dict["Axes", xr.Dataset], layout: Roles, to_scale: bool, label: str, signed: bool
) -> None:
    """Draw each panel's heat map, with one colour bar for each reward."""
    grids = {panel: part[MEAN].transpose(layout["y"], layout["x"]) for panel, part in parts.items()}
    for reward in dict.fromkeys(map(_reward, parts.values())):
        alike = [panel for panel, part in parts.items() if _reward(part) == reward]
        sizes = np.abs([grids[panel] for panel in alike])
        reach = float(sizes[np.isfinite(sizes)].max(initial=0)) or 1.0
        for panel in alike:
            mesh = draw_map(panel, grids[panel], reach, signed=signed, to_scale=to_scale)
            panel.set(xlabel=in_words(layout["x"]), ylabel=in_words(layout["y"]))
        bar = panel.figure.colorbar(mesh, ax=alike if len(alike) > 1 else panel, label=label)
        if signed:
            bar.ax.axhspan(-reach, 0, **HATCHED)


def _reward(part: xr.Dataset) -> str:
    return str(part["reward"].to_numpy()) if "reward" in part.coords else ""


def _values(data: xr.Dataset, dim: str) -> list[str]:
    return texts(data[dim].to_numpy().tolist())


def _select(
    result: xr.Dataset, reward: str | None, variable: str, every_reward: bool
) -> xr.Dataset:
    """The variable as a panel's data, for one reward or for all of them.

    Its `attrs` are its `label`, and whether it is `signed` as a regret is.
    """
    checks.instance(result, xr.Dataset, "result", "Pass what sweep returned.")
    if variable not in result.data_vars:
        if "first_order" in result:
            raise InputError("This is a result of sensitivity. Show it with plot_sensitivity.")
        if variable in {"harm", "p_deceptive", "p_misleading_truth"}:
            raise InputError(f"The result has no {variable!r}. Sweep with tails=True to get it.")
        raise unknown("variable", variable, result.data_vars)
    if every_reward and reward is not None:
        raise InputError("Choose one reward with reward=, or lay them all out, but not both.")
    if not every_reward:
        named = result["reward"] if "reward" in result.coords else result.attrs.get("reward", "")
        rewards = np.atleast_1d(named).tolist()
        if reward is None:
            reward = next((name for name in ("task", "marginal") if name in rewards), rewards[0])
        checks.choice(reward, "reward", rewards)
        result = result.sel(reward=reward) if "reward" in result.dims else result
    data, signed = _panel_data(result, variable), variable.endswith("regret")
    if not data[MEAN].size or not data[MEAN].dims:
        raise InputError("This result is empty or a single point. Sweep over epsilon= or over=.")
    worst = "greatest " * ("state_regret" in result and variable == "regret")
    label = worst + in_words(variable, reward) + "\n(above 0 is deceptive)" * signed
    return data.assign_attrs(label=text(label), signed=signed)


def _panel_data(result: xr.Dataset, variable: str) -> xr.Dataset:
    values = result[variable]
    inference = "inference_se" if variable == "regret" else f"{variable}_inference_se"
    errors = [f"{variable}_se", inference] + ["table_se"] * (variable == "regret")
    squares = (result[name] ** 2 for name in errors if name in result)
    data = xr.Dataset({MEAN: values, ERROR: sum(squares, xr.zeros_like(values)) ** 0.5})
    if "draw" not in data.dims:
        return data
    ends = values.quantile([0.025, 0.975], "draw", method="nearest")
    low, high = (ends.isel(quantile=i, drop=True) for i in range(2))
    return data.mean("draw").assign({LOW: low, HIGH: high})
