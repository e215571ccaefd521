"""The finished cells of a sweep, in an SQLite file. Each commits alone, so a kill loses none."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from palter._core import checks
from palter._core.errors import FileError, InputError
from palter.regret.expectation import Outcome

FORMAT_VERSION = 1
_APPLICATION_ID = 0x70616C74


class Checkpoint:
    """Outcomes by key. With no path it keeps nothing."""

    def __init__(self, path: Any, settings: str) -> None:
        if not (path is None or isinstance(path, str | os.PathLike)):
            raise InputError(f"checkpoint must be the path of a file, not {checks.brief(path)}.")
        self._path = None if path is None else Path(path).expanduser()
        self.done: dict[str, Outcome] = {}
        if self._path is not None:
            with self._open() as database:
                self._claim(database, settings)
                rows = database.execute("SELECT key, outcome FROM cells")
                self.done = {key: _outcome(json.loads(text)) for key, text in rows}

    def add(self, key: str, outcome: Outcome) -> None:
        self.done[key] = outcome
        if self._path is not None:
            text = json.dumps(asdict(outcome), default=lambda array: array.tolist())
            with self._open() as database:
                database.execute("INSERT OR REPLACE INTO cells VALUES (?, ?)", (key, text))

    def _claim(self, database: sqlite3.Connection, settings: str) -> None:
        def one(query: str) -> Any:
            return database.execute(query).fetchone()[0]

        if not one("SELECT count(*) FROM sqlite_master"):
            database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            database.execute("CREATE TABLE sweep (settings TEXT)")
            database.execute("CREATE TABLE cells (key TEXT PRIMARY KEY, outcome TEXT)")
            database.execute("INSERT INTO sweep VALUES (?)", (settings,))
        if one("PRAGMA application_id") != _APPLICATION_ID:
            raise FileError(f"{self._path} is not a palter checkpoint. Use another name.")
        if one("PRAGMA user_version") > FORMAT_VERSION:
            raise FileError(f"{self._path} is from a newer palter. Upgrade palter.")
        if one("SELECT settings FROM sweep") != settings:
            raise FileError(
                f"{self._path} belongs to a sweep with other settings: another listener, speaker, "
                "world, grid, seed or option. Use another name, or delete it to start again."
            )

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(str(self._path), isolation_level=None)) as database:
                database.execute("BEGIN IMMEDIATE")
                yield database
                database.execute("COMMIT")
        except sqlite3.Error as error:
            raise FileError(f"Cannot use {self._path} as a checkpoint: {error}.") from None


def _outcome(fields: dict[str, Any]) -> Outcome:
    variables = {name: np.array(values, float) for name, values in fields.pop("variables").items()}
    fields |= {name: tuple(each) for name, each in fields.items() if isinstance(each, list)}
    return Outcome(variables, **fields)
