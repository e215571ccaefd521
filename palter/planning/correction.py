"""Searching for the shortest true utterance that undoes a harm."""

import math

import torch

from palter._core import checks
from palter._core.calls import verb
from palter._core.limits import count, require_work
from palter.models.listeners.binding import bind, true_statements
from palter.models.listeners.listener import Listener
from palter.models.listeners.questions import Questions, questions_for
from palter.models.speakers.constraints import SpeechConstraints
from palter.regret.given import given_state
from palter.regret.rewards import Reward, one_reward
from palter.regret.score import score
from palter.regret.scorer import Scorer
from palter.states.features import OMITTED, State
from palter.states.language import Utterance


@verb
def shortest_correction(
    listener: Listener,
    state: State,
    *utterances: Utterance,
    reward: str | Reward | None = None,
    questions: Questions = None,
) -> Utterance:
    """The shortest true utterance which, said next, leaves no regret.

    Of equally short ones it is the most helpful. It is `{}` if there is no harm to undo, and `None`
    if no one true utterance can undo it.

    Args:
        listener: Who was misled.
        state: What is true.
        *utterances: What has been said so far.
        reward: Which regret is meant. By default "task", or "brier" for a listener without one.
        questions: For each turn, a `Question`, a feature's name or `None`.

    Example:
        >>> import palter as pt
        >>> prior = pt.TablePrior(["painted", "sound"], [0.4, 0.1, 0.1, 0.4])
        >>> buyer = pt.Listener(prior, epsilon=0.1, task=pt.AcceptTask(["sound"], baseline=0.6))
        >>> house = {"painted": True, "sound": False}
        >>> pt.shortest_correction(buyer, house, {"painted": True})
        {'sound': False}
    """
    checks.instance(listener, Listener, "listener")
    reward, questions = one_reward(listener, reward), checks.reusable(questions)
    scored = score(listener, state, *utterances, rewards=reward, questions=questions)
    if "deceptive" not in scored.verdicts.values():
        return {}
    asked = (*questions_for(questions, len(utterances)), None)
    heard = [*utterances, *true_statements(listener, state)]
    listener = bind(listener, world=state, said=heard, questions=asked)
    scorer = Scorer.of(listener, reward, "auto").asking(asked)
    language, truth = listener._language, given_state(scorer, state)
    earlier = language.encode_all(utterances)
    for length in range(1, len(language.slots) + 1):
        rules = SpeechConstraints(True, length)
        n = int(rules.count(language, truth))
        what = f"No shorter correction exists, and trying the {count(n)} of {length} statements"
        require_work(scorer.work(n), what, "Use fewer features.")
        said = next(rules.allowed(language, truth))[1]
        said = said[(said != OMITTED).sum(-1) == length]
        if not len(said):
            break
        whole = torch.cat([earlier.flatten().expand(len(said), -1), said], 1)
        (regrets,), impossible = scorer.score_all(truth.expand(len(said), -1), whole)
        regrets = regrets.masked_fill(impossible, math.inf)
        if (regrets <= scorer.thresholds[0]).any():
            return language.decode(said[regrets.argmin()].tolist())
    return None
