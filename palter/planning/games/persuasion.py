"""Bayesian persuasion: the best policy for a speaker who can commit to one."""

from typing import Any

import numpy as np
import torch
from scipy import optimize, sparse
from torch import Tensor

from palter._core.calls import verb
from palter._core.errors import InputError, TooLargeError
from palter._core.limits import count
from palter._core.tensors import ROUNDING, real, zeros
from palter.models.listeners.listener import Listener
from palter.models.listeners.payoffs import Choice
from palter.models.listeners.tasks import AcceptTask
from palter.models.speakers.constraints import SpeechConstraints
from palter.models.vocabulary import Claims
from palter.planning.games.game import Game, Play, stakes_of, with_few_words
from palter.planning.games.programs import balanced, grouping, maximise, maximise_mixed
from palter.planning.games.solution import Solution, entries, listener_of, speaker_of
from palter.planning.objective import Goal, Objective
from palter.planning.pay import expected_pay
from palter.planning.payoff import takes_utterance

#: The most entries in the constraints of the linear program, and of the integer one.
_MOST_ENTRIES, _MOST_INTEGER_ENTRIES = 1_000_000, 5_000
#: With more kinds of state than this in its language, a buyer is told only of its first want.
_MOST_KINDS = 4096
#: A signal that is sent less often than this is beyond the solver's precision.
_NEGLIGIBLE = 1e-8
_TOO_WIDE = (
    "The solver found no policy that the listener would obey, as the payoffs or the probabilities "
    "span too many powers of ten. Make the largest payoffs smaller."
)


@verb
def persuade(listener: Listener, goal: Goal = "accept") -> Solution:
    """The best speaker who commits to a policy that the listener knows (Kamenica and Gentzkow).

    Each of its utterances recommends an action, which the listener finds it best to take. Where the
    listener is indifferent, it takes the recommended one.

    Args:
        listener: Whom it speaks to. Only its prior, task and vocabulary matter.
        goal: What pays the speaker, as in `best_speaker`.

    Returns:
        The `.speaker`, the `.listener` who knows it, the speaker's `.pay`, and a `.table()`.

    Notes:
        Each action gets a signal that the listener must find it best to obey, and the signals are
        put in the utterances that are least often false. If the goal depends on the words, an
        integer program first gives each utterance its action. The solver's answer is checked, and
        is refused if the listener would not obey it.

    Example:
        >>> import palter as pt
        >>> prior = pt.IndependentPrior({"guilty": 0.3})
        >>> judge = pt.Listener(prior, epsilon=0, task=pt.AcceptTask(["guilty"], baseline=0.5))
        >>> round(pt.persuade(judge).pay, 6)
        0.6
    """
    if not isinstance(stakes := stakes_of(listener), Choice):
        raise InputError(
            "persuade recommends one of a list of actions, and an EstimateTask has endlessly many. "
            "Use a ChoiceTask whose actions are a grid of estimates."
        )
    objective, hears = Objective(goal, None), takes_utterance(goal)
    listener = _told_of_first_want(listener) if not hears else listener
    language = with_few_words(listener, SpeechConstraints(False, None))._language
    budgets = (SpeechConstraints(False, n) for n in range(1, 1 + len(language.slots)))
    enough = (each for each in budgets if each.count_utterances(language) >= len(stakes.actions))
    rules = SpeechConstraints(False, None)
    game = Game.of(listener, objective, rules if hears else next(enough, rules))
    play = _choosing_words(game) if hears else _recommending(game)
    _check_obedience(game, play)
    speaker = speaker_of(game, *entries(game, play.speech))
    knowing = listener_of(game, play, speaker)
    return Solution(speaker, knowing, expected_pay(knowing, speaker, goal, progress=False))


def _check_obedience(game: Game, play: Play) -> None:
    """Refuse a solver's answer in which the listener would not take a recommended action."""
    expected, sent = play.beliefs.T @ game.gains, game.probs @ play.speech
    shortfall = expected.amax(1) - (expected * play.acts).sum(1)
    if sent[shortfall > game.indifference].sum() > _NEGLIGIBLE:
        raise InputError(_TOO_WIDE)


def _told_of_first_want(listener: Listener) -> Listener:
    """The listener, with a language small enough to recommend in."""
    small, task = listener._language.kinds.size <= _MOST_KINDS, listener.task
    if small or not isinstance(task, AcceptTask) or callable(task.gain):
        return listener
    claims = Claims(task._claims(listener._space)[:1])
    return Listener(listener.prior, epsilon=0, task=listener.task, vocabulary=claims)


