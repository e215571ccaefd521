"""The finished cells of a sweep."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from palter._core.errors import FileError
from palter._core.fingerprint import fingerprint
from palter._core.store import Store
from palter.regret.expectation import Cell, Outcome
from palter.regret.sweeps.probe import needs_probe, probe


class Checkpoint:
    """Outcomes by key. With no path they are kept in memory alone.

    A cell that holds a user's function is stored with its probe, under a key of its own, and counts
    as finished only while the probe is the same. One that was stored without a probe is run again.
    """

    def __init__(self, path: Any, cells: Sequence[Cell]) -> None:
        self._store = None if path is None else Store(path, "checkpoint")
        self._done: dict[str, Outcome] = {}
        settings = self._store and fingerprint(list(map(fingerprint, cells)))
        if self._store and self._store.keep("settings", settings) != settings:
            raise FileError(
                f"{path} belongs to a sweep with other settings: another listener, speaker, "
                "world, grid, seed or option. Use another name, or delete it to start again."
            )

    def probes(self, cell: Cell) -> bool:
        """Whether this cell's outcome must come with a probe."""
        return self._store is not None and needs_probe(cell)

    def has(self, key: str, cell: Cell) -> bool:
        """Whether the cell is finished, and would give the same numbers now."""
        probed = self.probes(cell)
        fields = self._store and self._store.get(_entry(key, probed))
        if fields and (not probed or fields.pop("probe") == probe(cell)):
            self._done[key] = _outcome(fields)
        return key in self._done

    def __getitem__(self, key: str) -> Outcome:
        return self._done[key]

    def add(self, key: str, outcome: Outcome, probed: str | None) -> None:
        self._done[key] = outcome
        if self._store:
            fields = asdict(outcome) | ({"probe": probed} if probed else {})
            self._store.put(_entry(key, bool(probed)), fields)


def _entry(key: str, probed: bool) -> str:
    return f"probed/{key}" if probed else key


def _outcome(fields: dict[str, Any]) -> Outcome:
    variables = {name: np.array(values, float) for name, values in fields.pop("variables").items()}
    fields |= {name: tuple(each) for name, each in fields.items() if isinstance(each, list)}
    return Outcome(variables, **fields)
