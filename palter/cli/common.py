"""What the commands share."""

import argparse
import json
import math
from collections.abc import Iterable
from typing import Any

from palter._core.errors import FileError, warn
from palter.io.files import as_path


def add_json_option(parser: argparse.ArgumentParser) -> None:
    summary = "print one JSON object in place of the text"
    parser.add_argument("--json", action="store_true", help=summary)


def print_json(summary: dict[str, Any]) -> None:
    print(json.dumps(_finite(summary), indent=2, allow_nan=False, default=str))


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null and the text "inf"."""
    if isinstance(value, dict):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_finite(each) for each in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def spare_inputs(out: str, inputs: Iterable[str | None], what: str) -> None:
    """Refuse to write `what` over a file that the command reads."""
    if as_path(out).resolve() in [as_path(path).resolve() for path in inputs if path]:
        raise FileError(f"{what} would overwrite {out}. Give --out another name.")


def warn_ignored(options: argparse.Namespace, names: Iterable[str], when: str) -> None:
    """Warn of any of these flags that was given, as they do nothing `when`."""
    given = [name for name in names if getattr(options, name) != options.default_of(name)]
    if given:
        warn(f"Ignored {', '.join('--' + name.replace('_', '-') for name in given)} {when}.")
