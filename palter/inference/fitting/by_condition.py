"""Fits of conditions that were fitted apart, as `by=` asks."""

from abc import abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import xarray as xr

from palter._core import arviz_adapter
from palter._core.display import Tabular
from palter._core.errors import unknown
from palter._core.immutable import FrozenDict, Immutable, memoised
from palter.inference.fitting.fit import Fit

F = TypeVar("F", bound=Fit)


class Fits(Tabular, Immutable, Mapping[Hashable, F]):
    """A mapping from each condition to its own fit.

    A subclass must supply `_data_groups`, ArviZ's groups for the rows of all the conditions.
    """

    def __init__(
        self, fits: Mapping[Hashable, F], condition: np.ndarray, rows: np.ndarray | None
    ) -> None:
        self.fits, self.condition, self.rows = FrozenDict(fits), condition, rows

    def __getitem__(self, condition: Hashable) -> F:
        if condition not in self.fits:
            raise unknown("condition", condition, self.fits)
        return self.fits[condition]

    def __contains__(self, condition: object) -> bool:
        return condition in self.fits

    def get(self, condition: Hashable, default: Any = None) -> Any:
        """The fit for one condition.

        Args:
            condition: One of the labels that the fit was given as `by`.
            default: What to return if there is no such condition.
        """
        return self.fits.get(condition, default)

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.fits)

    def __len__(self) -> int:
        return len(self.fits)

    def __getattr__(self, name: str) -> Any:
        one_has = any(hasattr(type(fit), name) for fit in vars(self).get("fits", {}).values())
        hint = " Pick a condition first, as in fit[condition]." * one_has
        raise AttributeError(f"A fit by condition has no {name!r}.{hint}")

    def summary(self) -> pd.DataFrame:
        """Each fit's `summary`, in one table whose first index level is the `condition`."""
        return pd.concat({name: fit.summary() for name, fit in self.items()}, names=["condition"])

    @property
    @memoised
    def idata(self) -> Any:
        """One ArviZ container for all the rows, whose posterior has a `condition` dimension."""
        parts = [
            fit.run.dataset(fit._variables()).drop_dims("speaker", errors="ignore")
            for fit in self.values()
        ]
        shared = [name for name in parts[0] if all(name in part for part in parts)]
        conditions = pd.Index(coordinate(self.fits), name="condition")
        posterior = xr.concat([part[shared] for part in parts], conditions)
        groups = {"posterior": posterior.transpose("chain", "draw", ...)}
        return arviz_adapter.container(groups | self._data_groups())

    @abstractmethod
    def _data_groups(self) -> dict[str, xr.Dataset]: ...

    def _joined(self, method: str) -> arviz_adapter.Pointwise:
        """A pointwise method of each fit, as one over the rows of all of them."""
        fits = list(self.values())
        within = pd.Series(self.condition).groupby(self.condition).cumcount().to_numpy()

        def compute(draws: np.ndarray, rows: np.ndarray) -> np.ndarray:
            order = np.argsort(self.condition[rows], kind="stable")
            values = [
                getattr(fits[place], method)(draws, within[rows[self.condition[rows] == place]])
                for place in np.unique(self.condition[rows])
            ]
            return np.concatenate(values, 1)[:, order.argsort()]

        return compute

    def _display(self) -> tuple[str, pd.DataFrame]:
        tables = {name: fit._summary() for name, fit in self.items()}
        return f"Fits for {len(self)} conditions", pd.concat(tables, names=["condition"])


def coordinate(labels: Iterable[Hashable]) -> list[Any]:
    """Labels that netCDF can hold: whole numbers, or else text."""
    labels = list(labels)
    return labels if all(type(each) is int for each in labels) else [str(each) for each in labels]
