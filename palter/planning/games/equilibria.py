"""A speaker and a listener who each best answer the other."""

from typing import NamedTuple

import torch
from torch import Tensor

from palter._core.calls import verb
from palter._core.errors import warn
from palter._core.tensors import concatenated, distinct_rows, first_of, zeros
from palter.models.listeners.listener import Listener
from palter.models.speakers.constraints import SpeechConstraints, Topics
from palter.models.speakers.speaker import Speaker
from palter.planning.best import BestSpeaker
from palter.planning.games.game import MOST_PAIRS, Game, Play
from palter.planning.games.replies import best_replies
from palter.planning.games.scepticism import with_sceptical_beliefs
from palter.planning.games.solution import Equilibrium, entries, listener_of, speaker_of
from palter.planning.games.tremble_path import follow_trembles
from palter.planning.games.unravelling import unravel
from palter.planning.objective import Goal, Objective, best_of
from palter.planning.pay import expected_pay
from palter.states.features import OMITTED

#: A gap below this share of the range of the speaker's pay is rounding error.
_TINY = 1e-7
_METHODS = {"unravelling": unravel, "best replies": best_replies, "trembles": follow_trembles}


@verb
def equilibrium(
    listener: Listener,
    goal: Goal = "accept",
    *,
    truthful: bool = False,
    budget: int | None = None,
    must_say: Topics = None,
    banned: Topics = None,
    silence: bool = True,
    per_feature: int | None = None,
    denials: bool = True,
) -> Equilibrium:
    """A speaker who cannot commit, and a listener, who each best answer the other.

    A game may have several equilibria. If the goal ignores the state, this is the one that
    unravelling reaches, in which the best news is told first. Otherwise it is the one that best
    replies reach from a listener who believes what it hears. Failing those, it is the end of a path
    along which both sides stop choosing at random. If none is found, a warning gives the gap.

    After an utterance that is never used, the listener believes that the rules were kept, and
    holds the belief that least tempts the speaker to say it.

    Args:
        listener: Whom it speaks to. Only its prior, task and vocabulary matter. On a raw table, one
            with no vocabulary is given claims about just what its task depends on.
        goal: What pays the speaker, as in `best_speaker`.
        truthful: Whether it may say only what is true.
        budget: The most statements that it may make.
        must_say: What it must state, as in `best_speaker`.
        banned: What it may not say, as in `best_speaker`.
        silence: Whether it may say nothing at all.
        per_feature: The most statements that it may make about any one feature.
        denials: Whether it may deny a claim, or say that a yes/no feature is not so.

    Returns:
        The `.speaker`, the `.listener`, the speaker's `.pay`, a `.table()`, the `.method` that
        found them, and the `.gap`: the most that the speaker gains in any state by deviating.

    Notes:
        Where two actions differ by less than 1e-9 of the usual stakes, it takes the one that the
        solution names, so rounding decides nothing.

        `"unravelling"` always succeeds if the goal ignores the state and the words, and the
        listener has two actions, or gives an estimate with which the pay only rises or only falls.
        If lies are allowed, no word is then believed. With cheap talk, `"best replies"` tends to
        the most informative equilibrium. `"trembles"` finds mixed ones. It always succeeds if the
        game is generic, with at most 600 probabilities, and the pay is smooth in an estimate.

        If the goal ignores the state, the listener holds the most sceptical such belief. Otherwise
        it holds the most sceptical belief under which no speaker deviates. If there is none, it
        holds the belief that makes deviating pay least. For an estimate, 33 values across the range
        are tried. The listener `assumes` the speaker to make each unused utterance with probability
        1e-30, which gives it those beliefs.

    Example:
        >>> import palter as pt
        >>> prior = pt.IndependentPrior({"stars": {1: 0.2, 2: 0.5, 3: 0.3}})
        >>> valuer = pt.Listener(prior, epsilon=0, task=pt.EstimateTask("stars"))
        >>> found = pt.equilibrium(valuer, lambda state, action: action, truthful=True)
        >>> round(pt.posterior(found.listener, {}).mean("stars"), 6), found.gap < 1e-9
        (1.0, True)
    """
    rules = SpeechConstraints.of(truthful, budget, must_say, banned, silence, per_feature, denials)
    found = solve(listener, goal, rules)
    pay = expected_pay(found.listener, found.speaker, goal, progress=False)
    return Equilibrium(pay=pay, **found._asdict())


class Pair(NamedTuple):
    """An `Equilibrium` without its pay."""

    speaker: Speaker
    listener: Listener
    gap: float
    method: str


def solve(listener: Listener, goal: Goal, rules: SpeechConstraints) -> Pair:
    """Find an equilibrium, or warn and give the nearest pair."""
    game = Game.of(listener, Objective(goal, None), rules)
    method, play = _search(game)
    listener = listener_of(game, play)
    speaker, gap = _speaker_and_gap(game, play, listener)
    if gap > _TINY * game.scale:
        warn(
            f"No equilibrium was found. In the nearest pair, the speaker gains up to {gap:.3g} by "
            "deviating (the gap). A smaller game, with a budget= or fewer claims, may be solved."
        )
    return Pair(speaker, listener, gap, method)


def _search(game: Game) -> tuple[str, Play]:
    """The first method that finds an equilibrium, or else the one that comes nearest."""
    order = ["best replies", "unravelling", "trembles"] if game.payoff.sees else list(_METHODS)
    tried = []
    for method in order:
        if (play := _METHODS[method](game)) is not None:
            play = with_sceptical_beliefs(game, play)
            tried.append((game.gap(play), method, play))
            if tried[-1][0] <= _TINY * game.scale:
                break
    return min(tried, key=lambda each: each[0])[1:]


def _speaker_and_gap(game: Game, play: Play, listener: Listener) -> tuple[Speaker, float]:
    """The play's speaker, and what it would gain by deviating, against the real listener.

    In a state that the prior rules out, it says whatever is best for it.
    """
    language, rules, state_partition = listener._language, game.rules, game.kinds.state_partition
    states, otherwise = game.states, None
    if state_partition.size * len(game.said) <= MOST_PAIRS:
        every = torch.cat([states, state_partition.states()])
        states = every[first_of(distinct_rows(game.kinds.keys(every))[1]).sort().values]
    else:
        otherwise = BestSpeaker(listener, game.objective.goal, method="exact", **vars(rules))
    rows, said = concatenated(rules.allowed(language, states))
    scorer = game.objective.scorer(listener)
    values = scorer.score_all(states[rows], said)[0][0]
    lengths, tie = (said != OMITTED).sum(-1), game.objective.tie(scorer, values)
    best = best_of(rows, values, -lengths, -torch.arange(len(rows)), tie=tie)
    others = best & (rows >= len(game.states))
    rest: tuple[Tensor, ...] = rows[others], said[others], zeros(int(others.sum())) + 1
    where, what, shares = concatenated([entries(game, play.speech)[1:], rest])
    speaker = speaker_of(game, states, where, what, shares, otherwise)
    probs = speaker._speech(language).log_prob(states[rows], said)[0].exp()
    earned = zeros(len(states)).index_add_(0, rows, probs * values)
    return speaker, max(float((values - earned[rows]).max()), 0.0)
