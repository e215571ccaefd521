"""Finished work, as JSON by key in SQLite. Each entry commits alone, so a kill loses none."""

import json
import os
import sqlite3
import stat
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from palter._core import checks
from palter._core.errors import FileError, InputError

FORMAT_VERSION = 1
_APPLICATION_IDS = {"checkpoint": 0x70616C74, "cache": 0x70616C6D}
_PATIENCE_SECONDS = 60


class Store:
    """A "checkpoint" or a "cache", which threads and processes may share."""

    def __init__(self, path: Any, kind: str) -> None:
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"{kind} must be the path of a file, not {checks.brief(path)}.")
        self.path, self._kind = Path(path).expanduser().absolute(), kind
        with self._open() as database:

            def one(query: str) -> Any:
                return database.execute(query).fetchone()[0]

            if not one("SELECT count(*) FROM sqlite_master"):
                database.execute(f"PRAGMA application_id = {_APPLICATION_IDS[kind]}")
                database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
                database.execute("CREATE TABLE entries (key TEXT PRIMARY KEY, value TEXT)")
            if one("PRAGMA application_id") != _APPLICATION_IDS[kind]:
                raise FileError(f"{self.path} is not a palter {kind}. Use another name.")
            if one("PRAGMA user_version") > FORMAT_VERSION:
                raise FileError(f"{self.path} is from a newer palter. Upgrade palter.")
            # A cache quotes its owner's texts. One that is shared with just a group stays so.
            if kind == "cache" and self.path.stat().st_mode & stat.S_IROTH:
                with suppress(PermissionError):  # as it is another user's
                    self.path.chmod(0o600)

    def get(self, key: str) -> Any:
        """The value stored under a key, or `None` if there is none."""
        with self._open() as database:
            return _value(database, key)

    def keep(self, key: str, value: Any) -> Any:
        """Store the value unless the key has one already, and return the one that it has."""
        with self._open() as database:
            database.execute("INSERT OR IGNORE INTO entries VALUES (?, ?)", (key, _json(value)))
            return _value(database, key)

    def put(self, key: str, value: Any) -> None:
        """Store the value, in place of any that the key has."""
        with self._open() as database:
            database.execute("INSERT OR REPLACE INTO entries VALUES (?, ?)", (key, _json(value)))

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            connection = sqlite3.connect(self.path, _PATIENCE_SECONDS, isolation_level=None)
            with closing(connection) as database:
                database.execute("BEGIN IMMEDIATE")
                yield database
                database.execute("COMMIT")
        except sqlite3.Error as error:
            raise FileError(f"Cannot use {self.path} as a {self._kind}: {error}.") from None


def _json(value: Any) -> str:
    return json.dumps(value, default=lambda array: array.tolist())


def _value(database: sqlite3.Connection, key: str) -> Any:
    row = database.execute("SELECT value FROM entries WHERE key = ?", (key,)).fetchone()
    return row and json.loads(row[0])
