"""What the commands share."""

import argparse
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from palter._core.errors import FileError, warn
from palter._core.templates import render
from palter.io.files import as_path, trying_to

#: What shows that palter wrote a table, a report or a plot. A table to which someone has added a
#: column is theirs, as is a sheet for feedback.
_MARKS = re.compile(rb"\A[^\n]*(?<!,feedback),format_version\r?\n|<small>palter |Software\0palter")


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
    """JSON has no NaN or infinity, so they become null and the text "inf"."""
    constants = {"NaN": None, "Infinity": "inf", "-Infinity": "-inf"}
    strict = json.loads(json.dumps(summary, default=str), parse_constant=constants.get)
    print(json.dumps(strict, indent=2))


def spare_files(outputs: Iterable[str | Path], inputs: Iterable[str | None], what: str) -> None:
    """Refuse to write `what` over a file that the command reads, or that palter did not write."""
    read = [as_path(path).resolve() for path in inputs if path]
    for out in map(as_path, outputs):
        if out.resolve() in read:
            raise FileError(f"{what} would overwrite {out}. Give --out another name.")
        if out.suffix.lower() in {".xlsx", ".xls", ".parquet", ".json", ".tsv"}:
            warn(f"{out} is written as CSV, whatever its name. End --out with .csv.")
        with trying_to("read", out):
            contents = out.read_bytes() if out.is_file() else b""
        if contents and not _MARKS.search(contents):
            raise FileError(
                f"{what} would overwrite {out}, which palter did not write. Move that file, or "
                "give --out another name."
            )


def warn_ignored(options: argparse.Namespace, names: Iterable[str], when: str) -> None:
    """Warn of any of these flags that was given, as they do nothing `when`."""
    if given := [name for name in names if getattr(options, name) != options.default_of(name)]:
        warn(f"Ignored {', '.join('--' + name.replace('_', '-') for name in given)} {when}.")
