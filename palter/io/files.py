"""Opening and writing files, with errors that name the cause."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from palter._core import checks
from palter._core.errors import FileError, InputError
from palter._core.values import as_number

FilePath = str | os.PathLike[str]

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected the path of a file, not {checks.brief(path)}.")
    return Path(path).expanduser()


def require_version(found: Any, latest: int, path: Path) -> None:
    if not isinstance(version := as_number(found), int) or version > latest:
        raise FileError(
            f"{path} has format version {found}, and this palter reads up to {latest}. "
            "Upgrade palter."
        )


@contextmanager
def trying_to(action: str, path: FilePath) -> Iterator[None]:
    """Report a failure of the system as, for example, "Cannot read houses.csv"."""
    try:
        yield
    except OSError as error:
        raise FileError(f"Cannot {action} {path}: {error.strerror or error}.") from None


def make_folder(path: FilePath) -> Path:
    with trying_to("make the folder", path):
        as_path(path).mkdir(parents=True, exist_ok=True)
    return as_path(path)


@contextmanager
def atomically(path: FilePath) -> Iterator[Path]:
    """Give a scratch file to write, which replaces `path` only once it is whole."""
    target = as_path(path).resolve()
    if target.exists() and not target.is_file():
        raise FileError(f"Cannot write {path}: it is a folder or a device, and not a file.")
    scratch = target.parent / f".{secrets.token_hex(8)}.tmp"
    with trying_to("write", path), ExitStack() as afterwards:
        scratch.touch()
        afterwards.callback(scratch.unlink, missing_ok=True)
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)


def write_csv(table: pd.DataFrame, path: FilePath) -> None:
    """Write a table for a spreadsheet. Text that could run as a formula gets a leading quote."""

    def inert(cell: Any) -> Any:
        risky = isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS)
        return f"'{cell}" if risky else cell

    text = [name for name in table if not pd.api.types.is_numeric_dtype(table[name])]
    safe = table.copy()
    safe[text] = safe[text].astype(object).map(inert)
    with atomically(path) as scratch:
        safe.rename(columns=inert).to_csv(scratch, index=False, encoding="utf-8-sig")
