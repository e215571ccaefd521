"""What all fits share: posterior draws, their diagnostics, and the ArviZ container."""

import functools
import math
from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
import xarray as xr
from torch import Tensor

from palter._core import arviz_adapter, checks
from palter._core.display import Tabular
from palter._core.errors import InputError
from palter._core.immutable import FrozenDict, Immutable, memoised
from palter._core.tensors import real
from palter._core.version import __version__
from palter.inference.fitting.parameters import LogLikelihood, Variable
from palter.inference.sampling.density import Sites
from palter.inference.sampling.samplers import Sample
from palter.inference.sampling.settings import Settings

#: A pointwise log-likelihood of up to this many numbers is computed with the container.
_EAGER = 5_000_000
_MOST_DIAGNOSED, _FEW_PER_CHAIN = 1000, 50
_REMEDY = (
    "Raise warmup= and draws=. If that does not help, the data may leave some parameters "
    "undetermined: see fit.summary(), and try a simpler family."
)


class Run(Immutable):
    """The draws that a fit keeps, as NumPy arrays that can be saved.

    `sites` and the sampler's `stats` are `[chain × draw, ...]`. `attrs` says how it was run.
    """

    def __init__(
        self,
        sites: Mapping[str, np.ndarray],
        stats: Mapping[str, np.ndarray],
        attrs: Mapping[str, Any],
    ) -> None:
        self.sites, self.stats, self.attrs = map(FrozenDict, (sites, stats, attrs))

    @classmethod
    def of(cls, sample: Sample, settings: Settings) -> "Run":
        attrs = {"method": sample.method, "chains": settings.chains, "draws": settings.draws}
        attrs |= {"seed": settings.seed, "version": __version__, **sample.attrs}
        return cls({k: v.detach().numpy() for k, v in sample.sites.items()}, sample.stats, attrs)

    @property
    def shape(self) -> tuple[int, int]:
        return self.attrs["chains"], self.attrs["draws"]

    @property
    def total(self) -> int:
        return self.shape[0] * self.shape[1]

    def tensors(self) -> Sites:
        return {name: real(values) for name, values in self.sites.items()}

    def spaced(self, n: int) -> list[int]:
        """The numbers of `n` draws that are spread evenly through all chains."""
        if checks.whole(n, "n", 1) > self.total:
            raise InputError(
                f"The fit has {self.total:,} draws, not {n:,}. Fit again with more draws=."
            )
        return [(2 * i + 1) * self.total // (2 * int(n)) for i in range(int(n))]

    def dataset(self, variables: Mapping[str, Variable]) -> xr.Dataset:
        """A Dataset with the dimensions `(chain, draw, …)`, from `[chain × draw, ...]` values."""
        arrays, labelled = {}, dict[str, Any](self.coords)

        def free(dim: str, labels: Any) -> str:
            """Users' names may clash with ours, so a dimension gets "_" until its name is free."""
            while dim in variables or list(labelled.setdefault(dim, labels)) != list(labels):
                dim += "_"
            return dim

        for name, (values, dims) in variables.items():
            dims = dims or {
                f"{name}_dim_{i}": list(range(n)) for i, n in enumerate(values.shape[1:])
            }
            dims = {free(dim, labels): labels for dim, labels in dims.items()}
            data = np.asarray(values).copy().reshape(*self.shape, *values.shape[1:])
            arrays[name] = xr.DataArray(data, self.coords | dims, ["chain", "draw", *dims])
        return xr.Dataset(arrays, attrs={"inference_library": "pyro", **self.attrs})

    @property
    def coords(self) -> dict[str, list[Any]]:
        return {"chain": list(range(self.shape[0])), "draw": list(range(self.shape[1]))}

    def pointwise(
        self, compute: arviz_adapter.Pointwise, dims: Mapping[str, Any], dtype: Any = float
    ) -> xr.DataArray:
        """An array with a value for each chain, draw and row. A large one is computed when read."""
        shape = (*self.shape, *map(len, dims.values()))
        data = arviz_adapter.on_demand(compute, shape, dtype)
        array = xr.DataArray(xr.Variable(["chain", "draw", *dims], data), self.coords | dict(dims))
        return array.load() if dtype is float and array.size <= _EAGER else array


class Fit(Tabular, Immutable):
    """The base of the results of fitting, which gives each its summary and ArviZ container.

    A subclass must supply `run`, the draws; `_variables`, which labels them for the summary and
    for ArviZ; and `_title`, which heads its display. One that keeps its data also supplies
    `_columns`, `_data`, `_simulator` and `_log_likelihoods`.
    """

    run: Run
    #: Of a fit with a pointwise likelihood: what ArviZ calls its data, each row's place among the
    #: distinct rows, and the rows' labels.
    _observed: ClassVar[str] = ""
    place: np.ndarray
    rows: np.ndarray | None

    @property
    @memoised
    def idata(self) -> Any:
        """The draws for ArviZ: an `InferenceData` under ArviZ 0.23, and a `DataTree` under 1.x."""
        return arviz_adapter.container(self._groups())

    @property
    def method(self) -> str:
        """How the posterior was drawn: "exact", "importance", "nuts", "svi" or "gibbs"."""
        return self.run.attrs["method"]

    def summary(self) -> pd.DataFrame:
        """A row for each parameter, with its posterior `mean`, `sd` and 95% interval.

        Except after SVI, there are also the effective sample size `ess`, and `r_hat`. Exact draws
        are independent, so for them these are the number of draws and 1.
        """
        if self.method == "exact":
            return self._summary().assign(ess=float(self.run.total), r_hat=1.0)
        return self._summary().join(self._convergence())

    @abstractmethod
    def _variables(self) -> dict[str, Variable]:
        """The posterior's variables, each with its `[chain × draw, ...]` values and labels."""

    @abstractmethod
    def _title(self) -> str:
        """One line that says what was fitted, and to how much data."""

    def _watched(self) -> dict[str, Variable]:
        """The variables whose mixing is checked."""
        return self._variables()

    def _groups(self) -> dict[str, xr.Dataset]:
        groups = {"posterior": self.run.dataset(self._variables())}
        if self.run.stats:
            stats: dict[str, Any] = {name: (values, {}) for name, values in self.run.stats.items()}
            groups["sample_stats"] = self.run.dataset(stats)
        if self._observed:
            rows = labels_or_positions(self.rows, len(self.place))
            groups |= self._row_groups(self._pointwise(), rows)
        return groups

    def _columns(self) -> dict[str, list[Any]]:
        """The name of the dimension along a row of the data, and its labels."""
        raise NotImplementedError

    def _data(self, rows: np.ndarray) -> np.ndarray:
        """Some rows of the data, as `[row, column]`."""
        raise NotImplementedError

    def _simulator(self, rows: np.ndarray) -> Callable[[int, Tensor], Any]:
        """From a draw's number and `[row, 2 + column]` uniforms to `_data` that it might give."""
        raise NotImplementedError

    def _log_likelihoods(self, draws: np.ndarray, rows: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _replicates(self, draws: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """What each draw would have given in these rows, whichever other rows are asked for."""
        simulate, data = self._simulator(rows), self._data(rows)
        found = np.empty((len(draws), *data.shape), data.dtype)
        for i, number in enumerate(draws.tolist()):
            random = np.random.default_rng([self.run.attrs["seed"], number])
            uniforms = random.random((rows.max() + 1, 2 + data.shape[1]))
            found[i] = np.asarray(simulate(number, real(uniforms[rows])))
        return np.where(np.isnan(data), data, found)

    def _pointwise(self) -> dict[str, arviz_adapter.Pointwise]:
        """For each of ArviZ's groups about the data, what works it out for some draws and rows."""
        return {
            "log_likelihood": self._log_likelihoods,
            "posterior_predictive": self._replicates,
            "observed_data": lambda _, rows: self._data(rows)[None],
        }

    def _row_groups(
        self, functions: Mapping[str, arviz_adapter.Pointwise], rows: np.ndarray
    ) -> dict[str, xr.Dataset]:
        """Those groups, from the `_pointwise` of this fit or of several, and the rows' labels."""
        dims = {"row": rows, **self._columns()}
        data = functions["observed_data"](np.arange(1), np.arange(len(rows)))[0]
        replicates = self.run.pointwise(functions["posterior_predictive"], dims, data.dtype)
        filled = np.flatnonzero(~np.isnan(data).all(0))
        arrays = {
            "observed_data": xr.DataArray(data, dims, list(dims))[:, filled],
            "posterior_predictive": replicates[..., filled],
        }
        if "log_likelihood" in functions:
            arrays["log_likelihood"] = self.run.pointwise(
                functions["log_likelihood"], {"row": rows}
            )
        return {group: xr.Dataset({self._observed: array}) for group, array in arrays.items()}

    def _summary(self) -> pd.DataFrame:
        draws = arviz_adapter.flat(self.run.dataset(self._variables()))
        low, high = np.quantile(draws, [0.025, 0.975], axis=0)
        return pd.DataFrame({"mean": draws.mean(), "sd": draws.std(), "2.5%": low, "97.5%": high})

    @memoised
    def _convergence(self) -> pd.DataFrame:
        if self.method in {"svi", "exact"}:
            return pd.DataFrame()
        watched = {
            name: variable
            for name, variable in self._watched().items()
            if variable[0][0].numel() <= _MOST_DIAGNOSED or self.method != "gibbs"
        }
        return arviz_adapter.convergence(self.run.dataset(watched))

    def _check_mixing(self) -> None:
        """Warn if Markov chains mixed poorly. Importance sampling has checked its own weights."""
        if self.method != "importance" and len(table := self._convergence()):
            divergences = int(np.sum(self.run.stats.get("diverging", 0)))
            arviz_adapter.check_mixing(
                table, _FEW_PER_CHAIN * self.run.shape[0], divergences, _REMEDY
            )

    def _display(self) -> tuple[str, pd.DataFrame]:
        chains, draws = self.run.shape
        how = f"{self.method}, {chains} × {draws:,} draws"
        if "pareto_k" in self.run.attrs:
            how += f", Pareto k = {self.run.attrs['pareto_k']:.2f}"
        return f"{self._title()} ({how})", self._summary()


def row_labels(index: pd.Index) -> np.ndarray | None:
    """A table's index as a coordinate that can be saved, or `None` if rows go by position."""
    if not index.is_unique or index.equals(pd.RangeIndex(len(index))):
        return None
    if index.inferred_type == "string":
        return index.to_numpy(str)
    return index.to_numpy(np.int64) if index.inferred_type == "integer" else None


def labels_or_positions(rows: np.ndarray | None, size: int) -> np.ndarray:
    """The coordinate of `size` rows, from their `row_labels`."""
    return np.arange(size) if rows is None else rows


def log_predictive(score: LogLikelihood, sites: Sites) -> Tensor:
    """The log of each case's likelihood, averaged over all the draws of the sites."""
    draws = np.arange(len(next(iter(sites.values()))))
    sums = (logs.logsumexp(0) for logs in in_blocks(score, sites, draws))
    return functools.reduce(torch.logaddexp, sums) - math.log(len(draws))


def in_blocks(score: Any, sites: Sites, draws: np.ndarray) -> Any:
    """Yield a log likelihood `[draw, case]` for a few of `draws` at a time, to bound memory."""
    start, step = 0, 1
    while start < len(draws):
        block = score({name: each[draws[start : start + step]] for name, each in sites.items()})
        yield block
        start, step = start + step, max(1, min(16, 30_000 // block.shape[1]))
