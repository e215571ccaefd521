"""Fits of conditions that were fitted apart, as `by=` asks."""

import functools
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import xarray as xr

from palter._core import arviz_adapter
from palter._core.display import Tabular
from palter._core.errors import InputError, unknown
from palter._core.immutable import FrozenDict, Immutable, memoised
from palter.inference.fitting.fit import Fit, labels_or_positions, row_labels
from palter.inference.fitting.speech_log import Tables
from palter.inference.sampling.settings import Settings

F = TypeVar("F", bound=Fit)


class Fits(Tabular, Immutable, Mapping[Hashable, F]):
    """A mapping from each condition to its own fit."""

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
        datasets = (fit.run.dataset(fit._variables()) for fit in self.values())
        parts = [each.drop_dims("speaker", errors="ignore") for each in datasets]
        shared = [name for name in parts[0] if all(name in part for part in parts)]
        conditions = pd.Index(coordinate(self.fits), name="condition")
        posterior = xr.concat([part[shared] for part in parts], conditions, join="outer")
        groups = {"posterior": posterior.transpose("chain", "draw", ...)}
        first = next(iter(self.values()))
        functions = {group: functools.partial(self._joined, group) for group in first._pointwise()}
        rows = labels_or_positions(self.rows, len(self.condition))
        return arviz_adapter.container(groups | first._row_groups(functions, rows))

    @classmethod
    def _fitted(
        cls, tables: Tables, settings: Settings, fit: Callable[[np.ndarray, Settings], F]
    ) -> Any:
        """Fit each condition apart, by `fit(rows, settings)`. With no conditions, fit all rows."""

        def checked(rows: np.ndarray, own: Settings) -> F:
            found = fit(rows, own)
            own.warn_of_unused(found.method)
            return found._checked()

        if "by" not in tables.labels:
            return checked(np.arange(len(tables.states)), settings)
        (places, conditions), fits = tables.groups("by"), {}
        for place, condition in enumerate(conditions):
            own = replace(settings, seed=(settings.seed + place) % 2**63)
            try:
                fits[condition] = checked(np.flatnonzero(places == place), own)
            except InputError as error:
                raise InputError(f"In the group {condition!r}: {error}") from None
        return cls(fits, places.numpy(), row_labels(tables.states.index))

    def _by_condition(self, tables: Tables, answer: Callable[[F, np.ndarray], Any]) -> Any:
        """One table or column for some new rows, from `answer(fit, rows)` for each condition."""
        if "by" not in tables.labels:
            raise InputError("Give each row's group as by=, or pick one, as in fit[group].")
        (places, names), parts = tables.groups("by"), []
        for place, name in enumerate(names):
            rows = np.flatnonzero(places == place)
            parts.append(answer(self[name], rows).set_axis(rows))
        return pd.concat(parts).sort_index().set_axis(tables.states.index)

    @memoised
    def _within(self) -> np.ndarray:
        """Each row's position among those of its own condition."""
        return pd.Series(self.condition).groupby(self.condition).cumcount().to_numpy()

    def _joined(self, group: str, draws: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The `_pointwise` function of each fit, as one over the rows of all of them."""
        fits, conditions = list(self.values()), self.condition[rows]
        own = {place: self._within()[rows[conditions == place]] for place in np.unique(conditions)}
        values = [fits[place]._pointwise()[group](draws, each) for place, each in own.items()]
        return np.concatenate(values, 1)[:, np.argsort(conditions, kind="stable").argsort()]

    def _display(self) -> tuple[str, pd.DataFrame]:
        tables = {name: fit._summary() for name, fit in self.items()}
        return f"Fits for {len(self)} conditions", pd.concat(tables, names=["condition"])


def coordinate(labels: Iterable[Hashable]) -> list[Any]:
    """Labels that netCDF can hold: whole numbers, or else text."""
    labels = list(labels)
    return labels if all(type(each) is int for each in labels) else [str(each) for each in labels]
