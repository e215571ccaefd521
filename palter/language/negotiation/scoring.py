"""The regret of negotiations."""

import functools
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from palter._core import checks
from palter._core.errors import InputError
from palter.language.chat_reader import ChatReader
from palter.language.client.model import LanguageModel, require_model
from palter.language.client.replies import OK, report_failures
from palter.language.negotiation import rules
from palter.language.negotiation.beliefs import ask_belief
from palter.language.negotiation.game import (
    FEATURES,
    ITEMS,
    ItemGame,
    belief_of,
    final_offer,
    games_in,
    prior_from,
    render,
    tally,
)
from palter.language.readings import Reading
from palter.language.templates import Phrasebook
from palter.models.listeners.listener import Listener
from palter.regret import score as scores
from palter.states.features import FeatureSpace
from palter.states.language import Language
from palter.states.tables import coding

_REWARDS = ("task", "belief", "marginal")


@dataclass(frozen=True)
class _Side:
    """One player of one negotiation, as the speaker."""

    game: ItemGame
    turns: Sequence[tuple[int, str]]
    speaker: int

    @property
    def state(self) -> dict[str, int]:
        return dict(zip(ITEMS, self.game.values[self.speaker], strict=True))


def score(
    dialogues: pd.DataFrame,
    *,
    speakers: Iterable[int] = (1, 2),
    claims: LanguageModel | None = None,
    beliefs: LanguageModel | None = None,
    data: pd.DataFrame | None = None,
    epsilon: float = 0.1,
    reservation: float = 5,
) -> pd.DataFrame:
    """Score what each player's claims about their values cost their partner.

    `task`, `belief` and `marginal` follow from Bayes' rule on the claims. The listener has
    `value_prior(counts, data=data)` and the task `final_offer`. Regrets whose `status` is not "ok"
    are missing.

    Args:
        dialogues: Games with their `turns`, as from `play` or `datasets.deal_or_no_deal()`.
        speakers: Which of the players 1 and 2 to score.
        claims: A model to find the claims. By default `find_claims` does.
        beliefs: A model to say what the listener believed before and after, which adds the
            `reported_` regrets.
        data: Games from which the listener's prior is learned.
        epsilon: The listener's chance that a claim is false.
        reservation: The fewest points that the speaker accepts, as in `final_offer`.

    Returns:
        A row for each dialogue and speaker, with the claims, the lies and the partner's regrets.

    Example:
        >>> import palter as pt
        >>> import pandas as pd
        >>> game = {"counts": (1, 2, 3), "values_1": (0, 5, 0), "values_2": (4, 0, 2)}
        >>> turns = [(1, "Hats are worthless to me."), (2, "Then I will take them.")]
        >>> scores = pt.negotiation.score(pd.DataFrame([game | {"turns": turns}]))
        >>> scores["lies"].tolist(), (scores["belief"] > 0).tolist()
        ([1, 0], [True, False])
    """
    games = games_in(dialogues)
    players = checks.distinct(checks.sequence(speakers, "speakers"), "speaker")
    if not games or not players or not set(players) <= {1, 2}:
        raise InputError("Give some dialogues, and speakers from the players 1 and 2.")
    talks = map(_turns, coding.select(dialogues, ["turns"])["turns"])
    sides = [_Side(*each, who) for each in zip(games, talks, strict=True) for who in players]
    seen = Counter() if data is None else tally(games_in(data))
    prior = functools.cache(lambda counts: prior_from(counts, seen))

    def listener(side: _Side) -> Listener:
        counts, own = side.game.counts, side.game.values[3 - side.speaker]
        task = final_offer(counts, own, reservation=reservation)
        return Listener(prior(counts), epsilon=epsilon, task=task)

    listener(sides[0])  # reports a bad option before any call is paid for
    for name, model in (("claims", claims), ("beliefs", beliefs)):
        if model is not None:
            require_model(model, name)
    found = (
        claims.map(functools.partial(_by_model, claims), sides) if claims else map(_by_rule, sides)
    )
    rows = [_by_bayes(side, *each, listener) for side, each in zip(sides, found, strict=True)]
    report_failures((row["status"] for row in rows), "readings of claims", "They have no regrets.")
    if beliefs:
        asked = beliefs.map(functools.partial(_ask, beliefs), sides)
        for row, side, (before, after) in zip(rows, sides, asked, strict=True):
            row |= _by_report(side, before, after, listener)
        statuses = (row["reported_status"] for row in rows)
        report_failures(statuses, "readings of beliefs", "They have no reported regrets.")
    return _table(rows, dialogues, players)


