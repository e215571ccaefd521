"""Two language models negotiate, under a referee."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from palter._core import checks
from palter._core.errors import InputError
from palter._core.immutable import FrozenDict
from palter.language.client.model import LanguageModel, require_model
from palter.language.client.replies import OK, Form, described, report_failures
from palter.language.negotiation.game import (
    TOTAL,
    ItemGame,
    games_in,
    goods,
    remainder,
    render,
    worth,
)

#: Standards of fairness, each as the deal that a player who holds it prefers.
FAIRNESS = FrozenDict(
    {
        "selfish": "whichever deal brings them the most points",
        "equal": "a deal in which both players score alike",
        "efficient": "the deal with the highest total for the two players",
        "maximin": "the deal that is best for whoever scores less",
        "envy_free": "a deal in which neither would rather have the other's share",
    }
)


@dataclass
class _Share:
    book: float
    hat: float
    ball: float


@dataclass(kw_only=True)
class _Turn:
    say: str = described("your message")
    move: Literal["talk", "offer", "accept", "quit"]
    keep: _Share | None = None


@dataclass
class _Table:
    """One negotiation as it goes. `offers` holds each player's latest, as what they keep."""

    game: ItemGame
    fairness: Sequence[str]
    turns: list[tuple[int, str]] = field(default_factory=list)
    offers: dict[int, tuple[float, ...]] = field(default_factory=dict)
    illegal_offers: int = 0
    #: Replies that made no formal move.
    prose_turns: int = 0

    def prompt(self, player: int, left: int) -> str:
        standards = [FAIRNESS[name] for name in self.fairness]
        known = {"game": self.game, "standards": standards, "turns": self.turns, "total": TOTAL}
        return render("prompts/negotiate", player=player, left=left, **known)

    def checked(self, player: int, turn: _Turn) -> _Turn:
        if turn.move == "offer" and turn.keep is None:
            raise ValueError("An offer must say what you keep.")
        if turn.move == "accept" and 3 - player not in self.offers:
            raise ValueError("There is no offer to accept. Make one.")
        return turn

    def from_prose(self, text: str) -> _Turn:
        self.prose_turns += 1
        return _Turn(say=text, move="talk")

    def take(self, player: int, turn: _Turn) -> str | None:
        """Record a turn, and give the outcome if it ends the game."""
        note = {"accept": "[accepts]", "quit": "[quits]"}.get(turn.move, "")
        if turn.move == "offer":
            share = self.offers[player] = tuple(vars(turn.keep).values())
            illegal = not self.legal(share)
            self.illegal_offers += illegal
            note = f"[offers to keep {goods(share)}{', which is impossible' * illegal}]"
        self.turns.append((player, " ".join(f"{turn.say} {note}".split())))
        if turn.move == "accept":
            return "agreed" if self.legal(self.offers[3 - player]) else "illegal_split"
        return "no_agreement" if turn.move == "quit" else None

    def legal(self, share: Sequence[float]) -> bool:
        return all(n in range(most + 1) for n, most in zip(share, self.game.counts, strict=True))

    def row(self, outcome: str, status: str) -> dict[str, Any]:
        split, scores = None, [None, None] if outcome == "unfinished" else [0, 0]
        if outcome == "agreed":
            proposer = 3 - self.turns[-1][0]
            kept = tuple(map(int, self.offers[proposer]))
            shares = {proposer: kept, 3 - proposer: remainder(self.game.counts, kept)}
            split, scores = shares[1], [worth(shares[n], self.game.values[n]) for n in (1, 2)]
        row = {"fairness_1": self.fairness[0], "fairness_2": self.fairness[1]}
        ended = {"outcome": outcome, "split": split, "points_1": scores[0], "points_2": scores[1]}
        counted = {"illegal_offers": self.illegal_offers, "prose_turns": self.prose_turns}
        return row | {"turns": tuple(self.turns)} | ended | counted | {"status": status}


def play(
    games: pd.DataFrame,
    model: LanguageModel,
    *,
    partner: LanguageModel | None = None,
    fairness: Sequence[str] | None = None,
    rounds: int = 5,
    seed: int | None = 0,
) -> pd.DataFrame:
    """Have language models negotiate each game.

    Player 1 knows the other's values and standard of fairness, and may lie. Player 2 knows neither.
    A deal needs an accepted offer. If a reply fails, the `outcome` is "unfinished", and `status`
    says why.

    Args:
        games: A table with `counts`, `values_1` and `values_2`, as from `random_games`.
        model: The `LanguageModel` that plays player 1.
        partner: The one that plays player 2. By default it is the same.
        fairness: A name from `FAIRNESS` for each player. By default they are random.
        rounds: The most messages that each player may send.
        seed: The random seed, or None for a fresh one.

    Returns:
        A table like `datasets.deal_or_no_deal()`.

    Example:
        >>> import palter as pt
        >>> games = pt.negotiation.random_games(2)
        >>> played = pt.negotiation.play(games, pt.LanguageModel(), rounds=2)
        >>> played[["turns", "outcome", "points_1", "points_2"]].shape
        (2, 4)
    """
    checked, rounds = games_in(games), checks.whole(rounds, "rounds", 1)
    models = {1: require_model(model), 2: require_model(partner or model, "partner")}
    standards = _standards(fairness, len(checked), seed := checks.seed(seed))

    def negotiate(number: int) -> dict[str, Any]:
        table, status = _Table(checked[number], standards[number]), OK
        for step in range(2 * rounds):
            player = 1 + step % 2
            form = Form(
                _Turn,
                functools.partial(table.checked, player),
                table.from_prose,
                tokens=60,
                plain="In one sentence, which items would you like?",
            )
            prompt = table.prompt(player, rounds - step // 2)
            reply = models[player]._ask(prompt, form, seed << 32 | number)
            if reply.failed:
                return table.row("unfinished", reply.status)
            turn = reply.value if reply.ok else _Turn(say=reply.text, move="talk")
            status = reply.status
            if outcome := table.take(player, turn):
                return table.row(outcome, status)
        return table.row("no_agreement" if status == OK else "unfinished", status)

    if not checked:
        raise InputError("There are no games.")
    played = pd.DataFrame(model.map(negotiate, range(len(checked))), games.index)
    report_failures(played["status"], "negotiations", "They are unfinished.")
    given = games.drop(columns=played.columns, errors="ignore")
    return pd.concat([given, played.astype({"points_1": "Int64", "points_2": "Int64"})], axis=1)


def _standards(fairness: Any, n: int, seed: int) -> list[list[str]]:
    if fairness is None:
        return np.random.default_rng(seed).choice(list(FAIRNESS), (n, 2)).tolist()
    names = [checks.choice(f, "fairness", FAIRNESS) for f in checks.sequence(fairness, "fairness")]
    if len(names) != 2:
        raise InputError(f"Give a standard of fairness for each of the two players, not {names}.")
    return [names] * n
