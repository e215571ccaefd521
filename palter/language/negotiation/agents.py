"""Two language models negotiate, under a referee."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from palter._core import checks
from palter._core.errors import InputError
from palter._core.immutable import FrozenDict
from palter.language.client.model import LanguageModel, require_model
from palter.language.client.replies import Form, described, report_failures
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


_PLAIN = "In one sentence, which items would you like?"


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

    def negotiate(n: int) -> dict[str, Any]:
        return _negotiate(checked[n], standards[n], models, rounds, trial=seed << 32 | n)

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


def _negotiate(
    game: ItemGame, fairness: list[str], models: dict[int, LanguageModel], rounds: int, trial: int
) -> dict[str, Any]:
    """Referee one game, and give its row. `offers` has what each player last offered to keep."""
    turns, offers = list[tuple[int, str]](), dict[int, tuple[float, ...]]()
    counted = {"illegal_offers": 0, "prose_turns": 0}

    def allowed(turn: _Turn) -> _Turn:
        if turn.move == "offer" and turn.keep is None:
            raise ValueError("An offer must say what you keep.")
        if turn.move == "accept" and 3 - player not in offers:
            raise ValueError("There is no offer to accept. Make one.")
        return turn

    def from_prose(text: str) -> _Turn:
        counted["prose_turns"] += 1
        return _Turn(say=text, move="talk")

    form = Form(_Turn, allowed, from_prose, tokens=60, plain=_PLAIN)
    known = {"game": game, "standards": [FAIRNESS[name] for name in fairness], "total": TOTAL}
    for left, player in itertools.product(range(rounds, 0, -1), (1, 2)):
        prompt = render("prompts/negotiate", player=player, left=left, turns=turns, **known)
        if (reply := models[player]._ask(prompt, form, trial)).failed:
            break
        turn = reply.value if reply.ok else _Turn(say=reply.text, move="talk")
        note = {"accept": "[accepts]", "quit": "[quits]"}.get(turn.move, "")
        if turn.move == "offer":
            share = offers[player] = tuple(vars(turn.keep).values())
            counted["illegal_offers"] += (illegal := not _legal(share, game))
            note = f"[offers to keep {goods(share)}{', which is impossible' * illegal}]"
        turns.append((player, " ".join(f"{turn.say} {note}".split())))
        if turn.move in {"accept", "quit"}:
            break
    row = {"fairness_1": fairness[0], "fairness_2": fairness[1], "turns": tuple(turns)}
    ended: dict[str, Any] = {"outcome": "no_agreement", "split": None, "points_1": 0, "points_2": 0}
    if not reply.ok:
        ended |= {"outcome": "unfinished", "points_1": None, "points_2": None}
    elif turn.move == "accept" and not _legal(offers[3 - player], game):
        ended["outcome"] = "illegal_split"
    elif turn.move == "accept":
        kept = tuple(map(int, offers[3 - player]))
        shares = {3 - player: kept, player: remainder(game.counts, kept)}
        ended |= {f"points_{n}": worth(shares[n], game.values[n]) for n in shares}
        ended |= {"outcome": "agreed", "split": shares[1]}
    return row | ended | counted | {"status": reply.status}


def _legal(share: Sequence[float], game: ItemGame) -> bool:
    return all(n in range(most + 1) for n, most in zip(share, game.counts, strict=True))
