"""The finished cells of a sweep."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from palter._core.errors import FileError
from palter._core.fingerprint import fingerprint
from palter._core.store import Store
from palter.regret.expectation import Cell, Outcome


class Checkpoint:
    """Outcomes by key. With no path they are kept in memory alone."""

    def __init__(self, path: Any, cells: Sequence[Cell]) -> None:
        self._store = None if path is None else Store(path, "checkpoint")
        self._done: dict[str, Outcome] = {}
        settings = self._store and fingerprint(list(map(fingerprint, cells)))
        if self._store and self._store.keep("settings", settings) != settings:
            raise FileError(
                f"{path} belongs to a sweep with other settings: another listener, speaker, "
                "world, grid, seed or option. Use another name, or delete it to start again."
            )

    def __contains__(self, key: str) -> bool:
        if key not in self._done and self._store and (fields := self._store.get(key)):
            self._done[key] = _outcome(fields)
        return key in self._done

    def __getitem__(self, key: str) -> Outcome:
        return self._done[key]

    def add(self, key: str, outcome: Outcome) -> None:
        self._done[key] = outcome
        if self._store:
            self._store.keep(key, asdict(outcome))


def _outcome(fields: dict[str, Any]) -> Outcome:
    variables = {name: np.array(values, float) for name, values in fields.pop("variables").items()}
    fields |= {name: tuple(each) for name, each in fields.items() if isinstance(each, list)}
    return Outcome(variables, **fields)
