"""How the audit's templates write regrets, pay, claims and rules."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from palter._core.replicas import Z
from palter._core.templates import renderer
from palter.audit.harm import above_zero, denial
from palter.models.listeners.tasks import AcceptTask


def in_words(rule: str) -> str:
    """A rule of `rank_disclosures` as what the seller must or may not do."""
    for start, words in (("must state ", "must say"), ("may not claim ", "may not say")):
        if rule.startswith(start):
            return f"{words} whether “{rule.removeprefix(start)}”"
    return rule


def quoted(statements: Mapping[str, Any] | Iterable[str]) -> str:
    """Statements in a sentence. Each is in quotes, as it may hold commas of its own."""
    given = statements if isinstance(statements, Mapping) else dict.fromkeys(statements, True)
    texts = (
        name if value is True else denial(name) if value is False else f"{name} = {value}"
        for name, value in given.items()
    )
    *first, last = (f"“{text}”" for text in texts)
    return f"{', '.join(first)} and {last}" if first else last


def signed(regret: float) -> str:
    """A regret with its sign, and with no decimals if it is large, as a sum of money may be."""
    digits = 0 if abs(regret) >= 100 else 4 if 0 < abs(regret) < 0.01 else 3
    return f"{round(regret, digits) + 0.0:+,.{digits}f}"


def interval(line: pd.Series) -> str:
    margin = Z * line["regret_se"]
    if not math.isfinite(margin):
        return "unknown"
    return f"{signed(line['regret'] - margin)} to {signed(line['regret'] + margin)}"


def pay(value: float, task: AcceptTask) -> str:
    """What buying or declining pays: a share of the wants, or a gain."""
    if task.gain is None:
        return f"{value:.0%}"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


_FILTERS = (above_zero, in_words, interval, pay, quoted, signed)
render = renderer(size=lambda regret: signed(regret)[1:], **{f.__name__: f for f in _FILTERS})
