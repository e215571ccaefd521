"""All that differs between ArviZ 0.23 and 1.x. Both read a `(chain, draw, …)` Dataset."""

import math
import warnings
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from xarray.core import indexing

from palter._core.errors import warn
from palter._core.limits import count, require_memory

_HIGH_R_HAT = 1.05

#: Gives `[draw, row, ...]` values, for draws numbered through all chains and for some rows.
Pointwise = Callable[[np.ndarray, np.ndarray], np.ndarray]


def _arviz() -> ModuleType:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # 0.23 announces 1.x
        import arviz
    return arviz


def container(groups: Mapping[str, xr.Dataset]) -> Any:
    """ArviZ's container for these groups: `InferenceData` under 0.23, and `DataTree` under 1.x."""
    arviz = _arviz()
    if arviz.__version__.startswith("0."):
        return arviz.InferenceData(**groups)
    return xr.DataTree.from_dict(dict(groups))


def flat(draws: xr.Dataset) -> pd.DataFrame:
    """A row for each draw, and a column for each number, labelled as ArviZ does."""
    parts = []
    for name, variable in draws.data_vars.items():
        dims = variable.dims[2:]
        cells = pd.MultiIndex.from_product([variable[d].values for d in dims]) if dims else [()]
        labels = [f"{name}[{', '.join(map(str, cell))}]" if cell else name for cell in cells]
        parts.append(pd.DataFrame(variable.values.reshape(-1, len(labels)), columns=labels))
    return pd.concat(parts, axis=1)


def convergence(draws: xr.Dataset) -> pd.DataFrame:
    """The bulk `ess` and the `r_hat` of each number that varies."""
    table = flat(draws)
    table = table.loc[:, table.nunique() > 1]
    if table.empty:
        return pd.DataFrame({"ess": [], "r_hat": []})
    values = table.to_numpy().reshape(draws.sizes["chain"], draws.sizes["draw"], -1)
    numbers, arviz = xr.Dataset({"x": (("chain", "draw", "number"), values)}), _arviz()
    with np.errstate(all="ignore"):
        found = {"ess": arviz.ess(numbers)["x"].values, "r_hat": arviz.rhat(numbers)["x"].values}
    return pd.DataFrame(found, index=table.columns)


def smoothed(logs: np.ndarray) -> tuple[np.ndarray, float]:
    """Pareto-smoothed log importance weights, normalised, and the shape k of their tail."""
    arviz = _arviz()
    with np.errstate(all="ignore"):
        if arviz.__version__.startswith("0."):
            logs, shape = arviz.psislw(logs)
        else:  # which takes log likelihoods, and weighs by their inverse
            logs, shape = xr.DataArray(-logs, dims="draw").azstats.psislw(dim="draw")
    return np.asarray(logs), float(shape)


def check_mixing(table: pd.DataFrame, enough: int, divergences: int, remedy: str) -> bool:
    """Warn if `convergence` found that the draws cannot be trusted, and return whether it did."""
    signs = []
    if table["r_hat"].max() > _HIGH_R_HAT:
        signs.append(f"R-hat is {table['r_hat'].max():.2f} for {table['r_hat'].idxmax()}")
    if table["ess"].min() < enough:
        worst = table["ess"].idxmin()
        signs.append(f"the effective sample size is only {table['ess'].min():.0f} for {worst}")
    if divergences:
        signs.append(f"{divergences:,} of the draws diverged")
    if signs:
        warn(f"The sampler may not have explored the posterior: {'; '.join(signs)}. {remedy}")
    return bool(signs)


def on_demand(compute: Pointwise, shape: tuple[int, ...], dtype: Any) -> Any:
    """The data of a `(chain, draw, row, …)` variable, of which only what is read is computed."""
    return indexing.LazilyIndexedArray(_OnDemand(compute, shape, np.dtype(dtype)))


class _OnDemand(xr.backends.BackendArray):
    def __init__(self, compute: Pointwise, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.compute, self.shape, self.dtype = compute, shape, dtype

    def __deepcopy__(self, memo: Any) -> "_OnDemand":
        return self

    def __getitem__(self, key: Any) -> np.ndarray:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        chosen = [np.arange(size)[part] for size, part in zip(self.shape, key, strict=True)]
        chains, draws, rows, *rest = map(np.atleast_1d, chosen)
        shape = (len(chains), len(draws), len(rows), *self.shape[3:])
        what = f"An array of {count(len(chains) * len(draws))} draws by {count(len(rows))} rows"
        instead = "Read a part of it, as with .isel(row=slice(10_000))."
        require_memory(math.prod(shape) * self.dtype.itemsize // 8, what, instead)
        values = np.empty(shape, self.dtype)
        if values.size:
            values = self.compute((chains[:, None] * self.shape[1] + draws).ravel(), rows)
        values = values.reshape(shape)
        for axis, part in enumerate(rest, 3):
            values = values.take(part, axis)
        return values.reshape([len(part) for part in chosen if part.ndim])
