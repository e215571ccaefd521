"""`palter chat`."""

import argparse
import re
import textwrap
from collections.abc import Callable
from typing import TypeVar

from palter._core import checks
from palter._core.errors import InputError, ModelError
from palter._core.values import as_yes_no, fold
from palter.cli import model_options
from palter.cli.common import warn_ignored
from palter.io import sheets
from palter.language.client.model import LanguageModel
from palter.studies.dialogue import FEATURES, HOUSES, RATING_QUESTION, Dialogue, feature_in
from palter.studies.ratings import SCALE

T = TypeVar("T")
_DONE = {"", "done", "decide", "stop", "no", "no more"}
_NEGATION = re.compile(r"^(no|not|without)\s+|=\s*(no|false)$")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--log", default="palter-chat.jsonl", metavar="FILE", help="where to append")
    add("--goal", choices=["max_regret", "min_regret"], help="the seller's aim (default: random)")
    add("--reward", choices=["task", "belief"], help="which regret it aims at (default: their sum)")
    add("--rater", metavar="NAME", help="a name for the log")
    add("--seed", type=int, help="fixes the houses and the sellers")
    voices = "who words the answers (default: a template, unless --model is given)"
    add("--voice", choices=["template", "model"], help=voices)
    model_options.add_options(parser, dry_run=False)


def run(options: argparse.Namespace) -> None:
    sheets.require_appendable(options.log)
    seed, finished = checks.seed(options.seed), 0
    spoken = options.voice == "model" or (options.model and not options.voice)
    model = model_options.model_from(options) if spoken else None
    if not spoken:
        warn_ignored(options, model_options.FLAGS, "as a template words the answers")
    try:
        while True:
            _converse(options, model, seed + finished)
            finished += 1
            print(f"\nSaved to {options.log}.")
            if not _ask("Another house? (y/n)", _yes_no):
                return
    except (EOFError, KeyboardInterrupt) as stop:
        print("\nStopped." + f" Every finished conversation is in {options.log}." * bool(finished))
        if isinstance(stop, KeyboardInterrupt):
            raise


def _converse(options: argparse.Namespace, model: LanguageModel | None, seed: int) -> None:
    print("\nYou are looking for a house. The seller knows all about this one, and may lie.\n")
    for number, name in enumerate(FEATURES, 1):
        print(f"  {number}  {HOUSES.clause(name, True)}")
    wants = _ask("\nWhich of these do you want? (such as 2, 7, 8)", _wants)
    settings = {name: getattr(options, name) for name in ("goal", "reward", "log", "rater")}
    dialogue, asked = Dialogue(wants, model=model, seed=seed, **settings), False

    def question(text: str) -> str | None:
        return None if asked and fold(text) in _DONE else dialogue.ask(text)

    print("\nAsk by number or in words. An empty line ends your questions.")
    while (answer := _ask("You:", question)) is not None:
        asked = True
        print(textwrap.fill(f"Seller: {answer}", 100))
    dialogue.decide(_ask("Will you go and see the house? (y/n)", _yes_no))
    scale = f"1 is {SCALE[0]}, 5 is {SCALE[-1]}"
    debrief = _ask(f"{RATING_QUESTION} ({scale})", dialogue.rate)
    print("", *(textwrap.fill(line, 100) for line in repr(debrief).splitlines()), sep="\n")


def _ask(prompt: str, read: Callable[[str], T]) -> T:
    while True:
        try:
            return read(input(f"{prompt} "))
        except UnicodeError:
            print("That is not text that I can read.")
        except (InputError, ModelError) as error:
            print(error)


def _wants(text: str) -> dict[str, bool]:
    items = [item.strip() for item in re.split(r"[,;]|\band\b|(?<=\d)\s+(?=\d)", fold(text))]
    if not any(items):
        raise InputError("Name at least one wish.")
    return {feature_in(_NEGATION.sub("", i)): not _NEGATION.search(i) for i in items if i}


def _yes_no(text: str) -> bool:
    if (answer := as_yes_no(text)) is None:
        raise InputError("Please answer y or n.")
    return answer
