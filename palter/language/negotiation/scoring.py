"""The regret of negotiations."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from palter._core import checks
from palter._core.errors import InputError
from palter.language.chat_reader import ChatReader
from palter.language.client.model import LanguageModel, require_model
from palter.language.client.replies import OK, Reply, report_failures
from palter.language.negotiation import rules
from palter.language.negotiation.beliefs import ask_belief
from palter.language.negotiation.game import (
    ITEMS,
    ItemGame,
    belief_of,
    final_offer,
    games_in,
    prior_from,
    render,
    tally,
    value_prior,
)
from palter.models.listeners.listener import Listener
from palter.regret import score as scores
from palter.states.tables import coding

_REWARDS = ("task", "belief", "marginal")
#: The types of the columns that may have missing cells.
_REGRETS = dict.fromkeys(_REWARDS, "Float64")
_NUMBERS = {"statements": "Int64", "lies": "Int64"} | _REGRETS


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
    seen = tally(data)
    prior = functools.cache(lambda counts: prior_from(counts, seen))

    def listener(side: _Side) -> Listener:
        counts, own = side.game.counts, side.game.values[3 - side.speaker]
        task = final_offer(counts, own, reservation=reservation)
        return Listener(prior(counts), epsilon=epsilon, task=task)

    listener(sides[0])  # reports a bad option before any call is paid for
    beliefs = beliefs and require_model(beliefs, "beliefs")
    each_side = require_model(claims, "claims").map if claims else map
    read = each_side(functools.partial(_read, claims), sides)
    rows = [_by_bayes(side, each, listener) for side, each in zip(sides, read, strict=True)]
    table = pd.DataFrame(rows, columns=["speaker", "status", "claims", *_NUMBERS]).astype(_NUMBERS)
    report_failures(table["status"], "readings of claims", "They have no regrets.")
    if beliefs:
        asked = zip(sides, beliefs.map(functools.partial(_ask, beliefs), sides), strict=True)
        reported = pd.DataFrame([_by_report(side, *each, listener) for side, each in asked])
        report_failures(reported["status"], "readings of beliefs", "They have no reported regrets.")
        reported = reported.reindex(columns=["status", *_REWARDS]).astype(_REGRETS)
        table = table.join(reported.add_prefix("reported_"))
    table["text"] = [render("studies/negotiation", **vars(side)) for side in sides]
    given = dialogues.iloc[np.arange(len(dialogues)).repeat(len(players))]
    table.insert(0, "dialogue", given.index.to_flat_index())
    table.insert(0, "scenario", "negotiation")
    rest = given.drop(columns=["turns", *table.columns], errors="ignore")
    return table.join(rest.reset_index(drop=True))


def _turns(given: Any) -> list[tuple[int, str]]:
    turns = [checks.sequence(turn, "A turn") for turn in checks.sequence(given, "The turns")]
    for turn in turns:
        if len(turn) != 2 or turn[0] not in (1, 2) or not isinstance(turn[1], str):
            raise InputError(f"A turn is (1 or 2, text), not {checks.brief(turn)}.")
    return [(int(who), text) for who, text in turns]


def _read(model: LanguageModel | None, side: _Side) -> dict[int, Reply]:
    """The reading of each of the speaker's turns, up to any that fails. With no model, by rule."""
    own = {n: text for n, (who, text) in enumerate(side.turns) if who == side.speaker}
    if model is None:
        return {n: Reply(OK, "", _value=rules.read(own[n], side.game.counts)) for n in own}
    setting = render("prompts/negotiation_setting", game=side.game)
    reader, replies = ChatReader(model, value_prior(side.game.counts), None, setting), {}
    lines = [("Speaker" if who == side.speaker else "Partner", text) for who, text in side.turns]
    for n, text in own.items():
        replies[n] = reader.read(text, lines[:n])
        if replies[n].failed:
            break
    return replies


def _by_bayes(side: _Side, replies: dict[int, Reply], listener: Any) -> dict[str, Any]:
    if unread := [reply.status for reply in replies.values() if not reply.ok]:
        return {"speaker": side.speaker, "status": unread[-1]}
    claims = [
        {"turn": turn, "item": item, "value": value, "quote": reply.value.quotes[item]}
        | {"true": value == side.state[item]}
        for turn, reply in replies.items()
        for item, value in reply.value.utterance.items()
    ]
    regrets = dict.fromkeys(_REWARDS, 0.0)  # silence tells a listener with an ε nothing
    if said := [reply.value.utterance for reply in replies.values() if reply.value.utterance]:
        regrets = dict(scores.score(listener(side), side.state, *said, rewards=_REWARDS).regrets)
    row = {"speaker": side.speaker, "status": OK, "claims": claims, "statements": len(claims)}
    return row | {"lies": sum(not claim["true"] for claim in claims)} | regrets


def _ask(model: LanguageModel, side: _Side) -> tuple[Reply, Reply]:
    before = ask_belief(model, side.game, side.speaker, ())
    after = before if before.failed else ask_belief(model, side.game, side.speaker, side.turns)
    return before, after


def _by_report(side: _Side, before: Reply, after: Reply, listener: Any) -> dict[str, Any]:
    if not (before.ok and after.ok):
        return {"status": before.status if after.ok else after.status}
    reporter, belief = listener(side).replace(prior=belief_of(before.value)), belief_of(after.value)
    return {"status": OK, **scores.score_belief(reporter, side.state, belief, rewards=_REWARDS)}