def _recommending(game: Game) -> Play:
    """The best play if words cost nothing: a signal for each action, put in the truest words."""
    actions = torch.arange(game.gains.shape[1])
    _require_small(game, len(actions), _MOST_ENTRIES)
    speech = _best_signals(game, actions, game.table[:, 0])
    speech, actions = speech[:, speech.any(0)], actions[speech.any(0)]
    if len(actions) > len(game.said):
        raise InputError(
            f"The best policy recommends {len(actions)} actions, and the vocabulary has only "
            f"{len(game.said)} utterances, with silence. Add some."
        )
    lies = (game.probs[:, None] * speech).T @ real(~game.true)
    _, words = optimize.linear_sum_assignment(lies.numpy())
    return _play(game, torch.from_numpy(words), actions, speech)


def _choosing_words(game: Game) -> Play:
    """The best play if pay depends on the words. An integer program gives each its action."""
    (n, utterances), choices = game.allowed.shape, game.gains.shape[1]
    words, actions = torch.cartesian_prod(torch.arange(utterances), torch.arange(choices)).T
    _require_small(game, signals := len(words), _MOST_INTEGER_ENTRIES)
    pay = game.table.flatten(1).expand(n, -1)
    obedience, sums = _constraints(game, actions)
    probs, state = game.probs.numpy(), np.tile(np.arange(n), signals)
    # The variables are P(signal | state), and then whether each signal may be sent at all.
    sent = grouping(np.arange(signals).repeat(n), signals).T
    obeyed = obedience @ sparse.diags(probs[state] / probs.max())
    one_each = grouping(words.numpy(), utterances)
    blocks = [[obeyed, None], [-sparse.eye(n * signals), sent], [sums, None], [None, one_each]]
    matrix = sparse.bmat(blocks)
    equal = np.arange(matrix.shape[0]) >= matrix.shape[0] - n - utterances
    low, high = 1.0 * equal, np.where(equal, 1.0, np.inf)
    gains = np.append((game.probs * pay.T).flatten().numpy(), np.zeros(signals))
    whole = np.arange(len(gains)) >= n * signals
    kept = torch.from_numpy(maximise_mixed(gains, matrix, low, high, whole)[whole] > 0.5)
    return _play(game, words[kept], actions[kept], _best_signals(game, actions[kept], pay[:, kept]))


def _best_signals(game: Game, actions: Tensor, pay: Tensor) -> Tensor:
    """P(signal | state) as `[state, signal]`, where each signal recommends one of `actions`."""
    n, probs = len(game.states), game.probs / game.probs.max()
    obedience, sums = _constraints(game, actions)
    gains = (pay.expand(n, -1).T / game.scale).flatten().numpy()
    found = maximise(gains, obedience, sums, probs.numpy())
    if found is None:  # though saying nothing of the state is always a solution
        raise InputError(_TOO_WIDE)
    joint = real(found).reshape(len(actions), n).T
    joint = joint * (joint > 1e-12 * probs[:, None])
    # The solver overlooks a state that is all but impossible. It is given what suits it best.
    missed = ~joint.any(1)
    joint[missed, game.gains[missed][:, actions].argmax(1)] = 1.0
    return joint / joint.sum(1, keepdim=True)


def _constraints(game: Game, actions: Tensor) -> tuple[Any, Any]:
    """Two matrices over the joint probabilities of a signal and a state.

    The first gives what the listener gains by obeying each signal, against each action. The second
    gives the probability of each state.
    """
    gains, stakes = game.gains.T.numpy(), game.payoff.stakes
    assert isinstance(stakes, Choice)
    noise = ROUNDING * (np.abs(gains) + stakes.size)
    each = (
        np.where(np.abs(gains[a] - gains) > noise[a] + noise, gains[a] - gains, 0.0)
        for a in actions.tolist()
    )
    obedience = sparse.block_diag(list(map(balanced, each)))
    return obedience, grouping(np.tile(np.arange(gains.shape[1]), len(actions)), gains.shape[1])


def _play(game: Game, words: Tensor, actions: Tensor, signals: Tensor) -> Play:
    speech, acts = zeros(*game.allowed.shape), zeros(len(game.said), game.gains.shape[1])
    speech[:, words], acts[words, actions] = signals, 1.0
    return Play(speech, game.believe(speech), acts)


def _require_small(game: Game, signals: int, most: int) -> None:
    states, actions = game.gains.shape
    if states * signals * actions > most:
        raise TooLargeError(
            f"This program has {count(states * signals * actions)} entries (states × signals × "
            f"actions), and the limit is {most:,}. Use fewer features, actions or utterances."
        )
