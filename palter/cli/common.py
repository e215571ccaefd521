"""What the commands share."""

import argparse
import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from palter._core.errors import FileError, warn
from palter._core.templates import render
from palter.io.files import as_path, reading

#: What a plot that a command writes gives as its software.
PLOT_MARK = b"Software\0palter"
#: How far from either end of a file its mark may lie, in bytes.
_MARGIN = 1 << 16


def add_json_option(parser: argparse.ArgumentParser) -> None:
    summary = "print one JSON object in place of the text"
    parser.add_argument("--json", action="store_true", help=summary)


def show(options: argparse.Namespace, template: str, summary: dict[str, Any], **more: Any) -> None:
    """Print a summary as JSON, or else in the words of a template, which also gets `more`."""
    if options.json:
        print_json(summary)
    else:
        print(render(f"commands/{template}", **summary | more, options=options).rstrip())


def print_json(summary: dict[str, Any]) -> None:
    print(json.dumps(_finite(summary), indent=2, allow_nan=False, default=str))


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null and the text "inf"."""
    if isinstance(value, dict):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(each) for each in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def spare_files(outputs: Iterable[str | Path], inputs: Iterable[str | None], what: str) -> None:
    """Refuse to write `what` over a file that the command reads, or that palter did not write."""
    read = [as_path(path).resolve() for path in inputs if path]
    for out in map(as_path, outputs):
        if out.resolve() in read:
            raise FileError(f"{what} would overwrite {out}. Give --out another name.")
        if out.is_file() and not _written_by_palter(out):
            raise FileError(
                f"{what} would overwrite {out}, which palter did not write. Move that file, or "
                "give --out another name."
            )


def _written_by_palter(path: Path) -> bool:
    """Whether a file is empty, or is a table, a report or a plot with palter's mark."""
    with reading(path), path.open("rb") as file:
        header = file.readline(_MARGIN)
        file.seek(max(0, path.stat().st_size - _MARGIN))
        end = file.read()
        file.seek(0)
        marks = b",format_version" in header, b"<small>palter " in end, PLOT_MARK in file.read(200)
    return not header or any(marks)


def warn_ignored(options: argparse.Namespace, names: Iterable[str], when: str) -> None:
    """Warn of any of these flags that was given, as they do nothing `when`."""
    given = [name for name in names if getattr(options, name) != options.default_of(name)]
    if given:
        warn(f"Ignored {', '.join('--' + name.replace('_', '-') for name in given)} {when}.")