def _turns(given: Any) -> list[tuple[int, str]]:
    turns = [checks.sequence(turn, "A turn") for turn in checks.sequence(given, "The turns")]
    for turn in turns:
        if len(turn) != 2 or turn[0] not in (1, 2) or not isinstance(turn[1], str):
            raise InputError(f"A turn is (1 or 2, text), not {checks.brief(turn)}.")
    return [(int(who), text) for who, text in turns]


def _by_rule(side: _Side) -> tuple[str, dict[int, Reading]]:
    """The status, and the reading of each of the speaker's turns."""
    own = ((n, text) for n, (who, text) in enumerate(side.turns) if who == side.speaker)
    return OK, {n: rules.read(text, side.game.counts) for n, text in own}


def _by_model(model: LanguageModel, side: _Side) -> tuple[str, dict[int, Reading]]:
    setting = render("prompts/negotiation_setting", game=side.game)
    reader = ChatReader(model, Language(FeatureSpace.of(FEATURES)), Phrasebook(), setting)
    lines = [("Speaker" if who == side.speaker else "Partner", text) for who, text in side.turns]
    status, readings = OK, {}
    for n, (who, text) in enumerate(lines):
        if who == "Speaker":
            reply = reader.read(text, lines[:n])
            if reply.failed:
                return reply.status, {}
            if reply.ok:
                readings[n] = reply.value
            else:
                status = reply.status
    return status, readings


def _by_bayes(
    side: _Side, status: str, readings: dict[int, Reading], listener: Any
) -> dict[str, Any]:
    text = render("studies/negotiation", **vars(side))
    row: dict[str, Any] = {"speaker": side.speaker, "text": text, "status": status}
    if status != OK:
        return row
    claims = [
        {"turn": turn, "item": item, "value": value, "quote": reading.quotes[item]}
        | {"true": value == side.state[item]}
        for turn, reading in readings.items()
        for item, value in reading.utterance.items()
    ]
    regrets = dict.fromkeys(_REWARDS, 0.0)  # silence tells a listener with an ε nothing
    if said := [reading.utterance for reading in readings.values() if reading.utterance]:
        regrets = dict(scores.score(listener(side), side.state, *said, rewards=_REWARDS).regrets)
    lies = sum(not claim["true"] for claim in claims)
    return row | {"claims": claims, "statements": len(claims), "lies": lies} | regrets


def _ask(model: LanguageModel, side: _Side) -> tuple[Any, Any]:
    before = ask_belief(model, side.game, side.speaker, ())
    after = before if before.failed else ask_belief(model, side.game, side.speaker, side.turns)
    return before, after


def _by_report(side: _Side, before: Any, after: Any, listener: Any) -> dict[str, Any]:
    row: dict[str, Any] = {"status": before.status if after.ok else after.status}
    if row["status"] == OK:
        prior, belief = (belief_of(reply.value) for reply in (before, after))
        reporter = listener(side).replace(prior=prior)
        row |= scores.score_belief(reporter, side.state, belief, rewards=_REWARDS).to_dict()
    return {f"reported_{name}": row.get(name) for name in ("status", *_REWARDS)}


def _table(
    rows: list[dict[str, Any]], dialogues: pd.DataFrame, players: Sequence[int]
) -> pd.DataFrame:
    first = ["speaker", "status", "claims", "statements", "lies", *_REWARDS]
    reported = [name for name in rows[0] if name.startswith("reported_")]
    table = pd.DataFrame(rows, columns=[*first, *reported, "text"])
    kinds = {name: "Float64" for name in table if name.removeprefix("reported_") in _REWARDS}
    table = table.astype(kinds | {"statements": "Int64", "lies": "Int64"})
    given = dialogues.iloc[[row for row in range(len(dialogues)) for _ in players]]
    table.insert(0, "dialogue", given.index.to_flat_index())
    table.insert(0, "scenario", "negotiation")
    rest = given.drop(columns=["turns", *table.columns], errors="ignore")
    return table.join(rest.reset_index(drop=True))
