"""The finished cells of a sweep."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from palter._core.errors import FileError, warn
from palter._core.fingerprint import fingerprint, holds_function
from palter._core.store import Store
from palter.regret.expectation import Outcome, SweepPoint

#: What marks a cell whose outcome is not stored, as nothing would show that it is out of date.
_PASSING = "passing/"


class Checkpoint:
    """Outcomes by key. With no path they are kept in memory alone.

    Nothing can tell whether a user's function would still give the same answers. So a cell that
    holds one is stored only under a `tag`, by which the user vouches for that.
    """

    def __init__(self, path: Any, tag: str | None, cells: Sequence[SweepPoint]) -> None:
        self._store = None if path is None else Store(path, "checkpoint")
        self._tag, self._done, self._folder = tag, dict[str, Outcome](), ""
        if self._store is None:
            return
        if any(holds_function(_settings(cell)) for cell in cells):
            self._folder = "with functions/"
            if tag is None:
                warn(
                    "The cells that hold one of your functions are not kept in the checkpoint, as "
                    "the function may change. To keep them, pass a checkpoint_tag= such as 'v1', "
                    "and change it whenever the function changes."
                )
        settings = fingerprint([fingerprint(_settings(cell)) for cell in cells])
        if self._store.keep(f"{self._folder}settings", settings) != settings:
            raise FileError(
                f"{path} belongs to a sweep with other settings: another listener, speaker, "
                "world, grid, seed or option. Use another name, or delete it to start again."
            )

    def name(self, number: int, cell: SweepPoint) -> str:
        """The key of a cell, with which those of its pieces begin."""
        if not (self._folder and holds_function(_settings(cell))):
            return f"{self._folder}{number}"
        return f"{_PASSING}{number}" if self._tag is None else f"tag {self._tag!r}/{number}"

    def __contains__(self, key: str) -> bool:
        if key not in self._done and self._store and (fields := self._store.get(key)):
            variables = {name: np.array(v, float) for name, v in fields.pop("variables").items()}
            fields |= {name: tuple(each) for name, each in fields.items() if isinstance(each, list)}
            self._done[key] = Outcome(variables, **fields)
        return key in self._done

    def __getitem__(self, key: str) -> Outcome:
        return self._done[key]

    def add(self, key: str, outcome: Outcome) -> None:
        self._done[key] = outcome
        if self._store and not key.startswith(_PASSING):
            self._store.put(key, asdict(outcome))


def _settings(cell: SweepPoint) -> tuple[Any, ...]:
    """All that a cell's outcome depends on, in the form that version 1 of the format hashes."""
    options, call = dict(vars(cell.options)), (None, "__call__")
    kind = "_ReducingOptions" if options.pop("variance_reduction") else "Options"
    return "Cell", vars(cell) | {"options": (kind, options, call)}, call
