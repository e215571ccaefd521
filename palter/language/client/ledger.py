"""Counting calls, tokens and cost, and holding the cost under a cap."""

import copy
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from palter._core.errors import SpendingCapError

_TOKEN = re.compile(r"[A-Za-z]{1,8}|\d{1,2}|\S|\n")
#: What a chat template adds to each message, at the most.
_FRAMING = 16
#: The most that a call may cost, given the tokens of the longest reply so far.
Bound = Callable[[int], float]


def estimate_tokens(text: str) -> int:
    """A rough count of a text's tokens, which needs no tokenizer."""
    return len(_TOKEN.findall(text))


def most_tokens(text: str) -> int:
    """The most tokens that a text can have, as no token is shorter than a byte."""
    return len(text.encode(errors="replace")) + _FRAMING


@dataclass
class Usage:
    """What a model has done. Replies from the cache count as `cached`, and cost nothing.

    `cost` is `None` if some call had no prices. `estimated` says that palter guessed some tokens,
    in a dry run or because the server gave no count. `replies` counts each `Reply.status`.
    """

    calls: int = 0
    cached: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0.0
    estimated: bool = False
    replies: dict[str, int] = field(default_factory=dict)

    def __str__(self) -> str:
        about = "about " * self.estimated
        cost = "" if self.cost is None or not self.calls else f", costing {about}{self.cost:.4g}"
        replies = ", ".join(f"{n:,} {status}" for status, n in self.replies.items()) or "none"
        return (
            f"{self.calls:,} calls and {self.cached:,} from the cache: {about}"
            f"{self.input_tokens:,} tokens in and {self.output_tokens:,} out{cost}. "
            f"Replies: {replies}."
        )


class Ledger:
    """The usage totals that some models share, and their limits on cost and on calls at once."""

    def __init__(self, concurrency: int, max_cost: float | None) -> None:
        self.concurrency, self.max_cost = concurrency, max_cost
        self._changed = threading.Condition()
        self._total, self._longest = Usage(), 0
        #: The most that each call under way may cost.
        self._held: list[Bound] = []

    @property
    def usage(self) -> Usage:
        with self._changed:
            return copy.deepcopy(self._total)

    @contextmanager
    def admit(self, most: Bound) -> Iterator[None]:
        """Wait until there is room for a call that costs at most this."""

        def affordable() -> bool:
            at_stake = sum(bound(self._longest) for bound in [*self._held, most])
            return self.max_cost is None or (self._total.cost or 0) + at_stake <= self.max_cost

        def has_room() -> bool:
            return len(self._held) < self.concurrency and affordable()

        with self._changed:
            self._changed.wait_for(lambda: not self._held or has_room())
            if not affordable():
                raise SpendingCapError(
                    f"Stopped at a cost of {self._total.cost:.4g}, as the next call could pass "
                    f"the cap of {self.max_cost:g}. A new run goes on from the cached replies."
                )
            self._held.append(most)
        try:
            yield
        finally:
            with self._changed:
                self._held.remove(most)
                self._changed.notify_all()

    def charge(self, inputs: int, outputs: int, cost: float | None, estimated: bool) -> None:
        with self._changed:
            total, self._longest = self._total, max(self._longest, outputs)
            total.calls += 1
            total.input_tokens += inputs
            total.output_tokens += outputs
            total.cost = None if cost is None or total.cost is None else total.cost + cost
            total.estimated |= estimated

    def note_cached(self) -> None:
        with self._changed:
            self._total.cached += 1

    def note_reply(self, status: str) -> None:
        with self._changed:
            self._total.replies[status] = self._total.replies.get(status, 0) + 1
