"""The options of every command that calls a language model."""

import argparse
import json
from typing import Any

from palter.language.client.model import LanguageModel

_SETTINGS = (
    *("prices", "max_cost", "max_tokens", "temperature"),
    *("concurrency", "timeout", "attempts", "cache"),
)
FLAGS = ("model", "option", *_SETTINGS)


def add_options(parser: argparse.ArgumentParser, dry_run: bool = True) -> Any:
    endpoint = "The endpoint is OPENAI_BASE_URL, and its key OPENAI_API_KEY."
    group = parser.add_argument_group("the language model", endpoint)
    add = group.add_argument
    add("--model", metavar="NAME", help="the model (default: OPENAI_MODEL)")
    add("--prices", type=prices, metavar="IN,OUT", help="the cost of a million tokens")
    add("--max-cost", type=float, help="stop before this run costs more")
    add("--max-tokens", type=int, default=1024, help="for one reply")
    add("--temperature", type=temperature, default=0.7, metavar="X", help="or 'none'")
    field = "another field of each request, such as top_p=0.9"
    add("--option", type=option, action="append", default=[], metavar="NAME=VALUE", help=field)
    add("--concurrency", type=int, default=4, help="calls at once")
    add("--timeout", type=float, default=120, metavar="S", help="for one call")
    add("--attempts", type=int, default=3, help="to get a usable reply")
    add("--cache", default=True, metavar="FILE", help="where replies are kept")
    if dry_run:
        add("--dry-run", action="store_true", help="only count the calls and tokens")
    return group


def model_from(options: argparse.Namespace) -> LanguageModel:
    settings = {name: getattr(options, name) for name in _SETTINGS}
    settings |= {"options": dict(options.option), "dry_run": getattr(options, "dry_run", False)}
    return LanguageModel(options.model, **settings)


def prices(text: str) -> tuple[float, float]:
    first, second = map(float, text.split(","))
    return first, second


def temperature(text: str) -> float | None:
    return None if text.lower() == "none" else float(text)


def option(text: str) -> tuple[str, Any]:
    """Parse NAME=VALUE, as JSON if it is that.

    argparse shows this function's name in its errors.
    """
    name, value = text.split("=", 1)
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value
