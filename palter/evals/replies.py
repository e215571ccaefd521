"""Reading a model's pick or probability. A doubtful reply raises `ValueError`, with the cause."""

import re
from collections.abc import Sequence

from inspect_ai.model import ModelOutput

from palter.language.client.replies import without_thoughts

#: The reasons to stop after which a reply may be a draft or a fragment.
UNFINISHED = {"max_tokens": "cut off", "model_length": "cut off", "content_filter": "filtered"}
_MARKED = re.compile(r"answer\W{0,3}:[*\s]*(.*(?:\n[ *-]*\d.*)*)", re.IGNORECASE)
_NUMBER_LIST = re.compile(r"\d+(?:(?:[\s,;.)&]|and|(?<=\n)-)+\d+)*")
_PROBABILITY = re.compile(r"(\d{1,3}(?:\.\d+)?|\.\d+) ?(%|percent)?")


def picks(output: ModelOutput, menu: Sequence[str], budget: int) -> list[int]:
    """The positions in the menu that a reply picks, by their numbers from 1."""
    text = _answer(output)
    for number, words in enumerate(menu, 1):  # a number may be followed by its own claim
        echoed = rf"\b{number}\W+{re.escape(words)}(?![\w]|\.\d)"
        text = re.sub(echoed, f"{number}", text, flags=re.I)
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
    if output.error or output.empty:
        raise ValueError("It failed.")
    if output.stop_reason in UNFINISHED:
        raise ValueError(f"It was {UNFINISHED[output.stop_reason]}.")
    text = without_thoughts(output.completion)
    marked = [None, *_MARKED.finditer(text)][-1]
    return marked[1] if marked else text


def _bare(text: str) -> str:
    return re.sub(r"[*`\[\]\"']", "", text).strip().removeprefix("- ").rstrip(".")
