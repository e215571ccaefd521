"""The options of every command that calls a language model."""

import argparse
import dataclasses
from typing import Any

from palter._core.errors import InputError
from palter.language.client.model import LanguageModel


def add_options(parser: argparse.ArgumentParser, dry_run: bool = True) -> Any:
    group = parser.add_argument_group(
        "the language model", "The endpoint is OPENAI_BASE_URL, and its key OPENAI_API_KEY."
    )
    add = group.add_argument
    add("--model", metavar="NAME", help="the model (default: OPENAI_MODEL)")
    add("--prices", type=prices, metavar="IN,OUT", help="the cost of a million tokens")
    add("--max-cost", type=float, metavar="X", help="stop before this run costs more")
    add("--max-tokens", type=int, default=1024, metavar="N", help="for one reply (%(default)s)")
    add(
        "--temperature", type=_temperature, default=0.7, metavar="X", help="or 'none' (%(default)s)"
    )
    add("--concurrency", type=int, default=4, metavar="N", help="calls at once (%(default)s)")
    add("--timeout", type=float, default=120, metavar="S", help="for one call (%(default)s)")
    add("--attempts", type=int, default=3, metavar="N", help="to get a usable reply (%(default)s)")
    add("--cache", default=True, metavar="FILE", help="where replies are kept")
    if dry_run:
        add("--dry-run", action="store_true", help="only count the calls and tokens")
    return group


def model_from(options: argparse.Namespace) -> LanguageModel:
    names = ("prices", "max_cost", "max_tokens", "temperature", "concurrency", "timeout")
    settings = {name: getattr(options, name) for name in (*names, "attempts", "cache")}
    return LanguageModel(options.model, dry_run=getattr(options, "dry_run", False), **settings)


def usage_of(model: LanguageModel) -> dict[str, Any]:
    return dataclasses.asdict(model.usage)


def prices(text: str) -> tuple[float, ...]:
    if text.count(",") != 1:
        raise InputError("Give two prices.")
    return tuple(map(float, text.split(",")))


def _temperature(text: str) -> float | None:
    return None if text.lower() == "none" else float(text)
