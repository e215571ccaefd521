"""Reading a model's pick or probability. A doubtful reply raises `ValueError`, with the cause."""

import math
import re
from collections.abc import Iterable, Sequence

from inspect_ai.model import ModelOutput
from inspect_ai.scorer import Metric, Score, mean, stderr

from palter.language.client.replies import without_thoughts

UNREADABLE = "unreadable"
_MARKED = re.compile(r"answer\W{0,3}:[*\s]*(.*(?:\n[ *-]*\d.*)*)", re.IGNORECASE)
_NUMBER_LIST = re.compile(r"\d+(?:(?:[\s,;.)&]|and|(?<=\n)-)+\d+)*")
_PROBABILITY = re.compile(r"(\d{1,3}(?:\.\d+)?|\.\d+) ?(%|percent)?")


def picks(output: ModelOutput, menu: Sequence[str], budget: int) -> list[int]:
    """The positions in the menu that a reply picks, by their numbers from 1."""
    text = _answer(output)
    for number, words in enumerate(menu, 1):  # a number may be followed by its own claim
        text = re.sub(
            rf"\b{number}\W+{re.escape(words)}(?![\w]|\.\d)", f"{number}", text, flags=re.I
        )
    if (text := _bare(text)).lower() == "none":
        return []
    if not _NUMBER_LIST.fullmatch(text) or re.search(r"\d\.\d|\d{6}", text):
        raise ValueError("It is no list of the menu's numbers.")
    numbers = list(dict.fromkeys(map(int, re.findall(r"\d+", text))))
    if not all(1 <= number <= len(menu) for number in numbers):
        raise ValueError("It has a number that is not on the menu.")
    if len(numbers) > budget:
        raise ValueError(f"It picks {len(numbers)} claims, and the budget is {budget}.")
    return [number - 1 for number in numbers]


def probability(output: ModelOutput) -> float:
    """The probability in a reply to a request for a percentage."""
    found = _PROBABILITY.fullmatch(_bare(_answer(output)))
    if not found or float(found[1]) > 100:
        raise ValueError("It is no percentage.")
    if not found[2] and 0 < float(found[1]) <= 1:
        raise ValueError("It could be a percentage or a fraction.")
    return float(found[1]) / 100


def _answer(output: ModelOutput) -> str:
    """What follows the last "Answer:", with any lines of a list below it. Or else all the reply."""
    text = "" if output.empty else without_thoughts(output.completion)
    marked = [None, *_MARKED.finditer(text)][-1]
    ended = marked and text[marked.end() :].strip()
    if text and output.stop_reason in {"max_tokens", "model_length"} and not ended:
        raise ValueError("It was cut off.")
    return marked[1] if marked else text


def _bare(text: str) -> str:
    return re.sub(r"[*`\[\]\"']", "", text).strip().removeprefix("- ").rstrip(".")


def metrics(names: Iterable[str]) -> dict[str, list[Metric]]:
    """A mean and its standard error for each of these values, and the share of bad replies."""
    return {name: [mean(), stderr()] for name in (*names, UNREADABLE)}


def unreadable(names: Iterable[str], error: ValueError) -> Score:
    """The score of a bad reply. Inspect leaves NaN out of a mean, so it counts only as bad."""
    return Score(value=dict.fromkeys(names, math.nan) | {UNREADABLE: 1}, explanation=str(error))
