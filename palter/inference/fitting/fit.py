"""What all fits share: posterior draws, their diagnostics, and the ArviZ container."""

import functools
import math
from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
import xarray as xr
from torch import Tensor

from palter._core import arviz_adapter
from palter._core.display import Tabular
from palter._core.immutable import Immutable, memoised
from palter._core.tensors import real
from palter.inference.fitting.parameters import LogLikelihood
from palter.inference.sampling.density import Sites
from palter.inference.sampling.run import Run, Variable

_FEW_PER_CHAIN = 50
_REMEDY = (
    "Raise warmup= and draws=. If that does not help, the data may leave some parameters "
    "undetermined: see fit.summary(), and try a simpler family."
)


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
        arrays = {"observed_data": xr.DataArray(data, dims, list(dims))[:, filled]}
        arrays["posterior_predictive"] = replicates[..., filled]
        if score := functions.get("log_likelihood"):
            arrays["log_likelihood"] = self.run.pointwise(score, {"row": rows})
        return {group: xr.Dataset({self._observed: array}) for group, array in arrays.items()}

    def _summary(self) -> pd.DataFrame:
        draws = arviz_adapter.flat(self.run.dataset(self._variables()))
        low, high = np.quantile(draws, [0.025, 0.975], axis=0)
        return pd.DataFrame({"mean": draws.mean(), "sd": draws.std(), "2.5%": low, "97.5%": high})

    @memoised
    def _convergence(self) -> pd.DataFrame:
        if self.method in {"svi", "exact"}:
            return pd.DataFrame()
        return arviz_adapter.convergence(self.run.dataset(self._watched()))

    def _checked(self) -> Self:
        """The fit, with a warning if Markov chains mixed poorly. Importance weights have passed."""
        if self.method != "importance" and len(table := self._convergence()):
            divergences = int(np.sum(self.run.stats.get("diverging", 0)))
            enough = _FEW_PER_CHAIN * self.run.shape[0]
            arviz_adapter.check_mixing(table, enough, divergences, _REMEDY)
        return self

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
