"""One part of an audit's report, and the phrases that all parts share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from palter.studies.audit.analysis import Audit
from palter.studies.audit.truths import in_words


@dataclass(frozen=True)
class Source:
    """Where an audit's table came from: its `name`, why any of its columns were `skipped`, and the
    `command` that audits it again.
    """

    name: str
    command: str
    skipped: Mapping[str, str] = field(default_factory=dict)


class Plot(NamedTuple):
    """A title, a function of `ax=`, and a size in inches. The default fits a phone."""

    title: str
    draw: Callable[..., Any]
    size: tuple[float, float] = (4.8, 4.0)


@dataclass(frozen=True)
class Section:
    """One part of the report, for both the terminal and the page. All of it is plain text."""

    title: str
    paragraphs: tuple[str, ...] = ()
    table: pd.DataFrame | None = None
    plots: tuple[Plot, ...] = ()
    command: str = ""


def quoted_list(statements: Mapping[str, Any] | list[str]) -> str:
    """Statements in a sentence. Each is in quotes, as it may hold commas of its own."""
    given = statements if isinstance(statements, Mapping) else dict.fromkeys(statements, True)
    *first, last = (f"“{in_words({name: value})}”" for name, value in given.items())
    return f"{', '.join(first)} and {last}" if first else last


def aim(audit: Audit) -> str:
    """What the buyer is after, as a phrase that starts with a verb."""
    task = audit.task
    return (
        f"wants {quoted_list(task.wants)}"
        if task.gain is None
        else f"gains “{task.gain}” by buying"
    )


def row_word(audit: Audit) -> str:
    return str(audit.table.index.name or "row")


def signed(regret: float, digits: int = 3) -> str:
    """A regret with its sign, and with no decimals if it is large, as a sum of money may be."""
    digits = 0 if abs(regret) >= 100 else digits
    return f"{round(regret, digits) + 0.0:+,.{digits}f}"


def pay(audit: Audit, value: float) -> str:
    """What buying or declining pays: a share of the wants, or a gain."""
    if audit.task.gain is None:
        return f"{value:.0%}"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def spans(runs: list[tuple[float, float]], name: str) -> str:
    """Where something holds, from the first and last value of each unbroken run."""
    each = [f"{a:g}" if a == b else f"from {a:g} to {b:g}" for a, b in runs]
    if len(runs) == 1 and runs[0][0] == runs[0][1]:
        name = "a baseline of" if name == "baselines" else f"{name} ="
    return f"for {name} {' and '.join(each)}" if each else "at none of the values tried"
